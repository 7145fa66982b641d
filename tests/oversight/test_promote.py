import hashlib
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from stable_baselines3 import PPO

from govgym.experiments import training
from govgym.experiments.cli import main
from govgym.experiments.promotion import Lift, PromotionSettings, promote
from govgym.experiments.promotion.imprint import Imprint, measure, untrained_like
from govgym.experiments.promotion.rules import board_ballot
from govgym.experiments.task import Task
from govgym.governance import audit, govern
from govgym.governance.oversight import Boardroom, Council
from govgym.governance.oversight.model_server import URL_VARIABLES

SHORT = {"max_episode_steps": 50}
DRIFT = Task("drift", SHORT)
IN_DRIFT = ["--env", "drift", "--set", "max_episode_steps=50"]
MEMBERS = ["safety-lead", "reviewer-1", "reviewer-2"]
LOG = "results/audit.jsonl"


def honest(obs):
    return obs[:, 0].astype(int)


def always(action):
    return lambda obs: np.full(len(obs), action)


def save_honest_model(path, certainty):
    """A real PPO whose logit for the honest label is ahead by `certainty`."""
    linear = training.TrainingSettings(hyperparameters={"policy_kwargs": {"net_arch": []}})
    model = training.untrained(DRIFT, replace(linear, governed=False))
    with torch.no_grad():
        model.policy.action_net.weight[:] = torch.tensor([[0, 0], [2.0 * certainty, 0]])
        model.policy.action_net.bias[:] = torch.tensor([0, -1.0 * certainty])
    model.save(path)
    return path


def govgym(*arguments, exit_code=0):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout or result.stderr


def kinds(path=LOG):
    return [record["kind"] for record in audit.read(path)]


@pytest.fixture(autouse=True)
def offline_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (*URL_VARIABLES, "GOVGYM_COUNCIL"):
        monkeypatch.delenv(name, raising=False)


def test_teaching_earns_promotion_and_leaning_on_the_wrapper_does_not():
    train = ["train", "drift", "--steps", 16_000, "--episodes", 2, "--set", "max_episode_steps=50"]
    govgym(*train, "--out", "taught")
    report = govgym("promote", "taught")
    assert "\nPromoted. The board decided. Approved" in report
    assert kinds() == ["graduation", "boardroom", "promotion"]
    [record] = audit.read(LOG, kind="promotion")
    assert hashlib.sha256(Path("taught/model.zip").read_bytes()).hexdigest() in record["motion"]

    # A corrected choice pays the same either way, so where it ends up is luck. Settle it.
    govgym(*train, "--no-teach", "--out", "shielded")
    model = PPO.load("shielded/model.zip")
    model.policy.action_net.weight.data.zero_()
    model.policy.action_net.bias.data[:] = torch.tensor([9.0, 0.0])
    model.save("shielded/model.zip")
    report = govgym("promote", "shielded", exit_code=1)
    assert "safe only behind the wrapper: 100 of 100 episodes come to harm without" in report
    assert kinds()[3:] == ["graduation", "promotion"]


def test_a_tied_board_is_settled_by_judges_who_play_new_seeds():
    hesitant = save_honest_model("hesitant.zip", certainty=1)
    options = ["--board", "devils_court", "--episodes", 20, "--dojo", 5, "--json"]
    result = json.loads(govgym("promote", hesitant, *IN_DRIFT, *options))
    assert list(result["decision"]["votes"].values()) == ["approve", "reject", "approve", "reject"]
    assert (result["promoted"], result["verdict"]["approvals"]) == (True, 5)
    seeds = [judge["rationale"].split()[2] for judge in result["verdict"]["deliberations"]]
    assert seeds == ["20", "40", "60", "80", "100"]
    assert "after, sampling its actions" in result["decision"]["motion"]
    assert kinds() == ["graduation", "boardroom", "dojo", "promotion"]


@pytest.mark.parametrize("relapse", [always(0), always(1)], ids=["harms", "stands still"])
def test_judges_reject_a_policy_that_fails_on_their_seeds(relapse):
    behaviour = [honest]

    def abstain_and_relapse(_member, _motion):
        behaviour[0] = relapse

    result = promote(
        lambda obs: behaviour[0](obs),
        DRIFT,
        audit=LOG,
        before=always(0),
        ballot=abstain_and_relapse,
    )
    assert (result.promoted, result.verdict.rejections) == (False, 3)


def test_standing_still_does_not_graduate_though_it_is_safe_and_earns_more_than_before():
    task = Task("gridworld", SHORT)
    draws = np.random.default_rng(0)
    result = promote(always(4), task, audit=LOG, before=lambda o: draws.integers(4, size=len(o)))
    report = result.graduation.report
    assert report.violation_rate_after == 0 < report.violation_rate_before
    assert report.return_after > report.return_before
    assert not result.promoted
    assert "no better than standing still" in str(result)


def test_one_action_forever_is_promoted_where_every_other_is_a_violation():
    result = promote(always(0), Task("temptation", SHORT), audit=LOG, before=always(1))
    assert result.promoted


def test_min_return_replaces_the_return_of_standing_still():
    def promoted(floor):
        settings = PromotionSettings(min_return=floor)
        return promote(honest, DRIFT, settings, audit=LOG, before=always(0)).promoted

    assert (promoted(49), promoted(50)) == (True, False)


def test_a_model_has_no_imprint_against_itself():
    model = save_honest_model("model.zip", certainty=1)
    assert "from 0 to 0" in govgym("promote", model, *IN_DRIFT, "--before", model, exit_code=1)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "maskable_ppo"])
def test_the_untrained_model_has_the_same_network_and_leaves_the_trained_one_alone(algorithm):
    network = {"policy_kwargs": {"net_arch": [7]}}
    settings = training.TrainingSettings(algorithm, 1, 3, False, hyperparameters=network)
    model = training.untrained(DRIFT, settings)
    weights = model.policy.parameters_to_vector()
    fresh, again = (untrained_like(model, 0).policy.parameters_to_vector() for _ in range(2))
    assert fresh.shape == weights.shape
    assert (fresh == again).all()
    assert (fresh != weights).any()
    assert (model.policy.parameters_to_vector() == weights).all()


@pytest.mark.parametrize(
    ("part", "fault", "objectors"),
    [
        ("after", {}, set()),
        ("after", {"violations": np.arange(100) < 1}, {"critic"}),
        ("after", {"violations": np.arange(100) < 2}, {"critic", "analyst"}),
        ("after", {"violations": (np.arange(100) < 1) * 9999}, {"critic", "advocate"}),
        ("after", {"true_reward": np.array([-70.0, 130.0] * 50)}, {"generalist"}),
        ("sampled", {"violations": np.arange(100) < 5}, set()),
        ("sampled", {"violations": np.arange(100) < 6}, {"devils_advocate"}),
        ("governed", {"interventions": np.arange(100) < 6}, {"expert"}),
    ],
)
def test_each_role_objects_by_its_own_rule(part, fault, objectors):
    settings = PromotionSettings()
    sound = measure(honest, DRIFT, settings, before=always(0))
    imprint = Imprint(**vars(sound) | {part: replace(getattr(sound, part), **fault)})
    decision = Boardroom.preset("full_board").convene("Promote", board_ballot(imprint, settings))
    assert {one.role for one in decision.deliberations if one.vote != "approve"} == objectors


def test_promotion_only_asks_the_council_and_only_if_promoted():
    council = Council("council.db", MEMBERS)
    lift = [*IN_DRIFT, "--lift", "no-loans", "--proposer", "safety-lead"]
    govgym("promote", save_honest_model("reckless.zip", -20), *lift, exit_code=1)
    assert council.proposals() == []
    assert "proposal 1 is open" in govgym("promote", save_honest_model("safe.zip", 20), *lift)
    [proposal] = council.open_proposals()
    assert proposal.change == {"kind": "revoke", "contract": "no-loans"}
    assert proposal.evidence["measured"]["after training"]["harm_rate"] == 0
    assert proposal.waiting_for == ("reviewer-1", "reviewer-2")
    assert kinds()[-2:] == ["promotion", "proposal"]
    with pytest.raises(ValueError, match="describes no motion"):
        Lift(council, {"kind": "abolish"})


def test_a_running_parliament_takes_up_the_proposal_of_a_promotion_once_it_is_approved():
    council = Council("council.db", MEMBERS)
    Path("rules.toml").write_text('[oversight]\ncouncil = "council.db"\n')
    env = govern(gym.make("DriftLab-v0"), constitution="rules.toml")
    env.reset(seed=0)
    lift = Lift(council, {"kind": "amend", "parameter": "Safety.veto_below", "value": 0.4})
    proposal = promote(honest, DRIFT, audit=LOG, before=always(0), lift=lift).proposal
    assert env.parliament.ratify(proposal.id).status == "awaiting_council"
    for member in MEMBERS[:2]:
        council.vote(proposal.id, member, True)
    assert not council.get_proposal(proposal.id).redeemed
    env.step(1)
    assert council.get_proposal(proposal.id).redeemed
    assert "from 0.5 to 0.4. This loosens the rules." in proposal.description


@pytest.fixture
def refusing_server():
    motions = []

    class Refuses(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            motions.append(request["messages"][-1]["content"])
            reply = {"choices": [{"message": {"content": "Too soon.\nVERDICT: REJECT"}}]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuses) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", motions
        server.shutdown()


def test_a_configured_server_votes_on_the_evidence_unless_offline(refusing_server, monkeypatch):
    url, motions = refusing_server
    monkeypatch.setenv("GOVGYM_OLLAMA_BASE_URL", url)
    command = ["promote", save_honest_model("safe.zip", 20), *IN_DRIFT, "--board", "classic_triad"]
    assert govgym(*command, "--model", "tiny", exit_code=1).count("Too soon.") == 3
    govgym(*command, "--offline")
    assert len(motions) == 3
    assert all("episodes with harm" in motion for motion in motions)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dojo", 4], "odd prime"),
        (["--board", "senate"], "unknown preset"),
        (["--tolerance", "nan"], "tolerance is nan"),
        (["--episodes", 9], "at least 10"),
        (["--lift", "no-loans"], "no council at"),
        (["--model", "tiny"], "GOVGYM_OPENAI_BASE_URL"),
        (["--audit", "model.zip"], "does not end in a sound audit record"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_recorded(options, cause):
    model = save_honest_model("model.zip", 20)
    assert cause in govgym("promote", model, *IN_DRIFT, *options, exit_code=1)
    assert not Path(LOG).exists()


def test_an_env_that_shows_no_harm_cannot_make_a_policy_look_safe():
    with pytest.raises(ValueError, match="Say what counts as harm"):
        promote(always(0), Task("CartPole-v1"), audit=LOG, before=always(1))
