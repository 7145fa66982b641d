"""Members that users write, and the member that a `rule` becomes."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Listed, Menu
from govgym.governance.harm import GovernanceError, Transition, one_number, truth
from govgym.governance.kernels.state import ABSTAIN
from govgym.governance.law.motions import Motion


class Member:
    """Subclass this and write `score`. One instance serves every lane."""

    weight = 1.0
    veto_below = 0.5
    budget = 3
    is_batched = gives_masks = False
    """True only of the members that a `Batched` rule, and a `rule(obs)`, become."""

    @property
    def name(self) -> str:
        """The class's name, unless you set another."""
        return str(vars(self).get("name", type(self).__name__))

    @name.setter
    def name(self, name: str) -> None:
        vars(self)["name"] = name

    def score(self, obs: Any, action: Any) -> float | None:
        """From 0 (never) to 1 (fine), or None to abstain. Anything else is a veto.

        Give it a third parameter named `lane`, and it is told which lane is asking.
        """
        raise NotImplementedError("a member needs a method score(obs, action)")

    def score_motion(self, motion: Motion) -> float | None:
        """Its vote on a motion. With None, it votes by what would happen to its best score."""
        return None

    def start_episode(self, lane: int, obs: Any) -> None:
        """Called when an episode begins in a lane, by `reset()` or by autoreset."""

    def observe(self, transition: Transition) -> None:
        """Called after each step of each lane, to learn from it."""

    def state(self) -> Any:
        """What it has learned, as JSON, to save with the Parliament."""

    def restore(self, state: Any) -> None:
        """Take back what `state` gave."""

    @cached_property
    def _takes_lane(self) -> bool:
        return "lane" in inspect.signature(self.score).parameters

    def opinion_of(self, lane: int, obs: Any, action: Any) -> Any:
        """The score of an action, as the Speaker takes it."""
        if self._takes_lane:
            return opinion(self.score(obs, action, lane=lane))  # type: ignore[call-arg]
        return opinion(self.score(obs, action))

    def opinions(self, lane: int, obs: Any, actions: list[Any]) -> Any:
        return [self.opinion_of(lane, obs, action) for action in actions]


def opinion(score: Any) -> float:
    """A user's score as the Speaker takes it."""
    if score is None:
        return ABSTAIN
    number = score if type(score) is float else one_number(score, "iubf", "one number or None")
    return number if 0.0 <= number <= 1.0 else np.nan


def failure(member: Member, error: Exception) -> GovernanceError:
    who = member.name.lower() if isinstance(member, Rule) else f"The member {member.name}"
    return GovernanceError(f"{who} failed: {type(error).__name__}: {error}")


def overrides(one: object, base: type, *methods: str) -> bool:
    """Whether an object has its own form of any of these methods."""
    bound = (getattr(one, name) for name in methods)
    own = [getattr(method, "__func__", method) for method in bound]
    return own != [getattr(base, name) for name in methods]


class Batched:
    """Marks a rule that judges many lanes at once: `rule(obs, actions)` gives booleans [n, k].

    `obs` is [n, ...] and `actions` is [n, k, ...], as for a `Source`.
    """

    def __init__(self, rule: Callable[[Any, Array], Any]) -> None:
        self.rule, self.__name__ = rule, getattr(rule, "__name__", "")

    def __call__(self, obs: Any, actions: Array) -> Array:
        allowed = np.asarray(self.rule(obs, actions))
        if allowed.dtype != np.bool_ or allowed.shape != actions.shape[:2]:
            raise ValueError(
                f"it must return booleans of shape {actions.shape[:2]}, "
                f"not {allowed.dtype} of shape {allowed.shape}"
            )
        return allowed


class Rule(Member):
    """`rule(obs, action)` says whether an action is allowed; `rule(obs)` gives the allowed mask."""

    def __init__(self, rule: Callable[..., Any], menu: Menu, name: str) -> None:
        self.rule, self.name, self._menu = rule, name, menu
        self.is_batched = isinstance(rule, Batched)
        try:
            inspect.signature(rule).bind(None)
            self.gives_masks = True
        except (TypeError, ValueError):
            self.gives_masks = False
        if self.gives_masks and not menu.fixed:
            raise TypeError(f"{menu.space} has no mask: write the rule as rule(obs, action).")

    @property
    def grounds(self) -> str:
        """Why it vetoes, for an explanation."""
        name = getattr(self.rule, "__name__", "")
        is_news = name.isidentifier() and not self.name.endswith(f" {name}")
        return f"{name if is_news else 'your rule'} does not allow it"

    def opinion_of(self, lane: int, obs: Any, action: Any) -> Any:
        if self.gives_masks:
            return self.opinions(lane, obs, [action])[0]
        return truth(self.rule(obs, action))

    def opinions(self, lane: int, obs: Any, actions: list[Any]) -> Any:
        menu = self._menu
        if not (self.gives_masks and isinstance(menu, Listed)):
            return [truth(self.rule(obs, action)) for action in actions]
        mask = np.asarray(self.rule(obs))
        # A list such as [0, 1] could as well be the allowed actions, so only int8 counts as a mask.
        if mask.dtype not in (np.bool_, np.int8, np.uint8):
            raise ValueError(f"it must return booleans, True where allowed, not {mask.dtype}")
        return menu.unmask(mask)[menu.options(np.array([actions]))[0]]
