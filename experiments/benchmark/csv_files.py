"""The step file and the summary file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from govgym.experiments.benchmark.results import METRICS, Summary
from govgym.experiments.benchmark.trace import COLUMNS, Trace
from govgym.experiments.output.tables import write_csv

_ROWS_AT_ONCE = 50_000
_SUMMARY_COLUMNS = (
    *("scenario", "strategy", "seeds", "reward", "true_reward", "violations"),
    *("training_violations", "deadlocks", "vetoes", "identity_drift", "latency_us"),
)


class StepFile:
    """A row for each step, by scenario, strategy and seed. No field ever needs quoting."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        file.write(",".join(["scenario", "strategy", "seed", "step", *COLUMNS]) + "\n")

    def add(self, trace: Trace) -> None:
        batch, steps = trace.batch, len(trace.columns["reward"])
        names = np.array(
            [f"{batch.scenario},{batch.strategy},{seed}" for seed in batch.seeds], object
        )
        total = steps * len(names)
        for start in range(0, total, _ROWS_AT_ONCE):
            lane, step = np.divmod(np.arange(start, min(start + _ROWS_AT_ONCE, total)), steps)
            values = [step, *(trace.columns[name][step, lane] for name in COLUMNS)]
            rows = zip(names[lane].tolist(), *map(_as_text, values), strict=True)
            self._file.write("\n".join(map(",".join, rows)) + "\n")


def _as_text(column: NDArray[Any]) -> list[str]:
    """Formats each distinct value once, which is several times faster than a CSV writer."""
    # Adding zero turns False into 0, and −0.0 into 0.0.
    distinct, index = np.unique(column + 0, return_inverse=True)
    texts: list[str] = np.array(list(map(repr, distinct.tolist())), object)[index].tolist()
    return texts


def write_summaries(summaries: Sequence[Summary], path: Path) -> None:
    """Means over seeds, then the ends of their intervals. What is undefined is empty."""
    ends = [(metric, end) for metric in METRICS for end in ("low", "high")]
    rows = [
        [row[name]["value"] if name in METRICS else row[name] for name in _SUMMARY_COLUMNS]
        + [row[metric][end] for metric, end in ends]
        for row in map(Summary.model_dump, summaries)
    ]
    write_csv(path, [*_SUMMARY_COLUMNS, *map("_".join, ends)], rows)
