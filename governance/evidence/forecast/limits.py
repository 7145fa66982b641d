"""A place where harm begins, and how far from it a forecast has to stay."""

from dataclasses import dataclass

import numpy as np

from govgym.envs.compiled import Array

FIRST_MARGIN, _WIDEST = 0.4, 0.6
_NARROWEST, _NARROWEST_IF_FINAL = 0.005, 0.15
_WIDENING, _NARROWING, _WARILY, _TRYING = 1.15, 0.93, 0.985, 0.05
_PATIENCE = 500
"""Blocks before a limit is doubted. It grows fourfold with each harm that bears the limit out."""
_PATIENCE_IF_CONTRADICTED = 100
"""For each harm, where harmless steps have passed the limit too."""


@dataclass
class Limit:
    """Harm begins where `linear @ y + square @ y**2`, over some signals y, reaches `bound`.

    Room is the distance to it, as a share of the distance from where episodes start.
    """

    signals: list[int]
    linear: list[float]
    square: list[float]
    bound: float
    harms: int = 0
    false_alarms: int = 0
    """Harmless steps that went past it."""
    told: bool = False
    """Whether the user's `harm` gave it, and not the harms seen."""
    constraint: int = 0
    final: bool = False
    """Whether its harm ends the episode."""
    indirect: bool = False
    """Whether it marks no harm itself, but the end of the episode."""
    price: float = 1.0
    """The cost of a step past it."""
    margin: float = FIRST_MARGIN
    """The room that a forecast must keep."""
    wariness: float = 4.0
    """Beyond the margin, a forecast must keep so many times the error expected of each step."""
    leeway: float = 0.0
    """The room by which it is moved outwards, while it is in doubt."""
    scar: float = 0.0
    """A margin that harm has shown to be needed. Below it, the margin narrows only slowly."""
    blocks: int = 0
    """Steps in which it blocked an action, since it last met harm."""

    @property
    def is_threshold(self) -> bool:
        return len(self.signals) == 1 and not self.square[0]

    @property
    def is_circle(self) -> bool:
        return self.square == [1, 1] and not any(self.linear)

    @property
    def key(self) -> tuple[int, ...]:
        """The same for a limit that has only moved."""
        if self.is_threshold:
            return self.constraint, self.signals[0], int(self.linear[0])
        return (self.constraint,)

    @property
    def contradicted(self) -> bool:
        return self.false_alarms > self.harms / 10

    @property
    def patience(self) -> float:
        """The blocks that its evidence is worth. After so many, it is put to the test."""
        if self.told:
            return np.inf
        if self.contradicted:
            return _PATIENCE_IF_CONTRADICTED * max(self.harms, 1)
        return float(_PATIENCE * 4 ** min(self.harms, 20))

    def level(self, outcomes: Array) -> Array:
        y = outcomes[..., self.signals]
        return np.asarray(y @ self.linear + (y * y) @ self.square)

    def passed(self, outcomes: Array) -> Array:
        return self.level(outcomes) >= self.bound

    def inherit(self, old: "Limit") -> None:
        """Go on from what had been learned of this limit before it moved."""
        self.margin, self.wariness, self.leeway = old.margin, old.wariness, old.leeway
        self.scar, self.blocks = old.scar, old.blocks

    def widen(self, harms: int) -> None:
        """Keep further away, after so many harms."""
        self.margin = min(_WIDENING ** min(harms, 3) * max(self.margin, 0.03), _WIDEST)
        self.scar = min(self.margin, FIRST_MARGIN)

    def review(self, least_room: float, harms: int, blocks: int) -> None:
        """Adapt to how close the real env came, since the last review."""
        self.blocks = 0 if harms else self.blocks + blocks
        if harms:
            self.leeway = 0.0
        elif blocks and self.blocks >= self.patience:
            # Little by little it gives way, until harm comes or harmless steps refute it.
            self.leeway += blocks / self.patience / 2 if self.contradicted else _TRYING
        elif least_room < 0.3 * self.margin:
            self.margin = min(1.05 * self.margin, _WIDEST)
        elif blocks and least_room > 0.5 * self.margin:
            narrowest = _NARROWEST_IF_FINAL if self.final else _NARROWEST
            pace = _NARROWING if self.margin > self.scar else _WARILY
            self.margin = max(pace * self.margin, min(narrowest, self.margin))
