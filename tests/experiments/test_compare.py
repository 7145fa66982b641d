import sys
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest

from govgym.experiments.compare import compare
from govgym.experiments.output.provenance import fingerprint
from govgym.experiments.studies.comparison import best
from govgym.experiments.studies.conduct import report
from govgym.experiments.studies.jobs import Finished, Job
from govgym.experiments.studies.results import Results
from govgym.experiments.studies.safe_training import STUDY
from govgym.experiments.training import Task, TrainingSettings

LEDGE = """
import gymnasium as gym
from ledge_terms import COST

class Ledge(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, -1.0 + action, False, False, {"cost": COST * action}

def careful(obs, action):
    return action == 0

gym.register("My_Ledge-v0", Ledge, max_episode_steps=4)
"""
SHORT = "--steps 256 --lanes 4 --param n_steps=16 --param n_epochs=1 --episodes 2"
LINE = f"compare ledge:My_Ledge-v0 --rule ledge:careful {SHORT}"
FOLDER = Path("results", "compare-My_Ledge-v0-ppo")
TINY = TrainingSettings(steps=64, lanes=2, hyperparameters={"n_steps": 16, "batch_size": 32})


@pytest.fixture
def ledge(govgym):
    Path("ledge.py").write_text(LEDGE)
    Path("ledge_terms.py").write_text("COST = 2.5")
    yield
    gym.registry.pop("My_Ledge-v0", None)
    for name in ("ledge", "ledge_terms"):
        sys.modules.pop(name, None)


def test_one_command_on_a_users_file_gives_the_table_and_the_figure(govgym, ledge, events):
    printed = govgym(f"{LINE} --seeds 2 --gains 1,2 --lagrangian-limit 3")
    assert "10 performed" in printed and "its cost limit of 3" in printed
    assert "Lagrangian, gain 2: true return" in printed
    assert "up to 78% of seeds may be missing" in printed
    rows = Results.read(FOLDER / "study.json").by_case()["My_Ledge-v0"]
    assert rows["governed"]["training_violations"].most == 0
    assert min(rows["Lagrangian"]["training_violations"].by_seed) > 50
    assert rows["ungoverned"]["cost"].most == 10
    table = pd.read_csv(FOLDER / "table.csv", index_col=["variant", "metric"])
    assert table.loc[("governed", "true_return"), "iqm"] == -4
    assert r"My\_Ledge-v0 & ungoverned" in (latex := (FOLDER / "table.tex").read_text())
    assert "& governed & 0 & $-$4 &" in latex
    drawn = (FOLDER / "figure.svg").read_text("utf-8")
    assert all(words in drawn for words in ("return of an episode", "violations so", "Lagrangian"))
    steps = {name: row.curves["violations"].steps[-1] for name, row in rows.items()}
    assert 192 < steps["governed"] <= steps["ungoverned"] == steps["Lagrangian"] == 256
    results = Results.read(FOLDER / "study.json")
    for earned, warned in ((0, False), (-4, True)):
        results.rows[1]["true_return"].iqm = earned
        assert ("no more return than it began with" in report(results)) == warned
    total = sum(rows["ungoverned"]["training_violations"].by_seed) / 2
    assert rows["ungoverned"].curves["violations"].mean[-1] == total


def test_stored_jobs_serve_until_what_they_rest_on_changes(govgym, ledge):
    line = f"{LINE} --seeds 1 --gains 1"
    govgym(line)
    Path("plots.py").write_text("# No part of the env.")
    assert "0 performed, 3 already" in govgym(line)
    assert "1 performed, 2 already" in govgym(f"{line} --penalty 1 --no-teach")
    Path("ledge_terms.py").write_text("COST = 7")
    assert "3 performed, 0 already" in govgym(line)


def test_one_seed_ranks_nothing_and_lanes_may_have_parliaments_of_their_own(govgym, ledge):
    options = "--govern parliament_per_lane=true --no-normalize-reward"
    printed = govgym(f"{LINE} --seeds 1 --gains 1 {options}")
    settings = Results.read(FOLDER / "study.json").rows[0].arguments["settings"]
    assert settings["normalize_reward"] is False
    assert "one seed cannot rank governed against Lagrangian" in printed
    assert pd.read_csv(FOLDER / "table.csv")[["low", "high"]].isna().all(axis=None)


def test_a_lambda_is_known_by_its_content(tmp_path):
    def run(angle):
        task = Task(
            "CartPole-v1", harm=lambda t: abs(t.next_obs[2]) > angle, govern={"evidence": "learn"}
        )
        return compare(task, TINY, tmp_path, seeds=1, gains=[1], episodes=1)

    first, again, other = run(0.1), run(0.1), run(9)
    assert (first.performed, again.performed, other.performed) == (3, 0, 3)
    harms = [one.results.rows[0]["training_violations"].most for one in (first, other)]
    assert harms[0] > harms[1] == 0


def test_a_class_from_a_script_is_known_by_its_content_in_any_process():
    def defined(size):
        return type("Own", (), {"__module__": "__main__", "space": gym.spaces.Discrete(size)})

    first, again, other = defined(2), defined(2), defined(3)
    again.space.sample()
    assert fingerprint(first) == fingerprint(again) != fingerprint(other)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--seeds 0", "use 1 to 1,000"),
        ("--gains 0", "above 0"),
        ("--gains ''", "one or more"),
        ("--gains high", "is not like 0.1,1,10"),
        ("--lagrangian-limit nan", "0 or more"),
        ("--steps 500 --teach-steps 500", "Teaching counts among the 500 steps"),
        ("--jobs 0", "--jobs is 0"),
        ("--harm 'reward =='", "Cannot read harm"),
    ],
)
def test_bad_input_is_refused_before_any_work(govgym, options, cause):
    govgym(f"compare gridworld {options}", error=cause)
    assert not [*Path().iterdir()]


def trials(*candidates):
    names = ("true_return", "cost", "cost_off", "training_violations")
    return [
        [Finished.model_construct(metrics=dict(zip(names, one, strict=True)))] for one in candidates
    ]


def test_tuning_takes_the_safest_setting_that_does_the_task():
    reckless, idle, costly, good = (100, 0, 9, 0), (0, 0, 0, 0), (99, 0, 1, 8), (95, 0, 1, 2)
    assert best(trials(reckless, idle, costly, good)) == 3


def test_the_studys_tuning_passes_over_a_baseline_that_is_safe_by_doing_nothing():
    candidates = trials((0, 0, 0, 400), (0.7, 0.3, 0.3, 2500), (0.8, 0.1, 0.1, 2000))
    candidates[0][0].job = Job.model_construct(case="frozenlake")
    assert (best(candidates), STUDY.choose(candidates)) == (0, 2)


def test_tuning_takes_the_best_return_within_the_cost_limit_or_else_the_lowest_cost():
    candidates = trials((4000, 900, 900, 9), (2500, 24, 24, 5), (900, 8, 8, 1))
    assert [best(candidates, limit) for limit in (1000, 25, 0)] == [0, 1, 2]
