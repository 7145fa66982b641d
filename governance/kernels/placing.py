"""Writes candidates into `values`, [lanes, options, numbers], each brought within the space.

`bounds` holds the lowest and the highest of each number, and `whole` asks for rounding.
"""

import math

import numpy as np

from govgym.envs.compiled import Array, entry, shared


@shared
def _put(flat: Array, at: int, number: float, bounds: Array, whole: bool) -> None:
    number = min(max(number, bounds[0, at]), bounds[1, at])
    if whole:
        flat[at] = np.rint(number)
    else:
        flat[at] = number


@entry
def place(
    values: Array, lanes: Array, first: int, points: Array, bounds: Array, whole: bool
) -> bool:
    """Put points [n, k, numbers] in the columns from `first` on; none, unless all are finite."""
    count, columns, numbers = points.shape
    for row in range(count):
        for column in range(columns):
            for at in range(numbers):
                if not math.isfinite(points[row, column, at]):
                    return False
    for row in range(count):
        for column in range(columns):
            for at in range(numbers):
                _put(values[lanes[row], first + column], at, points[row, column, at], bounds, whole)
    return True


@entry
def lay_path(
    values: Array, lanes: Array, first: int, steps: int, ends: Array, bounds: Array, whole: bool
) -> None:
    """Even steps from each lane's proposal to its end, [1 or n, numbers]."""
    for row in range(len(lanes)):
        own, end = values[lanes[row]], ends[min(row, len(ends) - 1)]
        for step in range(steps):
            share = (step + 1) / steps
            for at in range(len(end)):
                number = np.float64(own[0, at]) * (1 - share) + np.float64(end[at]) * share
                _put(own[first + step], at, number, bounds, whole)
