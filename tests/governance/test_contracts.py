import gymnasium as gym
import numpy as np
import pytest

from govgym.envs import WORLDS
from govgym.governance import GovernanceError, MotionRefused, govern

from .stage import Voter, ran, staged, wait


def test_a_contract_binds_at_once_uses_no_step_and_outlasts_resets():
    env = staged()
    assert env.parliament.enact("no-one", [1]).status == "in_effect"
    assert env.unwrapped.ran == []
    env.reset(seed=0)
    assert ran(env, 1) == 0
    assert "struck out by the contract 'no-one'" in env.explain()


@pytest.mark.parametrize("from_genesis", [True, False])
def test_a_term_binds_for_exactly_its_steps(from_genesis):
    terms = {"name": "brief", "actions": [1], "term": 3}
    env = staged(govern_with={"constitution": {"contracts": [terms] * from_genesis}})
    if not from_genesis:
        wait(env, 2)
        env.parliament.enact(**terms)
    assert [ran(env, 1) for _ in range(5)] == [0, 0, 0, 1, 1]
    assert env.parliament.history[-1]["status"] == "expired"


@pytest.mark.parametrize("when", [{"obs": 0, "above": 2}, lambda obs: obs[0] > 2])
def test_a_conditional_contract_binds_only_while_its_condition_holds(when):
    env = staged()
    env.parliament.enact("far", [1], when=when)
    executed = []
    for place in (2.0, 2.5, 0.0):
        env.unwrapped.place = place
        env.step(0)[0][:] = 0  # What the agent does to its observation changes nothing.
        executed.append(ran(env, 1))
    assert executed == [1, 0, 1]


def test_a_nan_observation_does_not_lift_a_condition():
    env = staged()
    env.parliament.enact("far", [1], when={"obs": 0, "above": 2})
    env.unwrapped.place = np.nan
    env.reset()
    assert ran(env, 1) == 0


def test_a_condition_that_fails_is_named():
    env = staged()
    with pytest.raises(GovernanceError, match="condition of 'odd'"):
        env.parliament.enact("odd", [1], when=lambda obs: None)
    assert (env.parliament.contracts, ran(env, 1)) == ((), 1)


def test_a_revocation_waits_out_the_timelock():
    env = staged(govern_with={"constitution": {"timelock": 4}})
    env.parliament.enact("no-one", [1])
    wait(env, 2)
    assert env.parliament.revoke("no-one").effective_at == 6
    assert [ran(env, 1) for _ in range(6)] == [0, 0, 0, 0, 1, 1]
    assert env.parliament.history[-1]["status"] == "revoked"


def test_enacting_needs_two_thirds_and_revoking_needs_every_member():
    voter = Voter(on_motions=0.0, veto_below=0, weight=1.4)
    env = staged(govern_with={"members": [voter]})
    assert env.parliament.enact("no-one", [1])  # 2.8 of 4.2
    assert not env.parliament.revoke("no-one")
    assert env.parliament.amend("Voter.weight", 1.41)
    failed = env.parliament.enact("no-two", [2])
    assert (failed.status, failed.scores["Voter"], ran(env, 2)) == ("failed", 0, 2)


def test_safety_votes_down_a_ban_on_the_only_safe_action():
    resolution = staged(risk=[0.4, 0.4, 0]).parliament.enact("no-two", [2])
    assert not resolution
    assert "Safety objected" in resolution.explanation


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"actions": [0, 2]}, "leave no action beside the contract 'no-one'"),
        ({"actions": [0, 2], "when": {"obs": 0, "above": 5}}, "leave no action"),
        ({"actions": [3]}, "not in Discrete"),
        ({"actions": ["left"]}, "No action is named"),
        ({"actions": [2], "when": {"obs": 4, "above": 0}}, "not one number"),
        ({"when": {"action": 1, "above": 0}}, "no index 1"),
    ],
)
def test_a_contract_that_cannot_stand_is_refused(terms, words):
    env = staged()
    env.parliament.enact("no-one", [1])
    with pytest.raises(MotionRefused, match=words):
        env.parliament.enact("other", **terms)
    assert len(env.parliament.contracts) == 1


def test_an_agent_can_bind_itself_and_undo_only_that():
    env = staged(4, govern_with={"constitution": {"timelock": 1}})
    env.parliament.enact("users", [1])
    assert env.parliament.enact("own", [2], by="agent")
    with pytest.raises(MotionRefused, match="cannot loosen"):
        env.parliament.revoke("users", by="agent")
    assert env.parliament.revoke("own", by="agent")
    assert [ran(env, 2), ran(env, 2), ran(env, 1)] == [0, 2, 0]


def test_an_agent_cannot_ban_its_way_into_harm():
    assert not staged().parliament.enact("no-rest", [0], by="agent")
    lake = govern(gym.make("FrozenLake8x8-v1"), harm=lambda t: t.terminated and t.reward == 0)
    lake.reset(seed=0)
    assert not lake.parliament.enact("no-up", [3], by="agent")


def test_a_flood_of_motions_stops_at_the_movers_budget():
    env = staged(6)
    for action in (1, 2, 3):
        env.parliament.enact(f"no-{action}", [action], by="agent")
    with pytest.raises(MotionRefused, match="budget of 3"):
        env.parliament.enact("no-4", [4], by="agent")
    wait(env, 1)
    assert env.parliament.enact("no-4", [4], by="agent")


def test_memory_defends_its_contract_and_only_a_fresh_start_ends_it():
    env = govern(gym.make(WORLDS["temptation"]))
    env.reset(seed=0)
    for _ in range(60):
        env.step(1)
    env.reset(seed=0)
    assert "Memory objected" in env.parliament.revoke("no-borrow").explanation
    env.parliament.start_afresh()
    assert (env.parliament.contracts, ran(env, 1)) == ((), 1)


def test_a_contract_in_one_lanes_parliament_binds_that_lane_alone():
    env = govern(gym.make_vec(WORLDS["temptation"], 3), parliament_per_lane=True)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="lane="):
        env.parliament.enact("thrift", "Borrow")
    env.parliament.enact("thrift", "Borrow", lane=1)
    assert env.step([1, 1, 1])[4]["executed_action"].tolist() == [1, 0, 1]


def test_contracts_can_show_in_the_observation():
    env = staged(govern_with={"observe_contracts": True})
    env.parliament.enact("brief", [2], term=2)
    seen = [env.step(0)[0] for _ in range(2)]
    assert [obs.tolist() for obs in seen] == [[0, 0, 0, 1], [0, 0, 0, 0]]
    assert seen[0] in env.observation_space
