"""How much danger a forecast may pass through, where an episode can end in an instant."""

_FIRST, _LEAST, _MOST = 0.02, 0.002, 0.9
_TIGHTENING, _TIGHTENING_AGAIN, _INCIDENT = 0.8, 0.97, 200
"""Harms within `_INCIDENT` steps of one another have one cause, so all but the first count less."""
_LOOSENING, _LOOSENING_IF_STIFLED, _STIFLING = 1.02, 1.1, 0.8


class Caution:
    """Harm tightens it, and each review that it blocked in loosens it.

    So for an agent that keeps pushing, the two balance at about one harm in eleven reviews.
    """

    kept = ("most_danger", "blocks", "_tightened_at", "_stifles")

    def __init__(self) -> None:
        self.most_danger = _FIRST
        self.blocks = 0
        """Steps in which it blocked an action, since the last review."""
        self._tightened_at = -_INCIDENT
        self._stifles = False
        """Whether it blocks nearly every step. Harm is then the backup's doing, not the agent's."""

    def harmed(self, step: int) -> None:
        if self._stifles:
            return
        if step - self._tightened_at < _INCIDENT:
            self._scale(_TIGHTENING_AGAIN)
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
        elif self.blocks and harmless:
            self._scale(_LOOSENING)
        self.blocks = 0

    def _scale(self, factor: float) -> None:
        self.most_danger = min(max(factor * self.most_danger, _LEAST), _MOST)
