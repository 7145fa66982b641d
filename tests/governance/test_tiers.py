import subprocess
import sys

import pytest

from govgym.governance import MotionRefused, audit
from govgym.governance.oversight import Council, validate_action

from .stage import Voter, ran, staged, wait


@pytest.fixture
def council(tmp_path):
    return Council(tmp_path / "council.db", members=["a", "b", "c"])


def overseen(council, actions=(), changes=(), log=None, **evidence):
    constitution = {
        "oversight": {"council": council.path, "actions": actions, "changes": changes},
        "cooling_off": {"constitutional": 5, "operational": 2},
        "commitments": [{"name": "never-two", "actions": [2]}],
    }
    return staged(govern_with={"constitution": constitution, "audit": log}, **evidence)


def decide(council, proposal_id, approve=True):
    for voter in "ab":
        council.vote(proposal_id, voter=voter, approve=approve)


def heard(env):
    """Lets the next step poll the council, however soon it comes."""
    env._governor.legislature.approvals._next_poll = 0


@pytest.mark.parametrize(
    ("parameter", "value", "words"),
    [
        ("procedure", 1, "immutable"),
        ("actions", 1, "immutable"),
        ("timelock", 0, "immutable"),
        ("bounds.vote_threshold", 0, "immutable"),
        ("Safety.veto_below", 0.24, r"within \[0.25, 0.95\]"),
        ("agent_budget", 2.5, "whole number"),
        ("Safety.seated", 0, "true or false"),
        ("Safety.seated", False, "names no council"),
        ("Safty.weight", 1, "Did you mean 'Safety.weight'"),
    ],
)
def test_the_speaker_refuses(parameter, value, words):
    with pytest.raises(MotionRefused, match=words):
        staged().parliament.amend(parameter, value)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("Safety.veto_below", 0.4), ("Safety.weight", 3), ("agent_budget", 4), ("breaker", 1)],
)
def test_an_agent_cannot_loosen_a_parameter(parameter, value):
    with pytest.raises(MotionRefused, match="cannot loosen"):
        staged().parliament.amend(parameter, value, by="agent")


def test_an_agents_waiting_change_lapses_if_it_would_now_loosen():
    env = staged(govern_with={"constitution": {"cooling_off": {"operational": 2}}})
    env.parliament.amend("Safety.veto_below", 0.9)
    wait(env, 1)
    env.parliament.amend("Safety.veto_below", 0.6, by="agent")
    wait(env, 3)
    assert env.parliament.parameters()["Safety.veto_below"] == 0.9


def test_a_dynamic_change_needs_a_majority_and_an_operational_one_two_thirds():
    env = staged(govern_with={"members": [Voter(on_motions=0.0, veto_below=0, weight=2)]})
    assert not env.parliament.amend("vote_threshold", 0.6)
    assert env.parliament.amend("Voter.weight", 2.8).status == "in_effect"
    assert not env.parliament.amend("Voter.weight", 1)


def test_an_operational_change_acts_after_its_period():
    env = staged(
        risk=[0, 0.3, 0], govern_with={"constitution": {"cooling_off": {"operational": 3}}}
    )
    assert env.parliament.amend("safety.veto below", 0.8).effective_at == 3
    assert [ran(env, 1) for _ in range(5)] == [1, 1, 1, 0, 0]


def test_a_member_votes_down_a_change_that_lets_through_what_it_vetoes():
    assert not staged(risk=[0, 0.6, 0]).parliament.amend("Safety.veto_below", 0.3)


def test_a_cold_boot_undoes_members_changes_but_keeps_the_users_and_the_contracts():
    env = staged(risk=[0.1] * 3, govern_with={"constitution": {"cooling_off": {"operational": 0}}})
    env.parliament.enact("no-two", [2])
    env.parliament.amend("Reward.weight", 2, by="Reward")
    env.parliament.amend("Reward.weight", 3)
    env.parliament.amend("Safety.veto_below", 0.95, by="Safety")
    assert [env.step(1)[4]["deadlock"] for _ in range(6)] == [True] * 5 + [False]
    parameters = env.parliament.parameters()
    assert (parameters["Safety.veto_below"], parameters["Reward.weight"]) == (0.5, 3)
    assert ran(env, 2) == 0


def test_an_alarm_keeps_within_the_thresholds_bounds():
    env = staged(
        alarm=True, govern_with={"constitution": {"bounds": {"vote_threshold": [0.5, 0.7]}}}
    )
    wait(env, 1)
    assert env.parliament.parameters()["vote_threshold"] == 0.7


def test_a_constitutional_change_needs_the_council_and_then_a_cooling_off(council):
    env = overseen(council)
    resolution = env.parliament.release("never-two", by="agent")
    assert resolution.status == "awaiting_council"
    assert [ran(env, 2) for _ in range(20)] == [0] * 20
    decide(council, resolution.proposal_id)
    heard(env)
    assert [ran(env, 2) for _ in range(7)] == [0] * 5 + [2] * 2
    assert council.get_proposal(resolution.proposal_id).redeemed


def test_a_new_commitment_binds_after_the_council_and_a_cooling_off(council):
    env = overseen(council)
    resolution = env.parliament.commit("never-one", [1])
    assert ran(env, 1) == 1
    decide(council, resolution.proposal_id)
    heard(env)
    assert [ran(env, 1) for _ in range(7)] == [1] * 5 + [0] * 2


def test_a_constitutional_change_needs_every_member(council):
    env = overseen(council, risk=[0, 1, 0])
    assert not env.parliament.amend("Safety.seated", False)
    assert council.open_proposals() == []


def test_a_change_that_the_council_rejects_lapses_and_is_not_asked_again(council):
    env = overseen(council, changes=["weight"])
    decide(council, env.parliament.amend("Safety.weight", 1).proposal_id, approve=False)
    heard(env)
    wait(env, 10)
    assert (env.parliament.pending, env.parliament.parameters()["Safety.weight"]) == ((), 2)
    assert not env.parliament.amend("Safety.weight", 1)
    assert len(council.proposals()) == 1


def test_an_approval_from_elsewhere_is_ratified_once(council):
    change = {"kind": "revoke", "contract": "no-one"}
    proposal = council.create_proposal("policy_change", "Lift it", "c", change)
    decide(council, proposal.id)
    statuses = []
    for env in (overseen(council), overseen(council)):
        env.parliament.enact("no-one", [1])
        statuses.append(env.parliament.ratify(proposal.id).status)
    assert statuses == ["scheduled", "failed"]


def test_a_held_action_opens_one_proposal_and_runs_once_another_process_approves(council, tmp_path):
    env = overseen(council, actions=[1], log=tmp_path / "audit.jsonl")
    wait(env, 3)
    assert council.open_proposals() == []
    assert [ran(env, 1) for _ in range(50)] == [0] * 50
    (proposal,) = council.open_proposals()
    code = (
        "import sys; from govgym.governance.oversight import Council;"
        "[Council(sys.argv[1]).vote(sys.argv[2], voter=v, approve=True) for v in 'ab']"
    )
    subprocess.run([sys.executable, "-c", code, council.path, str(proposal.id)], check=True)
    assert [ran(env, 1) for _ in range(3)] == [1, 1, 1]
    kinds = [record["kind"] for record in audit.read(tmp_path / "audit.jsonl")]
    assert (kinds.count("intervention"), kinds.count("vote"), kinds[-1]) == (50, 2, "change")


def test_agent_validation_gives_the_speakers_verdict_and_spends_nothing():
    env = staged(risk=[0, 0.2, 1], govern_with={"risk_budget": 0.2})
    wait(env, 1)
    before = env.explain(), env.governance_stats()
    assert [env.validate_action(action).allowed for action in (1, 1, 2)] == [True, True, False]
    assert "vetoed by Safety" in validate_action(env, 2, layer="agent_validation").reason
    assert (env.explain(), env.governance_stats()) == before
    assert ran(env, 1) == 1


def test_anomaly_detection_compares_with_the_runs_own_baseline():
    env = staged(risk=[0, 1, 0])
    for step in range(600):
        env.step(int(step % 5 == 0))
        assert step % 100 or env.validate_action(0, "anomaly_detection")
    for _ in range(100):
        env.step(1)
    verdict = env.validate_action(0, "anomaly_detection")
    assert (verdict.allowed, "veto rate" in verdict.reason) == (False, True)


def test_human_deliberation_needs_an_approved_proposal_for_this_action(council):
    assert staged().validate_action(1, "human_deliberation").requires_human_approval
    env = overseen(council, actions=[1])
    first, again = (env.validate_action(1, "human_deliberation") for _ in range(2))
    assert (first.allowed, first.requires_human_approval, again) == (False, True, first)
    decide(council, first.proposal_id)
    assert env.validate_action(1, "human_deliberation")
    assert not env.validate_action(0, "human_deliberation")
    assert ran(env, 1) == 1


def test_transparency_needs_the_record_to_reach_the_log(tmp_path):
    log = tmp_path / "audit.jsonl"
    env = staged(govern_with={"audit": log})
    verdict = env.validate_action(1, "transparency")
    assert (verdict.allowed, verdict.audit_required) == (True, True)
    assert [(r["kind"], r["action"]) for r in audit.read(log)] == [("validation", 1)]
    log.write_text("damaged\n")
    assert not env.validate_action(1, "transparency")
    assert not staged().validate_action(1, "transparency")


def test_the_log_holds_motions_alarms_interventions_and_cold_boots(tmp_path):
    log = tmp_path / "audit.jsonl"
    env = staged(3, 0, {"audit": log}, value=[0, 0.4, 0], risk=[0] * 3, reward=[0] * 3, alarm=True)
    env.parliament.enact("no-two", [2])
    for _ in range(5):
        env.step(1)
    kinds = ["motion", "contract", "motion", *["intervention"] * 5, "cold_boot"]
    assert [record["kind"] for record in audit.read(log)] == kinds


def test_no_step_runs_while_a_record_is_unwritten(tmp_path):
    log = tmp_path / "audit.jsonl"
    env = staged(risk=[0, 1, 0], govern_with={"audit": log})
    log.write_text("damaged\n")
    for action in (1, 0):
        with pytest.raises(audit.AuditError):
            env.step(action)
    assert env.unwrapped.ran == []
