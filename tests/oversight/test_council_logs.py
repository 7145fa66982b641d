"""A council and its audit log after crashes and losses, and those that release 0.1.0 wrote."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from click.testing import CliRunner

from govgym.experiments.cli import main
from govgym.governance import audit
from govgym.governance.oversight import Council, CouncilError
from govgym.governance.oversight.council_logs import CouncilLogs

FORMAT_1 = Path(__file__).parent / "format-1"
MEMBERS = ["safety-lead", "reviewer-1", "reviewer-2"]
LOG = Path("audit.jsonl")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def council():
    council = Council("council.db", MEMBERS, audit=LOG)
    council.create_proposal("emergency", "Stop", "agent")
    return council


def govgym(*arguments, exit_code=0):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def crash_in(event, *arguments):
    """The event reaches the log, and is never committed."""
    record = CouncilLogs.record

    def record_and_die(*arguments, **fields):
        record(*arguments, **fields)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CouncilLogs, "record", record_and_die)
        event(*arguments)


def void(log=LOG):
    return [record["seq"] for record in audit.read(log) if record.get("void")]


def test_the_next_event_voids_what_crashes_left_in_the_log(council):
    crash_in(council.vote, 1, "reviewer-1", False)
    crash_in(council.create_proposal, "emergency", "Never opened", "agent")
    council.vote(1, "reviewer-1", True)
    counted = [(r["kind"], r.get("approve")) for r in audit.read(LOG) if not r.get("void")]
    assert [one for one in counted[2:] if one[0] != "void"] == [("vote", True)]
    assert audit.to_frame(LOG, kind="vote")["void"].fillna(False).tolist() == [True, False]
    assert sorted(seq for note in audit.read(LOG, kind="void") for seq in note["records"]) == void()


def test_the_commands_mark_a_vote_that_never_counted_before_the_council_writes_again(council):
    crash_in(council.vote, 1, "reviewer-1", True)
    before = LOG.read_bytes()
    assert "vote  proposal 1  VOID" in govgym("audit", "show", LOG)
    assert "never took effect: 3" in govgym("audit", "verify", LOG)
    assert LOG.read_bytes() == before
    govgym("council", "verify")
    assert void() == [3]


def test_no_counted_event_is_voided_by_a_namesake_or_after_a_move(council):
    council.vote(1, "reviewer-1", True)
    other = Council("other/council.db", MEMBERS, audit=LOG)
    other.create_proposal("emergency", "Stop", "agent")
    council.vote(1, "reviewer-2", True)
    shutil.copy(LOG, "moved.jsonl")
    Council("council.db", audit="moved.jsonl").create_proposal("emergency", "Go", "agent")
    assert other.check_logs() == {}
    assert void() == void("moved.jsonl") == []


@pytest.mark.parametrize(
    "lose",
    [
        lambda: LOG.write_bytes(b""),
        LOG.unlink,
        lambda: LOG.write_bytes(LOG.read_bytes().splitlines(keepends=True)[0]),
        lambda: (LOG.unlink(), audit.AuditLog(LOG).extend([{"kind": "vote"}] * 5)),
    ],
    ids=["emptied", "removed", "cut", "rewritten"],
)
def test_a_log_that_lost_its_end_stops_the_council_until_the_loss_is_recorded(council, lose):
    with pytest.raises(CouncilError, match="lost nothing"):
        council.accept_loss(LOG)
    lose()
    for attempt in (
        lambda: council.vote(1, "reviewer-1", True),
        lambda: Council("council.db", audit=LOG),
    ):
        with pytest.raises(audit.BrokenChain, match=r"no longer has record 2.*accept-loss"):
            attempt()
    assert "no longer has record 2" in govgym("council", "verify", exit_code=1)
    if LOG.exists():
        assert "no longer has record 2" in govgym("audit", "verify", LOG, exit_code=1)

    govgym("council", "accept-loss", LOG)
    assert council.vote(1, "reviewer-1", True) == "pending"
    assert [record["kind"] for record in audit.read(LOG)][-2:] == ["loss", "vote"]
    assert "has lost some or all" in govgym("audit", "verify", LOG)


def test_a_check_extends_the_kept_head_over_a_runs_records(council):
    before = LOG.read_bytes()
    audit.AuditLog(LOG).append("intervention")
    assert council.check_logs() == {}
    LOG.write_bytes(before)
    assert list(council.check_logs()) == [LOG.resolve()]


def test_an_empty_log_does_not_verify_without_a_head_that_says_it_was_empty():
    LOG.touch()
    assert "has no records" in govgym("audit", "verify", LOG, exit_code=1)
    govgym("audit", "verify", LOG, "--head", "0" * 64)


@pytest.fixture
def as_read(folder):
    """What release 0.1.0 read from the files that it wrote. Records 10 and 13 were crashes."""
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    return json.loads(Path("as-read.json").read_text())


def check_proposals(council, as_read):
    for then in as_read["proposals"]:
        now = json.loads(json.dumps(asdict(council.get_proposal(then["id"]))))
        if then["status"] == "pending":
            now["status"] = now["status"].replace("timed_out", "pending")
        assert {field: now[field] for field in then} == then


def test_files_of_format_1_are_read_whole_and_left_unchanged(as_read):
    council = Council("council.db")
    check_proposals(council, as_read)
    assert {1, 3, 4} <= {one.id for one in council.closed_proposals()}
    assert list(audit.read(LOG)) == [json.loads(line) for line in LOG.read_text().splitlines()]
    assert "never took effect: 10, 13" in govgym("audit", "verify", LOG, "--head", as_read["head"])
    for name in ("council.db", "audit.jsonl"):
        assert Path(name).read_bytes() == (FORMAT_1 / name).read_bytes()


def test_the_first_write_to_format_1_keeps_everything_and_voids_its_lost_votes(as_read):
    council = Council("council.db")
    council.create_proposal("emergency", "Stop", "agent")
    check_proposals(council, as_read)
    assert LOG.read_bytes().startswith((FORMAT_1 / LOG).read_bytes())
    assert void() == [10, 13]
    assert council.redeem(4, {"kind": "revoke", "contract": "no-loans"})


def test_a_new_council_voids_no_vote_of_the_old_one_that_it_replaced(as_read):
    Path("council.db").unlink()
    council = Council("council.db", MEMBERS)
    council.create_proposal("emergency", as_read["proposals"][0]["description"], "agent")
    assert council.uncounted(LOG) == []
