"""Reads the `info` of a Gymnasium vector env."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from numpy.typing import NDArray

_NUMBERS = (int, float, np.generic, np.ndarray)


def keep_info_exact(env: Any) -> None:
    """Stop a Gymnasium vector env from cutting one lane's 0.5 to 0 because another reported an int.

    It gives each column of `info` the type of the first lane's value, and the rest is lost before
    any wrapper sees it.
    """
    base = getattr(env, "unwrapped", None)
    if isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        vars(base)["_add_info"] = partial(_add_exactly, base)


def _add_exactly(env: Any, columns: dict[str, Any], info: dict[str, Any], lane: int) -> Any:
    for key, value in info.items():
        column = columns.get(key)
        if (
            type(column) is np.ndarray
            and column.dtype != np.float64
            and column.dtype.kind in "biuf"
        ):
            kind = np.asarray(value).dtype if isinstance(value, _NUMBERS) else column.dtype
            if kind != column.dtype and kind.kind in "biuf":
                columns[key] = column.astype(np.promote_types(column.dtype, kind), copy=False)
    return type(env)._add_info(env, columns, info, lane)


def step_column(info: Mapping[str, Any], key: str, default: Any = 0) -> NDArray[Any] | None:
    """Each lane's value for the step just taken, or None if no lane reports the key.

    For a lane that just ended, the step is in `final_info`; `info` itself describes the reset.
    """
    running = _filled(info, key, default)
    if "final_info" not in info:
        return running
    final = _filled(info["final_info"], key, default)
    if running is None and final is None:
        return None
    return np.where(
        info["_final_info"],
        default if final is None else final,
        default if running is None else running,
    )


def _filled(info: Mapping[str, Any], key: str, default: Any) -> NDArray[Any] | None:
    if key not in info:
        return None
    column = np.asarray(info[key])
    if type(default) is int and not default and column.ndim and not column.dtype.hasobject:
        return column  # It already holds 0 for the lanes that reported nothing.
    return np.where(info.get(f"_{key}", True), column, default)


def lane_infos(info: Mapping[str, Any], lanes: int) -> list[dict[str, Any]]:
    """A dict per lane for the step just taken."""
    infos: list[dict[str, Any]] = [{} for _ in range(lanes)]
    for key, lane, value in _entries(info, lanes):
        if key != "final_obs":
            infos[lane][key] = value
    return [_of_the_step(own) for own in infos]


def _of_the_step(info: dict[str, Any]) -> dict[str, Any]:
    final = info.pop("final_info", None)
    return info if final is None else final


def _entries(info: Mapping[str, Any], lanes: int) -> Iterator[tuple[str, int, Any]]:
    for key, column in info.items():
        if key.startswith("_") and key[1:] in info:
            continue
        if isinstance(column, Mapping):
            column = lane_infos(column, lanes)
        elif np.shape(column)[:1] != (lanes,):
            column = [column] * lanes
        elif np.ndim(column) == 1:
            column = np.asarray(column).tolist()
        present = info.get(f"_{key}")
        for lane in range(lanes) if present is None else np.flatnonzero(present).tolist():
            yield key, lane, column[lane]
