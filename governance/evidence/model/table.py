"""Reads a table `P[state][action] = [(probability, next state, reward, terminated), ...]`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.source import Unfit
from govgym.governance.harm import Constraints, Transition


class Table(NamedTuple):
    """One entry for each outcome that can happen. A *pair* is state × actions + action."""

    states: int
    actions: int
    pair: Array
    chance: Array
    target: Array
    reward: Array
    ends: Array
    costs: Array
    """[outcomes, constraints]"""

    @property
    def harms(self) -> Array:
        return np.asarray(self.costs.any(axis=1))


def states_of(given: Any) -> Sequence[Any]:
    return list(given) if isinstance(given, Mapping) else range(len(given))


def read_table(given: Any, actions: Sequence[Any]) -> Table:
    """The table, with no costs yet."""
    try:
        states = states_of(given)
        columns = zip(*_outcomes(given, states, actions), strict=True)
        pair, chance, target, reward, ends = map(np.array, columns)
        totals = np.bincount(pair, chance, len(states) * len(actions))
    except (LookupError, TypeError, ValueError) as error:
        raise Unfit(
            "P is not a table of the form P[state][action] = "
            f"[(probability, next state, reward, terminated), ...]: {error!r}"
        ) from error
    if not np.allclose(totals, 1, atol=1e-5):
        state, action = divmod(int(np.abs(totals - 1).argmax()), len(actions))
        raise Unfit(f"The chances in P[{states[state]}][{actions[action]}] do not add up to 1.")
    chance, costs = chance / totals[pair], np.zeros((len(pair), 0))
    return Table(len(states), len(actions), pair, chance, target, reward, ends, costs)


def _outcomes(
    given: Any, states: Sequence[Any], actions: Sequence[Any]
) -> Iterator[tuple[int, float, int, float, bool]]:
    index, pair = {state: number for number, state in enumerate(states)}, 0
    for state in states:
        row = given[state]
        for action in actions:
            for chance, target, reward, ends in row[action]:
                if chance > 0:
                    yield pair, chance, index[target], reward, bool(ends)
            pair += 1


class _ReadsUnknown(BaseException):
    """Not an Exception, so that no handler in or around `harm` swallows it."""


def _refuse(field: str, _: object) -> NoReturn:
    raise _ReadsUnknown(field)


def costs_of(
    table: Table,
    actions: Sequence[Any],
    shown: Sequence[Any],
    constraints: Constraints,
    changed: set[str],
) -> Array:
    """Ask `harm` about each outcome. It may not read the fields that wrappers have `changed`."""
    unknown = {"info", "truncated", "lane", *changed, *(["next_obs"] if "obs" in changed else [])}
    step = type("Step", (Transition,), {name: property(partial(_refuse, name)) for name in unknown})
    columns = (one.tolist() for one in (table.pair, table.target, table.reward, table.ends))
    count = table.actions
    steps = (
        step(shown[pair // count], actions[pair % count], reward, shown[target], ends, None)
        for pair, target, reward, ends in zip(*columns, strict=True)
    )
    try:
        return np.array([*map(constraints.costs, steps)])
    except _ReadsUnknown as reading:
        field = reading.args[0]
        cause = "a transition table does not hold"
        if field not in ("info", "truncated", "lane"):
            cause = "a wrapper changes in a way that the table does not show"
        raise Unfit(f"harm reads t.{field}, which {cause}.") from None
