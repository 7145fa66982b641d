"""Evidence that an env offers itself, through `evidence()` and `evidence_terms`."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np

from govgym.envs.compiled import Array, Rebinding
from govgym.governance.evidence.access import Access, NativeAccess
from govgym.governance.evidence.access.lanes import owner
from govgym.governance.evidence.access.trial import findings_for
from govgym.governance.evidence.source import Source, Unfit
from govgym.governance.harm import GovernanceError
from govgym.governance.kernels.state import Evidence, State
from govgym.governance.strict import Strict, closest


class Terms(Strict):
    """The part of an env's evidence that never changes."""

    idle_action: Any = None
    self_binding: bool = False
    commitments: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    live: bool = False
    """A promise that `evidence()` always gives the same float64 arrays, updated in place."""

    def for_file(self) -> dict[str, Any]:
        """As JSON."""
        return self.model_dump() | {"idle_action": np.asarray(self.idle_action).tolist()}


def terms_of(access: Access) -> Terms:
    describes = access.has("evidence_terms") and not findings_for(access, "evidence_terms").fault
    given = access.get("evidence_terms")[0] if describes else {}
    return Terms.of(given, "The env's evidence_terms")


def is_evidence(access: Access) -> bool:
    """Whether the envs' attribute `evidence` is meant for govgym, and not a namesake."""
    return all(access.each(_is_evidence))


def _is_evidence(env: Any) -> bool:
    holder = owner(env, "evidence")
    if not callable(holder.evidence):
        return False
    if owner(env, "evidence_terms") is not None:
        return True
    try:
        given = holder.evidence()
    except TypeError:
        return False
    except Exception:
        return True  # It may need a reset, so the first step will tell.
    names = Evidence._fields
    return isinstance(given, Mapping) and any(get_close_matches(str(key), names) for key in given)


class OwnEvidence(Source, Rebinding):
    """Besides risk, it gives the default members their evidence, through `read` or `live`."""

    name = "own"
    cheap = needs_env = True

    def __init__(self, access: Access, terms: Terms, alone: bool) -> None:
        """`alone` says that no other source, and no cost limit, has a say in the risk."""
        findings = findings_for(access, "evidence")
        if findings.fault:
            raise Unfit(f"{findings.fault}, so evidence() describes other steps.")
        self.guarantee = "the env's own; the Parliament is as right as the env's estimates are."
        self.guarantee += findings.caveat()
        self._access, self.commitments, self._alone = access, terms.commitments, alone
        self._whole = isinstance(access, NativeAccess)
        self._stays_current = terms.live and (self._whole or bool(access.envs))
        self.in_place = terms.live and alone and (self._whole or len(access.envs) == 1)
        """Whether the Speaker reads the env's own arrays, with no call or copy."""
        self._addresses: dict[str, int] = {}

    def live(self, state: State) -> dict[str, Array]:
        """The arrays that the env keeps current, if it is read in place."""
        if not self.in_place:
            return {}
        given = self._access.call("evidence")[0]
        for name, array in self._checked(state, [given])[0].items():
            own = getattr(state.evidence, name)
            if array is not given[name] or array.dtype != own.dtype or not array.flags.carray:
                raise GovernanceError(
                    f"Live evidence {name!r} must be a C-ordered {own.dtype} array."
                )
        self._addresses = _addresses(given)
        return {name: given[name].reshape(getattr(state.evidence, name).shape) for name in given}

    def has_moved(self) -> bool:
        """Whether the env has put new arrays in place of those that the Speaker reads."""
        return bool(self._addresses) and self._addresses != _addresses(
            self._access.call("evidence")[0]
        )

    def read(self, state: State) -> None:
        """Ask the env for its evidence, and write it down."""
        each = self._kept.get("each")
        if each is None:
            try:
                given = self._access.call("evidence")
            except Exception as error:
                raise GovernanceError(f"The env's evidence() failed: {error!r}") from error
            each = self._checked(state, given)
            if self._stays_current:
                self._kept["each"] = each
        state.evidence.risk.fill(0.0)
        for lane, own in enumerate(each):
            for name, array in own.items():
                getattr(state.evidence, name)[slice(None) if self._whole else lane] = array
        self._risk = state.evidence.risk.copy()

    @cached_property
    def _kept(self) -> dict[str, list[dict[str, Array]]]:
        """Each lane's live arrays, so that they are asked for and checked once a reset."""
        return {}

    def forget_arrays(self) -> None:
        """An env may make new ones in a reset."""
        self._kept.clear()

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        return np.asarray(self._risk[lanes])

    def _checked(self, state: State, each: Any) -> list[dict[str, Array]]:
        """Check what the envs gave, and tell the Speaker which kinds of evidence there are."""
        first = 0 if self._whole else 1
        shapes = {name: array.shape[first:] for name, array in state.evidence._asdict().items()}
        checked = [_checked(given, shapes) for given in each]
        if any(one.keys() != checked[0].keys() for one in checked):
            raise GovernanceError("Every lane's evidence() must give the same keys.")
        for name in Evidence._fields:
            state.terms[f"has_{name}"] = name in checked[0]
        state.terms["has_risk"] |= not self._alone
        return checked


def _addresses(arrays: Mapping[str, Array]) -> dict[str, int]:
    return {name: array.ctypes.data for name, array in arrays.items()}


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
