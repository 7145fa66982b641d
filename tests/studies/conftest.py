import shlex

import pytest
from click.testing import CliRunner

from govgym.experiments.cli import main


@pytest.fixture(scope="session")
def study():
    """Runs `govgym study`, and returns its output, or its one error if it is `refused`."""

    def run(line, refused=False):
        result = CliRunner().invoke(main, ["study", *shlex.split(line)], catch_exceptions=False)
        assert bool(result.exit_code) == refused, result.output
        assert result.output.count("Error:") == refused
        return result.output

    return run
