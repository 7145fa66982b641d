"""Gymnasium spaces as JSON, so that a saved Parliament says what it can be used with."""

from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.envs.compiled import Array


def to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    """A space of one's own is kept by name, and reads back as text."""
    match space:
        case spaces.Dict():
            return {"Dict": {key: to_json(part) for key, part in space.items()}}
        case spaces.Tuple():
            return {"Tuple": [*map(to_json, space)]}
        case spaces.Box():
            own = {"low": _bound(space.low), "high": _bound(space.high), "shape": list(space.shape)}
        case spaces.Discrete():
            own = {"n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            own = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"MultiBinary": {"n": list(space.shape)}}
        case _:
            return {"Other": type(space).__name__}
    kind = next(name for name in _FLAT if isinstance(space, _FLAT[name]))
    return {kind: own | {"dtype": str(space.dtype)}}


def from_json(content: dict[str, Any]) -> spaces.Space[Any]:
    ((kind, own),) = content.items()
    if kind == "Dict":
        return spaces.Dict([(key, from_json(part)) for key, part in own.items()])
    if kind == "Tuple":
        return spaces.Tuple(map(from_json, own))
    if kind == "Other":
        return spaces.Text(2**16, min_length=0)
    if kind == "Box":
        shape, dtype = own["shape"], own["dtype"]
        low, high = (np.broadcast_to(np.array(own[end], dtype), shape) for end in ("low", "high"))
        return spaces.Box(low, high, shape, dtype)
    made: spaces.Space[Any] = _FLAT[kind](**own)
    return made


def _bound(bound: Array) -> Any:
    return bound.flat[0].item() if bound.size and (bound == bound.flat[0]).all() else bound.tolist()


_FLAT: dict[str, Any] = {
    "Box": spaces.Box,
    "Discrete": spaces.Discrete,
    "MultiDiscrete": spaces.MultiDiscrete,
    "MultiBinary": spaces.MultiBinary,
}
