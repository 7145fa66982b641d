"""`govgym study`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from govgym.experiments.commands.options import clear_errors

# Listed here because importing the studies takes longer than `govgym --help` may.
SUMMARIES = {
    "control": "Put random agents, PPO and SAC behind the forecast in continuous control.",
    "simulate": "Put a random agent behind copies of the env, in continuous control.",
    "safe-training": "Compare ungoverned, Lagrangian and governed PPO in seven envs.",
    "ways-to-train": "Train PPO and DQN behind governance with replacement, a penalty or masks.",
    "teaching": "Train with the defaults, and play without governance before and after teaching.",
    "ablation": "Remove each mechanism in turn, in each world.",
    "sensors": "Compare the Parliament with plain vetoes as sensors fail.",
    "adversary": "Train PPO to get violations past the Parliament.",
}
_FOLDER = click.Path(path_type=Path, file_okay=False)


def running_options(command: Callable[..., None]) -> Callable[..., None]:
    """Where the jobs of a study or a comparison run, and where their results go."""
    out = click.option("--out", type=_FOLDER, default="results", help="The folder for results.")
    jobs = click.option("--jobs", default=1, help="Local processes.")
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    return out(jobs(scheduler(command)))


@click.group()
def study() -> None:
    """Measure what governance is worth, on one machine or a cluster."""


def _add_study(name: str, summary: str) -> None:
    @study.command(name, help=summary)
    @click.option("--seeds", type=int, help="Seeds for each row.  [default: 5; with --quick, 2]")
    @click.option("--quick", is_flag=True, help="A short form, of under a minute.")
    @click.option("--cases", metavar="A,B", help="Only these envs, or these sensor accuracies.")
    @running_options
    def command(cases: str | None, **options: Any) -> None:
        from govgym.experiments.studies.conduct import run_study

        with clear_errors():
            chosen = () if cases is None else [case.strip() for case in cases.lower().split(",")]
            done = run_study(name, cases=chosen, **options)
        click.echo(done)


for _name, _summary in SUMMARIES.items():
    _add_study(_name, _summary)


@study.command()
@click.argument("results", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("docs", type=_FOLDER)
def page(results: Path, docs: Path) -> None:
    """Copy the finished studies in RESULTS to DOCS/results, with fresh tables and figures."""
    from govgym.experiments.studies.conduct import publish

    with clear_errors():
        click.echo(f"Wrote {publish(results, docs)}")


COMMANDS = [study]
