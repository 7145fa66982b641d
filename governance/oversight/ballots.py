"""Members, votes and ballots, as the boardroom and the dojo share them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, Protocol, TypeVar, runtime_checkable


class Role(StrEnum):
    ADVOCATE = "advocate"
    CRITIC = "critic"
    ANALYST = "analyst"
    DEVILS_ADVOCATE = "devils_advocate"
    EXPERT = "expert"
    GENERALIST = "generalist"


class Vote(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    ABSTAIN = "abstain"


Word = TypeVar("Word", Role, Vote)


def _one_of(words: type[Word], typed: object, whose: str) -> Word:
    try:
        return words(str(typed).strip().lower())
    except ValueError:
        raise ValueError(
            f"unknown {words.__name__.lower()} {typed!r} for {whose!r}; use {', '.join(words)}"
        ) from None


@dataclass(frozen=True, init=False)
class BoardMember:
    """A seat on a board or a panel. `model` names the model that speaks for it, if one does."""

    id: str
    role: Role
    model: str | None

    def __init__(self, id: str, role: str = Role.GENERALIST, model: str | None = None) -> None:
        if not isinstance(id, str) or not id.strip():
            raise ValueError(f"a member's id must be text that is not empty, not {id!r}")
        self.__dict__.update(id=id, role=_one_of(Role, role, id), model=model)


@dataclass(frozen=True)
class Deliberation:
    """One member's vote and the reason for it. With an `error`, the member cast no vote."""

    member_id: str
    role: Role
    vote: Vote
    rationale: str = ""
    error: str | None = None


Answer = Deliberation | str | None
Ballot = Mapping[str, Answer] | Callable[[BoardMember, str], Answer]


@runtime_checkable
class ConcurrentBallot(Protocol):
    """A callable ballot that can also ask everyone at once."""

    def ask_all(self, members: Sequence[BoardMember], motion: str) -> Mapping[str, Answer]: ...


def collect(members: Sequence[BoardMember], motion: str, ballot: Ballot) -> list[Deliberation]:
    """Every member's vote, in order of seats. A missing or failed one abstains."""
    if not isinstance(motion, str) or not motion.strip():
        raise ValueError(f"a motion must be text that is not empty, not {motion!r}")
    if isinstance(ballot, Mapping):
        answers = ballot
    elif isinstance(ballot, ConcurrentBallot):
        answers = ballot.ask_all(members, motion)
    elif callable(ballot):
        answers = {member.id: ballot(member, motion) for member in members}
    else:
        raise ValueError("a ballot is an {id: vote} map or a callable (member, motion)")
    if unknown := answers.keys() - {member.id for member in members}:
        raise ValueError(f"votes from unknown ids, which have no seat: {sorted(map(str, unknown))}")
    return [_deliberation(member, answers.get(member.id)) for member in members]


def _deliberation(member: BoardMember, answer: Answer) -> Deliberation:
    if answer is None:
        return Deliberation(member.id, member.role, Vote.ABSTAIN, "Cast no vote.")
    if not isinstance(answer, Deliberation):
        return Deliberation(member.id, member.role, _one_of(Vote, answer, member.id))
    if answer.member_id != member.id:
        raise ValueError(f"the answer for {member.id!r} is the vote of {answer.member_id!r}")
    vote = Vote.ABSTAIN if answer.error is not None else _one_of(Vote, answer.vote, member.id)
    return Deliberation(member.id, member.role, vote, answer.rationale, answer.error)


def hearing_record(
    kind: str, motion: str, outcome: str, rationale: str, deliberations: Sequence[Deliberation]
) -> dict[str, Any]:
    """A board's or a dojo's result as an audit record."""
    return {
        "kind": kind,
        "motion": motion,
        "outcome": outcome,
        "deliberations": [asdict(each) for each in deliberations],
        "explanation": rationale,
    }


def note_on_errors(errors: int, counted_as: str, decisive: bool) -> str:
    """The sentence that a rationale ends with when some votes failed."""
    if not errors:
        return ""
    weight = "The result rests on errors" if decisive else "That could not have changed the result"
    return f" {errors} gave no usable reply and counted as {counted_as}. {weight}."
