"""`govgym audit verify` and `govgym audit show`."""

import json
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from govgym.experiments.commands.options import clear_errors
from govgym.experiments.output.terminal import indented, visible

_LOG = click.argument("log", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_PLACE = ("run", "step", "lane", "proposal")
_ENVELOPE = ("v", "seq", "time", "kind", "prev", "hash", *_PLACE)


@click.group()
def audit() -> None:
    """Check an audit log, and look up what happened and why."""


@audit.command()
@_LOG
@click.option("--head", metavar="HASH", help="A head printed earlier; the log must still hold it.")
def verify(log: Path, head: str | None) -> None:
    """Check that no record was edited, removed or reordered."""
    from govgym.governance import audit

    with clear_errors():
        found = audit.verify(log, head)
    click.echo(f"The chain is sound. Records: {found.records:,}\nHead: {found.head}")
    if found.torn_bytes:
        click.echo(f"After them come {found.torn_bytes:,} bytes of an unfinished record.")
    if head is None:
        click.echo("Keep the head elsewhere: only --head can show that the end was cut off.")


@audit.command()
@_LOG
@click.option("--step", type=click.IntRange(min=0), help="Why was this step blocked?")
@click.option("--lane", type=click.IntRange(min=0), help="Only this lane of a vector env.")
@click.option("--run", help="Only this run, if several wrote to the log.")
@click.option("--proposal", type=int, help="Only this council proposal.")
@click.option("--kind", help="Only this kind of record, such as intervention, motion or vote.")
@click.option("--last", type=click.IntRange(1, 10**9), help="Only so many of the newest.")
@click.option("--json", "as_json", is_flag=True, help="Print whole records, one a line.")
@click.option("--no-verify", is_flag=True, help="Read on past a break in the chain.")
def show(log: Path, last: int | None, as_json: bool, no_verify: bool, **fields: Any) -> None:
    """Print records with their explanations, checking the chain on the way."""
    from govgym.governance import audit

    if fields["kind"] is not None:
        fields["kind"] = fields["kind"].strip().lower().replace("-", "_")
    where = {field: value for field, value in fields.items() if value is not None}
    with clear_errors():
        records: Iterable[dict[str, Any]] = audit.read(log, verified=not no_verify, **where)
        shown = False
        for record in records if last is None else deque(records, last):
            click.echo(json.dumps(record) if as_json else _as_text(record))
            shown = True
    if not shown:
        wanted = " and ".join(f"{field} {visible(value)}" for field, value in where.items())
        click.echo(f"No record has {wanted}." if where else "The log is empty.", err=as_json)
        if where.keys() == {"step"}:
            click.echo("That step was not blocked, or no run has reached it.", err=as_json)


def _as_text(record: dict[str, Any]) -> str:
    place = "".join(f"  {field} {record[field]}" for field in _PLACE if field in record)
    rest = {field: value for field, value in record.items() if field not in _ENVELOPE}
    title = visible(f"#{record['seq']}  {record['time']!s:.19}Z  {record['kind']}{place}")
    return f"{title}\n{indented(record.get('explanation') or json.dumps(rest))}"


COMMANDS = [audit]
