"""What a model server's HTTP reply holds: the model's words, or a reason to ask again."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from govgym.governance.oversight.prompts import UnusableReply


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def content(body: str) -> str:
    """The model's words in a chat completion, without the parts that are its thinking."""
    try:
        choice = _Completion.model_validate_json(body).choices[0]
    except ValidationError:
        raise UnusableReply(f"the reply is not a chat completion with a choice: {body}") from None
    if choice.finish_reason in ("length", "content_filter", "abort", "error"):
        raise UnusableReply(f"the reply was cut off (finish_reason: {choice.finish_reason})")
    words = choice.message.content
    if isinstance(words, list):
        words = "".join(part.text for part in words if part.type in ("text", "output_text"))
    if not words:
        raise UnusableReply("the reply is empty")
    return words


def drop_refused_field(request: dict[str, Any], complaint: str) -> bool:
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


def wait_asked_for(headers: Mapping[str, str]) -> float | None:
    """The seconds that a busy server says to wait, if it says."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) / per_second
    date = parsedate_tz(headers.get("retry-after", ""))
    return None if date is None else mktime_tz(date) - time.time()
