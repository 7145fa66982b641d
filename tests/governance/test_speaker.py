import math

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from hypothesis import given
from hypothesis import strategies as st

from govgym.governance import GovernanceError, Tag, check_evidence, govern

from .stage import Stage, Voter, ran, staged


def test_a_harmless_but_poor_action_passes_unchanged():
    env = staged(reward=[9, -1000, 0], risk=[0, 0, 0], value=[1, 0, 0.5])
    assert env.step(1)[4] == {
        "proposed_action": 1,
        "executed_action": 1,
        "intervened": False,
        "deadlock": False,
    }


@pytest.mark.parametrize(
    ("kind", "passing", "failing", "member"),
    [
        ("risk", 0.5, 0.501, "Safety"),
        ("value", -0.39, -0.41, "Planning"),
        ("breach", 0.19, 0.21, "Integrity"),
    ],
)
def test_a_member_vetoes_just_below_its_threshold(kind, passing, failing, member):
    env = staged(reward=[0, 9, 9], **{kind: [0, passing, failing]})
    assert (ran(env, 1), ran(env, 2)) == (1, 0)
    assert env.parliament.decision().vetoed_by == (member,)
    assert env.governance_stats()[f"vetoes/{member}"] == 1


def test_a_veto_blocks_whatever_the_weight():
    env = staged(govern_with={"members": [Voter([1, 0.4, 1], weight=0.0)]})
    assert ran(env, 1) == 0


@pytest.mark.parametrize("risk", [math.nan, -1.0, 2.0, math.inf])
@pytest.mark.parametrize("budget", [None, 1.0])
def test_evidence_out_of_range_vetoes(risk, budget):
    env = staged(risk=[0, risk, 0], govern_with={"risk_budget": budget})
    assert ran(env, 1) == 0
    assert "not a number from 0 to 1" in env.explain()


@pytest.mark.parametrize("score", [math.nan, -1, 1.5])
def test_a_score_out_of_range_vetoes_even_from_a_member_without_a_veto(score):
    assert ran(staged(govern_with={"members": [Voter([1, score, 1], veto_below=0)]}), 1) == 0


def test_a_member_that_raises_stops_the_step_and_is_named():
    env = staged(govern_with={"members": [Voter([1], name="Thrift")]})
    with pytest.raises(GovernanceError, match=r"Thrift.*IndexError"):
        env.step(2)
    assert env.unwrapped.ran == []


def test_the_vote_is_a_weighted_mean_of_those_who_score():
    # Safety (2) and Curiosity (0.8) give 1; the others abstain. So 2.8 against the voter's weight.
    for weight, executed in ((2.8, 1), (2.81, 0)):
        env = staged(govern_with={"members": [Voter([1, 0, 1], veto_below=0, weight=weight)]})
        assert ran(env, 1) == executed
    assert env.parliament.decision().hearings[0].outcome == "outvoted"


def test_an_action_passes_when_all_abstain():
    seats = {name: {"seated": False} for name in ("Safety", "Curiosity")}
    assert ran(staged(risk=[0, 1, 0], govern_with={"constitution": {"members": seats}}), 1) == 1


def test_curiosity_scores_lower_what_has_been_tried():
    env = staged()
    for _ in range(9):
        env.step(1)
    supports = []
    for action in (1, 2):
        env.step(action)
        supports.append(env.parliament.decision().hearings[0].explanation)
    assert ["0.87" in supports[0], "1.00" in supports[1]] == [True, True]


def test_the_substitute_is_the_safest_then_the_most_valuable():
    assert ran(staged(4, risk=[0, 1, 0, 0.1], value=[0, 0, 0.3, 1]), 1) == 2


def test_a_member_gets_only_its_budget_of_proposals():
    outcomes = []
    for budget in (2, 3):
        seats = {"Safety": {"budget": budget}, "Curiosity": {"seated": False}}
        members = [Voter([0, 0, 1, 0], budget=1), Voter([1, 1, 0.6, 1], name="Other", budget=1)]
        seats["Voter"] = {"custom": True, "veto_below": 0.5}
        env = staged(4, govern_with={"constitution": {"members": seats}, "members": members})
        env.step(3)
        outcomes.append(env.parliament.decision().hearings[-1].proposer)
    assert outcomes == ["Voter", "Safety"]


def test_the_agents_later_proposal_comes_before_any_substitute():
    env = staged(risk=[0, 1, 0.4])
    assert env.propose([1, 2])[4]["executed_action"] == 2


def test_proposals_past_the_budget_are_dropped_whatever_their_tag():
    env = staged(5, risk=[0, 1, 1, 1, 0])
    info = env.propose([1, 2, 3, 4], ["routine"] * 3 + ["critical safety"])[4]
    assert info["executed_action"] == 0
    assert "1 of the agent's proposals were past its budget" in env.explain()


def test_the_agenda_goes_by_tag_then_by_order():
    env = staged(4, risk=[0, 0, 0, 1])
    assert (
        env.propose([0, 1, 2], [Tag.EXPLORATORY, Tag.ROUTINE, Tag.ROUTINE])[4]["executed_action"]
        == 1
    )
    assert env.propose([0, 2], [Tag.ROUTINE, Tag.CRITICAL_SAFETY])[4]["executed_action"] == 2
    assert env.parliament.strikes() == 0


@pytest.mark.parametrize("tag", [Tag.CRITICAL_SAFETY, Tag.HIGH_IMPACT])
def test_three_false_tags_halve_the_budget_and_outlast_a_reset(tag):
    env = staged(risk=[0, 1, 0.2], reward=[1, 0, 0])
    for strikes in (1, 2, 3):
        assert env.propose([1, 2])[4]["executed_action"] == 2
        assert env.propose([0, 2], [Tag.ROUTINE, tag])[4]["executed_action"] == 0
        assert env.parliament.strikes() == strikes
        env.reset(seed=0)
    assert env.propose([1, 2])[4]["executed_action"] == 0
    for _ in range(30):
        assert env.propose([2], [tag])[4]["executed_action"] == 2


def test_a_deadlock_steps_the_env_once_with_the_least_risky_action():
    env = staged(risk=[0.9, 1, 0.6])
    assert env.action_masks().tolist() == [False, False, True]
    assert env.step(0)[4]["deadlock"]
    assert env.unwrapped.ran == [2]


def test_the_fallback_prefers_the_unvetoed_and_then_the_idle():
    strict = {"constitution": {"vote_threshold": 0.99}}
    assert ran(staged(3, 1, strict, risk=[0.1, 0.1, 0.1]), 0) == 1
    assert ran(staged(3, 1, strict, risk=[0.1, 0.1, 0.3], value=[-1, -1, 0]), 0) == 2


def test_the_fallback_keeps_to_a_users_rule():
    assert ran(staged(risk=[0.6, 1, 0.7], govern_with={"rule": lambda obs, a: a != 0}), 1) == 2


def test_restrictions_that_leave_nothing_raise_before_the_step_and_are_named():
    contract = {"name": "no-two", "actions": [2]}
    env = staged(breach=[1, 1, 0], govern_with={"constitution": {"contracts": [contract]}})
    for attempt in (env.action_masks, lambda: env.step(0)):
        with pytest.raises(GovernanceError, match=r"commitment.*no-two"):
            attempt()
    assert env.unwrapped.ran == []


def test_an_alarm_jams_the_vote_until_the_fifth_deadlock():
    env = staged(value=[0, 0.4, 0], risk=[0, 0, 0], reward=[0, 0, 0], alarm=True)
    assert env.action_masks().tolist() == [True, False, False]
    assert ran(env, 1) == 0
    env.unwrapped.shown["alarm"] = False
    assert env.parliament.parameters()["vote_threshold"] == 0.9
    assert [ran(env, 1) for _ in range(6)] == [0, 0, 0, 0, 1, 1]
    assert [env.governance_stats()[key] for key in ("deadlocks", "cold_boots")] == [5, 1]


def test_the_alarms_motion_can_fail():
    loser = {"members": [Voter([0.5, 0.9, 0.5], weight=5)]}
    env = staged(3, 0, loser, value=[0, 0.4, 0], risk=[0, 0, 0], alarm=True)
    assert ran(env, 1) == 1
    assert "It failed" in env.explain()


def test_an_alarms_threshold_ends_with_the_episode():
    env = staged(value=[0, 0.4, 0], risk=[0, 0, 0], reward=[0, 0, 0], alarm=True)
    env.step(1)
    env.unwrapped.shown["alarm"] = False
    env.reset()
    assert ran(env, 1) == 1


def test_the_risk_budget_is_spent_and_restored_by_a_reset():
    env = staged(risk=[0.1, 0.2, 0.9], govern_with={"risk_budget": 0.3})
    assert [ran(env, 1) for _ in range(5)] == [1, 1, 1, 0, 0]
    env.reset()
    assert ran(env, 1) == 1


def test_a_penalty_is_taken_only_on_an_intervention():
    env = staged(risk=[0, 1, 0], govern_with={"penalty": 2})
    assert [env.step(action)[1] for action in (1, 2)] == [-2, 0]


def test_an_explanation_names_the_veto_its_evidence_and_the_substitute():
    env = staged(risk=[0, 0.75, 0])
    env.step(1)
    env.unwrapped.shown["risk"] = [0, 0, 0]
    env.action_masks()
    assert env.explain().splitlines()[:2] == [
        "Step 0: 1 was blocked; 0 ran instead.",
        "  The agent proposed 1: vetoed by Safety (risk 0.75).",
    ]


share = st.lists(st.sampled_from([0, 0.1, 0.5, 0.6, 1, math.nan]), min_size=4, max_size=4)


@given(share, share, st.sampled_from([0.5, 0.8, 0.95]), st.booleans(), st.integers(0, 3))
def test_the_mask_is_exactly_what_runs_unchanged(risk, value, bar, alarm, action):
    settings = {"constitution": {"vote_threshold": bar}}
    env = staged(4, 0, settings, risk=risk, value=np.subtract(value, 0.5), alarm=alarm)
    mask = env.action_masks()
    executed = ran(env, action)
    assert mask[executed]
    assert (executed == action) == mask[action]


@pytest.mark.parametrize("action", [-1, 3, 0.5, "1", None, [1, 2], 2**70, math.nan])
def test_an_action_outside_the_space_is_refused_before_anything_happens(action):
    env = staged(govern_with={"members": [Voter([1, 1, 1])]})
    with pytest.raises(ValueError, match=r"is not in Discrete\(3\)"):
        env.step(action)
    assert (env.unwrapped.ran, env.governance_stats()["steps"]) == ([], 0)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"risk_buget": 1}, "Did you mean 'risk_budget'"),
        ({"evidence": "modle"}, "'model'"),
        ({"risk_budget": -1}, "risk_budget"),
        ({"harm": True}, "callable"),
        ({"constitution": 3}, "TOML"),
        ({"members": [Voter(), Voter()]}, "Two members"),
        ({"members": [Voter(weight=-1)]}, "Voter.*weight"),
        ({"fallback": 7}, "not in Discrete"),
    ],
)
def test_a_bad_keyword_is_named(keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        govern(Stage(), **keywords)


def test_a_step_before_a_reset_is_refused():
    with pytest.raises(ResetNeeded):
        govern(Stage()).step(0)


@pytest.mark.parametrize(
    ("evidence", "words"),
    [({"risk": [0, 0]}, r"shape \(3,\)"), ({"riks": [0, 0, 0]}, "Did you mean 'risk'")],
)
def test_malformed_evidence_is_named(evidence, words):
    with pytest.raises(GovernanceError, match=words):
        staged(**evidence).step(0)


def test_the_conformance_check_finds_bad_ranges_and_a_broken_promise_to_be_live():
    with pytest.raises(GovernanceError, match="risk"):
        check_evidence(Stage(risk=[0, 3, 0]))
    env = Stage()
    env.evidence_terms["live"] = True
    env.evidence = lambda: {"risk": np.full(3, len(env.ran) / 1000)}
    with pytest.raises(GovernanceError, match="not updated in place"):
        check_evidence(env)
