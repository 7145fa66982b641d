"""`govgym all`, and a command for each scenario."""

import atexit
import gc
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from govgym.experiments.commands.options import clear_errors, keywords

# Listed here because importing the worlds takes longer than `govgym --help` may.
SCENARIOS = {
    "gridworld": "Benchmark the Safety veto in GridWorld-Poison-v0.",
    "temptation": "Benchmark self-binding in TemptationBank-v0.",
    "drift": "Benchmark identity in DriftLab-v0.",
    "deadlock": "Benchmark the deadlock breaker in DeadlockMaze-v0.",
}
_UNDER_OUT = "\0"


def _benchmark_command(name: str, scenarios: tuple[str, ...], summary: str) -> click.Command:
    @click.command(name, help=summary)
    @click.option("--steps", default=1000, help="Steps in each run.")
    @click.option("--seeds", default=1, help="Runs of each strategy, with seeds from 0.")
    @click.option("--baselines", is_flag=True, help="Compare governance with the four baselines.")
    @click.option(
        "--strategies",
        metavar="A,B",
        help="Some of governance, veto_only, static_masking, random and monolithic_rl. "
        "Overrides --baselines.",
    )
    @click.option(
        "--csv",
        is_flag=False,
        flag_value=_UNDER_OUT,
        metavar="[PATH]",
        help="Write a row for each step, under --out or to PATH.",
    )
    @click.option("--overwrite", is_flag=True, help="Let --csv PATH replace a file.")
    @click.option(
        "--out", type=click.Path(path_type=Path), default="results", help="The folder for results."
    )
    @click.option(
        "--agent",
        default="scripted",
        help="Who proposes: scripted, ppo, a saved SB3 model or checkpoint, or MODULE:FUNCTION.",
    )
    @click.option(
        "--block",
        multiple=True,
        metavar="ACTIONS",
        help="Actions that static_masking blocks, as 1,2 or, for one scenario, temptation:1.",
    )
    @click.option(
        "--set",
        "env_kwargs",
        multiple=True,
        callback=keywords,
        metavar="KEY=VALUE",
        help="A keyword for each world that takes it.",
    )
    @click.option(
        "--constitution",
        type=click.Path(exists=True, dir_okay=False),
        help="A constitution file for governance.",
    )
    @click.option(
        "--train-seeds", default=1, help="PPO policies to train and share the seeds among."
    )
    @click.option("-v", "--verbose", is_flag=True, help="Show every run, however many seeds.")
    def command(
        baselines: bool,
        strategies: str | None,
        csv: str | None,
        overwrite: bool,
        out: Path,
        block: tuple[str, ...],
        verbose: bool,
        **options: Any,
    ) -> None:
        # Collecting among the libraries' objects, as they load and at exit, costs 0.4 s.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        from govgym.experiments.benchmark.settings import STRATEGIES, Settings

        chosen = STRATEGIES if baselines else STRATEGIES[:1]
        with clear_errors():
            settings = Settings(
                scenarios=scenarios,
                strategies=chosen if strategies is None else _names(strategies),
                block=_block_sets(block, scenarios),
                **options,
            )
            settings.check()
            for flag, given, user in (
                ("--block", block, "static_masking"),
                ("--constitution", settings.constitution, "governance"),
            ):
                if given and user not in settings.strategies:
                    click.echo(f"Warning: {flag} affects only {user}, which is not run.", err=True)

            from govgym.experiments.benchmark import console, runner

            step_file = True if csv == _UNDER_OUT else csv or False
            results = runner.run_benchmark(settings, out, step_file, overwrite)
        click.echo(console.report(results, verbose))
        click.echo(f"\nResults:     {out / results.name}.json and _summary.csv")
        if csv:
            click.echo(f"Steps:       {f'{out / results.name}.csv' if csv == _UNDER_OUT else csv}")
        if results.comparisons:
            click.echo(f"Figures:     {out / 'figures'}")
        events = out / "tensorboard" / results.name.removeprefix("run_") / "means"
        click.echo(f"TensorBoard: tensorboard --logdir {shlex.quote(str(events))}")

    return command


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace("-", "_").replace(",", " ").split())


def _block_sets(options: Sequence[str], scenarios: Sequence[str]) -> dict[str, tuple[int, ...]]:
    sets: dict[str, tuple[int, ...]] = {}
    for option in options:
        where, _, listed = option.rpartition(":")
        try:
            actions = tuple(map(int, listed.replace(",", " ").split()))
        except ValueError:
            raise ValueError(f"--block {option!r} is not like 1,2 or temptation:1.") from None
        for scenario in _names(where) or scenarios:
            sets[scenario] = (*sets.get(scenario, ()), *actions)
    return sets


COMMANDS = [
    _benchmark_command("all", tuple(SCENARIOS), "Benchmark all four scenarios."),
    *(_benchmark_command(name, (name,), summary) for name, summary in SCENARIOS.items()),
]
