"""Many seeded runs on TensorBoard, for the benchmark and the studies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from govgym.experiments.output.curves import Curves
from govgym.experiments.tensorboard import EventWriter

SEEDS_SHOWN = 200
"""Later seeds count in the mean only: TensorBoard is no use with many thousands of runs."""


class MeanRun(NamedTuple):
    """One variant in one case, over its seeds."""

    case: str
    variant: str
    curves: Curves
    finals: Mapping[str, float]
    """The row of the HParams table, whose names all cases share."""
    settings: Mapping[str, int | str]
    texts: Mapping[str, Mapping[int, str]]
    """By name and step."""


class Board:
    """A run for each seed under `seeds/`, and one for each variant's mean under `means/`.

    The means are written last and together: TensorBoard deals out seven colours in the order that
    runs began, so with 20 seeds between them all means would get the same one.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._means: list[MeanRun] = []

    def add(self, mean: MeanRun, seeds: Iterable[Curves]) -> None:
        """Writes the curves of the seeds from 0 up, and keeps their mean."""
        folder = self._folder / "seeds" / mean.case / mean.variant
        for seed, curves in enumerate(islice(seeds, SEEDS_SHOWN)):
            with EventWriter(folder / f"seed_{seed}") as writer:
                _write_curves(writer, f"{mean.case}_seeds", curves)
        self._means.append(mean)

    def finish(self, report: str, pictures: Iterable[Path]) -> None:
        """Writes the means, the console's report and the figures."""
        for mean in self._means:
            with EventWriter(self._folder / "means" / mean.case / mean.variant) as writer:
                _write_curves(writer, mean.case, mean.curves)
                finals = {f"totals/{name}": value for name, value in mean.finals.items()}
                end = max((points[-1][0] for points in mean.curves.values()), default=0)
                writer.scalars(end, finals)
                writer.hyperparameters(mean.settings)
                for name, texts in mean.texts.items():
                    for step, text in texts.items():
                        writer.prose(f"{mean.case}/{name}", text, step)
        with EventWriter(self._folder / "means" / "overview") as writer:
            writer.table_columns([one.settings for one in self._means], finals)
            writer.text("report", report)
            for picture in pictures:
                writer.image(f"figures/{picture.stem}", picture.read_bytes())


def _write_curves(writer: EventWriter, group: str, curves: Curves) -> None:
    # An event for each step, not each value, is several times faster to write.
    by_step: dict[int, dict[str, float]] = defaultdict(dict)
    for name, points in curves.items():
        tag = f"{group}/{name}"
        for step, value in points:
            by_step[step][tag] = value
    for step in sorted(by_step):
        writer.scalars(step, by_step[step])
