"""The application: its routes, its page, its refusals and the sweep."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from govgym.experiments.server.board_routes import Models, board_routes
from govgym.experiments.server.bodies import MAX_BODY_BYTES, PastDecision, refusals
from govgym.experiments.server.council_routes import CouncilFile, council_routes
from govgym.experiments.server.guard import Guard
from govgym.experiments.server.history import History
from govgym.governance.audit import AuditLog
from govgym.governance.oversight.council import NotEligible, UnknownProposal, VoteClosed
from govgym.governance.oversight.deliberation import ModelClient
from govgym.governance.oversight.model_server import ModelServer

SWEEP_SECONDS = 300.0
MIN_TOKEN = 16
_PAGE = Path(__file__).parent / "page"
_STATUSES = {UnknownProposal: 404, NotEligible: 403, VoteClosed: 409, OSError: 503}


def create_app(
    council: Path | None = None,
    audit: Path | None = None,
    model_servers: Sequence[ModelServer] = (),
    *,
    exposed: bool = False,
    token: str = "",
) -> FastAPI:
    """If `exposed` beyond loopback, or given a `token`, every route needs that or a member's."""
    log = None if audit is None else AuditLog(audit)
    council_file, history = CouncilFile(council, log), History(log)
    if token and not (len(token) >= MIN_TOKEN and token.isascii()):
        raise ValueError(f"GOVGYM_SERVER_TOKEN must be at least {MIN_TOKEN} ASCII characters.")
    if council_file.find() is None and exposed and not token:
        raise ValueError(
            "Beyond loopback every route needs a token. Set GOVGYM_SERVER_TOKEN, or found a "
            "council and issue its members' tokens."
        )
    if log is not None:
        log.check()
    models = Models([ModelClient(server) for server in model_servers])

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(_sweep(council_file))
        yield
        sweeping.cancel()
        for client in models.clients.values():
            await client.close()

    app = FastAPIOffline(
        title="govgym oversight", version=version("govgym"), redoc_url=None, lifespan=lifespan
    )
    api = APIRouter(prefix="/coach/api", responses=refusals(401, 403, 503))
    api.include_router(board_routes(models, history))
    api.include_router(council_routes(council_file))

    @api.get("/decisions", tags=["boardroom and dojo"])
    def decisions() -> list[PastDecision]:
        """Recent decisions with their explanations, newest first."""
        return history.recent()[::-1]

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    app.include_router(api)
    app.mount("/page", StaticFiles(directory=_PAGE))
    for error in (RequestValidationError, ValueError, OSError):
        app.add_exception_handler(error, _refuse)
    app.add_middleware(RequestBodyLimitMiddleware, MAX_BODY_BYTES)
    app.add_middleware(Guard, exposed or bool(token), token, council_file.is_member)
    return app


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return JSONResponse({"detail": str(error)}, status)
    if isinstance(error, RequestValidationError):
        # The input is left out: it may be long, or something that JSON cannot hold.
        faults = [{key: e[key] for key in ("loc", "msg", "type")} for e in error.errors()[:10]]
    else:
        faults = [{"loc": ["body"], "msg": str(error), "type": "value_error"}]
    return JSONResponse({"detail": faults}, 422)


async def _sweep(council_file: CouncilFile) -> None:
    while True:
        try:
            if council := await asyncio.to_thread(council_file.find):
                await asyncio.to_thread(council.sweep)
        except OSError as error:
            logging.getLogger(__name__).warning("The sweep failed, and will run again: %s", error)
        await asyncio.sleep(SWEEP_SECONDS)
