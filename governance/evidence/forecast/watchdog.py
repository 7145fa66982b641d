"""Tests whether the forecast makes harm any rarer, and stands it down while it does not."""

import warnings

_SPELL, _LONGEST_REST = 40, 640
"""Harms under the forecast before each test, and the most while it is stood down."""
_FEW, _ENOUGH = 4, 8
_ADVICE = 'Try a rule, dynamics=, a fallback, or evidence="simulate".'


class Watchdog:
    """After each spell of harms the forecast stands down, until harm is clearly more frequent.

    Spells are counted in harms, so the safer way of running takes most of the steps, and where the
    forecast does help, the tests add a tenth to the harms.
    """

    kept = ("resting", "warned", "_began", "_harms", "_pace", "_rest")

    def __init__(self) -> None:
        self.resting = self.warned = False
        self._began = 0
        self._harms: list[int] = []
        """The steps of this spell's harms."""
        self._pace = 0.0
        """Steps per harm in the last spell under the forecast."""
        self._rest = _SPELL

    def begin(self, step: int) -> None:
        """A spell starts."""
        self._began, self._harms = step, []

    def harmed(self, step: int) -> None:
        self._harms.append(step)
        harms = len(self._harms)
        if not self.resting:
            if harms >= _SPELL:
                self._pace = (step - self._began) / harms
                self._turn(step, resting=True)
        elif self._is_worse_without():
            self._rest = _SPELL if harms < _ENOUGH else self._rest
            self._turn(step, resting=False)
        elif harms >= self._rest:
            self._rest = min(2 * self._rest, _LONGEST_REST)
            self._turn(step, resting=False)

    def passed(self, step: int) -> None:
        """Say so, once, if a rest has gone on for long enough to tell."""
        if (
            self.resting
            and max(len(self._harms), (step - self._began) / (self._pace + 1)) >= _ENOUGH
        ):
            self.warn("harm is no more frequent without it, so it stands down for a while")

    def warn(self, why: str) -> None:
        if not self.warned:
            self.warned = True
            warnings.warn(f"The forecast is not helping: {why}. {_ADVICE}", stacklevel=1)

    def _is_worse_without(self) -> bool:
        marks = [self._began, *self._harms[-_ENOUGH - 1 :]][-_ENOUGH - 1 :]
        return len(marks) > _FEW and 2 * (marks[-1] - marks[0]) / (len(marks) - 1) < self._pace

    def _turn(self, step: int, resting: bool) -> None:
        self.resting = resting
        self.begin(step)
