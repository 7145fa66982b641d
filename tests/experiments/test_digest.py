"""The step file of `governance` is the same on every machine."""

import hashlib
import os
import subprocess
import sys

import pytest

# A deliberate change to a world or to the Parliament changes this. Nothing else may.
DIGEST = "25f22fdf119f4181ab5f3eb44001cf9fb8432038713f8d6a59c7296b69dbfb5d"


@pytest.mark.parametrize(
    "target",
    [{}, {"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_CPU_NAME": "generic"}],
    ids=["this CPU", "JIT off", "generic CPU"],
)
def test_step_file_has_the_stored_digest(target, tmp_path):
    line = "-m govgym.experiments all --seeds 3 --steps 1100 --csv steps.csv"
    subprocess.run(
        [sys.executable, *line.split()], cwd=tmp_path, env=os.environ | target, check=True
    )
    assert hashlib.sha256((tmp_path / "steps.csv").read_bytes()).hexdigest() == DIGEST
