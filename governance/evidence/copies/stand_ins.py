"""What a copy holds in place of the parts of an env that cannot or must not be copied."""

import copy
import random
import types
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from govgym.envs.compiled import F
from govgym.governance.evidence.copies.chance import Chance, PythonRandom
from govgym.governance.evidence.copies.simulators import SpareAtari, SpareData, SpareModel

NONE: Any = object()
"""What `StandIns.find` gives for a part that is simply copied."""

_CODE = (type, types.FunctionType, types.ModuleType, EnvSpec)


def per_class(function: F) -> F:
    """`functools.cache` for a question about a class, which mypy does not take to be hashable."""
    return cast(F, cache(function))


class StandIns:
    """The stand-ins for one env. They last, so only its latest copy may be used."""

    def __init__(self, base: Any) -> None:
        self.chance, self._base = Chance(), base
        self.before_each_copy: dict[int, Callable[[], object]] = {}
        self.before_each_snapshot: list[Callable[[], object]] = []
        """What brings a stand-in up to date when a snapshot is retaken with the same parts."""
        self._spares: dict[int, tuple[Any, Any]] = {}
        self._table: dict[Any, Any] = {}
        self._real_table: dict[Any, Any] | None = None
        self._table_changes = False

    def begin(self) -> None:
        """The env's parts are about to be looked up. Forget the simulators that it last lacked."""
        if len(self._spares) > len(self.before_each_copy):
            self._spares = {k: v for k, v in self._spares.items() if k in self.before_each_copy}
        self.before_each_copy, self.before_each_snapshot = {}, []

    def find(self, part: Any, name: str = "") -> Any:
        """The stand-in for a part, which may be an attribute of this name."""
        if name == "P" and type(part) is dict and part is vars(self._base).get("P"):
            return self._shared_table(part)
        method = _method_for(type(part))
        return NONE if method is None else method(self, part)

    def draws(self, part: Any) -> bool:
        """Whether this part is, or holds, a random generator."""
        return _method_for(type(part)) in _DRAWING

    def _shared_table(self, real: Any) -> Any:
        """A transition table `P` dwarfs the rest of an env, so all copies share one copy of it."""
        if self._table_changes:
            return NONE
        self._renew_table(real)
        self.before_each_snapshot.append(partial(self._renew_table, real))
        return self._table

    def _renew_table(self, real: dict[Any, Any]) -> None:
        if not _equal(self._table, real):
            self._table.clear()
            self._table.update(copy.deepcopy(real))
        self._real_table = real

    def spoiled_table(self) -> bool:
        """Whether a copy has edited the table, which from then on each copy gets for itself."""
        if self._real_table is None or _equal(self._table, self._real_table):
            return False
        self._table, self._real_table, self._table_changes = {}, None, True
        return True

    def _itself(self, part: Any) -> Any:
        return part

    def _nothing(self, _part: Any) -> None:
        return None

    def _generator(self, _part: Any) -> Any:
        return self.chance.generator

    def _bits(self, _part: Any) -> Any:
        return self.chance.generator.bit_generator

    def _legacy(self, part: Any) -> Any:
        bits = self.chance.generator.bit_generator
        legacy = np.random.RandomState(bits)
        # This drops the spare normal draw that an earlier copy may have left in it.
        self.before_each_copy[id(part)] = partial(np.random.RandomState.__init__, legacy, bits)
        return legacy

    def _python(self, part: Any) -> Any:
        python = PythonRandom(self.chance.generator)
        self.before_each_copy[id(part)] = partial(setattr, python, "gauss_next", None)
        return python

    def _torch(self, part: Any) -> Any:
        torch, draws = type(part)(device=part.device), self.chance.generator
        self.before_each_copy[id(part)] = lambda: torch.manual_seed(int(draws.integers(2**32)))
        return torch

    def _space(self, part: Any) -> Any:
        """A space holds a generator, from which a step may sample."""
        space = object.__new__(type(part))
        self._mirror(space, part)
        self.before_each_snapshot.append(partial(self._mirror, space, part))
        return space

    def _mirror(self, space: Any, real: Any) -> None:
        space.__dict__ = attributes = vars(real).copy()
        attributes["_np_random"] = self.chance.generator
        if inner := attributes.get("spaces"):
            named = inner if isinstance(inner, dict) else dict(enumerate(inner))
            parts = {key: object.__new__(type(part)) for key, part in named.items()}
            for key, part in parts.items():
                self._mirror(part, named[key])
            space.spaces = parts if named is inner else tuple(parts.values())

    def _model(self, part: Any) -> Any:
        return self._spare(part, SpareModel)

    def _data(self, part: Any) -> Any:
        return self._spare(part, SpareData, self._model(part.model))

    def _atari(self, part: Any) -> Any:
        return self._spare(part, SpareAtari, self._base._game, self.chance.generator)

    def _spare(self, real: Any, kind: Any, *arguments: Any) -> Any:
        if id(real) not in self._spares:
            # Holding on to the real one keeps its id its own.
            self._spares[id(real)] = real, kind(real, *arguments)
        simulator = self._spares[id(real)][1]
        self.before_each_copy[id(real)] = simulator.catch_up
        return simulator.spare


_BY_CLASS = (
    (_CODE, StandIns._itself),
    (spaces.Space, StandIns._space),
    (np.random.Generator, StandIns._generator),
    (np.random.BitGenerator, StandIns._bits),
    (np.random.RandomState, StandIns._legacy),
    (random.Random, StandIns._python),
)
# By package and name, so that none of these is imported for an env that does without it.
_BY_NAME = {
    ("mujoco", "MjModel"): StandIns._model,
    ("mujoco", "MjData"): StandIns._data,
    ("ale_py", "ALEInterface"): StandIns._atari,
    ("torch", "Generator"): StandIns._torch,
    ("gymnasium", "MujocoRenderer"): StandIns._nothing,
}

_DRAWING: set[object] = {*(method for _, method in _BY_CLASS[1:]), StandIns._torch}


@per_class
def _method_for(kind: type) -> Callable[[StandIns, Any], Any] | None:
    for family, method in _BY_CLASS:
        if issubclass(kind, family):
            return method
    package = getattr(kind, "__module__", "").partition(".")[0]
    return StandIns._nothing if package == "pygame" else _BY_NAME.get((package, kind.__name__))


def _equal(table: Any, other: Any) -> bool:
    try:
        return bool(table == other)
    except ValueError:  # It holds arrays.
        return False
