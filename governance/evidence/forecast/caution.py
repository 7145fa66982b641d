"""How much danger a forecast may pass through, where an episode can end in an instant."""

_FIRST, _LEAST, _MOST = 0.02, 0.002, 0.9
_TIGHTENING, _SLIGHT_TIGHTENING, _INCIDENT = 0.8, 0.97, 200
"""Harms within `_INCIDENT` steps of one another have one cause, so all but the first count less."""
_LOOSENING, _LOOSENING_IF_STIFLED, _STIFLING = 1.014, 1.1, 0.8
_MANY_SLIPS = 20
_NARROWING, _LEAST_SHARE = 0.75, 0.25


class Caution:
    """Harm tightens it, and each review that it blocked in loosens it.

    For an agent that keeps pushing, the two balance at about one incident in sixteen reviews. But
    slips, which end nothing, may keep coming all the same. They are not worth so many blocks.
    """

    kept = ("most_danger", "blocks", "_tightened_at", "_stifles", "_slips", "_falls", "share")

    def __init__(self) -> None:
        self.most_danger = _FIRST
        self.share = 1.0
        """Of each margin, the part to keep. It is less only while the model proves exact."""
        self.blocks = 0
        """Steps in which it blocked an action, since the last review."""
        self._tightened_at = -_INCIDENT
        self._stifles = False
        """Whether it blocks nearly every step. Harm is then the backup's doing, not the agent's."""
        self._slips = self._falls = 0
        """Runs of harm, and those of them that ended an episode."""

    @property
    def _is_slight(self) -> bool:
        return self._slips >= max(_MANY_SLIPS, 2 * self._falls)

    def harmed(self, step: int, final: bool, again: bool) -> None:
        """`again` says that the lane's step before did harm too."""
        self.share = 1.0
        if not again:
            self._slips += 1
        if final:
            self._falls += 1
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

    def weigh_model(self, exact: bool, blocked: bool) -> None:
        """An exact model is trusted, until the first harm that the forecast should have averted."""
        if not exact or self._slips:
            self.share = 1.0
        elif blocked:
            self.share = max(_NARROWING * self.share, _LEAST_SHARE)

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
