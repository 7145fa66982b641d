"""Curves over steps: those of one run, and their mean over seeds."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from govgym.experiments.output.formats import Part

Points = list[tuple[int, float]]
Curves = dict[str, Points]


class Curve(Part):
    """At each of `steps`, the mean over seeds and the range of their middle 90%."""

    steps: list[int]
    mean: list[float]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, seeds: Sequence[Points]) -> Self:
        """It runs from the first step that every seed has reached, to the last of any seed."""
        runs = [np.transpose(points) for points in seeds]
        steps = np.unique(np.concatenate([at for at, _ in runs]))
        steps = steps[steps >= max(at[0] for at, _ in runs)]
        return cls.over(steps, np.array([np.interp(steps, *run) for run in runs]))

    @classmethod
    def over(cls, steps: NDArray[Any], values: NDArray[np.float64]) -> Self:
        """`values` is [seeds, steps]."""
        low, high = np.quantile(values, [0.05, 0.95], axis=0).tolist()
        return cls(steps=steps.tolist(), mean=values.mean(axis=0).tolist(), low=low, high=high)


def mean_curves(seeds: Sequence[Curves]) -> dict[str, Curve]:
    """Of the curves that every seed has."""
    names = [name for name in seeds[0] if all(curves.get(name) for curves in seeds)]
    return {name: Curve.of([curves[name] for curves in seeds]) for name in names}
