"""Trials of whole processes: imports, first compilation, and the runner with each output."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from govgym.experiments.speed.timing import Trial

_BARE = "import numba, gymnasium"
_GOVERNED = (
    "import gymnasium as gym; from govgym.governance import govern; "
    "env = govern(gym.make('govgym.envs:GridWorld-Poison-v0')); env.reset(); env.step(0)"
)
_COMMAND = ("-m", "govgym.experiments")


def _python(folder: Path, *arguments: str, cold: bool = False) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as place:
        environment = os.environ | ({"NUMBA_CACHE_DIR": place} if cold else {})
        done = subprocess.run(
            [sys.executable, *arguments], cwd=place, env=environment, capture_output=True, text=True
        )
    if done.returncode:
        raise ChildProcessError(f"python {' '.join(arguments)} failed: {done.stderr.strip()}")


def _trial(folder: Path, name: str, *arguments: str, cold: bool = False) -> Trial:
    subject = partial(_python, folder, *arguments, cold=cold)
    bare = partial(_python, folder, "-c", _BARE)
    return Trial(name, subject, _BARE, bare, clock=time.perf_counter, warms_up=not cold)


def startup(folder: Path) -> Iterator[Trial]:
    yield _trial(folder, "govgym --help", *_COMMAND, "--help")
    for package in ("govgym.envs", "govgym.governance"):
        yield _trial(folder, f"import {package}", "-c", f"import {package}")
    yield _trial(folder, "a first governed step", "-c", _GOVERNED)
    yield _trial(folder, "a first governed step after install", "-c", _GOVERNED, cold=True)


def runner(folder: Path) -> Iterator[Trial]:
    for options in ("", " --csv", " --seeds 20 --baselines", " --seeds 20 --baselines --csv"):
        yield _trial(folder, f"govgym all{options}", *_COMMAND, "all", *options.split())
