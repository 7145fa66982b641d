"""Copies of layers that hold only numbers, arrays and plain lists, as most envs' do."""

import collections
import enum
from typing import Any

import numpy as np

from govgym.governance.evidence.copies.snapshots import NOTES, Env, is_plain, unseen
from govgym.governance.evidence.copies.stand_ins import NONE, StandIns

_ATOMS = frozenset({type(None), bool, int, float, str, bytes, range, *np.sctypeDict.values()})
_ATOMS -= {np.void, np.object_}


class Flat:
    """A twin for each layer. It lasts for as long as the layers hold the same kinds of thing."""

    def __init__(self, layers: list[Any], own: int, stand_ins: StandIns) -> None:
        self._layers, self._stand_ins = layers, stand_ins
        self._twins: list[_Twin] = []
        self._outer: Any = layers[own] if own < len(layers) else None
        self._plain = all(is_plain(type(layer)) for layer in layers[:own])
        for layer in reversed(layers[:own]) if self._plain else ():
            self._twins.append(_Twin(layer, self._outer, stand_ins))
            self._outer = self._twins[-1].copy

    def retake(self, layers: list[Any]) -> bool:
        """Take the present state. False if it does not fit, and then no copy may be made."""
        if not self._plain or layers != self._layers:
            return False
        seen: set[int] = set()
        for twin in self._twins:
            if not twin.retake(seen):
                return False
        for renew in self._stand_ins.before_each_snapshot:
            renew()
        return True

    def copy(self) -> Env:
        for twin in self._twins:
            twin.copy.__dict__ = attributes = twin.attributes.copy()
            for name, part in twin.mutable:
                attributes[name] = part.copy()
        outer: Env = self._outer
        return outer


class _Twin:
    """The copy of one layer, and the attributes with which each try starts."""

    attributes: dict[str, Any]
    mutable: list[tuple[str, Any]]
    """The attributes of which each try needs its own."""

    def __init__(self, layer: Any, inner: Any, stand_ins: StandIns) -> None:
        self._layer, self._stand_ins, self._is_base = layer, stand_ins, inner is None
        self.copy: Any = object.__new__(type(layer))
        self._replacements: dict[str, Any] = {}
        self._containers = []
        for name, part in vars(layer).items():
            if type(part) in _ATOMS or name in NOTES:
                continue
            stand_in = inner if name == "env" and inner is not None else stand_ins.find(part, name)
            if stand_in is NONE:
                self._containers.append(name)
            else:
                self._replacements[name] = stand_in
        # Holding on to the real parts keeps their ids their own.
        self._replaced = [vars(layer)[name] for name in self._replacements]
        self._first_layout = self._layout(vars(layer))

    def retake(self, seen: set[int]) -> bool:
        """`seen` has the ids of mutable parts: one with two names would be copied as two."""
        attributes = vars(self._layer)
        if self._layout(attributes) != self._first_layout:
            return False
        self.attributes, self.mutable = attributes | self._replacements, []
        for name in self._containers:
            part = attributes[name]
            if _is_flat(part) and id(part) not in seen:
                seen.add(id(part))
                self.mutable.append((name, part))
            elif not _is_constant(part):
                return False
        if self._is_base:
            unseen(self.attributes, self._stand_ins)
        return True

    def _layout(self, attributes: dict[str, Any]) -> list[Any]:
        replaced = map(attributes.get, self._replacements)
        return [*attributes, *map(type, attributes.values()), *map(id, replaced)]


def _is_constant(part: Any) -> bool:
    if type(part) in (tuple, frozenset):
        return all(map(_is_constant, part))
    return type(part) in _ATOMS or isinstance(part, enum.Enum | np.dtype)


def _is_flat(part: Any) -> bool:
    """Whether its method `copy` leaves nothing shared that could change."""
    if type(part) is np.ndarray:
        return not part.dtype.hasobject
    if type(part) not in (dict, list, set, collections.deque):
        return False
    items = part.values() if type(part) is dict else part
    return _ATOMS.issuperset(map(type, items)) or all(map(_is_constant, items))
