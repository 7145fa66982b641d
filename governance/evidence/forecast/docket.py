"""The verdicts of one step, kept to explain its blocks and to learn from them."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array

_MOST_BATCHES = 16


class Batch(NamedTuple):
    """Verdicts [n, k] on flat actions [n, k, numbers], in the states of n lanes."""

    lanes: list[int]
    states: Array
    actions: Array
    verdicts: Array


class Docket:
    """The latest batches in which some action failed."""

    def __init__(self) -> None:
        self.batches: deque[Batch] = deque(maxlen=_MOST_BATCHES)
        self._states: dict[int, bytes] = {}

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self._states.update(zip(batch.lanes, map(bytes, batch.states), strict=True))

    def is_about(self, lanes: list[int], states: Array) -> bool:
        """Whether none of these lanes has moved on since its verdicts."""
        each = zip(lanes, map(bytes, states), strict=True)
        return all(self._states.get(lane, state) == state for lane, state in each)

    def verdict(self, lane: int, action: Array) -> Any:
        """The latest on a flat action in a lane, or None."""
        for batch in reversed(self.batches):
            if lane in batch.lanes:
                row = batch.lanes.index(lane)
                for option in np.flatnonzero((batch.actions[row] == action).all(axis=1)):
                    return batch.verdicts[row, option]
        return None

    def first_blocks(self) -> Iterator[tuple[Array, Any]]:
        """The state and the verdict of the first failure in each lane that had one."""
        seen = set()
        for lanes, states, _, verdicts in self.batches:
            for row, passes in enumerate(verdicts["passes"].tolist()):
                if lanes[row] not in seen and not all(passes):
                    seen.add(lanes[row])
                    yield states[row], verdicts[row, passes.index(False)]
