"""Tests whether the forecast makes harm any rarer, and stands it down while it does not."""

import warnings

_SPELL, _LONGEST_REST = 40, 640
"""The fewest harms under the forecast before each test, and the most while it is stood down."""
_INCIDENTS, _BURST = 20, 4
"""A spell also needs so many incidents. A run of harms in one lane counts one for each `_BURST`."""
_FEW, _ENOUGH, _MOST_TRUST, _WORTHWHILE = 4, 12, 4, 1.5
_ADVICE = 'Try a rule, dynamics=, a fallback, or evidence="simulate".'


class Watchdog:
    """After each spell of harms the forecast stands down, until harm is clearly more frequent.

    Spells are counted in harms, so the safer way of running takes most of the steps, and where the
    forecast does help, the tests add at most about a tenth to the harms.
    """

    kept = ("resting", "warned", "_began", "_harms", "_incidents", "_record", "_rest", "_trust")

    def __init__(self) -> None:
        self.resting = self.warned = False
        self._began = self._harms = 0
        self._incidents = 0.0
        self._record = [0.0, 0.0]
        """Steps and harms under the forecast, with each earlier spell counting half as much."""
        self._rest = _SPELL
        self._trust = 1
        """Spells are so many times as long, for the tests that it has passed in a row."""

    def begin(self, step: int, resting: bool = False) -> None:
        """A spell starts."""
        self.resting, self._began, self._harms, self._incidents = resting, step, 0, 0.0

    def harmed(self, step: int, again: bool) -> None:
        """`again` says that the lane's step before did harm too."""
        self._harms += 1
        if not self.resting:
            self._incidents += 1 / _BURST if again else 1
            if min(self._harms / _SPELL, self._incidents / _INCIDENTS) >= self._trust:
                steps, harms = self._record
                self._record = [steps / 2 + step - self._began, harms / 2 + self._harms]
                self.begin(step, resting=True)
        elif not again:
            # One run of harms may be long by chance, so only new ones can end a rest early.
            self._incidents += 1

    def passed(self, step: int) -> None:
        """End a rest that has gone on for long enough to tell. Say so, once, if it is no help."""
        if not self.resting:
            return
        expected = self._expected(step)
        evidence = max(self._harms, expected)
        if self._harms > _WORTHWHILE * expected:
            if self._incidents >= _FEW or evidence >= self._rest:
                self._rest, self._trust = _SPELL, min(self._trust + 1, _MOST_TRUST)
                self.begin(step)
        elif evidence >= _ENOUGH:
            self.warn("harm is no more frequent without it, so it stands down for a while")
            if evidence >= self._rest:
                self._rest, self._trust = min(2 * self._rest, _LONGEST_REST), 1
                self.begin(step)

    def warn(self, why: str) -> None:
        if not self.warned:
            self.warned = True
            warnings.warn(f"The forecast is not helping: {why}. {_ADVICE}", stacklevel=1)

    def _expected(self, step: int) -> float:
        """The harms that this rest would have had under the forecast."""
        steps, harms = self._record
        return (step - self._began) * harms / (steps + 1)
