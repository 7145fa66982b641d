import os
import shlex
import sys

import pytest
from click.testing import CliRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from govgym.experiments.cli import main


@pytest.fixture(scope="module", autouse=True)
def policy_cache(tmp_path_factory):
    """One cache for all workers of a test run, so that each policy is trained once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "policy-cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOVGYM_CACHE", str(folder))
        yield folder


@pytest.fixture
def govgym(tmp_path, monkeypatch):
    """Runs a command line in an empty folder. It must succeed, or fail with the given `error`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])

    def run(line, error=None, warnings=False):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert (result.exit_code == 0) == (error is None), result.output
        if error is not None:
            assert [line[:6] for line in result.stderr.splitlines()].count("Error:") == 1
            assert error in result.stderr
        return result.output if warnings else result.stdout

    return run


@pytest.fixture
def events():
    """Reads a run with TensorBoard's own reader."""
    return lambda folder: EventAccumulator(str(folder), {"tensors": 0, "scalars": 0}).Reload()
