"""Members whose votes come from models on an OpenAI-compatible server."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from govgym.governance.oversight import replies
from govgym.governance.oversight.ballots import BoardMember, Deliberation, Vote
from govgym.governance.oversight.model_server import ModelServer
from govgym.governance.oversight.prompts import UnusableReply, question, read_vote

MAX_REPLY_BYTES = 2**20
BLIND_WAITS = (0.5, 1.0, 2.0)
"""Seconds before each new try, when a busy server does not say how long to wait."""
_BUSY = (429, 503, 529)
_SHORTEST_WAIT = 0.05


class ModelClient:
    """Connections to one server from one event loop. All its callers share the concurrency."""

    def __init__(self, server: ModelServer) -> None:
        try:
            import httpx
        except ImportError as error:
            raise ImportError(
                "members backed by models need the `models` extra: pip install '.[models]'"
            ) from error
        self.server = server
        self._slots = asyncio.Semaphore(server.concurrency)
        # A redirect, or a proxy in front of a local server, would carry the motion elsewhere.
        local = urlsplit(server.base_url).hostname in ("localhost", "127.0.0.1", "::1")
        # Not the `openai` client, which sends any server the headers that OPENAI_* variables name.
        self._client = httpx.AsyncClient(
            base_url=server.base_url,
            headers={"Authorization": f"Bearer {server.api_key or 'none'}"},
            timeout=None,
            limits=httpx.Limits(max_connections=server.concurrency),
            follow_redirects=False,
            trust_env=not local,
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def ask_all(
        self, members: Sequence[BoardMember], motion: str, judge: bool
    ) -> dict[str, Deliberation]:
        """Ask every member at once. Whatever goes wrong becomes that member's `error`."""
        until = asyncio.get_running_loop().time() + self.server.deadline
        answers = await asyncio.gather(*(self._ask(one, motion, judge, until) for one in members))
        return {answer.member_id: answer for answer in answers}

    async def _ask(
        self, member: BoardMember, motion: str, judge: bool, until: float
    ) -> Deliberation:
        try:
            async with asyncio.timeout_at(until), self._slots:
                request = question(member, motion, judge)
                request["model"] = member.model or self.server.model
                request["max_tokens"] = self.server.max_tokens
                vote, rationale = read_vote(await self._complete(request, until))
            if judge and vote is Vote.ABSTAIN:
                raise UnusableReply("the model abstained, which a judge may not")
            return Deliberation(member.id, member.role, vote, self._for_record(rationale, 2000))
        except TimeoutError:
            error = f"no reply within the deadline of {self.server.deadline:g} s"
        except UnusableReply as unusable:
            error = str(unusable)
        except Exception as failure:
            error = f"no reply from {self.server.base_url}: {failure!r}"
        vote = Vote.REJECT if judge else Vote.ABSTAIN
        return Deliberation(member.id, member.role, vote, error=self._for_record(error, 300))

    async def _complete(self, request: dict[str, Any], until: float) -> str:
        """The model's words. It asks again if the server is busy, or refuses an optional field."""
        blind_waits = iter(BLIND_WAITS)
        while True:
            status, headers, body = await self._post(request)
            if 200 <= status < 300:
                return replies.content(body)
            if status in (400, 422) and replies.drop_refused_field(request, body):
                continue
            answer = f"the server answered HTTP {status}"
            if status not in _BUSY:
                raise UnusableReply(f"{answer}: {body}")
            wait = replies.wait_asked_for(headers)
            if wait is None and (wait := next(blind_waits, None)) is None:
                raise UnusableReply(f"{answer} each time: {body}")
            wait = max(_SHORTEST_WAIT, wait)
            if asyncio.get_running_loop().time() + wait >= until:
                raise UnusableReply(f"{answer}, and {wait:g} s more is past the deadline: {body}")
            await asyncio.sleep(wait)

    async def _post(self, request: dict[str, Any]) -> tuple[int, Mapping[str, str], str]:
        async with self._client.stream("POST", "chat/completions", json=request) as response:
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise UnusableReply(f"the reply is over {MAX_REPLY_BYTES} bytes")
            return response.status_code, response.headers, body.decode(errors="replace")

    def _for_record(self, text: str, limit: int) -> str:
        """A server's words on one printable line, without the key, which some of them echo."""
        if self.server.api_key:
            text = text.replace(self.server.api_key, "[key]")
        line = " ".join("".join(c if c.isprintable() else " " for c in text[:limit]).split())
        return f"{line}…" if len(text) > limit else line


@dataclass(frozen=True)
class ModelBallot:
    """A ballot for `convene` or `settle`, which ask all its members at once."""

    server: ModelServer
    judge: bool

    def __call__(self, member: BoardMember, motion: str) -> Deliberation:
        return self.ask_all([member], motion)[member.id]

    def ask_all(self, members: Sequence[BoardMember], motion: str) -> dict[str, Deliberation]:
        async def ask() -> dict[str, Deliberation]:
            client = ModelClient(self.server)
            try:
                return await client.ask_all(members, motion, self.judge)
            finally:
                await client.close()
                await loop.shutdown_asyncgens()

        # On a thread of its own, because a notebook's thread already runs an event loop.
        loop = asyncio.new_event_loop()
        with contextlib.closing(loop), ThreadPoolExecutor(1) as thread:
            task = loop.create_task(ask())
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)  # Ctrl-C need not wait for the deadline.


def model_ballot(base_url: str | None = None, **settings: Any) -> ModelBallot:
    """A ballot for `Boardroom.convene`. `settings` are the fields of `ModelServer`."""
    return ModelBallot(ModelServer.configured(base_url, **settings), judge=False)


def model_judge_ballot(base_url: str | None = None, **settings: Any) -> ModelBallot:
    """A ballot for `Dojo.settle`. Each judge has its own question, temperature and seed."""
    return ModelBallot(ModelServer.configured(base_url, **settings), judge=True)


def deliberate(
    member: BoardMember, motion: str, base_url: str | None = None, **settings: Any
) -> Deliberation:
    """Ask the model behind one member for its vote, prompting from the member's role."""
    return model_ballot(base_url, **settings)(member, motion)
