"""A change that is meant for a Parliament, checked before anyone votes on it.

Any other JSON object may be a change too, for a program of the user's to redeem.
"""

import difflib
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import JsonValue

from govgym.governance.law.clauses import FUNCTION
from govgym.governance.law.constitution import HOUSE_PARAMETERS, SEAT_PARAMETERS
from govgym.governance.law.motions import Amend, Motion, motion_from
from govgym.governance.strict import Strict, closest, fold

BOUND_TO = "bound_to"
"""The key under which a change says in what env and state it was asked for."""
KINDS = ("allow", "enact", "revoke", "amend", "commit", "release")
_SUBJECTS = frozenset({"contract", "commitment", "parameter"})


class Allow(Strict):
    """Lifts the hold on one action."""

    kind: Literal["allow"] = "allow"
    action: JsonValue

    def __str__(self) -> str:
        return f"allow action {self.action} from now on"


def tidied(change: Mapping[str, Any]) -> dict[str, Any]:
    """A Parliament's change with its keys and its kind in one spelling; any other as it is."""
    folded = {fold(key): value for key, value in change.items()}
    if len(folded) == len(change) and fold(folded.get("kind")) in KINDS:
        return folded | {"kind": fold(folded["kind"])}
    return dict(change)


def unbound(change: Mapping[str, Any]) -> dict[str, Any]:
    """What a change does, without where it does it."""
    return {key: value for key, value in tidied(change).items() if key != BOUND_TO}


def meaning(change: Mapping[str, Any]) -> Motion | Allow | None:
    """What a Parliament would make of a change; None if it is not meant for one.

    It raises ValueError if it is meant for one that could not act on it.
    """
    fields = {fold(key): value for key, value in change.items()}
    kind = fold(fields.get("kind"))
    if kind in KINDS:
        if not isinstance(fields.get(BOUND_TO, {}), dict):
            raise ValueError(f"{BOUND_TO} must be a JSON object.")
        if kind == "allow":
            return Allow.of(unbound(change), "The change")
        plain = unbound(change)
        motion = motion_from(_with_functions(plain) if BOUND_TO in fields else plain)
        if isinstance(motion, Amend):
            _check_parameter(motion.parameter)
        return motion
    has_subject = not _SUBJECTS.isdisjoint(fields)
    if "kind" in fields:
        if has_subject or difflib.get_close_matches(kind, KINDS, cutoff=0.8):
            unknown = fields["kind"]
            raise ValueError(f"There is no kind of change {unknown!r:.80}{closest(kind, KINDS)}")
    elif has_subject and any(fold(value) in KINDS for value in fields.values()):
        raise ValueError('A change names its kind under the key "kind".')
    return None


def mismatch(approved: Mapping[str, Any], wanted: Mapping[str, Any], terms: dict[str, Any]) -> str:
    """How an approval differs from the change `wanted` on these terms; empty if it does not."""
    bound_to = tidied(approved).get(BOUND_TO, {})
    try:
        same = _essence(approved) == _essence({**wanted, BOUND_TO: terms})
    except ValueError:
        same = False
    if not same:
        return "for another change"
    # A motion reaches an unbound approval only by its number, but a hold would find one by chance.
    if not bound_to and wanted["kind"] == "allow":
        return "bound to no env"
    for name, seen in bound_to.items():
        if terms.get(name) != seen:
            return f"for the {name} {seen}, which here is {terms.get(name)}"
    return ""


def _check_parameter(name: str) -> None:
    """Only a Parliament knows its members' names and its bounds, but all have the same kinds."""
    member, _, kind = name.rpartition(".")
    known = (*SEAT_PARAMETERS, "seated") if member else (*HOUSE_PARAMETERS, "world_commitments")
    if fold(kind) not in known:
        raise ValueError(f"No motion can set {name!r}{closest(kind, known)}")


def _essence(change: Mapping[str, Any]) -> dict[str, Any]:
    """The same for two spellings of one change."""
    fields = {} if (meant := meaning(change)) is None else meant.model_dump(mode="json")
    return fields | {"parameter": fold(fields.get("parameter"))}


def _with_functions(change: dict[str, Any]) -> dict[str, Any]:
    """Only the run that asks holds a clause's Python condition, so any function stands in."""
    return {
        key: value | {"when": bool}
        if isinstance(value, dict) and value.get("when") == FUNCTION
        else value
        for key, value in change.items()
    }
