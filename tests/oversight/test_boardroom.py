import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from govgym.governance.oversight import PRESETS, BoardMember, Boardroom, Deliberation


def convene(votes, quorum=0.5):
    """A vote of "error" stands for a member whose model failed."""
    ballot = {
        f"m{seat}": Deliberation(f"m{seat}", "generalist", "approve", error="down")
        if vote == "error"
        else vote
        for seat, vote in enumerate(votes)
    }
    return Boardroom(ballot, quorum).convene("Promote", ballot)


@pytest.mark.parametrize(
    ("votes", "outcome", "rationale"),
    [
        ("approve approve reject", "approved", "Approved: 2 for, 1 against, 0 abstaining."),
        ("reject abstain", "rejected", "Rejected: 0 for, 1 against, 1 abstaining."),
        ("approve reject abstain", "disputed", "Tied: 1 for, 1 against, 1 abstaining."),
        (
            "approve abstain abstain",
            "disputed",
            "No quorum (1 voted, 2 needed): 1 for, 0 against, 2 abstaining.",
        ),
    ],
)
def test_the_majority_decides_unless_tied_or_short_of_quorum(votes, outcome, rationale):
    decision = convene(votes.split())
    assert (decision.outcome, decision.rationale) == (outcome, rationale)
    assert decision.disputed == (outcome == "disputed")


def test_a_silent_board_is_disputed_even_with_no_quorum_required():
    assert convene([None, None], quorum=0).disputed


def test_a_quorum_of_28_hundredths_of_25_is_7():
    assert convene(["approve"] * 7 + [None] * 18, 0.28).outcome == "approved"
    assert convene(["approve"] * 6 + [None] * 19, 0.28).outcome == "disputed"


@given(st.integers(1, 120), st.fractions(0, 1, max_denominator=1000))
def test_quorum_is_rounded_up_exactly(size, share):
    board = Boardroom(map(str, range(size)), float(share))
    assert board.votes_needed == math.ceil(share * size)


def test_presets_have_their_roles_and_numbered_ids():
    ids = {name: " ".join(m.id for m in Boardroom.preset(name).members) for name in PRESETS}
    assert ids == {
        "classic_triad": "advocate-0 critic-1 analyst-2",
        "devils_court": "advocate-0 devils_advocate-1 critic-2 analyst-3",
        "full_board": "advocate-0 critic-1 analyst-2 devils_advocate-3 expert-4 generalist-5",
        "peer_review": "expert-0 expert-1 generalist-2",
    }


def test_a_callable_ballot_gets_each_member_and_the_motion():
    decision = Boardroom.preset("classic_triad").convene(
        "critic", lambda member, motion: "reject" if member.role == motion else " Approve "
    )
    assert decision.votes == {"advocate-0": "approve", "critic-1": "reject", "analyst-2": "approve"}


def test_a_missing_vote_abstains_and_the_default_role_is_generalist():
    decision = Boardroom([BoardMember("a"), "b"]).convene("Promote", {"a": "approve"})
    assert decision.votes == {"a": "approve", "b": "abstain"}
    assert [member.role for member in decision.members] == ["generalist"] * 2


@given(st.lists(st.sampled_from(["approve", "reject", "abstain", "error"]), min_size=1, max_size=8))
def test_a_decision_rests_on_errors_when_they_could_have_changed_it(votes):
    decision = convene(votes)
    others = {
        convene([instead if vote == "error" else vote for vote in votes]).outcome
        for instead in ("approve", "reject")
    }
    assert decision.approvals == votes.count("approve")
    assert decision.rests_on_errors == (others != {decision.outcome})
    assert ("rests on errors" in decision.rationale) == decision.rests_on_errors


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Boardroom([]), "at least one member"),
        (lambda: Boardroom("full_board"), "Boardroom.preset"),
        (lambda: Boardroom(["a", "b", "a"]), r"duplicate member ids: \['a'\]"),
        (lambda: Boardroom(["a"], 1.5), "quorum"),
        (lambda: Boardroom(["a"], math.nan), "quorum"),
        (lambda: Boardroom(["a"], "0.5"), "quorum"),
        (lambda: Boardroom.preset("jury"), "classic_triad"),
        (lambda: BoardMember(" "), "not empty"),
        (lambda: BoardMember("a", "chair"), "unknown role 'chair'"),
        (lambda: Boardroom(["a"]).convene(" ", {}), "motion"),
        (lambda: Boardroom(["a"]).convene("m", ["approve"]), "a ballot is"),
        (lambda: Boardroom(["a"]).convene("m", {"b": "approve"}), "unknown ids"),
        (lambda: Boardroom(["a"]).convene("m", {"a": True}), "unknown vote True"),
        (
            lambda: Boardroom(["a"]).convene("m", {"a": Deliberation("b", "critic", "approve")}),
            "the vote of 'b'",
        ),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
