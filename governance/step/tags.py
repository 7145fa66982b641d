"""Reads the tags that a proposer gives."""

from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.kernels.state import ROUTINE, Tag
from govgym.governance.strict import closest, fold


def tag_codes(tags: Any, shape: tuple[int, ...]) -> Array:
    """[lanes, rank], from `Tag`s or their names, for each lane or once for all."""
    if tags is None:
        return np.broadcast_to(ROUTINE, shape)
    given = np.asarray(tags)
    if given.dtype.kind not in "iu":
        names = {fold(tag.name): tag for tag in Tag} | {str(int(tag)): tag for tag in Tag}
        for name in given.reshape(-1).tolist():
            if fold(name) not in names:
                known = [tag.name.lower() for tag in Tag]
                raise ValueError(f"There is no tag {name!r}{closest(name, known)}")
        given = np.reshape([names[fold(name)] for name in given.reshape(-1)], given.shape)
    if given.shape not in (shape, shape[1:]) or ((given < 0) | (given >= len(Tag))).any():
        raise ValueError(f"Give one Tag for each of the {shape[1]} proposals, not {tags!r}.")
    return np.broadcast_to(given, shape)
