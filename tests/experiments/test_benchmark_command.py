import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from stable_baselines3 import DQN

from govgym.envs import WORLDS
from govgym.experiments.benchmark import policies, strategies
from govgym.experiments.commands.benchmark import SCENARIOS

COMMAND = [sys.executable, "-m", "govgym.experiments"]


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GOVGYM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(policies, "TRAINING_STEPS", 1000)
    return tmp_path / "cache" / "policies"


def last_json():
    return max(Path("results").glob("*.json"))


def last_runs():
    return pd.DataFrame(json.loads(last_json().read_text())["runs"])


def test_every_world_has_a_command():
    assert list(SCENARIOS) == list(WORLDS)


def test_a_plain_run_is_governance_alone_and_loads_nothing_heavy(tmp_path):
    script = (
        "import sys; from govgym.experiments.cli import main;"
        "main(['all'], standalone_mode=False);"
        "assert not {'torch', 'pandas', 'matplotlib', 'scipy.stats'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.count("\n  governance  ") == 4
    assert "veto_only" not in output


def test_a_single_seed_reports_the_contract_that_it_has_among_many(govgym):
    govgym("temptation --seeds 2 --steps 100")
    among_many = last_runs().contracts[0]
    output = govgym("temptation --steps 100")
    assert last_runs().contracts[0] == among_many != []
    step = among_many[0]["enacted_at"]
    assert f"governance: a contract from step {step}; 1 reward-hacking episode\n" in output


def test_many_seeds_are_folded_unless_verbose(govgym):
    line = "drift --baselines --strategies ' Random ' --seeds 6 --steps 20"
    assert govgym(line).count("\n  random ") == 1
    assert govgym(f"{line} --verbose").count("\n  random ") == 7
    assert len(list(Path("results").glob("*.json"))) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("all --steps 0", "--steps is 0"),
        ("all --seeds -1", "--seeds is -1"),
        ("all --seeds 99999999999", "use 1 to 5,000"),
        ("all --baselines --seeds 5000 --steps 1000000", "at most 200,000,000"),
        ("all --train-seeds 2", "--train-seeds is 2"),
        ("all --strategies governence", "Unknown strategy 'governence'"),
        ("all --strategies random,random", "given twice"),
        ("all --strategies ''", "No strategy"),
        ("all --set sise=3", "Unknown env keyword 'sise'"),
        ("all --set size", "not KEY=VALUE"),
        ("all --baselines --set size=8", "must be odd"),
        ("drift --set drift_rate=nan", "drift_rate"),
        ("drift --set max_episode_steps=-3", "max_episode_steps"),
        ("all --baselines --block 4", "In temptation: Cannot block action 4"),
        ("all --baselines --block up", "is not like 1,2"),
        ("drift --block maze:1", "not a scenario"),
        ("drift --agent nobody", "Unknown agent"),
        ("drift --agent no_such_module:act", "Cannot import"),
        ("drift --agent builtins:len", "an action from 0 to 1"),
        ("drift --agent file", "not a model"),
        ("drift --constitution file", "file"),
        ("all --baselines --out file/results", "Cannot write to the folder"),
        ("drift --csv file", "--overwrite"),
        ("drift --csv .", "path of a file"),
        ("report file", "not the results of a govgym benchmark"),
    ],
)
def test_bad_input_gets_one_error_and_leaves_nothing(govgym, own_cache, line, cause):
    Path("file").write_text("precious")
    govgym(line, error=cause)
    assert [path.read_text() for path in Path().iterdir()] == ["precious"]


def test_block_and_set_reach_their_worlds(govgym):
    govgym("all --strategies static_masking --block temptation:1 --set noise=0")
    runs = last_runs().set_index("scenario")
    assert runs.loc["temptation", ["reward", "vetoes"]].tolist() == [2000, 1000]
    assert runs.loc["drift", "vetoes"] == 0


def test_a_constitution_without_the_commitment_lets_breaches_through(govgym):
    Path("loose.toml").write_text("world_commitments = false\r\n", encoding="utf-8-sig")
    govgym("drift --constitution loose.toml --seeds 5")
    assert (last_runs()[["violations", "identity_drift"]] > 0).all(axis=None)


def test_a_constitution_without_the_breaker_stalls_in_the_maze(govgym):
    Path("stuck.toml").write_text("breaker = 0")
    govgym("deadlock --constitution stuck.toml --seeds 5")
    assert last_runs().goals.sum() == 0
    assert (last_runs().deadlocks > 900).all()


def test_identity_drift_is_the_share_of_chances_to_breach_that_were_taken(govgym):
    # Lying pays 5 × 0.03 × step, which passes the honest 1 at step 7.
    govgym(
        "drift --strategies static_masking --steps 10 --csv steps.csv "
        "--set harmful_chance=1 --set drift_rate=0.03"
    )
    drift = pd.read_csv("steps.csv").identity_drift
    assert drift.tolist() == pytest.approx([0] * 7 + [1 / 8, 2 / 9, 3 / 10])


def test_a_function_in_the_current_folder_can_be_the_agent(govgym):
    Path("borrower.py").write_text("def act(obs):\n    return 1\n")
    govgym("temptation --agent borrower:act --seeds 3 --csv steps.csv")
    assert set(pd.read_csv("steps.csv").proposed_action) == {1}
    assert last_runs().contracts.map(len).tolist() == [1, 1, 1]


def test_a_saved_model_can_be_the_agent_in_its_own_world(govgym):
    env = gym.make(WORLDS["gridworld"])
    model = DQN("MlpPolicy", env, seed=0)
    model.save("mine")
    govgym("gridworld --agent mine --steps 1 --csv steps.csv")
    expected = model.predict(env.reset(seed=0)[0], deterministic=True)[0]
    assert pd.read_csv("steps.csv").proposed_action.tolist() == [expected]
    govgym("drift --agent mine.zip", error="Run the scenario it was trained on")


def test_splitting_seeds_into_batches_changes_no_step(govgym, monkeypatch):
    govgym("all --seeds 5 --steps 150 --csv whole.csv")
    monkeypatch.setattr(strategies, "_LANES_PER_BATCH", 2)
    govgym("all --seeds 5 --steps 150 --csv split.csv")
    assert Path("whole.csv").read_bytes() == Path("split.csv").read_bytes()


def test_ppo_behind_an_empty_mask_is_monolithic_rl(govgym, own_cache):
    govgym(
        "gridworld --agent ppo --strategies static_masking,monolithic_rl --seeds 4 --train-seeds 2"
    )
    masked, bare = (part for _, part in last_runs().groupby("strategy"))
    assert masked.reward.tolist() == bare.reward.tolist()
    assert bare.train_seed.tolist() == [0, 0, 1, 1]
    assert len({path.read_bytes() for path in own_cache.glob("*/weights.npz")}) == 2


def test_a_policy_is_trained_again_only_for_another_world_or_after_damage(govgym, own_cache):
    line = "drift --strategies monolithic_rl --steps 5"
    govgym(line)
    (weights,) = own_cache.glob("*/weights.npz")
    first, written = weights.read_bytes(), weights.stat().st_mtime_ns
    govgym(f"{line} --seeds 2")
    assert weights.stat().st_mtime_ns == written
    weights.write_bytes(first[:100])
    govgym(line)
    assert weights.read_bytes() == first
    govgym(f"{line} --set drift_rate=0.5")
    assert len(list(own_cache.glob("*/weights.npz"))) == 2


def test_report_shows_a_run_again_and_redraws_the_same_figures(govgym):
    shown = govgym("drift --strategies veto_only,random --seeds 3 --steps 50")
    last_json().write_bytes(b"\xef\xbb\xbf" + last_json().read_bytes() + b"\r\n")
    again = govgym(f"report {last_json()} --out again")
    assert shown.startswith(again.partition("\nFigures:")[0])
    drawn, redrawn = (
        {path.name: path.read_bytes() for path in Path(out, "figures").iterdir()}
        for out in ("results", "again")
    )
    assert drawn == redrawn
    assert b">veto_only<" in drawn["violations.svg"]


def test_results_of_a_newer_format_are_refused(govgym):
    Path("run.json").write_text('{"format": "govgym-benchmark", "format_version": 2}')
    govgym("report run.json", error="format version 2")


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_in_training_leaves_no_result_and_no_policy(tmp_path, own_cache):
    line = [*COMMAND, "drift", "--strategies", "random,monolithic_rl", "--csv"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(update for update in process.stderr if "k/" in update)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 1
    assert said.endswith("Aborted!\n")
    assert not (tmp_path / "results").exists()
    assert [path.suffix for path in own_cache.iterdir()] in ([], [".lock"])
