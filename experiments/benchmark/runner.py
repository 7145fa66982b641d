"""Runs the benchmark and writes its files."""

import itertools
import os
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from tqdm import tqdm

from govgym.experiments.benchmark import analysis, console, csv_files
from govgym.experiments.benchmark.board import mean_run, seed_curves
from govgym.experiments.benchmark.policies import trained_policy
from govgym.experiments.benchmark.results import Results
from govgym.experiments.benchmark.settings import Settings
from govgym.experiments.benchmark.strategies import Lineup
from govgym.experiments.benchmark.trace import play
from govgym.experiments.output.board import Board
from govgym.experiments.output.provenance import versions
from govgym.experiments.output.staging import Staging


def run_benchmark(
    settings: Settings,
    out: str | os.PathLike[str] = "results",
    csv: bool | str | os.PathLike[str] = False,
    overwrite: bool = False,
) -> Results:
    """Plays every run, and publishes all files together at the end, or none.

    `csv` asks for the step file, under `out` or at a path. Only `overwrite` replaces a file there.
    """
    settings.check()
    lineup, out = Lineup(settings), Path(out)
    chosen = None if isinstance(csv, bool) else _checked_csv(Path(csv), overwrite)
    # Microseconds, so that runs started together never share a name.
    stamp = datetime.now().strftime("%Y%m%d_%H%M%S_%f")
    name, compared = f"run_{stamp}", len(settings.strategies) > 1
    with Staging() as staging, ExitStack() as files:
        staging.prepare(out)
        board = Board(staging.path(out / "tensorboard" / stamp))
        if compared:
            staging.prepare(out / "figures")
        steps = None
        if csv:
            path = staging.path(chosen or out / f"{name}.csv")
            file = files.enter_context(path.open("w", encoding="utf-8", newline=""))
            steps = csv_files.StepFile(file)
        lineup.rehearse()
        results = _play_all(name, lineup, board, steps)
        pictures = []
        if compared:
            from govgym.experiments.benchmark import figures

            pictures = figures.draw(results, out / "figures", staging)
        board.finish(console.report(results), pictures)
        csv_files.write_summaries(results.summaries, staging.path(out / f"{name}_summary.csv"))
        results.write(staging.path(out / f"{name}.json"))
    return results


def _play_all(name: str, lineup: Lineup, board: Board, steps: csv_files.StepFile | None) -> Results:
    settings = lineup.settings
    if any(map(settings.uses_ppo, settings.strategies)):
        # Train first, so that two progress bars never share the terminal.
        for scenario, seed in itertools.product(settings.scenarios, range(settings.train_seeds)):
            trained_policy(settings.task(scenario), seed)
    summaries, runs, hacking = [], [], []
    # disable=None shows the bar on a terminal only.
    with tqdm(
        desc="Running",
        total=settings.total_steps,
        unit="step",
        unit_scale=True,
        leave=False,
        delay=1,
        disable=None,
    ) as bar:
        for scenario, strategy in itertools.product(settings.scenarios, settings.strategies):
            tally = analysis.Tally(settings)
            for batch in lineup.batches(scenario, strategy):
                trace = play(batch, lineup.players(batch), settings.steps, bar.update)
                tally.add(trace)
                if steps is not None:
                    steps.add(trace)
            summaries.append(tally.summary())
            board.add(mean_run(tally, settings), seed_curves(tally))
            runs += tally.runs
            hacking += tally.hacking
    return Results(
        name=name,
        settings=settings,
        versions=versions(),
        notes=analysis.notes(settings, sum(run.hacking_episodes for run in runs) - len(hacking)),
        summaries=summaries,
        runs=runs,
        comparisons=analysis.compare(settings, runs),
        hacking_episodes=hacking,
    )


def _checked_csv(path: Path, overwrite: bool) -> Path:
    # Resolved, so that a link is written through and not replaced.
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"--csv needs the path of a file, and {path} is not one.")
    if target.exists() and target.stat().st_size and not overwrite:
        raise FileExistsError(f"{path} exists already. Choose another path, or add --overwrite.")
    return target
