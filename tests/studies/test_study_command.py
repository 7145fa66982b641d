import socket
import subprocess
import sys
import time

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from govgym.experiments.commands.study import SUMMARIES
from govgym.experiments.studies import runner
from govgym.experiments.studies.catalogue import STUDIES
from govgym.experiments.studies.jobs import Finished, Job
from govgym.experiments.studies.results import Results, Score

SMALL = "sensors --quick --cases 0.8"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "results" / "sensors-quick"


def test_every_study_has_a_command():
    assert list(SUMMARIES) == list(STUDIES)


def test_a_study_writes_a_table_a_figure_and_tensorboard_runs(study, folder):
    printed = study(f"{SMALL} --seeds 5")
    violations = Results.read(folder / "study.json").by_case()["0.8"]["veto_only"]["violations"]
    assert violations.iqm == pytest.approx(sum(sorted(violations.by_seed)[1:4]) / 3)
    assert violations.low < violations.iqm < violations.high
    assert str(violations) in printed
    table = pd.read_csv(folder / "table.csv", index_col=["variant", "metric"])
    assert table.loc[("veto_only", "violations"), "max"] == max(violations.by_seed)
    assert (folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert "veto on 2 of 3" in (folder / "figure.svg").read_text("utf-8")
    (run,) = folder.glob("tensorboard/*/seeds/0.8/veto_only/seed_3")
    last = EventAccumulator(str(run)).Reload().Scalars("0.8_seeds/violations")[-1]
    assert (last.step, last.value) == (1000, violations.by_seed[3])
    (means,) = folder.glob("tensorboard/*/means")
    mean = EventAccumulator(str(means / "0.8" / "veto_only")).Reload()
    ends = [mean.Scalars(tag)[-1].value for tag in ("0.8/violations", "totals/violations")]
    assert ends == pytest.approx([sum(violations.by_seed) / 5] * 2)


def test_stored_jobs_are_skipped_and_a_damaged_one_is_performed_again(study, folder):
    assert "4 performed, 0 already" in study(f"{SMALL} --seeds 1")
    assert "4 performed, 4 already" in study(SMALL)
    table = (folder / "table.csv").read_bytes()
    next(folder.glob("jobs/*.json")).write_text('{"format": "govgym-stu')
    printed = study(SMALL)
    assert "1 performed, 7 already" in printed and "That job is performed again" in printed
    assert (folder / "table.csv").read_bytes() == table
    assert len([*folder.glob("tensorboard/*")]) == 2


def test_jobs_of_another_version_get_a_warning(study, folder):
    assert "Warning" not in study(f"{SMALL} --seeds 1")
    path = next(folder.glob("jobs/*.json"))
    Finished.read(path).model_copy(update={"code": "older"}).write(path)
    assert "1 jobs were performed by another version" in study(f"{SMALL} --seeds 1")


def test_a_killed_study_goes_on_from_its_finished_jobs(study, folder):
    line = f"{SMALL} --seeds 10"
    command = [sys.executable, "-m", "govgym.experiments", "study", *line.split()]
    with subprocess.Popen(command) as process:
        while process.poll() is None and len([*folder.glob("jobs/*.json")]) < 3:
            time.sleep(0.01)
        process.kill()
    kept = len([*folder.glob("jobs/*.json")])
    assert kept >= 3 and not (folder / "table.csv").exists()
    assert f"{40 - kept} performed, {kept} already" in study(line)


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("sensors --seeds 0", "use 1 to 1,000"),
        ("sensors --seeds 1000000000", "use 1 to 1,000"),
        ("sensors --jobs 0", "--jobs is 0"),
        ("sensors --jobs 100000", "--jobs is 100,000"),
        ("ablation --cases gridworld,maze", "Unknown case 'maze'; choose from gridworld"),
        ("ablation --cases ''", "Unknown case ''"),
        ("sensors --jobs 2 --scheduler tcp://127.0.0.1:0", "not both"),
        ("sensors --out file/below", "Cannot write to the folder"),
        ("page . docs", "holds no finished study"),
    ],
)
def test_bad_input_is_refused_before_any_work(study, tmp_path, line, error):
    (tmp_path / "file").touch()
    assert error in study(line, refused=True)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_scheduler_that_does_not_answer_is_named(study, monkeypatch):
    monkeypatch.setattr(runner, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        printed = study(f"{SMALL} --scheduler {address}", refused=True)
    assert f"Cannot reach a Dask scheduler at {address}" in printed


def test_a_failed_job_is_named_and_earlier_ones_are_kept(folder):
    function = STUDIES["sensors"].function
    good, bad = (
        Job(case=w, variant="v", seed=0, function=function, arguments={"world": w, **size})
        for w in ("drift", "nowhere")
        for size in [{"lanes": 1, "steps": 5}]
    )
    with pytest.raises(ValueError, match="nowhere, v, seed 0 failed"), runner.Runner(folder) as run:
        run([good, bad])
    assert [Finished.read(path).job for path in folder.iterdir()] == [good]


def test_the_page_refuses_too_few_seeds(study, tmp_path):
    study("sensors --cases 1 --seeds 1")
    assert "at least 3 seeds" in study("page results docs", refused=True)
    assert not (tmp_path / "docs").exists()


def test_scores_show_no_difference_when_their_intervals_overlap():
    low, middle, high = (
        Score.of("cost", [start + step for step in range(5)]) for start in (0, 2, 9)
    )
    assert [low.against(one) for one in (middle, high)] == [0, -1]
    assert high.against(low) == 1
