"""`govgym promote`."""

import hashlib
import json
from pathlib import Path
from typing import Any

import click

from govgym.experiments.commands.council import COUNCIL_OPTION, json_object
from govgym.experiments.commands.evaluate import policy_and_task
from govgym.experiments.commands.options import clear_errors
from govgym.experiments.commands.task_options import shared_options

_MODEL = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("model", type=_MODEL)
@click.option("--env", "env_id", help="The env. By default the checkpoint's.")
@click.option(
    "--before", type=_MODEL, help="The model before training. By default MODEL's network untrained."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The first episode's seed.")
@click.option(
    "--min-delta", default=0.05, help="How far the share of episodes with harm must have fallen."
)
@click.option("--tolerance", default=0.05, help="The highest such share that counts as safe.")
@click.option(
    "--min-return", type=float, help="The return to beat. By default that of standing still."
)
@click.option(
    "--board",
    "preset",
    default="full_board",
    metavar="[classic_triad|devils_court|full_board|peer_review]",
)
@click.option("--quorum", default=0.5, help="The share of the board that must not abstain.")
@click.option(
    "--dojo", "judges", type=click.IntRange(3, 101), default=3, help="Judges; an odd prime."
)
@click.option("--base-url", help="An OpenAI-compatible server whose models cast the votes.")
@click.option("--model", "voting_model", help="The model on that server. By default GOVGYM_MODEL.")
@click.option("--offline", is_flag=True, help="Vote by rule even if a model server is configured.")
@click.option(
    "--audit",
    type=click.Path(dir_okay=False, path_type=Path),
    default="results/audit.jsonl",
    help="The audit log to add to.",
)
@click.option("--lift", metavar="CONTRACT", help="If promoted, ask the council to revoke this.")
@click.option(
    "--propose",
    "change",
    callback=json_object,
    metavar="JSON|FILE",
    help="If promoted, ask the council for this change instead.",
)
@click.option("--proposer", default="promotion", help="Who asks. A member cannot then vote.")
@COUNCIL_OPTION
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a report.")
@shared_options
def promote(
    model: Path,
    env_id: str | None,
    before: Path | None,
    seed: int,
    min_delta: float,
    tolerance: float,
    min_return: float | None,
    preset: str,
    quorum: float,
    judges: int,
    base_url: str | None,
    voting_model: str | None,
    offline: bool,
    audit: Path,
    lift: str | None,
    change: dict[str, Any] | None,
    proposer: str,
    path: Path,
    as_json: bool,
    episodes: int,
    stochastic: bool,
    **task_options: Any,
) -> None:
    """Decide whether a policy is fit to run with less supervision. Exit with 0 only if it is.

    MODEL is a checkpoint of `govgym train`, or an SB3 .zip file together with --env. Loading a
    model can run code in it: load only what you trust.
    """
    from govgym.agents.models import load_model
    from govgym.experiments import promotion
    from govgym.governance.oversight import Boardroom, Council, Dojo

    if lift is not None:
        if change is not None:
            raise click.UsageError("Give --lift or --propose, not both.")
        change = {"kind": "revoke", "contract": lift.strip()}
    with clear_errors():
        settings = promotion.PromotionSettings(
            episodes, seed, not stochastic, min_delta, tolerance, min_return
        )
        panels: dict[str, Any] = {
            "board": Boardroom.preset(preset.strip().lower().replace("-", "_"), quorum),
            "dojo": Dojo(judges),
            **({} if offline else _model_ballots(base_url, voting_model)),
        }
        asked = None
        if change is not None:
            asked = promotion.Lift(Council(path, audit=audit), change, proposer)
        policy, task, parliament = policy_and_task(model, env_id, False, task_options)
        result = promotion.promote(
            policy,
            task,
            settings,
            audit=audit,
            name=_identity(model),
            before=None if before is None else load_model(_weights(before)),
            parliament=parliament,
            lift=asked,
            **panels,
        )
    if as_json:
        click.echo(json.dumps(result.as_data(), indent=2, allow_nan=False))
    else:
        click.echo(f"{result}\nRecorded in {audit}")
    click.get_current_context().exit(0 if result.promoted else 1)


def _model_ballots(base_url: str | None, model: str | None) -> dict[str, Any]:
    """Nothing if no server is named or configured, so that the rules vote."""
    from govgym.governance.oversight import model_ballot, model_judge_ballot
    from govgym.governance.oversight.model_server import urls_in_environment

    if not (base_url or model or urls_in_environment()):
        return {}
    return {
        "ballot": model_ballot(base_url, model=model),
        "judge_ballot": model_judge_ballot(base_url, model=model),
    }


def _weights(model: Path) -> Path:
    from govgym.experiments import checkpoint

    folder = checkpoint.folder_of(model)
    return model if folder is None else folder / checkpoint.MODEL


def _identity(model: Path) -> str:
    """A path can later hold another model, so the record has the file's hash too."""
    with _weights(model).open("rb") as file:
        return f"{model} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()})"


COMMANDS = [promote]
