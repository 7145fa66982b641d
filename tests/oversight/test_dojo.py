import pytest

from govgym.governance.oversight import Boardroom, Deliberation, Dojo, settle_dispute

SPLIT = {"judge-0": "approve", "judge-1": "reject", "judge-2": "approve"}


def test_sized_takes_the_nearest_odd_prime_with_ties_upward():
    spans = {3: 4, 5: 2, 7: 3, 11: 3, 13: 3, 17: 3, 19: 3, 23: 5, 29: 4}
    expected = [prime for prime, span in spans.items() for _ in range(span)]
    assert [Dojo.sized(size).size for size in range(30)] == expected


@pytest.mark.parametrize("size", [0, 1, 2, 4, 9, 25, -3, 3.0, "3", True, 2**61 - 1])
def test_any_other_size_is_refused(size):
    with pytest.raises(ValueError, match="panel"):
        Dojo(size)


def test_the_majority_wins():
    verdict = Dojo(3).settle("Promote", SPLIT)
    assert (verdict.winner, verdict.approvals, verdict.rejections) == ("approve", 2, 1)
    assert verdict.judges == tuple(SPLIT)
    assert Dojo(3).settle("Promote", SPLIT | {"judge-2": "reject"}).winner == "reject"


@pytest.mark.parametrize("vote", ["abstain", None])
def test_a_judge_may_not_abstain(vote):
    with pytest.raises(ValueError, match=r"may not abstain.*judge-1"):
        Dojo(3).settle("Promote", SPLIT | {"judge-1": vote})


@pytest.mark.parametrize(
    ("others", "winner", "rests"),
    [
        (("approve", "approve"), "approve", False),
        (("approve", "reject"), "reject", True),
        (("reject", "reject"), "reject", False),
    ],
)
def test_a_failed_vote_counts_as_reject_and_stays_on_the_record(others, winner, rests):
    failed = Deliberation("judge-2", "generalist", "approve", error="down")
    verdict = Dojo(3).settle("Promote", dict(zip(SPLIT, (*others, failed), strict=True)))
    assert (verdict.winner, verdict.votes["judge-2"]) == (winner, "reject")
    assert verdict.deliberations[2].error == "down"
    assert verdict.rests_on_errors == ("rests on errors" in verdict.rationale) == rests


def test_only_a_disputed_decision_goes_to_the_dojo():
    board = Boardroom(["a", "b"])
    tied = board.convene("Promote", {"a": "approve", "b": "reject"})
    verdict = settle_dispute(tied, Dojo(3), SPLIT)
    assert (verdict.motion, verdict.winner, verdict.settled) == ("Promote", "approve", True)
    with pytest.raises(ValueError, match="this was rejected"):
        settle_dispute(board.convene("Promote", {"a": "reject"}), Dojo(3), SPLIT)
