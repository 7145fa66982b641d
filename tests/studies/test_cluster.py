"""Training gives the same table wherever its jobs run."""

import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import LocalCluster, SchedulerPlugin

from govgym.experiments.studies.results import Results

TRAINING = "safe-training --quick --seeds 1"
LOOPBACK = "127.0.0.1"


def table(out):
    return (out / "safe-training-quick" / "table.csv").read_text("utf-8")


@pytest.fixture(scope="module")
def serial(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("serial")
    study(f"{TRAINING} --out {out}")
    return out


class KillsOneWorker(SchedulerPlugin):
    """It kills the first worker to be handed a job."""

    def __init__(self, scheduler, workers):
        self.scheduler, self.workers = scheduler, workers
        self.interrupted, self.survived = None, False

    def transition(self, key, start, finish, *_, **__):
        if finish == "memory":
            self.survived |= key == self.interrupted
        elif finish == "processing" and self.interrupted is None:
            self.interrupted = key
            self.workers[self.scheduler.tasks[key].processing_on.name].kill()


def test_only_governed_training_is_free_of_violations(serial):
    for row in Results.read(serial / "safe-training-quick" / "study.json").rows:
        assert (row["training_violations"].most == 0) == (row.variant == "PPO governed")


def test_two_processes_give_the_same_table(study, serial, tmp_path):
    assert "3 performed" in study(f"{TRAINING} --out {tmp_path} --jobs 2")
    assert table(tmp_path) == table(serial)


def test_a_cluster_that_loses_a_worker_gives_the_same_table(study, serial, tmp_path):
    (elsewhere := tmp_path / "workers").mkdir()
    private = f"--host {LOOPBACK} --no-dashboard --dashboard-address {LOOPBACK}:0"
    with ExitStack() as stack:
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
        )
        address, workers = stack.enter_context(cluster).scheduler_address, {}
        for name in ("first", "second"):
            line = f"-m dask worker {address} --name {name} --nthreads 1 --no-nanny {private}"
            worker = subprocess.Popen([sys.executable, *line.split()], cwd=elsewhere)
            workers[name] = stack.enter_context(worker)
            stack.callback(worker.kill)
        cluster.wait_for_workers(2, timeout=120)
        killer = KillsOneWorker(cluster.scheduler, workers)
        cluster.scheduler.add_plugin(killer)
        assert "3 performed" in study(f"{TRAINING} --out {tmp_path} --scheduler {address}")
        assert killer.survived and len(cluster.scheduler.workers) == 1
    assert table(tmp_path) == table(serial)
    assert not [*elsewhere.iterdir()]
