"""Saving and restoring the parts of a forecast. Each class lists in `kept` what it has learned."""

from copy import deepcopy
from typing import Any

import numpy as np

from govgym.governance.evidence.combined import beneath


def snapshot(part: Any) -> dict[str, Any]:
    """Arrays and plain values, by their path from this part."""
    state: dict[str, Any] = {}
    for name in part.kept:
        value, key = getattr(part, name), name.lstrip("_")
        if hasattr(value, "kept"):
            state |= {f"{key}/{inner}": one for inner, one in snapshot(value).items()}
        else:
            state[key] = deepcopy(value)
    return state


def refill(part: Any, state: dict[str, Any]) -> None:
    """Put a snapshot back into a fresh part. Arrays are filled in place, so shapes are checked."""
    for name in part.kept:
        value, key = getattr(part, name), name.lstrip("_")
        if hasattr(value, "kept"):
            refill(value, beneath(f"{key}/", state))
        elif not isinstance(value, np.ndarray):
            setattr(part, name, deepcopy(state[key]))
        elif value.shape == np.shape(state[key]):
            value[...] = state[key]
        else:
            raise ValueError("its forecast was learned on observations of another shape.")
