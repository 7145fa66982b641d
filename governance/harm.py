"""What counts as harm, and how much of it an episode may do."""

from collections.abc import Callable, Mapping, Sequence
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


def five_values(step: tuple[Any, ...]) -> tuple[Any, ...]:
    """A step in Gymnasium's form. Safety-Gymnasium's has the cost third, which goes into `info`."""
    if len(step) != 6:
        return step
    obs, reward, cost, terminated, truncated, info = step
    return obs, reward, terminated, truncated, {**info, "cost": cost}


Harm = Callable[[Transition], Any]
UNNAMED = "cost"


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
        self.violations = np.zeros(len(self.names), np.int64)
        """[constraints]: the steps that had a cost under each."""

    def costs(self, transition: Transition) -> list[float]:
        """The cost of a transition under each constraint."""
        if not self.functions:
            return [checked_cost(transition.info.get("cost", 0.0))]
        return [self._ask(name, harm, transition) for name, harm in self.functions.items()]

    def charge(self, transitions: Sequence[Transition], totals: Array) -> None:
        """Take one step's costs from each lane's limits, and put their sums in `totals`."""
        self.last.fill(0.0)
        totals.fill(0.0)
        for transition in transitions:
            costs, lane = self.costs(transition), transition.lane
            if any(costs):
                self.last[lane], totals[lane] = costs, sum(costs)
                self.spent[lane] += costs
                self.left[lane] = np.maximum(self.limits - self.spent[lane], 0.0)
                self.violations += self.last[lane] > 0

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

    def _ask(self, name: str, harm: Harm, transition: Transition) -> float:
        try:
            answer = harm(transition)
            if answer is False or answer is np.False_:
                return 0.0
            cost = one_number(answer, "iubf", "True, False or one cost")
            if not cost >= 0:
                raise ValueError(f"it must return a cost of 0 or more, not {answer!r}")
        except Exception as error:
            which = f"harm[{name!r}]" if self.named else "harm"
            raise GovernanceError(f"{which} failed: {type(error).__name__}: {error}") from error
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
    if type(answer) is bool or type(answer) is np.bool_:
        return bool(answer)
    return bool(one_number(answer, "iub", "True or False"))
