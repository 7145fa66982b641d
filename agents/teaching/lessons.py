"""The governed steps that a policy is taught from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor

_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Lessons:
    """One row for each step."""

    obs: PyTorchObs
    proposed: Tensor
    """What the policy would have done alone."""
    right: Tensor
    """What it is to do."""
    corrected: Tensor
    """Whether something else ran than `proposed`."""
    allowed: Tensor
    """For `Discrete` actions the Parliament's mask; otherwise empty."""

    def __len__(self) -> int:
        return len(self.right)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(_rows(column, rows) for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(_stacked, columns))

    def rows_in(self, size: int) -> int:
        """How many rows' observations fit in this many bytes; at least one."""
        parts = self.obs.values() if isinstance(self.obs, dict) else [self.obs]
        return max(1, size // sum(part.shape[1:].numel() * part.itemsize for part in parts))

    def chunks(self) -> Iterator[Self]:
        """Pieces small enough to put through a network at once."""
        size = min(self.rows_in(_CHUNK_BYTES), 4096)
        return (self[start : start + size] for start in range(0, len(self), size))


def _rows(column: Any, rows: Tensor | slice) -> Any:
    if isinstance(column, dict):
        return {key: part[rows] for key, part in column.items()}
    return column[rows]


def _stacked(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], dict):
        return {key: torch.cat([column[key] for column in columns]) for key in columns[0]}
    return torch.cat(list(columns))
