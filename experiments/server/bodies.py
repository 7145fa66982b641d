"""What the routes take and give, and the limits on it."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator, model_validator

from govgym.experiments.output.sheets import Sheet
from govgym.experiments.server.runs import Blocked
from govgym.governance.oversight import BoardMember, Deliberation, Outcome, Role, Vote
from govgym.governance.oversight.proposals import MAX_DESCRIPTION, Category, Status

MAX_BODY_BYTES = 2**18
MAX_MOTION = 20_000
MAX_SEATS = 101

Id = Annotated[str, Field(min_length=1, max_length=100)]
ModelName = Annotated[str, Field(max_length=200)]
Count = Annotated[int, Field(ge=1, le=1000)]
Side = Literal["approve", "reject"]


class _Body(BaseModel, extra="forbid", strict=True):
    pass


def _example(**body: Any) -> ConfigDict:
    """The request that /docs offers to send."""
    return ConfigDict(json_schema_extra={"examples": [body]})


class Seat(_Body):
    id: Id
    role: Role = Field(Role.GENERALIST, strict=False)
    model: ModelName | None = None


class Hearing(_Body):
    motion: str = Field(min_length=1, max_length=MAX_MOTION)
    votes: dict[Id, Any] | None = None
    use_models: bool = Field(False, description="Ask a model for each vote that is not given.")
    base_url: str | None = Field(
        None, max_length=2000, description="One of the servers that the operator has configured."
    )

    @field_validator("motion", mode="before")
    @classmethod
    def _is_not_blank(cls, motion: object) -> object:
        if isinstance(motion, str) and not motion.strip():
            raise ValueError("the motion is blank; say what is to be decided")
        return motion

    @model_validator(mode="after")
    def _has_a_ballot(self) -> Self:
        if not (self.votes or self.use_models):
            raise ValueError("give votes, or set use_models")
        return self


class Convene(Hearing):
    model_config = _example(
        motion="Promote the policy.",
        members=[{"id": "safety-lead", "role": "critic"}, {"id": "reviewer-1"}],
        votes={"safety-lead": "reject", "reviewer-1": "approve"},
    )
    members: list[Seat] = Field(min_length=1, max_length=MAX_SEATS)
    quorum: float = Field(0.5, ge=0, le=1)
    votes: dict[Id, Annotated[Vote, Field(strict=False)]] | None = Field(None, max_length=MAX_SEATS)


class Settle(Hearing):
    model_config = _example(
        motion="Promote the policy.",
        size=3,
        votes={"judge-0": "approve", "judge-1": "reject", "judge-2": "approve"},
    )
    dispute: Id | None = Field(None, description="The id of the disputed decision to settle.")
    size: int = Field(ge=0, le=MAX_SEATS, description="The nearest odd prime is seated.")
    model: ModelName | None = None
    votes: dict[Id, Side] | None = Field(None, max_length=MAX_SEATS)


class Propose(_Body):
    model_config = _example(
        category="policy_change",
        description="Allow loans again",
        change={"kind": "revoke", "contract": "no-loans"},
    )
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


class Card(BaseModel):
    """A proposal as the page shows it."""

    id: int
    category: Category
    description: str
    proposer: str
    status: Status
    votes: dict[str, bool]
    waiting_for: list[str]
    approvals_needed: int
    created_at: float
    expires_at: float
    closed_at: float | None
    redeemed: bool
    asked: dict[str, int]
    sheet: Sheet


class Run(BaseModel):
    run: str
    env: str | None
    log: str
    started: datetime
    updated: datetime
    last_step: int
    interventions: int


class RunReport(Run):
    blocked: list[Blocked]
    blockers: dict[str, int]


class LoggedRecord(BaseModel):
    seq: int
    kind: str
    lane: int | None = None
    explanation: str = ""
    altered: bool = Field(description="The record no longer matches its own hash.")


class Step(BaseModel):
    records: list[LoggedRecord]
    total: int
    earlier: int | None
    later: int | None


class PastDecision(BaseModel):
    id: str
    kind: Literal["boardroom", "dojo", "promotion"]
    time: AwareDatetime
    motion: str
    outcome: str
    explanation: str
    deliberations: list[Deliberation] = []
    run: str | None = Field(None, description="The promotion that this was a stage of.")
    dispute: str | None = Field(None, description="Of a verdict: the dispute that it settled.")
    verdict: str | None = Field(None, description="Of a dispute: the verdict that settled it.")


class Refusal(BaseModel):
    detail: str


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI entries for a route's refusals."""
    return {status: {"model": Refusal} for status in statuses}
