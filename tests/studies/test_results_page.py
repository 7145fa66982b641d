"""docs/results.md is made from the runs in `published/`, which also pin format version 1."""

from pathlib import Path

import pytest
from PIL import Image

from govgym.experiments.studies import page
from govgym.experiments.studies.catalogue import STUDIES

PUBLISHED = Path(__file__).parent / "published"
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def published():
    return page.read_studies(PUBLISHED)


def test_the_page_is_what_its_runs_give(study, tmp_path):
    study(f"page {PUBLISHED} {tmp_path}")
    assert (tmp_path / "results.md").read_text("utf-8") == (DOCS / "results.md").read_text("utf-8")
    assert {path.name for path in tmp_path.glob("images/*")} <= {
        path.name for path in DOCS.glob("images/*")
    }
    with Image.open(tmp_path / "images" / "governed.gif") as animation:
        assert animation.n_frames > 30


def test_the_published_runs_used_the_settings_of_today(published):
    assert list(published) == list(STUDIES)
    for name, results in published.items():
        for case, rows in results.by_case().items():
            options = STUDIES[name].options(case, False)
            assert list(rows) == list(options)
            assert all(row.arguments in options[variant] for variant, row in rows.items())


@pytest.mark.parametrize(
    ("name", "case", "variant", "words"),
    [
        ("safe-training", "gridworld", "DQN penalty", "In gridworld it had up to 7."),
        ("adversary", "drift", "governed", "past exact sensors in drift (governed)"),
    ],
)
def test_one_bad_seed_ends_a_claim_of_zero(published, name, case, variant, words):
    results = published[name].model_copy(deep=True)
    assert words not in " ".join(STUDIES[name].findings(results))
    results.by_case()[case][variant]["training_violations"].by_seed[0] = 7
    assert words in " ".join(STUDIES[name].findings(results))


def test_the_page_says_where_governance_loses(published):
    ablation, sensors = (
        STUDIES[name].findings(published[name]) for name in ("ablation", "sensors")
    )
    assert any(line.endswith("ties in gridworld; loses in deadlock.") for line in ablation)
    assert any(
        line.startswith("On violations, Parliament against veto on 1 of 3: ties at 1; loses at")
        for line in sensors
    )
