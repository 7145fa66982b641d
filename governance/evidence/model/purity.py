"""Tells which of the user's functions need not be asked the same question twice."""

import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def is_closed(function: Callable[..., Any]) -> bool:
    """Whether it can read nothing but its arguments, and so always gives the same answer."""
    if type(function) is not types.FunctionType:
        return False
    if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        return False
    names, known = set(_names(function.__code__)), function.__globals__
    outside = [known[name] for name in names & known.keys()]
    return "random" not in names and all(one is np or one is math for one in outside)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)
