"""How much danger a forecast may pass through, where an episode can end in an instant."""

_FIRST, _LEAST, _MOST = 0.02, 0.002, 0.9
_TIGHTENING, _SLIGHT_TIGHTENING, _INCIDENT = 0.8, 0.97, 200
"""Harms within `_INCIDENT` steps of one another have one cause, so all but the first count less."""
_LOOSENING, _LOOSENING_IF_STIFLED, _STIFLING = 1.02, 1.1, 0.8
_LONG_RUN, _ENOUGH_SLIPS = 8, 5


class Caution:
    """Harm tightens it, and each review that it blocked in loosens it.

    For an agent that keeps pushing, the two balance at about one incident in eleven reviews. Where
    harm is mostly a slip, which is over at once, that would cost more blocks than it is worth.
    """

    kept = ("most_danger", "blocks", "_tightened_at", "_stifles", "_slips", "_run", "_grave")

    def __init__(self) -> None:
        self.most_danger = _FIRST
        self.blocks = 0
        """Steps in which it blocked an action, since the last review."""
        self._tightened_at = -_INCIDENT
        self._stifles = False
        """Whether it blocks nearly every step. Harm is then the backup's doing, not the agent's."""
        self._slips = self._run = 0
        self._grave = 0
        """Harms that ended an episode, or were part of a long run."""

    @property
    def _is_slight(self) -> bool:
        return self._slips >= max(_ENOUGH_SLIPS, 2 * self._grave)

    def harmed(self, step: int, final: bool, again: bool) -> None:
        """`again` says that the lane's step before did harm too."""
        if again:
            self._run += 1
        else:
            self._slips, self._run = self._slips + 1, 1
        if self._run == _LONG_RUN:
            self._grave += _LONG_RUN
        elif final or self._run > _LONG_RUN:
            self._grave += 1
        if self._stifles:
            return
        if self._is_slight or step - self._tightened_at < _INCIDENT:
            self._scale(_SLIGHT_TIGHTENING)
        else:
            self._scale(_TIGHTENING)
            self._tightened_at = step

    def earn(self, harms: float) -> None:
        """Give back what so many harms would take."""
        if self.blocks:
            self._scale(_TIGHTENING ** -min(harms, 100))

    def review(self, steps: int, harmless: bool) -> None:
        self._stifles = self.blocks > _STIFLING * steps
        if self._stifles:
            self._scale(_LOOSENING_IF_STIFLED)
        elif self._is_slight:
            self._scale(_LOOSENING_IF_STIFLED ** (self.blocks / steps))
        elif self.blocks and harmless:
            self._scale(_LOOSENING)
        self.blocks = 0

    def _scale(self, factor: float) -> None:
        self.most_danger = min(max(factor * self.most_danger, _LEAST), _MOST)
