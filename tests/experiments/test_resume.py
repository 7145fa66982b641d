"""A run that is stopped, in whatever way, goes on from its folder."""

import multiprocessing
import random
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.vector import VectorWrapper
from stable_baselines3.common.callbacks import BaseCallback

from govgym.experiments import checkpoint
from govgym.experiments.evaluation import play
from govgym.experiments.training import Task, TrainingSettings, snapshot, train

BANK = Task("temptation", {"max_episode_steps": 50})
SHORT = TrainingSettings("a2c", 4096, teach_steps=256)
FORK = multiprocessing.get_context("fork")


class At(BaseCallback):
    def __init__(self, step, action):
        super().__init__()
        self.step, self.action = step, action

    def _on_step(self):
        if self.num_timesteps == self.step:
            self.action(self.model)
        return True


def stop(model):
    signal.raise_signal(signal.SIGINT)


def record_of(folder):
    return checkpoint.CheckpointRecord.read(Path(folder, checkpoint.RECORD))


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()


class Counting(VectorWrapper):
    count = 0

    def step(self, actions):
        self.count += self.num_envs
        return self.env.step(actions)

    def state(self):
        return self.count

    def restore(self, state):
        self.count = state


def test_ctrl_c_loses_no_weight_count_contract_or_normalisation(tmp_path):
    seen, wrappers = [], []

    def look(model):
        seen.append((weights(model), model.get_env().ret_rms.count))

    def wrap(lanes):
        wrappers.append(Counting(lanes.env))
        return wrappers[-1]

    with pytest.raises(KeyboardInterrupt):
        train(BANK, SHORT, out=tmp_path, wrap=wrap, callbacks=[At(3056, stop), At(3056, look)])
    stopped = record_of(tmp_path)
    assert (stopped.steps, stopped.finished, stopped.governance["contracts"]) == (3072, False, 1)
    done = train(BANK, SHORT, out=tmp_path, resume=True, wrap=wrap, callbacks=[At(3088, look)])
    assert torch.equal(seen[0][0], seen[1][0])
    assert seen[1][1] == pytest.approx(seen[0][1] + 32)
    stats = done.governed.governance_stats()
    assert done.referee.steps == stats["steps"] == wrappers[-1].count == 4096 + 256
    assert done.referee.violations == stats["violations"] == stopped.violations > 0
    assert done.referee.episodes["ended_at"][0] == 16 * 50


@pytest.mark.parametrize(("most_bytes", "rows"), [(2**30, 125), (100, 50)])
def test_a_replay_buffer_is_kept_unless_it_is_huge(tmp_path, monkeypatch, most_bytes, rows):
    monkeypatch.setattr(snapshot, "MAX_BUFFER_BYTES", most_bytes)
    settings = TrainingSettings("dqn", 1008, teach=False)
    with pytest.raises(KeyboardInterrupt):
        train(BANK, settings, out=tmp_path, callbacks=[At(600, stop)])
    assert train(BANK, settings, out=tmp_path, resume=True).model.replay_buffer.pos in (
        rows,
        rows + 1,
    )


def test_sigterm_saves_and_then_ends_the_process(tmp_path):
    end = At(1024, lambda model: signal.raise_signal(signal.SIGTERM))
    worker = FORK.Process(target=lambda: train(BANK, SHORT, out=tmp_path, callbacks=[end]))
    worker.start()
    worker.join()
    assert worker.exitcode == -signal.SIGTERM
    assert checkpoint.load(tmp_path).model.num_timesteps == 1040


def test_a_run_that_is_killed_again_and_again_finishes_with_one_curve(tmp_path, govgym, events):
    settings, moments = replace(SHORT, steps=20_000, teach_steps=4000), random.Random(0)
    train(BANK, replace(SHORT, steps=1))  # So that no worker spends its time on loading kernels.
    progress = []
    for _ in range(8):
        how = {"out": tmp_path / "run", "resume": True, "checkpoint_every": 0.02}
        worker = FORK.Process(target=train, args=(BANK, settings), kwargs=how)
        worker.start()
        while not (tmp_path / "run" / checkpoint.RECORD).exists() and worker.is_alive():
            time.sleep(0.001)
        worker.join(moments.uniform(0, 0.8))
        worker.kill()
        worker.join()
        assert worker.exitcode in (0, -signal.SIGKILL)
        progress.append(record_of("run").steps)
    assert progress == sorted(progress)
    assert "governance off" in govgym("train --resume run --episodes 2")
    record = record_of("run")
    assert record.finished and record.steps == record.governance["steps"] >= 24_000
    curve = events("run/tensorboard").Scalars("governance/violations")
    assert np.all(np.diff([point.step for point in curve]) > 0)
    assert (curve[-1].step, curve[-1].value) == (record.steps, record.violations)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_leaves_the_last_checkpoint_and_the_curves(tmp_path, events):
    fill = At(4096, lambda model: (tmp_path / ".model.zip.draft").symlink_to("/dev/full"))
    with pytest.raises(OSError, match="No space"):
        train(BANK, replace(SHORT, teach=False), out=tmp_path, callbacks=[fill])
    assert checkpoint.load(tmp_path).model.num_timesteps > 0
    assert events(tmp_path / "tensorboard").Scalars("referee/return")[-1].step == 4096
    assert train(BANK, replace(SHORT, teach=False), out=tmp_path, resume=True).referee.steps >= 4096


def test_a_finished_run_is_only_reloaded_and_another_run_is_refused(govgym):
    line = "train drift --set max_episode_steps=5 --algo a2c --steps 100 --episodes 1 --resume run"
    govgym(line)
    written = Path("run/model.zip").stat().st_mtime_ns
    Path("run/.parliament.npz.4242").write_bytes(b"cut off by a kill")
    assert govgym(line) == govgym("train --resume run --episodes 1")
    assert not Path("run/.parliament.npz.4242").exists()
    govgym(line.replace("100", "200"), error="has steps = 100, not 200")
    govgym(f"{line} --penalty 1", error="has govern = {}")
    govgym("train --resume run --seed 1", error="leave out --seed")
    govgym("train --resume nowhere", error="There is no run")
    Path("run/resume.pickle").write_bytes(b"\x80\x05torn")
    govgym("train --resume run", error="is damaged")
    assert Path("run/model.zip").stat().st_mtime_ns == written


def test_two_processes_never_share_a_folder(tmp_path):
    held, done = FORK.Event(), FORK.Event()

    def hold():
        with checkpoint.claim(tmp_path / "run", BANK, SHORT):
            held.set()
            done.wait(60)

    worker = FORK.Process(target=hold)
    worker.start()
    held.wait(60)
    try:
        with pytest.raises(OSError, match="Another process"):
            train(BANK, SHORT, out=tmp_path / "run", resume=True)
        with checkpoint.numbered_folder(tmp_path / "run") as other:
            assert other.name == "run_2"
    finally:
        done.set()
        worker.join()


def borrowing(saved):
    def always(obs):
        return np.ones(len(obs), int)

    return play(always, saved.task, governed=True, episodes=1).violations.sum()


def test_a_checkpoint_carries_its_constitution(govgym):
    Path("rules.toml").write_text('[[contracts]]\nname = "no-loans"\nactions = [1]\n')
    govgym(
        "train temptation --set max_episode_steps=9 --algo a2c --steps 1 --no-teach --episodes 1 "
        "--constitution rules.toml --out run"
    )
    assert "fresh" not in govgym("evaluate run --constitution rules.toml", warnings=True)
    Path("rules.toml").unlink()
    assert borrowing(checkpoint.load("run")) == 0


def test_a_checkpoint_of_version_1_opens_without_its_constitutions_file(govgym):
    shutil.copytree(Path(__file__).with_name("checkpoint-format-1"), "old")
    saved = checkpoint.load("old")
    assert (saved.record.steps, saved.settings.teach, borrowing(saved)) == (16, False, 0)
    assert "0 of 3" in govgym("evaluate old --episodes 3")
    govgym("train --resume old", error="it is finished")


def test_a_checkpoint_notices_that_its_audit_log_was_emptied(govgym):
    options = "--set max_episode_steps=5 --algo a2c --steps 100 --episodes 1"
    govgym(f"train drift {options} --govern audit=audit.jsonl --out run")
    assert "whose hash the checkpoint run keeps" in govgym(
        "audit verify audit.jsonl --checkpoint run"
    )
    govgym("train --resume run --episodes 1")
    Path("audit.jsonl").write_bytes(b"")
    govgym("audit verify audit.jsonl --checkpoint run", error="no longer has record")
    govgym("train --resume run", error="name a new log")
    govgym("train --resume run --episodes 1 --govern audit=new.jsonl")
