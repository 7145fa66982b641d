"""The one door through which evidence reaches a Parliament."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.harm import Transition

Allowed = Callable[[int, Any, Array], Array]
"""`allowed(lane, obs, actions)`: for observations [n, ...] and actions [n, k, ...], whether the
lane's contracts, commitments and rules would let each run, as booleans [n, k]. With None for
`obs`, only bans that read no observation are looked at."""
Explainer = Callable[[Any], str]
"""Says why an action is risky, as `Source.reason` does."""


class Unfit(ValueError):
    """A source does not hold for an env. The message says why, in whole sentences."""


class Source:
    """Subclass this, write `risk`, and pass an instance as `govern(env, evidence=...)`.

    `lanes` is an array of the n lanes asked about, and `obs` holds their observations, [n, ...];
    a `Dict` or `Tuple` observation is a dict or tuple of such arrays. Do not edit either in place.
    """

    guarantee = "a source of your own, which states no guarantee."
    """What it promises, to follow the word "Evidence:"."""
    budgeted = False
    """If True, Safety vetoes any risk above the state's least that the episode's risk budget cannot
    pay for. If False, it vetoes a risk above 0.5, unless the user gives a `risk_budget`."""
    cheap = False
    """If True, `risk` always gets all actions of a finite space, in order, in one call."""
    exhaustive = False
    """If True, none are tried after its `substitutes`, unless the user forbids all of those."""
    needs_env = False
    """If True, it reads the live env, so a `Guard` cannot use it."""
    reads: tuple[str, ...] = ()
    """The names of other sources whose saved `state` it can `restore`."""
    knows_masks = False
    """If True, it counts only on later actions that the env's own `action_masks()` allows."""

    @property
    def name(self) -> str:
        """A saved Parliament loads only into one whose source has the same name."""
        return type(self).__name__

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        """The risk, from 0 to 1, of each of k actions in each lane: [n, k, ...] gives [n, k].

        It may be asked any number of times about one state, also by `action_masks()` and
        `validate_action`, and should give the same answer until the state changes.
        """
        raise NotImplementedError("a source needs a method risk(lanes, obs, actions)")

    def risk_one(self, obs: Any) -> Array:
        """A `cheap` source's shortcut for a single `Discrete` env: all its actions' risks, [k].

        `obs` is as the env gave it. Most steps ask this in place of `risk`, so the two must agree.
        """
        raise NotImplementedError

    def cost(self, lanes: Array, obs: Any, actions: Array) -> Array | None:
        """The cost expected of each action, [n, k]. Asked, after `risk`, only where all are risky.

        Of the least risky actions, the least costly then runs.
        """
        return None

    @property
    def has_costs(self) -> bool:
        """Whether `cost` is worth asking."""
        return getattr(self.cost, "__func__", None) is not Source.cost

    def substitutes(self, lanes: Array, obs: Any, proposed: Array) -> Array | None:
        """For a `Box`: up to 16 actions to try when the proposal fails, best first, [n, k, ...]."""
        return None

    def reason(self, lane: int, action: Any) -> str:
        """Why an action that it has just assessed is risky, to follow "risk 1, as"; else ""."""
        explain = self.explainer(lane)
        return "" if explain is None else explain(action)

    def explainer(self, lane: int) -> Explainer | None:
        """In place of `reason`: a function that gives the reasons for the state just assessed.

        It is called only if someone asks, which may be after the env has stepped.
        """
        return None

    def reset(self, lanes: Array, obs: Any) -> None:
        """An episode begins in these lanes, by `reset()` or by autoreset."""

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        """What came of the step in each of these lanes; `costs` is [n]."""
        if getattr(self.observe_one, "__func__", None) is not Source.observe_one:
            for transition, cost in zip(transitions, costs.tolist(), strict=True):
                self.observe_one(transition, cost)

    def observe_one(self, transition: Transition, cost: float) -> None:
        """One step. A single env calls this, and so does `observe` unless you write that too."""
        self.observe(np.zeros(1, np.int64), [transition], np.array([cost]))

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        """Learn from a log, in the order of each `lane`; `costs` is [n, constraints]."""

    def respect(self, allowed: Allowed | None) -> None:
        """What restricts the agent has changed, to None if nothing does.

        A source that counts on later actions to stay safe may count only on those allowed.
        """

    def state(self) -> dict[str, Any]:
        """What it has learned, to save with the Parliament: arrays, or anything JSON can hold."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave, or with an empty dict, forget everything."""

    def deploy(self) -> None:
        """A `Guard` has loaded it, and may never call `observe`. End what waits for that."""

    def is_safe_without(self, banned: Array) -> bool | None:
        """Whether no state gets riskier when these options are gone; None if it cannot tell."""
        return None


class NoEvidence(Source):
    """Only rules, members and contracts govern, until `later` is made on the env's first cost."""

    guarantee = (
        "your rule, members and contracts alone. What they forbid is blocked, as long as they "
        "allow some option."
    )
    cheap = True

    def __init__(self, name: str = "rule", later: Callable[[], Source] | None = None) -> None:
        self._name, self.later = name, later

    @property
    def name(self) -> str:
        return self._name
