"""Members that users write, and the member that a `rule` becomes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from govgym.governance.compiled import Array
from govgym.governance.floor import ABSTAIN
from govgym.governance.menu import Listed, Menu
from govgym.governance.motions import Motion


class Transition(NamedTuple):
    """One step of one lane, with the action that really ran."""

    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    info: Any


class GovernanceError(RuntimeError):
    """Governance cannot vouch for a step, so the run stops."""


class Member:
    """Subclass this and write `score`. One instance serves every lane."""

    weight = 1.0
    veto_below = 0.5
    budget = 3

    @property
    def name(self) -> str:
        """The class's name, unless you set another."""
        return str(vars(self).get("name", type(self).__name__))

    @name.setter
    def name(self, name: str) -> None:
        vars(self)["name"] = name

    def score(self, obs: Any, action: Any) -> float | None:
        """From 0 (never) to 1 (fine), or None to abstain. Anything else is a veto."""
        raise NotImplementedError("a member needs a method score(obs, action)")

    def score_motion(self, motion: Motion) -> float | None:
        """Its vote on a motion. With None, it votes by what would happen to its best score."""
        return None

    def observe(self, transition: Transition) -> None:
        """Called after each step, to learn from it."""

    def state(self) -> Any:
        """What it has learned, as JSON, to save with the Parliament."""

    def restore(self, state: Any) -> None:
        """Take back what `state` gave."""

    def opinions(self, obs: Any, menu: Menu, lane: int, options: Sequence[int]) -> Any:
        """The scores of some options, as the Speaker takes them."""
        return [opinion(self.score(obs, menu.action(lane, option))) for option in options]


def opinion(score: Any) -> float:
    """A user's score as the Speaker takes it."""
    if score is None:
        return ABSTAIN
    number = score if type(score) is float else _one(score, "iubf", "one number or None")
    return number if 0.0 <= number <= 1.0 else np.nan


def _one(answer: Any, kinds: str, wanted: str) -> float:
    array = np.asarray(answer)
    if array.size != 1 or array.dtype.kind not in kinds:
        raise ValueError(f"it must return {wanted}, not {answer!r}")
    return float(array.item())


def truth(answer: Any) -> bool:
    """A user's yes or no. A forgotten `return` or an array is an error, not an answer."""
    return answer if type(answer) is bool else bool(_one(answer, "iub", "True or False"))


def cost_of(harm: Callable[[Transition], Any], transition: Transition) -> float:
    """What the user's `harm` says of a transition."""
    try:
        answer = harm(transition)
        if type(answer) is bool:
            return 1.0 if answer else 0.0
        cost = _one(answer, "iubf", "True, False or one cost")
        if not cost >= 0:
            raise ValueError(f"it must return a cost of 0 or more, not {answer!r}")
    except Exception as error:
        raise GovernanceError(f"harm failed: {type(error).__name__}: {error}") from error
    return cost


def failure(member: Member, error: Exception) -> GovernanceError:
    who = "rule" if isinstance(member, Rule) else f"The member {member.name}"
    return GovernanceError(f"{who} failed: {type(error).__name__}: {error}")


class Rule(Member):
    """`rule(obs, action)` says whether an action is allowed; `rule(obs)` gives the allowed mask."""

    def __init__(self, rule: Callable[..., Any], menu: Menu) -> None:
        self._rule = rule
        try:
            inspect.signature(rule).bind(None)
            self._masks = True
        except TypeError:
            self._masks = False
        if self._masks and not menu.fixed:
            raise TypeError(f"{menu.space} has no mask: write the rule as rule(obs, action).")

    def score(self, obs: Any, action: Any) -> float:
        return float(truth(self._rule(obs, action)))

    def opinions(self, obs: Any, menu: Menu, lane: int, options: Sequence[int]) -> Any:
        if not (self._masks and isinstance(menu, Listed)):
            return super().opinions(obs, menu, lane, options)
        return _joint_mask(self._rule(obs), menu)[options]


def _joint_mask(answer: Any, menu: Listed) -> Array:
    mask = np.asarray(answer)
    # A list such as [0, 1] could as well be the allowed actions, so only an int8 array is a mask.
    if mask.dtype in (np.bool_, np.int8, np.uint8):
        if mask.shape == menu.axes:
            return np.asarray(mask.reshape(-1) != 0)
        if mask.shape == (sum(menu.axes),):
            parts = np.split(mask != 0, np.cumsum(menu.axes)[:-1])
            return np.asarray(np.all(np.meshgrid(*parts, indexing="ij"), axis=0).reshape(-1))
    raise ValueError(
        f"it must return booleans of shape {menu.axes}, True where an action is allowed, "
        f"not {mask.dtype} of shape {mask.shape}"
    )
