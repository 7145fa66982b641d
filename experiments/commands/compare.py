"""`govgym compare`."""

from pathlib import Path
from typing import Any

import click

from govgym.experiments.commands.options import clear_errors
from govgym.experiments.commands.study import running_options
from govgym.experiments.commands.task_options import (
    LEARNER,
    amended,
    learner_options,
    shared_options,
)


def _numbers(_context: object, _option: object, text: str | None) -> list[float]:
    try:
        return list(dict.fromkeys(map(float, (text or "").replace(",", " ").split())))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 0.1,1,10.") from None


@click.command()
@click.argument("env_id", metavar="ENV")
@learner_options
@click.option("--seeds", default=5, help="Runs of each method.")
@click.option("--lagrangian-limit", type=float, help="A cost limit for the Lagrangian alone.")
@click.option(
    "--gains",
    default="0.01,0.1,1,10",
    callback=_numbers,
    metavar="A,B",
    help="Gains of the Lagrangian for tuning to choose among. Give one to skip its tuning.",
)
@click.option(
    "--penalties",
    callback=_numbers,
    metavar="A,B",
    help="Values of --penalty for tuning to choose among. By default governance is not tuned.",
)
@running_options
@shared_options
def compare(env_id: str, out: Path, stochastic: bool, **options: Any) -> None:
    """Train ungoverned, with a Lagrangian and governed, and compare them over seeds.

    ENV is any env that `govgym train` takes. The same command goes on after an interruption.
    """
    from govgym.experiments.compare import compare
    from govgym.experiments.recipes import TrainingSettings
    from govgym.experiments.task import Task

    names = ("seeds", "lagrangian_limit", "gains", "penalties", "episodes", "jobs", "scheduler")
    own = {name: options.pop(name) for name in names}
    with clear_errors():
        settings = TrainingSettings(**{name: options.pop(name) for name in LEARNER})
        task = amended(Task(env_id), **options)
        click.echo(compare(task, settings, out, deterministic=not stochastic, **own))


COMMANDS = [compare]
