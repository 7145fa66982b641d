"""What counts as harm, and how much of it an episode may do."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.strict import closest


class GovernanceError(RuntimeError):
    """Governance cannot vouch for a step, so the run stops."""


class Transition(NamedTuple):
    """One step of one lane, with the action that really ran."""

    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    info: Any
    truncated: bool = False
    lane: int = 0


as_transition: Callable[[tuple[Any, ...]], Transition] = partial(tuple.__new__, Transition)
"""From a tuple of all eight fields, in half the time of `Transition(...)`."""


def five_values(step: tuple[Any, ...]) -> tuple[Any, ...]:
    """A step in Gymnasium's form. Safety-Gymnasium's has the cost third, which goes into `info`."""
    if len(step) != 6:
        return step
    obs, reward, cost, terminated, truncated, info = step
    return obs, reward, terminated, truncated, {**info, "cost": cost}


Harm = Callable[[Transition], Any]
UNNAMED = "cost"
_BOOLEANS, _NUMPY_FALSE = (bool, np.bool_), np.False_


class Constraints:
    """The user's `harm` and `cost_limit`. With no `harm`, the cost is the env's `info["cost"]`."""

    def __init__(
        self,
        harm: Harm | Mapping[str, Harm] | None,
        limit: float | Mapping[str, float] | None = None,
        lanes: int = 1,
    ) -> None:
        self.named = isinstance(harm, Mapping)
        self.functions: dict[str, Harm] = {}
        if harm is not None:
            self.functions = dict(harm) if isinstance(harm, Mapping) else {UNNAMED: harm}
        self.names = tuple(self.functions) or (UNNAMED,)
        if not isinstance(limit, Mapping):
            limit = dict.fromkeys(self.names, limit or 0.0)
        for name in limit.keys() - self.names:
            raise ValueError(f"cost_limit names no constraint {name!r}{closest(name, self.names)}")
        self.limits = np.array([limit.get(name, 0.0) for name in self.names], np.float64)
        """[constraints]: what an episode may spend."""
        self.limited = bool(self.limits.any())
        self.left = np.tile(self.limits, (lanes, 1))
        """[lanes, constraints]: what each lane's episode may still spend."""
        self.spent = np.zeros_like(self.left)
        self.last = np.zeros_like(self.left)
        """[lanes, constraints]: the costs of the last step."""
        self._charged: set[int] = set()
        """The lanes whose row of `last` may hold a cost."""
        self.violations = np.zeros(len(self.names), np.int64)
        """[constraints]: the steps that had a cost under each."""

    def costs(self, transition: Transition) -> list[float]:
        """The cost of a transition under each constraint."""
        if not self.functions:
            return [checked_cost(transition.info.get("cost", 0.0))]
        costs = []
        for name, harm in self.functions.items():
            try:
                answer = harm(transition)
                costs.append(0.0 if answer is False or answer is _NUMPY_FALSE else _as_cost(answer))
            except Exception as error:
                which = f"harm[{name!r}]" if self.named else "harm"
                message = f"{which} failed: {type(error).__name__}: {error}"
                raise GovernanceError(message) from error
        return costs

    def charge(self, transitions: Sequence[Transition], totals: Array) -> None:
        """Take one step's costs from each lane's limits, and put their sums in `totals`."""
        self.last.fill(0.0)
        totals.fill(0.0)
        for transition in transitions:
            if total := self.charge_one(transition):
                totals[transition.lane] = total

    def charge_one(self, transition: Transition) -> float:
        """Take a step's costs from its lane's limits, and give their sum."""
        costs = self.costs(transition)
        if any(costs):
            self._charged.add(lane := transition.lane)
            self.last[lane] = costs
            self.spent[lane] += costs
            self.left[lane] = np.maximum(self.limits - self.spent[lane], 0.0)
            self.violations += self.last[lane] > 0
            return sum(costs)
        if self._charged and (lane := transition.lane) in self._charged:
            self._charged.remove(lane)
            self.last[lane] = 0.0
        return 0.0

    def restart(self, lanes: Array) -> None:
        self.spent[lanes], self.left[lanes] = 0.0, self.limits

    def restore(self, spent: Array | None, violations: Array | None) -> None:
        """Take back saved figures. Episodes under way belong to lanes, so they need as many."""
        self.violations[:] = 0 if violations is None else violations
        self.spent[:] = spent if spent is not None and spent.shape == self.spent.shape else 0.0
        self.left[:] = np.maximum(self.limits - self.spent, 0.0)

    def words_for_left(self, lane: int) -> str:
        """What is left of a lane's limits, for an explanation."""
        each = zip(self.names, self.left[lane].tolist(), self.limits.tolist(), strict=True)
        shares = (
            f"{left:.4g} of the {name} limit {limit:g}" for name, left, limit in each if limit
        )
        return f"{' and '.join(shares)} is left"

    def of_lane(self, lane: int) -> dict[str, float]:
        """The costs of a lane's last step, by name."""
        return dict(zip(self.names, self.last[lane].tolist(), strict=True))


def _as_cost(answer: Any) -> float:
    is_plain = type(answer) in (*_BOOLEANS, float, np.float64)
    cost = float(answer) if is_plain else one_number(answer, "iubf", "True, False or one cost")
    if not cost >= 0:
        raise ValueError(f"it must return a cost of 0 or more, not {answer!r}")
    return cost


def checked_cost(reported: Any) -> float:
    """The cost that an env reports, if it is one."""
    cost = reported if type(reported) is float else np.asarray(reported, np.float64).item()
    if not cost >= 0:
        raise GovernanceError(
            f"The env reported info['cost'] = {reported!r}, but a cost is a number of 0 or more. "
            "Say what it means, as in harm=lambda t: not t.info['cost'] <= 0."
        )
    return float(cost)


def one_number(answer: Any, kinds: str, wanted: str) -> float:
    """What a user's function returned, if it is one number of these NumPy kinds."""
    array = np.asarray(answer)
    if array.size != 1 or array.dtype.kind not in kinds:
        raise ValueError(f"it must return {wanted}, not {answer!r}")
    return float(array.item())


def truth(answer: Any) -> bool:
    """A user's yes or no. A forgotten `return` or an array is an error, not an answer."""
    if type(answer) in _BOOLEANS:
        return bool(answer)
    return bool(one_number(answer, "iub", "True or False"))
