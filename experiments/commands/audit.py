"""`govgym audit verify` and `govgym audit show`."""

import json
import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from govgym.experiments.commands.options import clear_errors
from govgym.experiments.output.terminal import indented, visible

if TYPE_CHECKING:
    from govgym.governance.audit import Head
    from govgym.governance.oversight import Council

_COUNCIL = click.option(
    "--council",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The council that wrote to the log. By default GOVGYM_COUNCIL, and a council.db here or "
    "beside the log.",
)
_LOG = click.argument("log", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_PLACE = ("run", "step", "lane", "proposal")
_ENVELOPE = ("v", "seq", "time", "kind", "prev", "hash", *_PLACE)


@click.group()
def audit() -> None:
    """Check an audit log, and look up what happened and why."""


@audit.command()
@_LOG
@click.option("--head", metavar="HASH", help="A head printed earlier; the log must still hold it.")
@_COUNCIL
@click.option(
    "--checkpoint",
    type=click.Path(exists=True, path_type=Path),
    help="A checkpoint; the log must still hold the head that it keeps.",
)
def verify(log: Path, head: str | None, council: Path | None, checkpoint: Path | None) -> None:
    """Check that no record was edited, removed or reordered."""
    from govgym.governance import audit
    from govgym.governance.audit.seeking import records_with, voided

    with clear_errors():
        found = audit.verify(log, head)
        councils = _councils_of(log, council)
        heads = {f"the council {one.path}": one.logs()[log.resolve()] for one in councils}
        if checkpoint is not None:
            heads[f"the checkpoint {checkpoint}"] = _head_in(checkpoint)
        for keeper, kept in heads.items():
            audit.require_head(log, kept, keeper)
        uncounted = sorted({seq for one in councils for seq in one.uncounted(log)})
    if not found.records and head is None and checkpoint is None:
        raise click.ClickException(
            f"{log} has no records, so nothing can show that it was not emptied. If that is "
            f"right, give --checkpoint, or --head {found.head}."
        )
    click.echo(f"The chain is sound. Records: {found.records:,}\nHead: {found.head}")
    if found.torn_bytes:
        click.echo(f"After them come {found.torn_bytes:,} bytes of an unfinished record.")
    for keeper, kept in heads.items():
        if kept.seq:
            click.echo(f"Nothing is missing up to record {kept.seq:,}, whose hash {keeper} keeps.")
    if void := sorted({*voided(log), *uncounted}):
        click.echo(f"Records of events that never took effect: {', '.join(map(str, void))}")
    for loss in records_with(log, b'"kind":"loss"'):
        click.echo(f"Record {loss['seq']:,}: {visible(loss.get('explanation'))}")
    if head is None:
        click.echo("Keep the head elsewhere: only a kept head can show that the end was cut off.")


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
@_COUNCIL
def show(
    log: Path, last: int | None, as_json: bool, no_verify: bool, council: Path | None, **fields: Any
) -> None:
    """Print records with their explanations, checking the chain on the way."""
    from govgym.governance import audit

    if fields["kind"] is not None:
        fields["kind"] = fields["kind"].strip().lower().replace("-", "_")
    where = {field: value for field, value in fields.items() if value is not None}
    with clear_errors():
        records: Iterable[dict[str, Any]] = audit.read(log, verified=not no_verify, **where)
        councils = [] if no_verify else _councils_of(log, council)
        uncounted = {seq for one in councils for seq in one.uncounted(log)}
        shown = False
        for record in records if last is None else deque(records, last):
            if record["seq"] in uncounted:
                record["void"] = True
            click.echo(json.dumps(record) if as_json else _as_text(record))
            shown = True
    if not shown:
        wanted = " and ".join(f"{field} {visible(value)}" for field, value in where.items())
        click.echo(f"No record has {wanted}." if where else "The log is empty.", err=as_json)
        if where.keys() == {"step"}:
            click.echo("That step was not blocked, or no run has reached it.", err=as_json)


def _councils_of(log: Path, named: Path | None) -> list["Council"]:
    """The council that was named, or else those nearby that have written to the log."""
    from govgym.governance.oversight import Council

    if named is not None:
        if log.resolve() not in (council := Council(named)).logs():
            raise ValueError(f"The council {named} has not written to {log}.")
        return [council]
    nearby = (os.environ.get("GOVGYM_COUNCIL", ""), "council.db", log.parent / "council.db")
    paths = {Path(one).expanduser().resolve() for one in nearby}
    councils = [Council(path) for path in sorted(paths) if path.is_file()]
    return [council for council in councils if log.resolve() in council.logs()]


def _head_in(checkpoint: Path) -> "Head":
    from govgym.experiments.checkpoint import RECORD, CheckpointRecord, folder_of
    from govgym.governance.audit import Head

    if (folder := folder_of(checkpoint)) is None:
        raise ValueError(f"{checkpoint} is not a checkpoint: it has no {RECORD}.")
    if (head := CheckpointRecord.read(folder / RECORD).audit_head) is None:
        raise ValueError(f"The checkpoint {checkpoint} keeps no head of an audit log.")
    return Head(*head)


def _as_text(record: dict[str, Any]) -> str:
    place = "".join(f"  {field} {record[field]}" for field in _PLACE if field in record)
    rest = {field: value for field, value in record.items() if field not in _ENVELOPE}
    title = visible(f"#{record['seq']}  {record['time']!s:.19}Z  {record['kind']}{place}")
    if record.get("void"):
        title += "  VOID: this never took effect"
    return f"{title}\n{indented(record.get('explanation') or json.dumps(rest))}"


COMMANDS = [audit]
