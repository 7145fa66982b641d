import os
import subprocess
import sys

import pytest

MAIN = """
from govgym.envs.compiled import entry
from parts.inner import amount

@entry
def answer():
    return amount()

print(answer(), sum(answer.stats.cache_hits.values()))
"""
INNER = "from govgym.envs.compiled import kernel\n\n@kernel\ndef amount():\n    return {}\n"
FULL_DISK = (
    "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
    "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0));"
)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/inner.py").write_text(INNER.format(1))
    (tmp_path / "outer.py").write_text(MAIN)

    def run(first=""):
        settings = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}
        command = [sys.executable, "-B", "-c", f"{first}import outer"]
        return subprocess.check_output(command, cwd=tmp_path, env=settings, text=True).split()

    return run


def test_an_edit_to_an_imported_kernel_or_a_damaged_cache_costs_one_compile(run, tmp_path):
    assert [run(), run()] == [["1", "0"], ["1", "1"]]
    (tmp_path / "parts/inner.py").write_text(INNER.format(2))
    assert run() == ["2", "0"]
    for file in tmp_path.glob("__pycache__/*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert [run(), run()] == [["2", "0"], ["2", "1"]]


def test_a_full_disk_costs_a_compile(run):
    assert run(FULL_DISK) == ["1", "0"]


@pytest.mark.parametrize(("patience", "times"), [(0, 1), (600, 0)])
def test_only_a_long_compile_says_so_and_only_once(patience, times):
    script = (
        f"import numba; from govgym.envs import compiled, grid; compiled._PATIENCE = {patience};"
        "[numba.njit(grid.opposite.py_func)(move) for move in (1, 1.0)]"
    )
    settings = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}
    done = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, check=True
    )
    assert done.stderr.count(b"govgym: Compiling") == times
