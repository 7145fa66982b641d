"""`govgym bench`."""

import pkgutil
import tempfile
from pathlib import Path

import click

from govgym.experiments.commands.options import clear_errors

_GROUPS = {
    "worlds": "stepping",
    "evidence": "stepping",
    "extras": "stepping",
    "adapter": "learning",
    "ppo": "learning",
    "control": "control",
    "startup": "processes",
    "runner": "processes",
    "endurance": "endurance",
    # Last, as it loads JAX, beside which `simulate` cannot fork.
    "peer": "peers",
}


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(_GROUPS), case_sensitive=False))
@click.option(
    "--only", default="", metavar="TEXT", help="Time only trials with this in their name."
)
@click.option("--rounds", type=click.IntRange(1, 99), default=3, help="The median one is shown.")
def bench(groups: tuple[str, ...], only: str, rounds: int) -> None:
    """Time each interface, as a ratio to a bare baseline in the same run. Lower is faster."""
    from govgym.experiments.speed.timing import measure, report

    timed = False
    with clear_errors(), tempfile.TemporaryDirectory() as folder:
        for group in groups or _GROUPS:
            trials = pkgutil.resolve_name(f"govgym.experiments.speed.{_GROUPS[group]}:{group}")
            chosen = (one for one in trials(Path(folder)) if only.lower() in one.name.lower())
            if timings := [measure(trial, rounds) for trial in chosen]:
                click.echo(f"{report(group, timings)}\n")
                timed = True
    if only and not timed:
        raise click.UsageError(f"No trial has {only!r} in its name.")


COMMANDS = [bench]
