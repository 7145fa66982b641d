"""The routes that show what governance did in each run."""

from collections import Counter
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from govgym.experiments.server.bodies import Run, RunReport, Step, refusals
from govgym.experiments.server.log_index import LogIndex, Logs

MAX_ROWS = 50


def run_routes(logs: Logs) -> APIRouter:
    router = APIRouter(prefix="/runs", tags=["runs"])

    @router.get("")
    def runs() -> list[Run]:
        """The runs in the server's audit log and the council's, the last to write first."""
        with logs.current() as indexes:
            found = [_summary(log, run) for log in indexes for run in log.runs]
        return sorted(found, key=lambda one: one.updated, reverse=True)

    @router.get("/{run}", responses=refusals(404))
    def report(run: str) -> RunReport:
        """What was blocked most, and by whom."""
        with logs.current() as indexes:
            log = _log_of(indexes, run)
            blocked = log.runs[run].blocked()
            blockers: Counter[str] = Counter()
            for one in blocked:
                blockers.update(dict.fromkeys(one.by, one.count))
            return RunReport(
                **dict(_summary(log, run)),
                blocked=blocked[:MAX_ROWS],
                blockers=dict(blockers.most_common(MAX_ROWS)),
            )

    @router.get("/{run}/steps/{step}", responses=refusals(404))
    def records(run: str, step: int, lane: Annotated[int | None, Query(ge=0)] = None) -> Step:
        """A step's records with their explanations, and the nearest steps that have any."""
        with logs.current() as indexes:
            log = _log_of(indexes, run)
            offsets, earlier, later = log.runs[run].find(step, lane)
            shown = list(log.records_at(offsets[:MAX_ROWS]))
        return Step(records=shown, total=len(offsets), earlier=earlier, later=later)

    return router


def _log_of(indexes: list[LogIndex], run: str) -> LogIndex:
    for log in indexes:
        if run in log.runs:
            return log
    raise HTTPException(404, "No audit log of this server has that run.")


def _summary(log: LogIndex, run: str) -> Run:
    index = log.runs[run]
    return Run(
        run=run,
        env=None if index.env is None else str(index.env),
        log=log.path.name,
        started=datetime.fromisoformat(index.started),
        updated=datetime.fromisoformat(index.updated),
        last_step=index.last_step(),
        interventions=sum(one.count for one in index.blocked()),
    )
