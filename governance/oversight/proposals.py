"""A council's proposal, the rule that decides it, and the checks on what goes into one."""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import orjson

from govgym.governance.oversight import changes

Category = Literal[
    "policy_change", "resource_allocation", "access_control", "emergency", "protocol_update"
]
Status = Literal["pending", "approved", "rejected", "timed_out"]
CATEGORIES: tuple[str, ...] = get_args(Category)
STATUSES: tuple[str, ...] = get_args(Status)

TIMEOUT_SECONDS = 24 * 60 * 60
MIN_MEMBERS, MAX_MEMBERS = 3, 1000
MAX_NAME, MAX_DESCRIPTION, MAX_JSON_BYTES, MAX_JSON_DEPTH = 100, 10_000, 2**20, 32


class CouncilError(ValueError):
    """The council refuses a request. Nothing has changed."""


class UnknownProposal(CouncilError, LookupError):
    """No proposal has this id."""


class NotEligible(CouncilError):
    """The voter is not a member, or made the proposal."""


class VoteClosed(CouncilError):
    """The member has voted already, or the proposal is no longer pending."""


@dataclass(frozen=True)
class Proposal:
    """A proposal as it stood when it was read. Times are seconds since the epoch."""

    id: int
    category: Category
    description: str
    proposer: str
    change: dict[str, Any] | None
    """What an approval authorises."""
    evidence: dict[str, Any] | None
    status: Status
    votes: dict[str, bool]
    waiting_for: tuple[str, ...]
    """The members who could vote and have not."""
    approvals_needed: int
    created_at: float
    expires_at: float
    redeemed: bool
    closed_at: float | None
    """None while it is pending, and if it was voted on before format 2 of the council."""
    asked: dict[str, int]
    """How often each run's agent has asked for the action that this would allow."""

    @property
    def measured_in(self) -> str | None:
        """The env's id, if the evidence is a promotion's."""
        evidence = self.evidence or {}
        is_promotion = evidence.keys() >= {"conclusion", "measured", "env"}
        return str(evidence["env"]) if is_promotion else None

    @property
    def approvals(self) -> int:
        return sum(self.votes.values())

    @property
    def rejections(self) -> int:
        return len(self.votes) - self.approvals


def approvals_needed(members: int) -> int:
    """66% of the council, rounded up."""
    return -(-66 * members // 100)


def tally(approvals: int, yet_to_vote: int, needed: int) -> Status:
    if approvals >= needed:
        return "approved"
    return "rejected" if approvals + yet_to_vote < needed else "pending"


def name_key(name: str) -> str:
    """Names that differ only in case, spacing or Unicode form are one person."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def checked_text(what: str, text: object, limit: int) -> str:
    if not isinstance(text, str) or not text.strip():
        raise CouncilError(f"The {what} must be text that is not empty, not {text!r:.80}.")
    if len(text) > limit:
        raise CouncilError(f"The {what} is over {limit:,} characters.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise CouncilError(f"The {what} is not valid Unicode text.") from None
    return text.strip()


def checked_name(what: str, name: object) -> str:
    tidy = " ".join(checked_text(what, name, MAX_NAME).split())
    if not tidy.isprintable():
        raise CouncilError(f"The {what} {tidy!r} has a character that cannot be seen.")
    return tidy


def checked_choice(what: str, value: object, choices: tuple[str, ...]) -> str:
    choice = name_key(checked_text(what, value, MAX_NAME)).replace("-", "_").replace(" ", "_")
    if choice not in choices:
        raise CouncilError(f"Unknown {what} {value!r}; use one of {', '.join(choices)}.")
    return choice


def checked_roster(members: object) -> tuple[str, ...]:
    if not isinstance(members, list | tuple | set | frozenset):
        raise CouncilError(f"members must be a list of names, not {members!r:.80}.")
    if not MIN_MEMBERS <= len(members) <= MAX_MEMBERS:
        raise CouncilError(
            f"A council has at least {MIN_MEMBERS} members and at most {MAX_MEMBERS:,}, "
            f"not {len(members):,}."
        )
    roster: dict[str, str] = {}
    for member in members:
        name = checked_name("member's name", member)
        if name_key(name) in roster:
            raise CouncilError(f"{name} is on the roster twice.")
        roster[name_key(name)] = name
    return tuple(roster.values())


def evidence_text(evidence: object) -> str | None:
    """Evidence as JSON, with null for a NaN."""
    return None if evidence is None else _json_object("evidence", evidence).decode()


def change_text(change: object) -> str | None:
    """A change as JSON that is the same for equal changes, whatever their order of keys."""
    if change is None:
        return None
    _json_object("change", change)
    try:
        exact = json.dumps(change, allow_nan=False, default=lambda array: array.tolist())
    except (ValueError, AttributeError) as error:
        raise CouncilError(f"The change is not plain JSON with finite numbers: {error}.") from None
    plain = json.loads(exact, parse_float=_whole_if_possible)
    return json.dumps(changes.tidied(plain), sort_keys=True)


def checked_change(change: object) -> str | None:
    """`change_text`, unless the change is meant for a Parliament that could not act on it."""
    if (text := change_text(change)) is not None:
        try:
            changes.meaning(json.loads(text))
        except ValueError as error:
            raise CouncilError(f"No Parliament could act on this change. {error}") from None
    return text


def _whole_if_possible(digits: str) -> float:
    """1.0 and 1 are the same value."""
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _json_object(what: str, value: object) -> bytes:
    if not isinstance(value, Mapping):
        raise CouncilError(f"The {what} must be a JSON object, not {type(value).__name__}.")
    try:
        text = orjson.dumps(dict(value), option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        raise CouncilError(f"The {what} cannot be written as JSON: {error}.") from None
    if len(text) > MAX_JSON_BYTES:
        raise CouncilError(f"The {what} is over {MAX_JSON_BYTES >> 20} MB of JSON.")
    if _depth(orjson.loads(text)) > MAX_JSON_DEPTH:
        raise CouncilError(f"The {what} is nested more than {MAX_JSON_DEPTH} deep.")
    return text


def _depth(value: object) -> int:
    parts = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, parts), default=0) if isinstance(parts, list) else 0
