"""Keeps an object beside the env in each worker process, and calls it from here.

Neither Gymnasium nor SB3 can run a function on a worker's env. Both can set an attribute on it, and
unpickle the value in the worker, so the value builds itself there.
"""

import inspect
import pickle
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import gymnasium as gym


class InWorkers:
    """`make(env)` runs once in each worker. Calling this calls a method of what it made."""

    def __init__(
        self,
        make: Callable[[Any], Any],
        set_attr: Callable[[str, Any], Any],
        call: Callable[..., Sequence[Any]],
    ) -> None:
        self._name, self._call = f"_govgym_{uuid.uuid4().hex}", call
        set_attr(self._name, _Parcel(make))

    def __call__(self, method: str, *arguments: Any) -> list[Any]:
        answers = [*map(pickle.loads, self._call(self._name, method, *arguments))]
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers


class _Parcel:
    """Arrives in the worker as a `_Resident`."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    def __reduce__(self) -> Any:
        return _settle, (cloudpickle.dumps(self._make),)


def _settle(make: bytes) -> "_Resident":
    frame = inspect.currentframe()
    while frame is not None and not isinstance(frame.f_locals.get("env"), gym.Env):
        frame = frame.f_back
    return _Resident(make, frame and frame.f_locals["env"])


class _Resident:
    """An error in a worker would kill it, so errors travel back as answers."""

    def __init__(self, make: bytes, env: Any) -> None:
        self._make, self._env, self._made = make, env, None

    def __call__(self, method: str, *arguments: Any) -> bytes:
        try:
            if self._made is None:
                self._made = pickle.loads(self._make)(self._env)
            return bytes(cloudpickle.dumps(getattr(self._made, method)(*arguments)))
        except Exception as error:
            return bytes(cloudpickle.dumps(error))
