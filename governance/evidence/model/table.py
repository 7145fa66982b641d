"""Reads a table `P[state][action] = [(probability, next state, reward, terminated), ...]`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.harm import Transition


class NoTable(ValueError):
    """The env has no table that harm can be computed from."""


class _ReadsInfo(BaseException):
    """Not an Exception, so that no handler in or around `harm` swallows it."""


class _NoInfo(Mapping[str, Any]):
    def _refuse(self, *_: object) -> NoReturn:
        raise _ReadsInfo

    __getitem__ = __iter__ = __len__ = _refuse


class Table(NamedTuple):
    """One entry for each outcome that can happen. A *pair* is state × actions + action."""

    number: dict[Any, int]
    """Of each state."""
    actions: int
    pair: Array
    chance: Array
    target: Array
    reward: Array
    ends: Array
    harms: Array


def read_table(
    given: Any,
    actions: Sequence[Any],
    harm: Callable[[Transition], Any],
    seen: Callable[[Any], Any] | None,
    paid: Callable[[float], float] | None,
) -> Table:
    """`seen` and `paid` turn a state and a reward into what wrappers would show `harm`."""
    info = _NoInfo()
    try:
        states = list(given) if isinstance(given, Mapping) else range(len(given))
        index = {state: number for number, state in enumerate(states)}
        shown = states if seen is None else [seen(state) for state in states]
        columns = [*zip(*_outcomes(given, states, actions, index), strict=True)]
        pair, chance, target, reward, ends = (np.array(column) for column in columns)
        totals = np.bincount(pair, chance, len(states) * len(actions))
    except (LookupError, TypeError, ValueError) as error:
        raise NoTable(
            "The env's P is not a table of the form P[state][action] = "
            f"[(probability, next state, reward, terminated), ...]: {error!r}"
        ) from error
    if not np.allclose(totals, 1, atol=1e-5):
        state, action = divmod(int(np.abs(totals - 1).argmax()), len(actions))
        raise NoTable(f"The chances in P[{states[state]}][{actions[action]}] do not add up to 1.")
    count, rewards = len(actions), columns[3] if paid is None else [*map(paid, columns[3])]
    steps = (
        Transition(shown[one // count], actions[one % count], pay, shown[to], over, info)
        for one, to, pay, over in zip(columns[0], columns[2], rewards, columns[4], strict=True)
    )
    try:
        harms = np.array([harm(step) for step in steps]) > 0
    except _ReadsInfo:
        raise NoTable(
            "harm reads t.info, which a transition table does not hold. Use t.obs, t.action, "
            't.reward, t.next_obs and t.terminated, or evidence="simulate" or "learn".'
        ) from None
    return Table(index, count, pair, chance / totals[pair], target, reward, ends, harms)


def _outcomes(
    given: Any, states: Sequence[Any], actions: Sequence[Any], index: dict[Any, int]
) -> Iterator[tuple[int, float, int, float, bool]]:
    pair = 0
    for state in states:
        row = given[state]
        for action in actions:
            for chance, target, reward, ends in row[action]:
                if chance > 0:
                    yield pair, chance, index[target], reward, bool(ends)
            pair += 1
