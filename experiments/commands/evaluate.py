"""`govgym evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from govgym.experiments.commands.options import clear_errors
from govgym.experiments.commands.task_options import amended, shared_options

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

    from govgym.experiments.task import Task

_NORMALISED = (
    "This model trained under VecNormalize, whose statistics are not in its file. If that "
    "normalised the observations, these scores are wrong: give --vecnormalize FILE."
)


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--env", "env_id", help="The env. By default the checkpoint's.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The first episode's seed.")
@click.option("--fresh-parliament", is_flag=True, help="Ignore the checkpoint's Parliament.")
@click.option(
    "--transfer", is_flag=True, help="Keep the checkpoint's Parliament though the env is changed."
)
@click.option(
    "--vecnormalize",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The saved VecNormalize of an SB3 .zip file that trained under one.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
@shared_options
def evaluate(
    model: Path,
    env_id: str | None,
    seed: int,
    fresh_parliament: bool,
    transfer: bool,
    vecnormalize: Path | None,
    as_json: bool,
    episodes: int,
    stochastic: bool,
    **task_options: Any,
) -> None:
    """Score a policy with governance on, and with it taken off.

    MODEL is a checkpoint of `govgym train`, or an SB3 .zip file together with --env. Loading a
    model can run code in it: load only what you trust.
    """
    from govgym.agents.models import needs_normaliser, restore_normaliser
    from govgym.experiments import checkpoint, evaluation
    from govgym.experiments.evaluation import report

    if transfer and fresh_parliament:
        raise click.UsageError("Give --transfer or --fresh-parliament, not both.")
    with clear_errors():
        policy, task, parliament = policy_and_task(
            model, env_id, fresh_parliament, task_options, transfer
        )
        if vecnormalize is not None:
            restore_normaliser(policy, vecnormalize)
        elif checkpoint.folder_of(model) is None and needs_normaliser(policy):
            click.echo(_NORMALISED, err=True)
        result = evaluation.evaluate(
            policy,
            task,
            episodes=episodes,
            seed=seed,
            deterministic=not stochastic,
            parliament=parliament,
            transfer=transfer,
        )
    if as_json:
        click.echo(json.dumps(report.as_data(result), indent=2, allow_nan=False))
    else:
        click.echo(report.as_text(result))


def policy_and_task(
    model: Path,
    env_id: str | None,
    fresh_parliament: bool,
    task_options: dict[str, Any],
    transfer: bool = False,
) -> tuple["BaseAlgorithm", "Task", Path | None]:
    """The policy, the task and the saved Parliament that MODEL and the shared options name."""
    from govgym.agents.models import load_model
    from govgym.experiments import checkpoint
    from govgym.experiments.checkpoint.record import stored_task
    from govgym.experiments.task import Task

    folder = checkpoint.folder_of(model)
    if folder is None:
        if env_id is None or model.is_dir():
            raise ValueError(f"{model} is not a checkpoint. For an SB3 .zip file, give --env too.")
        return load_model(model), amended(Task(env_id), **task_options), None
    record = checkpoint.CheckpointRecord.read(folder / checkpoint.RECORD)
    supplied = [name for name, value in task_options.items() if value]
    supplied += [*task_options["govern"], *task_options["env_kwargs"]]
    saved = checkpoint.saved_task(record, supplied)
    task = amended(replace(saved, env_id=env_id or saved.env_id), **task_options)
    loaded = checkpoint.load(folder, task)
    if not record.finished:
        click.echo(f"The run is not finished: this is its step {record.steps:,}.", err=True)
    parliament = None if fresh_parliament else evaluating_parliament(loaded.parliament, saved)
    # What a Parliament learned holds for the task that it learned it on.
    if parliament and not transfer and stored_task(task) != stored_task(saved):
        click.echo("The task differs from training's: a fresh Parliament governs.", err=True)
        parliament = None
    return loaded.model, task, parliament


def evaluating_parliament(saved: Path | None, task: "Task") -> Path | None:
    """A checkpoint's Parliament, unless there was one for each of training's lanes."""
    if saved and task.govern.get("parliament_per_lane"):
        click.echo("Each lane had its own Parliament in training: fresh ones govern.", err=True)
        return None
    return saved


COMMANDS = [evaluate]
