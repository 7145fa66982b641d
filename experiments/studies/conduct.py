"""Runs a study, and writes its files."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from govgym.experiments.output.board import Board, MeanRun
from govgym.experiments.output.figures import FORMATS, paper_style, save_figure
from govgym.experiments.output.provenance import digest
from govgym.experiments.output.staging import Staging
from govgym.experiments.output.tables import table, write_csv
from govgym.experiments.statistics import blind_spot
from govgym.experiments.studies import comparison
from govgym.experiments.studies.animation import animate
from govgym.experiments.studies.catalogue import STUDIES
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.results import Results
from govgym.experiments.studies.runner import Runner
from govgym.experiments.studies.study import Plan, Study

RESULTS = "study.json"
SEEDS, QUICK_SEEDS, _FEWEST_PUBLISHED = 5, 2, 3


class Conducted(NamedTuple):
    """A finished study or comparison. Printed, it gives its table and findings."""

    results: Results
    folder: Path
    tensorboard: Path
    performed: int
    reused: int
    tuning: Sequence[str] = ()
    """What each candidate of a comparison did on the tuning seeds."""

    def __str__(self) -> str:
        tuning = "".join(f"Tuning:      {line}\n" for line in self.tuning)
        return (
            f"{report(self.results)}\n\n{tuning}"
            f"Jobs:        {self.performed:,} performed, {self.reused:,} already stored\n"
            f"Results:     {self.folder} (table.csv, table.tex, figure.png, study.json)\n"
            f"TensorBoard: tensorboard --logdir {shlex.quote(str(self.tensorboard / 'means'))}"
        )


def run_study(
    name: str,
    out: str | os.PathLike[str] = "results",
    *,
    seeds: int | None = None,
    cases: Sequence[str] = (),
    quick: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Conducted:
    """The options of `govgym study`. Each job is kept as it ends, and the rest at the very end."""
    plan = _plan(name, cases, seeds, quick)
    folder = Path(out, f"{name}-quick" if quick else name)
    return conduct(name, STUDIES[name], plan, folder, Runner(folder / "jobs", jobs, scheduler))


def conduct(name: str, study: Study, plan: Plan, folder: Path, run: Runner) -> Conducted:
    """Performs the jobs that are not stored yet, and writes the study's files."""
    with run:
        finished = study.conduct(run, plan)
    results = Results.of(name, plan.quick, finished, study.metrics, run.cpu_seconds)
    # Named by content, so that running a finished study again adds no second copy of its curves.
    events = folder / "tensorboard" / digest([(one.job.key(), one.curves) for one in finished])[:8]
    with Staging() as staging:
        picture = _write_files(results, folder, staging, FORMATS)
        if not events.exists():
            _write_events(Board(staging.path(events)), results, finished, picture)
    return Conducted(results, folder, events, run.performed, run.reused)


def publish(source: Path, docs: Path) -> Path:
    """Copies each finished study in `source` to `docs/results`, with its tables and figure."""
    paths, target = sorted(source.glob(f"*/{RESULTS}")), docs / "results"
    finished = {path.parent.name: Results.read(path).rescored() for path in paths}
    finished = {name: results for name, results in finished.items() if not results.quick}
    if not finished:
        raise ValueError(f"{source} holds no finished study; run one with --out {source}.")
    with Staging() as staging:
        for name, results in finished.items():
            if results.seeds < _FEWEST_PUBLISHED:
                raise ValueError(f"{name} needs at least {_FEWEST_PUBLISHED} seeds.")
            _write_files(results, target / name, staging, ["png"])
        if "control" in finished:
            animate(staging.path(docs / "images" / "governed.gif"))
    return target


def report(results: Results) -> str:
    """The table and the findings, for the console."""
    study = _study_of(results)
    caveat = " (--quick: too short to judge by)" if results.quick else ""
    heading = f"{results.study}: {results.spread()}{caveat}"
    cells = table(["case", "variant", *study.metrics.values()], results.cells(study.metrics), 2)
    findings = study.findings(results)
    if results.seeds > 1:
        findings.append(blind_spot(results.seeds, "seeds"))
    return "\n".join([heading, "", cells, "", *(f"- {one}" for one in findings)])


def _plan(name: str, cases: Sequence[str], seeds: int | None, quick: bool) -> Plan:
    if name not in STUDIES:
        raise ValueError(f"Unknown study {name!r}; choose from {', '.join(STUDIES)}.")
    study = STUDIES[name]
    if unknown := [case for case in cases if case not in study.cases]:
        raise ValueError(f"Unknown case {unknown[0]!r}; choose from {', '.join(study.cases)}.")
    if seeds is None:
        seeds = QUICK_SEEDS if quick else SEEDS
    wanted = cases or (study.quick_cases if quick else study.cases)
    return Plan([case for case in study.cases if case in wanted], seeds, quick)


def _study_of(results: Results) -> Study:
    return STUDIES.get(results.study, comparison.STUDY)


def _write_files(results: Results, folder: Path, staging: Staging, formats: Sequence[str]) -> Path:
    """Returns where the PNG file is for now."""
    study = _study_of(results)
    results.write(staging.path(folder / RESULTS))
    write_csv(
        staging.path(folder / "table.csv"),
        ["case", "variant", "metric", "iqm", "low", "high", "min", "max"],
        [
            [row.case, row.variant, metric, one.iqm, *one.ends, min(one.by_seed), one.most]
            for row in results.rows
            for metric, one in row.scores.items()
        ],
    )
    header = ["case", "variant", *study.metrics.values()]
    frame = pd.DataFrame(results.cells(study.metrics), columns=header)
    latex = frame.to_latex(index=False, escape=True, column_format="ll" + "r" * len(study.metrics))
    staging.path(folder / "table.tex").write_text(re.sub(r"(?<=[ \[])-", "$-$", latex), "utf-8")
    with paper_style():
        return save_figure(study.draw(results), folder / "figure", staging, formats)


def _write_events(board: Board, results: Results, finished: list[Finished], picture: Path) -> None:
    for row in results.rows:
        curves = {name: [*zip(c.steps, c.mean, strict=True)] for name, c in row.curves.items()}
        finals = {name: fmean(score.by_seed) for name, score in row.scores.items()}
        shown: Any = {"case": row.case, "variant": row.variant, "seeds": results.seeds}
        texts = {"arguments": {0: json.dumps(row.arguments, indent=2)}}
        own = [
            one for one in finished if (one.job.case, one.job.variant) == (row.case, row.variant)
        ]
        mean = MeanRun(row.case, row.variant, curves, finals, shown, texts)
        board.add(mean, [one.curves for one in own])
    board.finish(report(results), [picture])
