"""The routes of the council."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from govgym.experiments.output.sheets import sheet_of
from govgym.experiments.server.bodies import Card, CastVote, Count, Propose, Roster, refusals
from govgym.governance.audit import AuditLog
from govgym.governance.oversight import Council, Proposal
from govgym.governance.oversight.proposals import Status

_Bearer = Annotated[
    HTTPAuthorizationCredentials | None,
    Depends(HTTPBearer(auto_error=False, description="From `govgym council token MEMBER`.")),
]


class CouncilFile:
    """A council that may be founded after the server starts."""

    def __init__(self, path: Path | None, audit: AuditLog | None) -> None:
        self._path, self._audit = path, audit
        self._council: Council | None = None

    def find(self) -> Council | None:
        if self._council is None and self._path is not None and self._path.exists():
            self._council = Council(self._path, audit=self._audit)
        return self._council

    def require(self) -> Council:
        if (council := self.find()) is None:
            raise HTTPException(404, "There is no council yet. Found one with: govgym council init")
        return council

    def logs(self) -> list[Path]:
        return [] if (council := self.find()) is None else list(council.logs())

    def is_member(self, token: str) -> bool:
        try:
            return (council := self.find()) is not None and council.member_for(token) is not None
        except OSError:
            return False


def council_routes(file: CouncilFile) -> APIRouter:
    router = APIRouter(prefix="/council", tags=["council"], responses=refusals(404))

    def member(bearer: _Bearer) -> str:
        if name := bearer and file.require().member_for(bearer.credentials):
            return name
        detail = "This needs a council member's current token."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    @router.get("")
    def roster() -> Roster:
        """Who is on the council."""
        return Roster.model_validate(file.require(), from_attributes=True)

    @router.get("/me")
    def me(name: Annotated[str, Depends(member)]) -> dict[str, str]:
        """Whose token this is."""
        return {"member": name}

    @router.get("/proposals")
    def proposals(status: Status | None = None, last: Count = 100) -> list[Proposal]:
        """The `last` proposals, oldest first."""
        return file.require().proposals(status, last)

    @router.post("/proposals", status_code=201, responses=refusals(400))
    def propose(body: Propose, proposer: Annotated[str, Depends(member)]) -> Proposal:
        """Open a proposal in the name of the token's holder."""
        return file.require().create_proposal(proposer=proposer, **dict(body))

    @router.get("/proposals/{id}")
    def proposal(id: int) -> Proposal:
        """One proposal, with its change, its evidence and its votes."""
        return file.require().get_proposal(id)

    @router.post("/proposals/{id}/votes", responses=refusals(400, 409))
    def vote(id: int, body: CastVote, voter: Annotated[str, Depends(member)]) -> Proposal:
        """Cast the one vote of the token's holder."""
        council = file.require()
        council.vote(id, voter=voter, approve=body.approve)
        return council.get_proposal(id)

    @router.get("/cards/open")
    def open_cards() -> list[Card]:
        """The open proposals as the page shows them, oldest first."""
        return [_card(one) for one in file.require().open_proposals()]

    @router.get("/cards/closed")
    def closed_cards(last: Count = 20, before: int | None = None) -> list[Card]:
        """The `last` proposals to close, or to close `before` that one did; the latest first."""
        return [_card(one) for one in file.require().closed_proposals(last, before)]

    @router.get("/cards/{id}")
    def card(id: int) -> Card:
        """One proposal as the page shows it."""
        return _card(file.require().get_proposal(id))

    return router


def _card(proposal: Proposal) -> Card:
    return Card(**vars(proposal), sheet=sheet_of(proposal))
