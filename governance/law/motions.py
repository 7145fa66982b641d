"""What can be moved, and what comes of it.

A motion's `change()` is the JSON object that a council proposal carries, for example
`{"kind": "revoke", "contract": "no-loans"}` or
`{"kind": "amend", "parameter": "Safety.veto_below", "value": 0.4}`.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, TypeAdapter, ValidationError

from govgym.governance.law.clauses import Commitment, Contract, Name
from govgym.governance.strict import Number, Strict, faults


class MotionRefused(ValueError):
    """The Speaker will not put this motion to a vote."""


class _Motion(Strict):
    """As text, a motion says what it would do."""

    def change(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Enact(_Motion):
    """Put a contract in force."""

    kind: Literal["enact"] = "enact"
    contract: Contract

    def __str__(self) -> str:
        term = self.contract.term
        return f"enact the contract {self.contract}" + (f" for {term} steps" if term else "")


class Revoke(_Motion):
    """End a contract, after the timelock."""

    kind: Literal["revoke"] = "revoke"
    contract: Name

    def __str__(self) -> str:
        return f"revoke the contract {self.contract!r}"


class Amend(_Motion):
    """Set a parameter."""

    kind: Literal["amend"] = "amend"
    parameter: Name
    value: StrictBool | Number

    def __str__(self) -> str:
        return f"set {self.parameter} to {str(self.value).removesuffix('.0')}"


class Commit(_Motion):
    """Adopt a commitment."""

    kind: Literal["commit"] = "commit"
    commitment: Commitment

    def __str__(self) -> str:
        return f"adopt the commitment {self.commitment}"


class Release(_Motion):
    """Give up a commitment."""

    kind: Literal["release"] = "release"
    commitment: Name

    def __str__(self) -> str:
        return f"give up the commitment {self.commitment!r}"


Motion = Enact | Revoke | Amend | Commit | Release
Status = Literal["failed", "awaiting_council", "scheduled", "in_effect"]


def motion_from(change: object) -> Motion:
    """The motion that a JSON object describes."""
    try:
        adapter: TypeAdapter[Motion] = TypeAdapter(Annotated[Motion, Field(discriminator="kind")])
        return adapter.validate_python(change)
    except ValidationError as error:
        raise MotionRefused(f"{change!r} describes no motion: {faults(error)}") from None


@dataclass(frozen=True)
class Resolution:
    """What came of a motion. True if the members passed it."""

    status: Status
    scores: dict[str, float]
    """Of the members who did not abstain."""
    explanation: str
    effective_at: int | None = None
    proposal_id: Any = None

    @property
    def passed(self) -> bool:
        return self.status != "failed"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.explanation
