"""The routes of the boardroom and the dojo."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict

from fastapi import APIRouter, HTTPException, Response
from starlette.concurrency import run_in_threadpool

from govgym.experiments.server.bodies import (
    Convene,
    Convened,
    Count,
    Hearing,
    PastDecision,
    Settle,
    Settled,
    refusals,
)
from govgym.experiments.server.history import History
from govgym.governance.oversight import PRESETS, Ballot, BoardMember, Boardroom, Dojo, Role
from govgym.governance.oversight.ballots import collect
from govgym.governance.oversight.deliberation import ModelClient
from govgym.governance.oversight.model_server import NO_SERVER, api_root

MAX_WAITING = 256


class Models:
    """The model servers that the operator configured, the default one first."""

    def __init__(self, clients: Sequence[ModelClient]) -> None:
        self.clients: Mapping[str, ModelClient] = {c.server.base_url: c for c in clients}
        self._waiting = 0

    async def ballot(self, body: Hearing, seats: Sequence[BoardMember], judge: bool) -> Ballot:
        """The votes that were given and, with `use_models`, a model's for every other seat."""
        votes = body.votes or {}
        collect(seats, body.motion, votes)  # Refuses a bad request before it costs a model call.
        url = api_root(body.base_url) if body.base_url else next(iter(self.clients), None)
        if body.base_url and url not in self.clients:
            raise ValueError("base_url is not one of the servers that the operator has configured")
        if not body.use_models:
            return votes
        if url is None:
            raise ValueError(NO_SERVER)
        asked = [seat for seat in seats if seat.id not in votes]
        if self._waiting + len(asked) > MAX_WAITING:
            raise HTTPException(429, "Too many votes are waiting for a model. Try again shortly.")
        self._waiting += len(asked)
        try:
            return votes | await self.clients[url].ask_all(asked, body.motion, judge)
        finally:
            self._waiting -= len(asked)


class Disputes:
    """Sees to it that a dispute gets one verdict, even if two people send it to the dojo."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._in_the_dojo: set[str] = set()

    @asynccontextmanager
    async def claimed(self, id: str | None, motion: str) -> AsyncIterator[None]:
        if id is None:
            yield
            return
        if id in self._in_the_dojo:
            raise HTTPException(409, "A dojo is already hearing this dispute.")
        self._in_the_dojo.add(id)
        try:
            decision = await run_in_threadpool(self._history.get, id)
            if decision.outcome != "disputed" or decision.motion != motion:
                raise ValueError("that decision is not a dispute over this motion")
            if decision.verdict is not None:
                raise HTTPException(409, "A dojo has already settled this dispute.")
            yield
        finally:
            self._in_the_dojo.remove(id)


def board_routes(models: Models, history: History) -> APIRouter:
    router = APIRouter(tags=["boardroom and dojo"])
    disputes = Disputes(history)

    @router.get("/boardroom/presets")
    async def presets() -> dict[str, tuple[Role, ...]]:
        """The roles of each preset board."""
        return PRESETS

    @router.get("/models")
    async def model_servers() -> list[str]:
        """The values that `base_url` may take, the default first."""
        return list(models.clients)

    @router.post("/boardroom/convene", responses=refusals(400, 429))
    async def convene(body: Convene, response: Response) -> Convened:
        """Put a motion to a board. A tie or a lack of quorum is disputed."""
        board = Boardroom([BoardMember(**dict(seat)) for seat in body.members], body.quorum)
        decision = board.convene(body.motion, await models.ballot(body, board.members, judge=False))
        _locate(response, await run_in_threadpool(history.add, decision))
        fields = asdict(decision)
        return Convened.model_validate({"decision": fields, **fields})

    @router.post(
        "/dojo/settle", responses=refusals(400, 404, 409, 429), response_model_exclude_unset=True
    )
    async def settle(body: Settle, response: Response) -> Settled:
        """Put a motion to a panel of judges, which cannot tie."""
        dojo = Dojo.sized(body.size, body.model)
        async with disputes.claimed(body.dispute, body.motion):
            verdict = dojo.settle(body.motion, await models.ballot(body, dojo.judges, judge=True))
            _locate(response, await run_in_threadpool(history.add, verdict, body.dispute))
        fields = asdict(verdict)
        if not body.use_models:
            del fields["rationale"], fields["deliberations"]
        return Settled.model_validate(fields)

    @router.get("/decisions", responses=refusals(404))
    def decisions(last: Count = 50, before: str | None = None) -> list[PastDecision]:
        """The `last` decisions, or the last `before` the one with that id; the newest first."""
        return history.page(last, before)

    @router.get("/decisions/{id}", responses=refusals(404))
    def decision(id: str) -> PastDecision:
        """One decision, with its explanation."""
        return history.get(id)

    return router


def _locate(response: Response, id: str) -> None:
    response.headers["Location"] = f"../decisions/{id}"
