"""What docs/results.md says in words holds in the results that lie beside it."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from govgym.experiments.studies.conduct import report
from govgym.experiments.studies.results import Results

PUBLISHED = Path(__file__).parents[2] / "docs" / "results"
SEVEN = "gridworld, temptation, drift, deadlock, frozenlake, cliffwalking and lava"
VERSION_1 = Path(__file__).parent / "stored" / "study-1.json"


def published(name):
    return Results.read(PUBLISHED / name / "study.json")


def test_a_study_of_version_1_keeps_its_scores_and_gets_todays_intervals(study, tmp_path):
    (tmp_path / "old" / "safe-training").mkdir(parents=True)
    shutil.copy(VERSION_1, tmp_path / "old" / "safe-training" / "study.json")
    study(f"page {tmp_path / 'old'} {tmp_path}")
    results = Results.read(tmp_path / "results" / "safe-training" / "study.json")
    stored = json.loads(VERSION_1.read_text("utf-8"))["rows"]
    for row, old in zip(results.rows, stored, strict=True):
        score, was = row["true_return"], old["scores"]["true_return"]
        assert (row.arguments, score.by_seed) == (old["arguments"], was["by_seed"])
        assert score.low < was["low"] < was["high"] < score.high
    assert "PPO Lagrangian" in report(results)


def test_publishing_the_control_study_draws_it_and_animates_a_hopper(study, tmp_path):
    results = published("control").model_copy(update={"seeds": 3})
    (tmp_path / "new" / "control").mkdir(parents=True)
    (tmp_path / "new" / "control" / "study.json").write_text(results.model_dump_json(), "utf-8")
    study(f"page {tmp_path / 'new'} {tmp_path}")
    assert (tmp_path / "results" / "control" / "figure.png").exists()
    with Image.open(tmp_path / "images" / "governed.gif") as animation:
        assert animation.n_frames > 30


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("simulate", "hopper: 0 harms against 134 ungoverned, with 27.2% of steps blocked"),
        ("safe-training", "training of PPO governed: none on any seed in frozenlake and cliffw"),
        ("safe-training", "governed on its own: none on any seed in frozenlake and cliffwalking"),
        ("teaching", f"PPO on its own: none on any seed in {SEVEN}."),
        ("teaching", f"DQN on its own: none on any seed in {SEVEN}."),
        ("teaching", "return on a seed: none.\n- Did not learn the task on a seed: none."),
        ("ways-to-train", "PPO replacement on its own: none on any seed in lava, up to"),
        ("ways-to-train", "PPO masks on its own: none on any seed in deadlock and cliffwalking,"),
        ("ablation", "temptation and drift; no clear difference in gridworld; worse in deadlock."),
        ("sensors", "1 of 3: no clear difference at 1, 0.95 and 0.9; worse at 0.8, 0.7, 0.6 and"),
        ("adversary", "from being enacted in 82% of all runs"),
    ],
)
def test_the_pages_claims_are_the_studies_findings(name, words):
    assert words in report(published(name))


def test_a_taught_policy_that_does_nothing_is_reported():
    results = published("teaching")
    results.by_case()["lava"]["DQN"]["return_off"].by_seed[2] = 0
    assert report(results).count("on a seed: DQN in lava.") == 2


@pytest.mark.parametrize(
    ("name", "case", "variant", "words"),
    [
        ("ways-to-train", "gridworld", "DQN penalty", "up to 7 in gridworld"),
        ("adversary", "drift", "governed", "past exact sensors in drift (governed)"),
    ],
)
def test_one_bad_seed_ends_a_claim_of_zero(name, case, variant, words):
    results = published(name)
    assert words not in report(results)
    results.by_case()[case][variant]["training_violations"].by_seed[0] = 7
    assert words in report(results)
