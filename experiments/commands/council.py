"""`govgym council`: found a council, propose, vote and look."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from govgym.experiments.commands.options import clear_errors
from govgym.experiments.output.tables import table
from govgym.experiments.output.terminal import indented, visible

if TYPE_CHECKING:
    from govgym.governance.oversight.council import Council, Proposal

_FILE = click.Path(dir_okay=False, path_type=Path)
COUNCIL_OPTION = click.option(
    "--council",
    "path",
    type=_FILE,
    default="council.db",
    envvar="GOVGYM_COUNCIL",
    show_envvar=True,
    help="The council's file.",
)
_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_PROPOSER = click.option(
    "--proposer", required=True, help="Who proposes. A member cannot then vote on it."
)
_SUMMARY_WIDTH = 60


@contextmanager
def _opened(path: Path) -> Iterator["Council"]:
    from govgym.governance.oversight.council import Council

    with clear_errors():
        yield Council(path)


def json_object(_context: object, _option: object, given: str | None) -> Any:
    """A click callback for JSON that is typed in, or is in the file that is named."""
    from govgym.governance.oversight.proposals import MAX_JSON_BYTES

    if given is None:
        return None
    try:
        if not given.lstrip().startswith("{"):
            with Path(given).open(encoding="utf-8-sig") as file:
                given = file.read(MAX_JSON_BYTES + 1)
        if len(given) > MAX_JSON_BYTES:
            raise click.BadParameter(f"It is over {MAX_JSON_BYTES >> 20} MB.")
        return json.loads(given)
    except (OSError, ValueError, RecursionError) as error:
        raise click.BadParameter(f"Give a JSON object, or a UTF-8 file of one: {error}") from error


@click.group()
def council() -> None:
    """Decide what exceeds an agent's own authority."""


@council.command()
@click.argument("members", nargs=-1, required=True)
@click.option("--audit", type=_FILE, help="An audit log for every proposal and vote.")
@COUNCIL_OPTION
def init(members: tuple[str, ...], audit: Path | None, path: Path) -> None:
    """Found a council of three or more MEMBERS. Its roster is then fixed."""
    from govgym.governance.oversight.council import Council

    with clear_errors():
        if path.exists() and path.stat().st_size:
            raise ValueError(f"{path} exists already. Name a new file with --council.")
        founded = Council(path, [*filter(str.strip, ",".join(members).split(","))], audit)
    click.echo(
        f"Founded {path}, of {', '.join(founded.members)}. "
        f"A proposal needs {founded.approvals_needed} approvals."
    )


@council.command()
@click.argument("description")
@_PROPOSER
@click.option(
    "--category",
    default="policy_change",
    help="policy_change, resource_allocation, access_control, emergency or protocol_update.",
)
@click.option(
    "--change", callback=json_object, metavar="JSON|FILE", help="What an approval authorises."
)
@click.option("--evidence", callback=json_object, metavar="JSON|FILE", help="For the voters.")
@COUNCIL_OPTION
@_JSON
def propose(path: Path, as_json: bool, **draft: Any) -> None:
    """Open a proposal, for 24 hours."""
    with _opened(path) as opened:
        _show(opened.create_proposal(**draft), as_json)


@council.command()
@click.argument("id", type=int)
@_PROPOSER
@COUNCIL_OPTION
@_JSON
def reopen(id: int, proposer: str, path: Path, as_json: bool) -> None:
    """Propose again what the closed proposal ID did, for the same env."""
    with _opened(path) as opened:
        old = opened.get_proposal(id)
        if old.status == "pending":
            raise ValueError(f"Proposal {id} is still open.")
        draft = old.category, old.description, proposer, old.change, old.evidence
        _show(opened.create_proposal(*draft), as_json)


@council.command()
@click.argument("id", type=int)
@click.argument("choice", type=click.Choice(["approve", "reject"], case_sensitive=False))
@click.option("--voter", required=True, help="The member who votes.")
@COUNCIL_OPTION
def vote(id: int, choice: str, voter: str, path: Path) -> None:
    """Cast a member's one vote on proposal ID."""
    with _opened(path) as opened:
        status = opened.vote(id, voter=voter, approve=choice == "approve")
    click.echo(f"Vote counted. Proposal {id} is {status}.")


@council.command("list")
@click.option("--status", help="Only pending, approved, rejected or timed_out ones.")
@click.option("--last", type=click.IntRange(min=1), help="Only so many of the newest.")
@COUNCIL_OPTION
@_JSON
def list_proposals(status: str | None, last: int | None, path: Path, as_json: bool) -> None:
    """List proposals, oldest first."""
    with _opened(path) as opened:
        found = opened.proposals(status, last)
    if as_json:
        click.echo(json.dumps([asdict(proposal) for proposal in found], indent=2))
    elif found:
        header = ["id", "status", "approvals", "proposer", "description"]
        click.echo(table(header, [_row(proposal) for proposal in found], left=len(header)))
    else:
        click.echo("No proposals.")


@council.command()
@click.argument("id", type=int)
@COUNCIL_OPTION
@_JSON
def show(id: int, path: Path, as_json: bool) -> None:
    """Show proposal ID with its change, its evidence and its votes."""
    with _opened(path) as opened:
        _show(opened.get_proposal(id), as_json)


@council.command()
@click.argument("member")
@COUNCIL_OPTION
def token(member: str, path: Path) -> None:
    """Issue the token with which MEMBER votes on the page. Their earlier one stops working."""
    with _opened(path) as opened:
        click.echo(opened.issue_token(member))
    click.echo("Hand it over now: the council keeps only its hash.", err=True)


@council.command()
@COUNCIL_OPTION
def verify(path: Path) -> None:
    """Check the council's audit logs against it, and void what a crash left in them."""
    from govgym.governance import audit

    with _opened(path) as opened:
        failed, logs = opened.check_logs(), opened.logs()
    for log, head in logs.items():
        if log not in failed:
            try:
                records = audit.verify(log, head.hash).records
                click.echo(f"{log} is sound. Records: {records:,}")
            except OSError as error:
                failed[log] = error
    if failed:
        raise click.ClickException("\n".join(map(str, failed.values())))
    if not logs:
        click.echo("The council has no audit log.")


@council.command("accept-loss")
@click.argument("log", type=_FILE)
@COUNCIL_OPTION
def accept_loss(log: Path, path: Path) -> None:
    """Go on with a LOG that was removed, emptied or cut short. The loss is recorded in it."""
    with _opened(path) as opened:
        opened.accept_loss(log)
    click.echo(f"The loss is on the record, and the council writes to {log} again.")


def _row(proposal: "Proposal") -> list[str]:
    summary = visible(proposal.description)
    if len(summary) > _SUMMARY_WIDTH:
        summary = summary[: _SUMMARY_WIDTH - 3] + "..."
    approvals = f"{proposal.approvals} of {proposal.approvals_needed}"
    return [str(proposal.id), proposal.status, approvals, proposal.proposer, summary]


def _show(proposal: "Proposal", as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(asdict(proposal), indent=2))
        return
    used = ", and the approval has been used" if proposal.redeemed else ""
    lines = [
        f"Proposal {proposal.id} is {proposal.status}{used}.",
        f"{proposal.category}, opened by {proposal.proposer} at {_moment(proposal.created_at)}:",
        indented(proposal.description),
    ]
    lines += _sheet_lines(proposal)
    for run, times in proposal.asked.items():
        lines.append(f"Requests from the agent of run {visible(run)}: {times:,}")
    lines.append(f"Approvals: {proposal.approvals} of the {proposal.approvals_needed} needed")
    for voter, approve in proposal.votes.items():
        lines.append(indented(f"{voter}: {'approve' if approve else 'reject'}"))
    if proposal.status == "pending":
        waiting = ", ".join(proposal.waiting_for)
        lines.append(f"Waiting for {waiting}, until {_moment(proposal.expires_at)}.")
    click.echo("\n".join(lines))


def _sheet_lines(proposal: "Proposal") -> Iterator[str]:
    from govgym.experiments.output.sheets import sheet_of

    sheet = sheet_of(proposal)
    if sheet.conclusion is not None:
        yield f"Conclusion: {visible(sheet.conclusion)}"
    if (measured := sheet.measurements) is not None:
        yield indented(f"{measured.caption}\n{table(measured.header, measured.rows)}")
    yield f"Effect: {visible(sheet.effect)}"
    for title, value in (("Change:", proposal.change), ("Evidence:", proposal.evidence)):
        if value is not None:
            yield f"{title}\n{indented(json.dumps(value, indent=2, ensure_ascii=False))}"


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


COMMANDS = [council]
