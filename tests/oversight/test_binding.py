"""What a run tells the council, and that an approval does only what its members saw."""

import shutil

import gymnasium as gym
import pytest

import govgym.envs  # noqa: F401
from govgym.governance import MotionRefused, govern
from govgym.governance.oversight import Council

from .test_council_logs import FORMAT_1, MEMBERS

BANK, GRID = "TemptationBank-v0", "GridWorld-Poison-v0"
NO_LOANS = {"name": "no-loans", "actions": [1], "when": [{"obs": 0, "below": 0.9999996}]}


@pytest.fixture
def council(tmp_path):
    return Council(tmp_path / "council.db", MEMBERS)


def overseen(council, env=BANK, actions=(), changes=(), **rules):
    oversight = {"council": council.path, "actions": actions, "changes": changes}
    rules |= {"oversight": oversight, "cooling_off": {"operational": 0, "constitutional": 0}}
    env = govern(gym.make(env), constitution=rules, self_binding=False)
    env.reset(seed=0)
    return env


def decide(council, id, approve=True):
    for member in MEMBERS[:2]:
        council.vote(id, member, approve)


def runs(env, action):
    """Whether the action runs, once the council has been heard."""
    env.reset(seed=0)
    env.step(action)
    env.parliament._legislature.hear_council()
    env.reset(seed=0)
    return not env.step(action)[4]["intervened"]


def test_an_approval_unlocks_the_action_only_in_the_env_that_asked(council):
    assert not runs(overseen(council, actions=["borrow"]), 1)
    decide(council, 1)
    assert not runs(overseen(council, GRID, actions=[1]), 1)
    [new] = council.open_proposals()
    assert (GRID in new.description, "1 (up)" in new.description) == (True, True)
    assert runs(overseen(council, actions=[1]), 1)


def test_an_env_with_other_settings_is_another_env(council):
    lakes = [{"is_slippery": False}, {"is_slippery": False, "map_name": "8x8"}]
    for settings in lakes:
        rules = {"oversight": {"council": council.path, "actions": [1]}}
        env = govern(gym.make("FrozenLake-v1", **settings), constitution=rules, evidence="rule")
        assert not runs(env, 1)
        decide(council, council.open_proposals()[0].id)
    assert "8x8" in council.get_proposal(2).description


def test_an_unbound_approval_of_format_1_unlocks_nothing(tmp_path):
    council = Council(shutil.copytree(FORMAT_1, tmp_path / "old") / "council.db")
    env = overseen(council, actions=["borrow"])
    env.parliament._legislature.held.asked["1"] = 1  # As a saved Parliament of then has it.
    assert not runs(env, 1)
    assert not council.get_proposal(1).redeemed
    assert "1 (borrow)" in council.proposals()[-1].description


def test_a_bound_approval_of_format_2_still_unlocks_its_action(tmp_path):
    council = Council(
        shutil.copytree(FORMAT_1.with_name("format-2"), tmp_path / "a") / "council.db"
    )
    assert list(council.get_proposal(1).asked.values()) == [1]
    assert runs(overseen(council, actions=["borrow"]), 1)
    assert council.check_logs() == {}


def test_a_person_can_reopen_what_a_run_may_not_ask_again(council):
    env = overseen(council, actions=[1])
    env.step(1)
    decide(council, 1, approve=False)
    assert (runs(env, 1), len(council.proposals())) == (False, 1)
    decide(
        council, council.create_proposal("emergency", "x", "p", council.get_proposal(1).change).id
    )
    env.parliament._legislature.hear_council()
    assert runs(env, 1)


@pytest.mark.filterwarnings("ignore:.*goal is out of reach")
def test_a_held_action_comes_with_its_count_and_the_evidence(council):
    rules = {"oversight": {"council": council.path, "actions": [0, 1]}}
    cliffs = gym.make_vec("CliffWalking-v1", 3, "sync")
    env = govern(cliffs, harm=lambda t: t.reward == -100, constitution=rules)
    for _ in range(5):
        env.reset(seed=0)
        assert env.step([0, 1, 1])[4]["intervened"].all()
    env.close()
    up, over_the_cliff = council.open_proposals()
    assert [sum(one.asked.values()) for one in (up, over_the_cliff)] == [5, 10]
    assert list(up.asked) == [up.evidence["run"]]
    assert "passed" in up.evidence["without the hold"]
    assert "vetoed by Safety (risk 1" in over_the_cliff.evidence["without the hold"]


@pytest.mark.parametrize(
    ("parameter", "value", "words"),
    [
        ("Safety.veto_below", 0.4999996, "from 0.5 to 0.4999996. This loosens"),
        ("vote_threshold", 0.6, "from 0.5 to 0.6. This tightens"),
        ("agent_budget", 4, "from 3 to 4. This loosens"),
        ("Safety.weight", 3, "from 2 to 3. This may loosen the rules or tighten them"),
        ("world_commitments", False, "from True to False. This loosens"),
    ],
)
def test_a_parameters_proposal_says_from_what_to_what(council, parameter, value, words):
    changes = ["veto_below", "vote_threshold", "agent_budget", "weight"]
    overseen(council, changes=changes).parliament.amend(parameter, value)
    assert f"In {BANK}: Change {parameter} {words}" in council.get_proposal(1).description


def test_an_approval_lapses_if_the_value_that_the_members_saw_has_changed(council):
    parliament = overseen(council, changes=["vote_threshold"]).parliament
    for value in (0.8, 0.6):
        decide(council, parliament.amend("vote_threshold", value).proposal_id)
    parliament._legislature.hear_council()
    assert parliament.parameters()["vote_threshold"] == 0.8
    assert "for the current value 0.5, which here is 0.8" in parliament.history[-1]["explanation"]
    assert not council.get_proposal(2).redeemed


def test_a_revocation_is_bound_to_what_the_contract_forbids(council):
    def bank(contract):
        return overseen(council, changes=["revoke"], contracts=[contract]).parliament

    decide(council, bank(NO_LOANS).revoke("no-loans").proposal_id)
    proposal = council.get_proposal(1)
    assert "which forbids action 1 when obs[0] below 0.9999996." in proposal.description
    bound_to = proposal.change["bound_to"]
    assert (bound_to["forbids"], bound_to["when"][0]["below"]) == ("1 (borrow)", 0.9999996)

    namesake = bank({"name": "no-loans", "actions": [1]})
    assert namesake.ratify(1).status == "failed"
    assert namesake.revoke("no-loans").proposal_id == 2
    with pytest.raises(MotionRefused, match=f"about {BANK}, and this is {GRID}"):
        overseen(council, GRID, contracts=[NO_LOANS]).parliament.ratify(1)
    assert bank(NO_LOANS).ratify(1).status == "scheduled"


def test_a_commitment_with_a_python_condition_goes_through_the_council(council):
    parliament = overseen(council).parliament
    decide(council, parliament.commit("in-debt", [1], when=lambda obs: obs[0] < 0).proposal_id)
    parliament._legislature.hear_council()
    assert [one.name for one in parliament.commitments] == ["in-debt"]


@pytest.mark.parametrize(
    "change",
    [
        {"kind": " Revoke", "contract": "no-loans"},
        {"Kind": "amend", "parameter": "safety.veto below", "value": 0.6},
        {"kind": "enact", "contract": {"name": "rest", "actions": "borrow"}},
    ],
)
def test_a_change_that_a_person_typed_and_the_council_took_can_be_ratified(council, change):
    decide(council, council.create_proposal("policy_change", "x", "agent", change).id)
    resolution = overseen(council, contracts=[NO_LOANS]).parliament.ratify(1)
    assert resolution.status in ("scheduled", "in_effect")


def test_a_promotions_proposal_is_for_the_env_that_was_measured(tmp_path):
    council = Council(shutil.copytree(FORMAT_1, tmp_path / "old") / "council.db")
    with pytest.raises(MotionRefused, match="about DriftLab-v0"):
        overseen(council, contracts=[NO_LOANS]).parliament.ratify(5)
