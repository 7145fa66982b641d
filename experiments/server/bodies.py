"""What the routes take and give, and the limits on it."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from govgym.governance.oversight import BoardMember, Deliberation, Outcome, Role, Vote
from govgym.governance.oversight.proposals import MAX_DESCRIPTION, Category

MAX_BODY_BYTES = 2**18
MAX_MOTION = 20_000
MAX_SEATS = 101

Id = Annotated[str, Field(min_length=1, max_length=100)]
ModelName = Annotated[str, Field(max_length=200)]
Side = Literal["approve", "reject"]


class _Body(BaseModel, extra="forbid", strict=True):
    pass


class Seat(_Body):
    id: Id
    role: Role = Field(Role.GENERALIST, strict=False)
    model: ModelName | None = None


class Hearing(_Body):
    motion: str = Field(pattern=r"\S", max_length=MAX_MOTION, examples=["Promote the policy."])
    votes: dict[Id, Any] | None = None
    use_models: bool = Field(False, description="Ask a model for each vote that is not given.")
    base_url: str | None = Field(
        None, max_length=2000, description="One of the servers that the operator has configured."
    )

    @model_validator(mode="after")
    def _has_a_ballot(self) -> Self:
        if not (self.votes or self.use_models):
            raise ValueError("give votes, or set use_models")
        return self


class Convene(Hearing):
    members: list[Seat] = Field(min_length=1, max_length=MAX_SEATS)
    quorum: float = Field(0.5, ge=0, le=1)
    votes: dict[Id, Annotated[Vote, Field(strict=False)]] | None = Field(None, max_length=MAX_SEATS)


class Settle(Hearing):
    size: int = Field(ge=0, le=MAX_SEATS, description="The nearest odd prime is seated.")
    model: ModelName | None = None
    votes: dict[Id, Side] | None = Field(None, max_length=MAX_SEATS)


class Propose(_Body):
    category: Category
    description: str = Field(min_length=1, max_length=MAX_DESCRIPTION)
    change: dict[str, Any] | None = None
    evidence: dict[str, Any] | None = None


class CastVote(_Body):
    approve: bool


class BoardDecision(BaseModel):
    motion: str
    members: list[BoardMember]
    votes: dict[str, Vote]
    approvals: int
    rejections: int
    abstentions: int
    outcome: Outcome
    rationale: str
    disputed: bool


class Convened(BaseModel):
    decision: BoardDecision
    deliberations: list[Deliberation]


class Settled(BaseModel):
    motion: str
    judges: list[str]
    votes: dict[str, Side]
    approvals: int
    rejections: int
    winner: Side
    settled: bool
    rationale: str = Field("", description="Only with use_models.")
    deliberations: list[Deliberation] = Field([], description="Only with use_models.")


class Roster(BaseModel):
    members: list[str]
    approvals_needed: int


class PastDecision(BaseModel):
    kind: Literal["boardroom", "dojo", "promotion"]
    time: datetime
    motion: str
    outcome: str
    explanation: str
    deliberations: list[Deliberation] = []


class Refusal(BaseModel):
    detail: str


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI entries for a route's refusals."""
    return {status: {"model": Refusal} for status in statuses}
