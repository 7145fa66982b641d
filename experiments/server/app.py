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
from govgym.experiments.server.bodies import MAX_BODY_BYTES, refusals
from govgym.experiments.server.council_routes import CouncilFile, council_routes
from govgym.experiments.server.guard import Guard
from govgym.experiments.server.history import History
from govgym.experiments.server.log_index import Logs
from govgym.experiments.server.run_routes import run_routes
from govgym.governance.audit import AuditLog
from govgym.governance.oversight.council import NotEligible, UnknownProposal, VoteClosed
from govgym.governance.oversight.deliberation import ModelClient
from govgym.governance.oversight.model_server import ModelServer

SWEEP_SECONDS = 300.0
MIN_TOKEN = 16
_LOGGER = logging.getLogger(__name__)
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
    council_file = CouncilFile(council, log)
    logs = Logs(lambda: council_file.logs() + ([] if log is None else [log.path]))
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
        sweeping = asyncio.create_task(_sweep(council_file, logs))
        yield
        sweeping.cancel()
        for client in models.clients.values():
            await client.close()

    app = FastAPIOffline(
        title="govgym oversight",
        version=version("govgym"),
        docs_url=None,
        redoc_url=None,
        static_url="/swagger",
        servers=[{"url": "."}],  # Relative, so that it holds under any path prefix.
        lifespan=lifespan,
    )
    api = APIRouter(prefix="/coach/api", responses=refusals(401, 403, 503))
    api.include_router(board_routes(models, History(log, logs)))
    api.include_router(council_routes(council_file))
    api.include_router(run_routes(logs))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(_PAGE / "docs.html")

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
        faults = [
            {"loc": e["loc"], "msg": e["msg"].removeprefix("Value error, "), "type": e["type"]}
            for e in error.errors()[:10]
        ]
    else:
        faults = [{"loc": ["body"], "msg": str(error), "type": "value_error"}]
    return JSONResponse({"detail": faults}, 422)


async def _sweep(council_file: CouncilFile, logs: Logs) -> None:
    while True:
        try:
            await asyncio.to_thread(_keep_house, council_file, logs)
        except OSError as error:
            _LOGGER.warning("The sweep failed, and will run again: %s", error)
        await asyncio.sleep(SWEEP_SECONDS)


def _keep_house(council_file: CouncilFile, logs: Logs) -> None:
    with logs.current():
        pass  # A long log is read now, and not when a reviewer first asks.
    if council := council_file.find():
        for failure in council.check_logs().values():
            _LOGGER.warning("%s", failure)
        council.sweep()
