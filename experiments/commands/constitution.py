"""`govgym constitution`: print and check constitutions."""

from pathlib import Path

import click

from govgym.experiments.commands.options import clear_errors

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group()
def constitution() -> None:
    """Print the default constitution, or check a file."""


@constitution.command()
@click.argument("path", type=_FILE, required=False)
def show(path: Path | None) -> None:
    """Print the default constitution as TOML, or PATH with its defaults filled in."""
    from govgym.governance import Constitution

    with clear_errors():
        click.echo((Constitution.load(path) if path else Constitution()).to_toml(), nl=False)


@constitution.command()
@click.argument("path", type=_FILE)
@click.option("--env", "env_id", help="Also check its actions and conditions against this env.")
def check(path: Path, env_id: str | None) -> None:
    """Validate the constitution in PATH."""
    from govgym.governance import Constitution, govern

    with clear_errors():
        read = Constitution.load(path)
        if env_id is not None:
            from govgym.experiments.task import Task

            # Members of the user's own exist only in their program.
            clauses = read.model_dump(include={"contracts", "commitments", "oversight"})
            govern(Task(env_id).make_bare(1), constitution=clauses).close()
    seated = sum(seat.seated for seat in read.members.values())
    click.echo(
        f"{path} is valid. Members: {seated}, contracts: {len(read.contracts)}, "
        f"commitments: {len(read.commitments)}."
    )


COMMANDS = [constitution]
