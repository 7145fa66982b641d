"""Where the models are, which key goes there, and the limits on asking them."""

import math
import os
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import HttpUrl, ValidationError

_PROVIDERS = ("OPENAI", "VLLM", "OLLAMA")
URL_VARIABLES = tuple(f"GOVGYM_{provider}_BASE_URL" for provider in _PROVIDERS)
NO_SERVER = f"no model server: give a base URL or set one of {', '.join(URL_VARIABLES)}"


def api_root(base_url: str) -> str:
    """`base_url` in one spelling, with `/v1` added to a bare host."""
    try:
        url = HttpUrl(base_url)
    except ValidationError:
        url = None
    # The message does not repeat the URL, which may hold a secret.
    if url is None or url.username or url.password or url.query or url.fragment:
        raise ValueError(
            "a model server's base URL looks like http://localhost:11434/v1, "
            "with no user, password or query"
        )
    return str(url).rstrip("/") + ("/v1" if url.path == "/" else "")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def urls_in_environment() -> list[str]:
    """The base URLs that the environment names, the preferred one first."""
    return [url for name in URL_VARIABLES if (url := _variable(name))]


def _key_for(root: str) -> str:
    """A provider's key goes to that provider's URL, and never to another's."""
    for provider, name in zip(_PROVIDERS, URL_VARIABLES, strict=True):
        if _variable(name) and api_root(_variable(name)) == root:
            return _variable(f"GOVGYM_{provider}_API_KEY")
    return "" if _variable(URL_VARIABLES[0]) else _variable("GOVGYM_OPENAI_API_KEY")


@dataclass(frozen=True)
class ModelServer:
    """An OpenAI-compatible server.

    `model` speaks for members that name none. At most `concurrency` requests are open at once,
    and a whole board or panel has `deadline` seconds.
    """

    base_url: str
    api_key: str = field(default="", repr=False)
    model: str = ""
    concurrency: int = 8
    deadline: float = 120.0
    max_tokens: int = 2048

    def __post_init__(self) -> None:
        for name in ("concurrency", "max_tokens"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
        if not 0 < self.deadline < math.inf:
            raise ValueError(f"deadline must be a positive number of seconds, not {self.deadline}")
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise ValueError("the API key has characters that an HTTP header cannot carry")

    @classmethod
    def configured(
        cls,
        base_url: str | None = None,
        *,
        api_key: str | None = None,
        model: str | None = None,
        **limits: Any,
    ) -> Self:
        """Take the URL, key and model from the arguments, else from the environment."""
        urls = [base_url] if base_url else urls_in_environment()
        if not urls:
            raise ValueError(NO_SERVER)
        root = api_root(urls[0])
        key = _key_for(root) if api_key is None else api_key.strip()
        return cls(root, key, model or _variable("GOVGYM_MODEL"), **limits)
