"""The parts of a `State` that each group of kernels is given. They share its arrays.

Numba passes a tuple of arrays number by number, so each array that a kernel does not need would
slow its compiling, and every call from Python.
"""

from typing import NamedTuple, TypeVar

from govgym.envs.compiled import Array
from govgym.governance.kernels.state import Evidence, State

Part = TypeVar("Part")


class Scoring(NamedTuple):
    """What it takes to weigh an option."""

    terms: Array
    house: Array
    seats: Array
    past: Array
    lane: Array
    evidence: Evidence
    dearer: Array
    barred: Array
    opinions: Array
    standing: Array
    scores: Array


class Papers(NamedTuple):
    """What a hearing reads and records besides."""

    totals: Array
    axes: Array
    proposals: Array
    minutes: Array
    grounds: Array
    marks: Array


class Rulings(NamedTuple):
    """What the Speaker keeps for each lane besides."""

    resting: Array
    judged: Array
    intervened: Array
    deadlock: Array
    proposed: Array
    executed: Array
    unsettled: Array
    waiting: Array
    tags: Array
    advertised: Array


class Ledger(NamedTuple):
    """What is written up once the env has stepped."""

    terms: Array
    totals: Array
    house: Array
    past: Array
    lane: Array
    diary: Array
    advertised: Array
    judged: Array
    executed: Array
    reward: Array
    cost: Array
    ended: Array


def part(kind: type[Part], state: State) -> Part:
    arrays = state._asdict() | state.turn._asdict()
    return kind(*(arrays[name] for name in kind.__annotations__))
