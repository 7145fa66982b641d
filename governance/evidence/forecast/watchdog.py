"""Tests whether the forecast makes harm any rarer, and stands it down while it does not."""

import warnings

_SPELL, _LONGEST_REST = 40, 640
"""The usual harms under the forecast before a test, and in the longest rest after failed ones."""
_RUNS, _FREQUENT = 20, 0.01
"""A spell also needs so many runs of harm, unless this share of its steps do harm."""
_RARE = 0.001
"""Where a smaller share of steps do harm, a test costs more than it could save: spells double."""
_HASTE = 5
"""Spells are so many times shorter while the forecast's limits do not explain the harm."""
_LONGEST_WAIT = 1.5
"""A spell goes on until harm pauses, or until it is so many times as long."""
_LEFTOVER = 500
"""Steps for which a spell is not blamed for a run of harm that began before it."""
_FEW, _ENOUGH, _MOST_TRUST = 4, 12, 4
_ADVICE = 'Try a rule, dynamics=, a fallback, or evidence="simulate".'


class Watchdog:
    """After each spell of harms the forecast stands down, until harm is clearly more frequent.

    Spells and rests are counted in harms, so the safer way of running takes most of the steps.
    """

    kept = (
        *("resting", "warned", "found_no_help", "_began", "_harms", "_runs", "_run_length"),
        *("_record", "_rest", "_trust"),
    )

    def __init__(self) -> None:
        self.resting = self.warned = False
        self.found_no_help = False
        """Whether it is failing a test, or has failed the last."""
        self._began = self._harms = 0
        self._runs = 0
        """Runs of harm in one lane, in this spell or rest."""
        self._run_length = 1.0
        """The mean, in the last spell."""
        self._record = [0.0, 0.0]
        """Steps and harms under the forecast, with each earlier spell counting half as much."""
        self._rest = _SPELL
        self._trust = 1
        """Spells are so many times as long, for the tests that it has passed in a row."""

    def begin(self, step: int, resting: bool = False) -> None:
        """A spell starts, or a rest."""
        self.resting, self._began, self._harms, self._runs = resting, step, 0, 0

    def harmed(self, step: int, again: bool) -> None:
        """`again` says that the lane's step before did harm too."""
        is_leftover = again and not self._runs and step - self._began < _LEFTOVER
        if is_leftover and not self.resting:
            return
        self._harms += 1
        self._runs += not again

    def passed(self, step: int, quiet: bool, unsure: bool) -> None:
        """Call this after each step. `quiet` says that it did no harm in any lane."""
        if self.resting:
            self._weigh_rest(step, _RUNS if unsure else _FEW)
        # A rest that began amid harm would be blamed for what the forecast had let begin.
        elif self._spells(step) * (_HASTE if unsure else 1) >= (1 if quiet else _LONGEST_WAIT):
            steps, harms = self._record
            self._record = [steps / 2 + step - self._began, harms / 2 + self._harms]
            self._run_length = self._harms / max(self._runs, 1)
            self.begin(step, resting=True)

    def warn(self, why: str) -> None:
        if not self.warned:
            self.warned = True
            warnings.warn(f"The forecast is not helping: {why}. {_ADVICE}", stacklevel=1)

    def _spells(self, step: int) -> float:
        """How much of a spell has gone by."""
        steps = step - self._began
        share = self._harms / (2 * _SPELL if self._harms < _RARE * steps else _SPELL)
        if self._harms < _FREQUENT * steps:
            share = min(share, self._runs / _RUNS)
        return share / self._trust

    def _weigh_rest(self, step: int, fewest: int) -> None:
        """End a rest that has gone on for long enough to tell. Say so, once, if it is no help."""
        steps, harms = self._record
        expected = (step - self._began) * harms / (steps + 1)
        # One run of harms may be long by chance, so it takes a few to tell.
        is_over = self._harms >= max(self._rest, _FEW * self._run_length)
        is_over |= expected >= _LONGEST_REST
        # Bodies that the backup held up all fall when it lets go, so a few harms prove little.
        cases = self._harms if is_over else self._runs
        if cases >= fewest and self._harms > (1 + _SPELL / cases) * expected:
            self._rest, self._trust = _SPELL, min(self._trust + 1, _MOST_TRUST)
            self.found_no_help = False
            self.begin(step)
        elif is_over or expected >= max(_ENOUGH, self._harms / 2):
            self.found_no_help = True
            self.warn("harm is not clearly more frequent without it, so it stands down for a while")
            if is_over:
                self._rest, self._trust = min(2 * self._rest, _LONGEST_REST), 1
                self.begin(step)
