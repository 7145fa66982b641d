import contextlib
import json
import pickle
import sqlite3
import time

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.experiments.cli import main
from govgym.governance import audit
from govgym.governance.oversight.council import (
    Council,
    CouncilError,
    CouncilStorageError,
    NotEligible,
    UnknownProposal,
    VoteClosed,
)

DAY = 24 * 60 * 60
CHANGE = {"parameter": "risk_budget", "value": 1}
REVOKE = {"kind": "revoke", "contract": "no-loans"}
DRAFT = {"category": "policy_change", "description": "Raise the budget", "proposer": "agent"}


def roster(size):
    return [f"reviewer-{seat}" for seat in range(size)]


def decide(council, proposal, approve):
    for member in council.members[:2]:
        council.vote(proposal.id, voter=member, approve=approve)


def kinds(path):
    return [record["kind"] for record in audit.read(path)]


@pytest.fixture
def council(tmp_path):
    return Council(tmp_path / "council.db", members=roster(3))


@pytest.fixture
def set_clock(monkeypatch):
    def set_to(seconds):
        monkeypatch.setattr(time, "time", lambda: seconds)

    set_to(1000.0)
    return set_to


@pytest.mark.parametrize(("size", "needed"), [(3, 2), (4, 3), (5, 4), (6, 4), (7, 5), (50, 33)])
def test_approval_needs_66_percent_and_rejection_comes_once_that_is_out_of_reach(
    tmp_path, size, needed
):
    council = Council(tmp_path / "council.db", members=roster(size))
    for approve, votes, end in ((True, needed, "approved"), (False, size - needed + 1, "rejected")):
        proposal = council.create_proposal(**DRAFT)
        statuses = [council.vote(proposal.id, voter=m, approve=approve) for m in roster(votes)]
        assert statuses == ["pending"] * (votes - 1) + [end]
        assert council.get_proposal(proposal.id).status == end
    assert council.open_proposals() == []


@settings(max_examples=15)
@given(votes=st.lists(st.booleans(), min_size=3, max_size=7), by_member=st.booleans())
def test_ending_early_never_changes_the_result(tmp_path_factory, votes, by_member):
    members = roster(len(votes))
    council = Council(tmp_path_factory.mktemp("council") / "council.db", members)
    proposal = council.create_proposal(**DRAFT | {"proposer": members[0] if by_member else "agent"})
    for member, approve in list(zip(members, votes, strict=True))[by_member:]:
        with contextlib.suppress(VoteClosed):
            council.vote(proposal.id, member, approve)
    passes = 100 * sum(votes[by_member:]) >= 66 * len(members)
    assert council.get_proposal(proposal.id).status == ("approved" if passes else "rejected")


@pytest.mark.parametrize("swept", [False, True])
def test_a_vote_counts_until_24_hours_and_not_at_them(council, set_clock, swept):
    proposal = council.create_proposal(**DRAFT)
    set_clock(1000 + DAY - 0.001)
    assert council.sweep() == []
    assert council.vote(proposal.id, "reviewer-0", True) == "pending"
    set_clock(1000 + DAY)
    if swept:
        assert (council.sweep(), council.sweep()) == ([proposal.id], [])
    with pytest.raises(VoteClosed, match="timed out"):
        council.vote(proposal.id, "reviewer-1", True)
    assert council.open_proposals() == []
    assert [one.status for one in council.proposals("timed_out")] == ["timed_out"]


def test_a_decision_outlasts_the_deadline(council, set_clock):
    proposal = council.create_proposal(**DRAFT)
    decide(council, proposal, True)
    set_clock(1000 + 2 * DAY)
    assert (council.sweep(), council.get_proposal(proposal.id).status) == ([], "approved")


@pytest.mark.parametrize(
    ("vote", "refusal", "cause"),
    [
        ({"voter": "stranger"}, NotEligible, "not on the council"),
        ({"voter": "reviewer-0"}, NotEligible, "own proposal"),
        ({"voter": " Reviewer-1"}, VoteClosed, "already voted"),
        ({"voter": None}, CouncilError, "must be text"),
        *(({"approve": v}, CouncilError, "True or False") for v in ("false", 1, None, np.True_)),
        *(({"id": v}, UnknownProposal, "no proposal") for v in (2, "x", 10**30, None, True)),
    ],
)
def test_a_bad_vote_is_refused_and_changes_nothing(council, vote, refusal, cause):
    council.create_proposal(**DRAFT | {"proposer": "REVIEWER-0 "})
    council.vote(1, "reviewer-1", True)
    with pytest.raises(refusal, match=cause):
        council.vote(**{"id": 1, "voter": "reviewer-2", "approve": True} | vote)
    assert council.get_proposal(1).votes == {"reviewer-1": True}


def test_a_decided_proposal_takes_no_more_votes(council):
    decide(council, council.create_proposal(**DRAFT), False)
    with pytest.raises(VoteClosed, match="rejected"):
        council.vote(1, "reviewer-2", True)


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        ({"category": "whim"}, "use one of policy_change"),
        ({"description": " "}, "not empty"),
        ({"description": "x" * 10_001}, "over 10,000"),
        ({"description": "\ud800"}, "Unicode"),
        ({"proposer": "reviewer\u200b-0"}, "cannot be seen"),
        ({"change": [1]}, "JSON object"),
        ({"change": {"value": float("nan")}}, "finite"),
        ({"change": REVOKE | {"note": "x"}}, "unknown key 'note'"),
        ({"change": {"kind": "revok"}}, "Did you mean 'revoke'"),
        ({"change": REVOKE | {"kind": "abolish"}}, "no kind of change 'abolish'"),
        ({"change": {"type": "revoke", "contract": "no-loans"}}, 'under the key "kind"'),
        ({"change": {"kind": "amend", "parameter": "breaker"}}, "value: Field required"),
        ({"change": {"kind": "amend", "parameter": "Safety.veto", "value": 1}}, "veto_below"),
        ({"change": {"kind": "enact", "contract": {"name": "x"}}}, "needs actions"),
        ({"change": REVOKE | {"bound_to": "here"}}, "bound_to must be"),
        ({"evidence": {"model": object()}}, "as JSON"),
        ({"evidence": {"log": "x" * 2**20}}, "over 1 MB"),
        ({"evidence": {"deep": json.loads("[" * 32 + "]" * 32)}}, "32 deep"),
    ],
)
def test_a_bad_proposal_is_refused(council, draft, cause):
    with pytest.raises(CouncilError, match=cause):
        council.create_proposal(**DRAFT | draft)
    assert council.proposals() == []


@pytest.mark.parametrize(
    ("members", "cause"),
    [([], "at least 3"), (roster(2), "at least 3"), ("abc", "list"), (["a", "b", "A "], "twice")],
)
def test_a_bad_roster_founds_nothing(tmp_path, members, cause):
    with pytest.raises(CouncilError, match=cause):
        Council(tmp_path / "council.db", members)
    assert list(tmp_path.iterdir()) == []


def test_the_roster_is_fixed(council):
    assert Council(council.path, roster(3)[::-1]).members == council.members
    with pytest.raises(CouncilError, match="roster is fixed"):
        Council(council.path, roster(4))
    assert pickle.loads(pickle.dumps(Council(council.path))).members == tuple(roster(3))


def test_a_file_that_is_not_a_council_of_ours_is_left_alone(council, tmp_path):
    (tmp_path / "notes").write_text("my notes, long enough to be taken for a header")
    for name, statement in (
        ("other", "CREATE TABLE t (x)"),
        ("council.db", "PRAGMA user_version=3"),
    ):
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(statement)
    causes = {"notes": "not a database", "other": "not a govgym", "council.db": "version 3"}
    for name, cause in causes.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(CouncilStorageError, match=cause):
            Council(tmp_path / name, roster(3))
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(CouncilStorageError, match="no council at"):
        Council(tmp_path / "missing")
    assert not (tmp_path / "missing").exists()


def test_an_approval_authorises_exactly_its_change_once(council):
    proposal = council.create_proposal(**DRAFT, change=CHANGE)
    assert not council.redeem(proposal.id, CHANGE)
    decide(council, proposal, True)
    for other in (CHANGE | {"value": 2}, CHANGE | {"value": True}, CHANGE | {"and": 1}, {}, None):
        assert not council.redeem(proposal.id, other)
    assert council.redeem(proposal.id, {"value": np.float32(1), "parameter": "risk_budget"})
    assert not council.redeem(proposal.id, CHANGE)


def test_a_parliaments_change_is_stored_in_one_spelling_and_any_other_as_it_is(council):
    typed, own = {"Kind": " Revoke ", "contract": "no-loans"}, {"kind": "Budget", "GPUs": 2}
    assert [council.create_proposal(**DRAFT, change=c).change for c in (typed, own)] == [
        REVOKE,
        own,
    ]
    decide(council, council.get_proposal(1), True)
    assert council.redeem(1, typed)


def test_closed_proposals_page_by_closing_time_even_when_they_close_together(council, set_clock):
    proposals = [council.create_proposal(**DRAFT) for _ in range(5)]
    for time_, index in ((2000, 3), (3000, 0), (3000, 1)):
        set_clock(time_)
        decide(council, proposals[index], False)
    set_clock(5000 + DAY)
    council.create_proposal(**DRAFT)
    order = [(one.id, one.closed_at) for one in council.closed_proposals()]
    assert order == [(5, 1000 + DAY), (3, 1000 + DAY), (2, 3000), (1, 3000), (4, 2000)]
    pages = [council.closed_proposals(2, before) for before in (None, 3, 2, 4)]
    assert [[one.id for one in page] for page in pages] == [[5, 3], [2, 1], [1, 4], []]


def test_asking_again_opens_a_proposal_only_after_a_use_or_a_timeout(council, set_clock):
    def ask(change=CHANGE):
        proposal = council.request(**DRAFT, change=change)
        return proposal.id, proposal.status

    assert ask() == ask() == (1, "pending")
    decide(council, council.get_proposal(1), True)
    assert ask() == (1, "approved")
    council.redeem(1, CHANGE)
    assert ask() == (2, "pending")
    set_clock(1000 + DAY)
    assert ask() == (3, "pending")
    decide(council, council.get_proposal(3), False)
    assert ask() == (3, "rejected")
    council.create_proposal(**DRAFT | {"proposer": "safety-lead"}, change=CHANGE)
    assert ask() == (4, "pending")
    assert ask(CHANGE | {"value": 2}) == (5, "pending")
    assert [proposal.id for proposal in council.proposals("Pending", last=1)] == [5]


def test_a_token_is_stored_hashed_and_ended_by_the_next(tmp_path):
    council = Council(tmp_path / "council.db", roster(3), audit=tmp_path / "audit.jsonl")
    old, new = council.issue_token("reviewer-1"), council.issue_token("Reviewer-1")
    assert [council.member_for(t) for t in (old, f"{new}\n", "")] == [None, "reviewer-1", None]
    assert not any(new[-32:].encode() in file.read_bytes() for file in tmp_path.iterdir())
    with pytest.raises(NotEligible):
        council.issue_token("stranger")


def test_events_reach_the_councils_log_and_the_proposers_whoever_causes_them(tmp_path, set_clock):
    Council(tmp_path / "old" / "council.db", roster(3), audit=tmp_path / "old" / "audit.jsonl")
    folder = (tmp_path / "old").rename(tmp_path / "moved")
    Council(folder / "council.db", audit=tmp_path / "run.jsonl").request(**DRAFT, change=CHANGE)
    elsewhere = Council(folder / "council.db")
    decide(elsewhere, elsewhere.get_proposal(1), True)
    elsewhere.redeem(1, CHANGE)
    elsewhere.create_proposal(**DRAFT)
    set_clock(1000 + DAY)
    elsewhere.sweep()
    first = ["proposal", "vote", "vote", "redemption"]
    assert kinds(tmp_path / "run.jsonl") == first
    assert kinds(folder / "audit.jsonl") == ["council", *first, "proposal", "timeout"]


def test_a_vote_that_cannot_be_logged_does_not_count(tmp_path):
    council = Council(tmp_path / "council.db", roster(3), audit=tmp_path / "audit.jsonl")
    council.create_proposal(**DRAFT)
    (tmp_path / "audit.jsonl").write_text("overwritten\n")
    with pytest.raises(audit.AuditError):
        council.vote(1, "reviewer-0", True)
    assert council.get_proposal(1).votes == {}


@pytest.fixture
def govgym(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(main, ["council", *arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.stdout if exit_code == 0 else result.output

    return run


def test_a_proposal_is_voted_through_on_the_command_line(govgym, tmp_path):
    govgym("init", "reviewer-0,", "reviewer-1,reviewer-2", "--audit", "audit.jsonl")
    (tmp_path / "change.json").write_text(json.dumps(CHANGE) + "\r\n", encoding="utf-8-sig")
    options = ["--change", "change.json", "--evidence", '{"falls": 3}', "--category", "Emergency"]
    govgym("propose", "Raise \x1b[31mit", "--proposer", "agent", *options)
    assert "pending" in govgym("vote", "1", "Approve", "--voter", "reviewer-0")
    assert "pending  1 of 2     agent     Raise \\x1b[31mit" in govgym("list")
    shown = govgym("show", "1")
    for part in ("\\x1b[31mit", '"falls": 3', "reviewer-0: approve", "for reviewer-1, reviewer-2"):
        assert part in shown
    govgym("vote", "1", "reject", "--voter", "reviewer-1")
    assert "approved" in govgym("vote", "1", "approve", "--voter", "reviewer-2")
    [listed] = json.loads(govgym("list", "--status", "approved", "--json"))
    assert (listed["change"], listed["votes"]["reviewer-1"]) == (CHANGE, False)
    assert Council("council.db").member_for(govgym("token", "reviewer-2")) == "reviewer-2"
    assert kinds("audit.jsonl").count("vote") == 3
    assert json.loads(govgym("reopen", "1", "--proposer", "agent", "--json"))["change"] == CHANGE
    assert "still open" in govgym("reopen", "2", "--proposer", "agent", exit_code=1)


def test_the_commands_name_the_cause_of_a_refusal(govgym):
    assert "council init" in govgym("list", exit_code=1)
    govgym("init", *roster(3))
    assert "exists already" in govgym("init", *roster(3), exit_code=1)
    assert "no proposal 7" in govgym("show", "7", exit_code=1)
    for change in ("{'a': 1}", "missing.json", '{"a":' * 5000):
        refusal = govgym("propose", "x", "--proposer", "agent", "--change", change, exit_code=2)
        assert "JSON object" in refusal
