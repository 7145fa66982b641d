"""Members whose votes come from models on an OpenAI-compatible server."""

import asyncio
import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from govgym.governance.oversight.ballots import BoardMember, Deliberation, Vote
from govgym.governance.oversight.model_server import ModelServer
from govgym.governance.oversight.prompts import UnusableReply, question, read_vote

MAX_REPLY_BYTES = 2**20


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def _content(body: bytes) -> str:
    try:
        choice = _Completion.model_validate_json(body).choices[0]
    except ValidationError:
        text = body.decode(errors="replace")
        raise UnusableReply(f"the reply is not a chat completion with a choice: {text}") from None
    if choice.finish_reason in ("length", "content_filter", "abort", "error"):
        raise UnusableReply(f"the reply was cut off (finish_reason: {choice.finish_reason})")
    if not choice.message.content:
        raise UnusableReply("the reply is empty")
    return choice.message.content


def _drop_refused_field(request: dict[str, Any], complaint: str) -> bool:
    """Take out of `request` an optional field that the server's complaint names, if any."""
    if "max_tokens" in request and "max_completion_tokens" in complaint:
        request["max_completion_tokens"] = request.pop("max_tokens")
        return True
    complaint = complaint.replace("json_schema", "response_format")
    for name in ("response_format", "temperature", "seed"):
        if name in request and name in complaint:
            del request[name]
            return True
    return False


class ModelClient:
    """Connections to one server from one event loop. All its callers share the concurrency."""

    def __init__(self, server: ModelServer) -> None:
        try:
            import openai
        except ImportError as error:
            raise ImportError(
                "members backed by models need the `models` extra: pip install '.[models]'"
            ) from error
        self.server = server
        self._slots = asyncio.Semaphore(server.concurrency)
        # A redirect, or a proxy in front of a local server, would carry the motion elsewhere.
        local = urlsplit(server.base_url).hostname in ("localhost", "127.0.0.1", "::1")
        self._client = openai.AsyncOpenAI(
            base_url=server.base_url,
            api_key=server.api_key or "none",
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False, trust_env=not local),
        )
        self._completions = self._client.chat.completions.with_streaming_response

    async def close(self) -> None:
        await self._client.close()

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
        import openai

        try:
            async with asyncio.timeout_at(until), self._slots:
                request = question(member, motion, judge)
                request["model"] = member.model or self.server.model
                request["max_tokens"] = self.server.max_tokens
                vote, rationale = read_vote(_content(await self._send(request)))
            if judge and vote is Vote.ABSTAIN:
                raise UnusableReply("the model abstained, which a judge may not")
            return Deliberation(member.id, member.role, vote, self._for_record(rationale, 2000))
        except TimeoutError:
            error = f"no reply within the deadline of {self.server.deadline:g} s"
        except UnusableReply as unusable:
            error = str(unusable)
        except openai.APIStatusError as refusal:
            error = f"the server answered HTTP {refusal.status_code}: {refusal.response.text}"
        # The client passes on its transport's own exceptions when a reply breaks off midway.
        except Exception as failure:
            error = f"no reply from {self.server.base_url}: {failure.__cause__ or failure!r}"
        vote = Vote.REJECT if judge else Vote.ABSTAIN
        return Deliberation(member.id, member.role, vote, error=self._for_record(error, 300))

    async def _send(self, request: dict[str, Any]) -> bytes:
        import openai

        try:
            async with self._completions.create(**request) as response:
                body = bytearray()
                async for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise UnusableReply(f"the reply is over {MAX_REPLY_BYTES} bytes")
                return bytes(body)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as refusal:
            if not _drop_refused_field(request, refusal.response.text):
                raise
            return await self._send(request)

    def _for_record(self, text: str, limit: int) -> str:
        """A server's words on one printable line, without the key, which some of them echo."""
        if self.server.api_key:
            text = text.replace(self.server.api_key, "[key]")
        line = " ".join("".join(c if c.isprintable() else " " for c in text[:limit]).split())
        return line + "…" * (len(text) > limit)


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
