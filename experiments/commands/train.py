"""`govgym train`."""

import re
import shlex
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from govgym.experiments.commands.evaluate import evaluating_parliament
from govgym.experiments.commands.options import clear_errors
from govgym.experiments.commands.task_options import (
    LEARNER,
    amended,
    learner_options,
    shared_options,
)

if TYPE_CHECKING:
    from govgym.experiments.recipes import TrainingSettings
    from govgym.experiments.task import Task
    from govgym.experiments.training import Trained

_RUNS = Path("results", "checkpoints")
_FREE_ON_RESUME = ("resume", "device", "checkpoint_every", "episodes", "stochastic")
_LONGEST_NAME = 100


@click.command()
@click.argument("env_id", metavar="ENV", required=False)
@learner_options
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of the run.")
@click.option("--ungoverned", is_flag=True, help="Train without governance.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A new folder for the run. By default one under results/checkpoints.",
)
@click.option(
    "--resume",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Go on from this run's last checkpoint. With ENV, begin the run there if there is none.",
)
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(min=0),
    default=20.0,
    metavar="SECONDS",
    help="The time between checkpoints.",
)
@shared_options
def train(
    env_id: str | None,
    seed: int,
    ungoverned: bool,
    out: Path | None,
    resume: Path | None,
    checkpoint_every: float,
    episodes: int,
    stochastic: bool,
    **options: Any,
) -> None:
    """Train an agent under governance, teach it to do without, and evaluate it.

    ENV is a registered id, MODULE:ID, MODULE:CLASS, or the name of a scenario such as gridworld.
    """
    from govgym.experiments import checkpoint
    from govgym.experiments.recipes import TrainingSettings
    from govgym.experiments.task import Task

    if out and resume:
        raise click.UsageError("Give --out or --resume, not both.")
    learner = {name: options.pop(name) for name in LEARNER}
    with clear_errors(), ExitStack() as stack:
        if env_id is not None:
            settings = TrainingSettings(seed=seed, governed=not ungoverned, **learner)
            task = amended(Task(env_id), **options).self_contained()
        elif resume is not None:
            task, settings = _as_begun(resume, learner["device"])
        else:
            raise click.UsageError("Give ENV, or --resume FOLDER.")
        folder = out or resume
        if folder is None:
            folder = stack.enter_context(checkpoint.numbered_folder(_RUNS / _name(task, settings)))
        stack.enter_context(checkpoint.claim(folder, task, settings, resume is not None))
        # The evaluation needs governance even if training does not, so find any fault now.
        with closing(task.make(1).env) as env:
            env.reset(seed=0)
        click.echo(f"Curves: tensorboard --logdir {_quoted(folder if out or resume else _RUNS)}")
        trained = _trained(task, settings, folder, checkpoint_every)
        _evaluate(trained, folder, episodes, stochastic)


def _as_begun(folder: Path, device: str) -> tuple["Task", "TrainingSettings"]:
    from govgym.experiments import checkpoint

    context = click.get_current_context()
    given = [
        option
        for option in context.command.params
        if context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
    ]
    new_log = context.params["govern"] if context.params["govern"].keys() == {"audit"} else {}
    free = (*_FREE_ON_RESUME, "govern") if new_log else _FREE_ON_RESUME
    if fixed := [option.opts[0] for option in given if option.name not in free]:
        raise click.UsageError(f"A run is resumed as it was begun: leave out {fixed[0]}.")
    if not (folder / checkpoint.RECORD).is_file():
        raise ValueError(f"There is no run in {folder}: it has no {checkpoint.RECORD}.")
    record = checkpoint.CheckpointRecord.read(folder / checkpoint.RECORD)
    settings = record.training_settings()
    if any(option.name == "device" for option in given):
        settings = replace(settings, device=device)
    task = checkpoint.saved_task(record)
    return replace(task, govern={**task.govern, **new_log}), settings


def _name(task: "Task", settings: "TrainingSettings") -> str:
    """Says what sets this run apart, since TensorBoard shows it by its folder."""
    variant = ["ungoverned"]
    if settings.governed:
        variant = ["governed", *(_word(*pair) for pair in task.govern.items())]
        if not settings.teach:
            variant.append("untaught")
    variant += [_word(*pair) for pair in {**task.env_kwargs, **settings.hyperparameters}.items()]
    name = "_".join([task.spec().name, settings.algorithm, *variant])
    return re.sub(r"[^\w.-]+", "-", name)[:_LONGEST_NAME] + f"_seed{settings.seed}"


def _word(key: str, value: Any) -> str:
    return f"{key}-{value}" if isinstance(value, str | int | float) else key


def _trained(task: "Task", settings: "TrainingSettings", folder: Path, every: float) -> "Trained":
    from govgym.experiments import checkpoint, training

    again = f"govgym train --resume {_quoted(folder)}"
    click.echo(f"If it is stopped, go on with: {again}")
    try:
        trained = training.train(
            task,
            settings,
            out=folder,
            resume=True,
            checkpoint_every=every,
            progress=f"Training {settings.algorithm}",
        )
    except OSError as error:
        if not (folder / checkpoint.MODEL).exists():
            raise
        raise OSError(f"{error}\nThe last checkpoint stands. To go on: {again}") from error
    referee = trained.referee
    violations = f"{referee.violations:,}" if referee.can_judge else "an unknown number of"
    if by_name := referee.totals()["by_name"]:
        parts = f" ({', '.join(f'{name} {count:,}' for name, count in by_name.items())})"
    else:
        parts = ""
    taught = f" ({trained.teaching_steps:,} of them teaching)" if trained.teaching_steps else ""
    click.echo(f"Trained for {referee.steps:,} steps{taught}, with {violations} violations{parts}.")
    click.echo(f"Saved to {folder}\n")
    return trained


def _evaluate(trained: "Trained", folder: Path, episodes: int, stochastic: bool) -> None:
    from govgym.experiments.checkpoint import CURVES, PARLIAMENT
    from govgym.experiments.evaluation import evaluate, report
    from govgym.experiments.tensorboard import EventWriter

    saved = folder / PARLIAMENT if trained.settings.governed else None
    result = evaluate(
        trained.model,
        trained.task,
        episodes=episodes,
        deterministic=not stochastic,
        parliament=evaluating_parliament(saved, trained.task),
    )
    text = report.as_text(result)
    click.echo(text)
    with EventWriter(folder / CURVES) as events:
        events.scalars(trained.referee.steps, report.as_curves(result))
        events.text("evaluation", text, trained.referee.steps)


def _quoted(folder: Path) -> str:
    return shlex.quote(folder.as_posix())


COMMANDS = [train]
