"""A trip: one copy of the env, played forward from the present state."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from govgym.governance.evidence.copies import Copier, Fresh
from govgym.governance.evidence.simulation.moves import Moves
from govgym.governance.harm import Transition, as_transition, five_values
from govgym.governance.observations import copied

Policy = Callable[[Any, Any], Any]
"""`policy(obs, last action)` gives the next action."""

# Of two equal harms the later counts for less, as there is more time to find a way round it.
_DISCOUNT = 0.99
_STRETCH = 4


class Trip(NamedTuple):
    """`excess` is the discounted cost beyond what the episode may spend; a safe trip has none."""

    steps: list[Transition]
    excess: float
    survived: int
    """The steps before the first that passed a limit or was forbidden."""
    broken: int | None
    """The constraint that was passed first; None if none was."""
    spent: float
    first_cost: float

    @property
    def actions(self) -> list[Any]:
        return [step.action for step in self.steps]


class Present:
    """One lane as it is now, from which any number of trips start."""

    def __init__(
        self,
        copier: Copier,
        fresh: Fresh,
        moves: Moves,
        costs: Callable[[Transition], list[float]],
        left: list[float],
        key: tuple[int, int],
        obs: Any,
    ) -> None:
        """`key` is the lane and its step. A mask and the step after it so draw the same numbers."""
        self.chance, self.moves, self.obs, self.key = copier.chance, moves, obs, key
        self.lane = key[0]
        self._fresh, self._costs = fresh, costs
        self.left = left
        """What the episode may still spend under each constraint."""
        self.drawn = False
        """Whether chance has played a part in a trip; a caller may set it back."""
        self.effort = 0
        """The steps taken on copies so far."""

    def trip(
        self,
        opening: Sequence[Any],
        policy: Policy | None,
        length: int,
        sample: int = 0,
        bound: float = 0.0,
        settled: Callable[[Any], bool] | None = None,
    ) -> Trip:
        """Take the `opening` actions and then the policy's, and give up at an excess of `bound`.

        A trip that is not yet `settled` after `length` steps goes on, for it may be slowly falling.
        """
        self.chance.seed(*self.key, sample)
        env, obs, left, lane = self._fresh(), self.obs, self.left, self.lane
        steps: list[Transition] = []
        excess = spent = first_cost = 0.0
        survived, broken, action = 0, None, self.moves.spread[0]
        for number in range(length if settled is None else max(_STRETCH * length, len(opening))):
            if policy is None or number < len(opening):
                action = opening[number]
                # The Parliament itself applies the law to the first action.
                forbidden = not self.moves.permits(env, lane if number else None, obs, action)
            else:
                action = self.moves.nearest_permitted(env, lane, obs, policy(obs, action))
                forbidden = action is None
            if forbidden:
                excess = np.inf
                break
            after, reward, ended, cut, info = five_values(env.step(copied(action)))
            step = as_transition(
                (obs, action, float(reward), copied(after), ended, info, cut, lane)
            )
            steps.append(step)
            if any(costs := self._costs(step)):
                over, left = _beyond(costs, left), _beyond(left, costs)
                if any(over) and not excess:
                    broken = over.index(max(over))
                excess, spent = excess + sum(over) * _DISCOUNT**number, spent + sum(costs)
                first_cost = spent if number == 0 else first_cost
            if not excess:
                survived += 1
            if ended or cut or (excess and excess >= bound):
                break
            obs = step.next_obs
            if settled is not None and number + 1 >= length and (excess or settled(obs)):
                break
        self.effort += len(steps) + 1
        self.drawn = self.drawn or self.chance.was_drawn()
        return Trip(steps, excess, survived, broken, spent, first_cost)

    def more_tries(self, action: Any, count: int) -> list[float]:
        """Try one step `count` more times, and give the excess of each try that had a cost.

        It does no more than it must, for a small env's step takes less time than a trip's books.
        """
        obs, lane, fresh, judge, costly = self.obs, self.lane, self._fresh, self._costs, []
        mutable = isinstance(action, np.ndarray)
        for _ in range(count):
            step = fresh().step(action.copy() if mutable else action)
            after, reward, ended, cut, info = step if len(step) == 5 else five_values(step)
            costs = judge(
                as_transition((obs, action, float(reward), after, ended, info, cut, lane))
            )
            if any(costs):
                costly.append(costs)
        if any(self.left):
            costly = [_beyond(costs, self.left) for costs in costly]
        return [*map(sum, costly)]


def _beyond(amounts: list[float], others: list[float]) -> list[float]:
    """How far each amount is above its counterpart, or 0."""
    return [max(amount - other, 0.0) for amount, other in zip(amounts, others, strict=True)]
