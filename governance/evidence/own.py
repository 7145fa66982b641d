"""Evidence that an env offers itself, through `evidence()` and `evidence_terms`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from govgym.governance.compiled import Array
from govgym.governance.evidence.access import Access, NativeAccess, RemoteAccess
from govgym.governance.evidence.source import Source
from govgym.governance.floor import Evidence, Floor
from govgym.governance.members import GovernanceError
from govgym.governance.strict import Strict, closest


class Terms(Strict):
    """The part of an env's evidence that never changes."""

    idle_action: Any = None
    self_binding: bool = False
    commitments: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    live: bool = False
    """A promise that `evidence()` always gives the same float64 arrays, updated in place."""


def terms_of(access: Access) -> Terms:
    given = access.get("evidence_terms")[0] if access.has("evidence_terms") else {}
    return Terms.of(given, "The env's evidence_terms")


class OwnEvidence(Source):
    name = "own"
    guarantee = "the env's own; the Parliament is as right as the env's estimates are."

    def __init__(self, access: Access, terms: Terms) -> None:
        self._access = access
        self.self_binding, self.commitments = terms.self_binding, terms.commitments
        self._live = terms.live and not isinstance(access, RemoteAccess)
        self._whole = isinstance(access, NativeAccess)
        self._in_place = self._live and (self._whole or access.lanes == 1)

    def is_needed(self) -> bool:
        return not self._in_place

    def live(self, floor: Floor) -> dict[str, Array]:
        if not self._in_place:
            return {}
        given = self._access.call("evidence")[0]
        for name, array in self._read(floor, [given])[0].items():
            own = getattr(floor.evidence, name)
            if array is not given[name] or array.dtype != own.dtype or not array.flags.carray:
                raise GovernanceError(
                    f"Live evidence {name!r} must be a C-ordered {own.dtype} array."
                )
        return {name: given[name].reshape(getattr(floor.evidence, name).shape) for name in given}

    @cached_property
    def _kept(self) -> list[list[dict[str, Array]]]:
        return []

    def assess(self, floor: Floor) -> None:
        if self._in_place:
            return
        if not (self._live and self._kept):
            try:
                given = self._access.call("evidence")
            except Exception as error:
                raise GovernanceError(f"The env's evidence() failed: {error!r}") from error
            self._kept[:] = [self._read(floor, given)]
        each = self._kept[0]
        for name in each[0]:
            target = getattr(floor.evidence, name)
            for lane, own in enumerate(each):
                target[slice(None) if self._whole else lane] = own[name]

    def _read(self, floor: Floor, each: Any) -> list[dict[str, Array]]:
        """Check what the envs gave, and tell the floor which kinds of evidence there are."""
        shapes = {k: v.shape[not self._whole :] for k, v in floor.evidence._asdict().items()}
        checked = [_checked(given, shapes) for given in each]
        if any(one.keys() != checked[0].keys() for one in checked):
            raise GovernanceError("Every lane's evidence() must give the same keys.")
        for name in Evidence._fields:
            floor.terms[f"has_{name}"] = name in checked[0]
        return checked


def _checked(given: Any, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
    if not isinstance(given, Mapping) or not given:
        raise GovernanceError(f"The env's evidence() must return a dict of arrays, not {given!r}.")
    arrays = {}
    for name, values in given.items():
        if name not in shapes:
            raise GovernanceError(f"The env's evidence() has a key {name!r}{closest(name, shapes)}")
        arrays[name] = array = np.asarray(values)
        if array.shape != shapes[name] or array.dtype.kind not in "biuf":
            raise GovernanceError(
                f"The env's evidence {name!r} must be numbers of shape {shapes[name]}, "
                f"not {array.dtype} of shape {array.shape}."
            )
    return arrays
