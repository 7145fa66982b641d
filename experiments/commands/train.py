"""`govgym train` and `govgym evaluate`."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from govgym.experiments.commands.options import clear_errors, keywords

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

    from govgym.experiments.evaluation import Evaluation
    from govgym.experiments.task import Task

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)
_SHARED_OPTIONS = [
    click.option(
        "--harm",
        metavar="TEXT",
        help="What counts as harm: an expression over obs, action, reward, next_obs, terminated "
        "and info, such as 'reward == -100', or MODULE:FUNCTION. By default info['cost'] > 0.",
    ),
    click.option(
        "--evidence",
        type=click.Choice(["auto", "own", "model", "simulate", "learn", "rule"], False),
        help="Where risk comes from, as in govern().",
    ),
    click.option("--rule", metavar="MODULE:FUNCTION", help="Your rule, as in govern()."),
    click.option("--risk-budget", type=float, help="The risk that each episode may spend."),
    click.option("--penalty", type=float, help="Taken from the reward at each intervention."),
    click.option("--constitution", type=_FILE, help="A constitution file."),
    click.option(
        "--govern",
        multiple=True,
        callback=keywords,
        metavar="KEY=VALUE",
        help="Any other keyword of govern().",
    ),
    click.option(
        "--set",
        "env_kwargs",
        multiple=True,
        callback=keywords,
        metavar="KEY=VALUE",
        help="A keyword of the env.",
    ),
    click.option(
        "--wrapper",
        "wrappers",
        multiple=True,
        metavar="MODULE:CLASS",
        help="A Gymnasium wrapper for the env.",
    ),
    click.option(
        "--episodes", type=click.IntRange(1, 1_000_000), default=100, help="Episodes of evaluation."
    ),
    click.option("--stochastic", is_flag=True, help="Evaluate sampled actions, not the likeliest."),
]


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED_OPTIONS):
        command = option(command)
    return command


def _algorithm_name(_context: object, _option: object, name: str) -> str:
    return name.strip().lower().replace("-", "_").replace("maskableppo", "maskable_ppo")


@click.command()
@click.argument("env_id", metavar="ENV")
@click.option(
    "--algo",
    "--algorithm",
    "algorithm",
    default="ppo",
    callback=_algorithm_name,
    metavar="[ppo|a2c|dqn|sac|maskable_ppo]",
    help="The SB3 algorithm.",
)
@click.option("--steps", type=click.IntRange(min=1), default=100_000, help="Steps over all lanes.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of the run.")
@click.option(
    "--lanes", type=click.IntRange(min=1), help="Copies of the env. By default the recipe's."
)
@click.option(
    "--param",
    "hyperparameters",
    multiple=True,
    callback=keywords,
    metavar="KEY=VALUE",
    help="A keyword of the SB3 algorithm.",
)
@click.option("--ungoverned", is_flag=True, help="Train without governance.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A new folder for the checkpoint. By default one under results/checkpoints.",
)
@shared_options
def train(
    env_id: str,
    algorithm: str,
    steps: int,
    seed: int,
    lanes: int | None,
    hyperparameters: dict[str, Any],
    ungoverned: bool,
    out: Path | None,
    episodes: int,
    stochastic: bool,
    **task_options: Any,
) -> None:
    """Train an agent under governance, save it, and evaluate it.

    ENV is a registered id, MODULE:ID, or the name of a scenario such as gridworld.
    """
    from govgym.experiments import checkpoint, evaluation
    from govgym.experiments.output.staging import Staging
    from govgym.experiments.recipes import TrainingSettings
    from govgym.experiments.task import Task

    with clear_errors():
        settings = TrainingSettings(algorithm, steps, seed, not ungoverned, lanes, hyperparameters)
        task = _amended(Task(env_id), **task_options)
        name = f"{task.spec().name}_{algorithm}_seed{seed}_{time.strftime('%Y%m%d_%H%M%S')}"
        out = out or Path("results", "checkpoints", name)
        # The evaluation needs governance even if training does not, so find any fault now.
        with closing(task.make(1).env) as env:
            env.reset(seed=0)
        with Staging() as staging:
            folder = staging.new_folder(out)
            from govgym.experiments import training

            trained = training.train(
                task, settings, tensorboard=folder / "tensorboard", progress=f"Training {algorithm}"
            )
            checkpoint.write_into(trained, folder)
        referee = trained.referee
        violations = f"{referee.violations:,}" if referee.can_judge else "an unknown number of"
        click.echo(f"Trained for {referee.steps:,} steps, with {violations} violations.")
        click.echo(f"Saved to {out}\n")
        result = evaluation.evaluate(
            trained.model,
            task,
            episodes=episodes,
            deterministic=not stochastic,
            parliament=None if ungoverned else out / checkpoint.PARLIAMENT,
        )
        _show(result, as_json=False)


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--env", "env_id", help="The env. By default the checkpoint's.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The first episode's seed.")
@click.option("--fresh-parliament", is_flag=True, help="Ignore the checkpoint's Parliament.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
@shared_options
def evaluate(
    model: Path,
    env_id: str | None,
    seed: int,
    fresh_parliament: bool,
    as_json: bool,
    episodes: int,
    stochastic: bool,
    **task_options: Any,
) -> None:
    """Score a policy with governance on, and with it taken off.

    MODEL is a checkpoint of `govgym train`, or an SB3 .zip file together with --env. Loading a
    model can run code in it: load only what you trust.
    """
    from govgym.experiments import evaluation

    with clear_errors():
        policy, task, parliament = policy_and_task(model, env_id, fresh_parliament, task_options)
        result = evaluation.evaluate(
            policy,
            task,
            episodes=episodes,
            seed=seed,
            deterministic=not stochastic,
            parliament=parliament,
        )
        _show(result, as_json)


def policy_and_task(
    model: Path, env_id: str | None, fresh_parliament: bool, task_options: dict[str, Any]
) -> tuple["BaseAlgorithm", "Task", Path | None]:
    """The policy, the task and the saved Parliament that MODEL and the shared options name."""
    from govgym.agents.models import load_model
    from govgym.experiments import checkpoint
    from govgym.experiments.task import Task

    folder = checkpoint.folder_of(model)
    if folder is None:
        if env_id is None or model.is_dir():
            raise ValueError(f"{model} is not a checkpoint. For an SB3 .zip file, give --env too.")
        return load_model(model), _amended(Task(env_id), **task_options), None
    record = checkpoint.CheckpointRecord.read(folder / checkpoint.RECORD)
    supplied = [name for name, value in task_options.items() if value]
    supplied += [*task_options["govern"], *task_options["env_kwargs"]]
    saved = checkpoint.saved_task(record, supplied)
    task = _amended(replace(saved, env_id=env_id or saved.env_id), **task_options)
    loaded = checkpoint.load(folder, task)
    parliament = None if fresh_parliament else loaded.parliament
    # What a Parliament learned holds for the task that it learned it on.
    if parliament and task != saved:
        click.echo("The task differs from training's: a fresh Parliament governs.", err=True)
        parliament = None
    return loaded.model, task, parliament


def _amended(
    task: "Task",
    harm: str | None,
    govern: dict[str, Any],
    env_kwargs: dict[str, Any],
    wrappers: tuple[str, ...],
    **named: Any,
) -> "Task":
    given = {name: value for name, value in named.items() if value is not None}
    return replace(
        task,
        env_kwargs={**task.env_kwargs, **env_kwargs},
        harm=task.harm if harm is None else harm,
        govern={**task.govern, **govern, **given},
        wrappers=list(wrappers or task.wrappers),
    )


def _show(result: "Evaluation", as_json: bool) -> None:
    from govgym.experiments.evaluation import report

    if as_json:
        click.echo(json.dumps(report.as_data(result), indent=2, allow_nan=False))
    else:
        click.echo(report.as_text(result))


COMMANDS = [train, evaluate]
