"""The tables of a live env's lanes, checked before they are trusted."""

from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

import numpy as np

from govgym.governance.evidence.access.lanes import Access, Here
from govgym.governance.evidence.access.trial import outer_findings
from govgym.governance.evidence.model.chart import Chart
from govgym.governance.evidence.model.keeper import Keeper, Reading
from govgym.governance.evidence.model.table import costs_of
from govgym.governance.evidence.source import Unfit
from govgym.governance.harm import Constraints, GovernanceError

_PROBE_STEPS, _FEWEST_PROBE_STEPS = 2000, 100


class LiveTables:
    """Raises `Unfit` unless the tables describe the steps that `harm` will be shown."""

    def __init__(self, access: Access, actions: Sequence[Any], constraints: Constraints) -> None:
        self._actions, self._constraints, self._lanes = actions, constraints, access.lanes
        self._ask = access.place(partial(Keeper, actions=actions))
        self.findings = outer_findings(access)
        for own in self._ask("probe", max(_PROBE_STEPS // access.lanes, _FEWEST_PROBE_STEPS)):
            self.findings |= own
        self._refuse_faults()
        readings = self._ask("read")
        try:
            harmless = np.flatnonzero(~self._chart(readings[0]).table.harms)
        except GovernanceError:
            # It may have been shown what a wrapper would have changed. If not, it fails again.
            harmless = np.flatnonzero(~readings[0].table.ends)
        for own in self._ask("check", harmless):
            self.findings |= own
        self._refuse_faults()
        self.tracks_s = all(self._ask("tracks"))
        self.charts: list[Chart] = []
        """Each lane's."""
        for lane in range(access.lanes):
            self.charts.append(self._shared(self._chart(readings[lane % len(readings)])))
        if not (self.tracks_s or all(chart.numbers for chart in self.charts)):
            raise Unfit("Neither the observation nor env.s tells which state of P the env is in.")

    def look(self, lanes: list[int], whole: bool, known: list[int | None]) -> list[Any]:
        """For each of these lanes, its state's number if known, and whether its table changed."""
        if isinstance(self._ask, Here):
            keepers = self._ask.objects
            return [keepers[lane % len(keepers)].look(whole, known[lane]) for lane in lanes]
        if not (whole or self.tracks_s):
            return [(known[lane], False) for lane in lanes]
        answers = self._ask("look", whole)
        return [answers[lane] for lane in lanes]

    def read_again(self, lane: int) -> None:
        """Take a lane's changed table. Where one request reads several lanes', take them all."""
        if isinstance(self._ask, Here) and len(self._ask.objects) == self._lanes:
            self.charts[lane] = self._shared(self._chart(self._ask.objects[lane].read()))
            return
        charts = [self._shared(self._chart(reading)) for reading in self._ask("read")]
        self.charts[:] = [charts[lane % len(charts)] for lane in range(self._lanes)]

    def visit(self) -> Generator[int, None, None] | None:
        """For a single env with a state `s`: goes through its states, with the env put in each."""
        keeper = self.only_keeper()
        return None if keeper is None else keeper.visit()

    def only_keeper(self) -> Keeper | None:
        """The keeper of a single env in this process, if `env.s` is its state."""
        if self.tracks_s and self._lanes == 1 and isinstance(self._ask, Here):
            return self._ask.objects[0]  # type: ignore[no-any-return]
        return None

    def judge_again(self, lanes: list[int]) -> None:
        """Ask `harm` about these lanes' tables again, in case what it depends on has changed."""
        for old in {self.charts[lane] for lane in lanes}:
            new = self._shared(self._chart(old.reading))
            self.charts[:] = [new if chart is old else chart for chart in self.charts]

    def _chart(self, reading: Reading) -> Chart:
        changed, table = self.findings.changed, reading.table
        costs = costs_of(table, self._actions, reading.shown, self._constraints, changed)
        reading = reading._replace(table=table._replace(costs=costs))
        return Chart(reading, "obs" not in changed, self._constraints.limits)

    def _shared(self, chart: Chart) -> Chart:
        known = next((one for one in dict.fromkeys(self.charts) if one.is_like(chart)), chart)
        known.starts |= chart.starts
        return known

    def _refuse_faults(self) -> None:
        if self.findings.fault:
            raise Unfit(f"{self.findings.fault}, so P describes other steps.")
