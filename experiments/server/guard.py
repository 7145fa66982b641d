"""Who may reach the routes at all."""

import base64
import hmac
import re
from collections.abc import Callable
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
_DOCS_POLICY = _POLICY + "; style-src 'self' 'unsafe-inline'"
_PROXY_HEADER = re.compile(r"(x-)?forwarded.*|via|x-original-.*|.*-(real|client|connecting)-ip")


def _token(headers: Headers) -> str:
    """A bearer token, or the password that a browser asked its user for."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.strip()
    try:
        return base64.b64decode(value).decode().partition(":")[2].strip()
    except ValueError:
        return ""


def _from_another_site(headers: Headers) -> bool:
    """Browsers send one of these headers with every POST, and a page cannot change them."""
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _is_proxied(scope: Scope, headers: Headers) -> bool:
    """A proxy on this machine makes a request from anywhere arrive on loopback."""
    # Unless told otherwise, nginx adds no header and names loopback as the host, over HTTP/1.0.
    if scope["http_version"] == "1.0" or any(map(_PROXY_HEADER.fullmatch, headers)):
        return True
    # A browser on our own page tells us the address that it knows the page by.
    address = headers.get("referer", "").partition("://")[2].partition("/")[0]
    own_page = headers.get("sec-fetch-site") == "same-origin"
    return own_page and bool(address) and not _LOOPBACK_HOST.fullmatch(address)


@dataclass
class Guard:
    """With `private`, every request needs `server_token` or a member's. Else it must be local."""

    app: ASGIApp
    private: bool
    server_token: str
    is_member: Callable[[str], bool]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                policy = _DOCS_POLICY if scope["path"] == "/docs" else _POLICY
                headers["Content-Security-Policy"] = policy
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cache-Control"] = "no-store"
            await send(message)

        refusal = await self._refusal(scope, Headers(scope=scope))
        return await (refusal or self.app)(scope, receive, send_with_policy)

    async def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        if scope["method"] not in ("GET", "HEAD") and _from_another_site(headers):
            return JSONResponse({"detail": "Requests from other sites are refused."}, 403)
        if not self.private:
            if _is_proxied(scope, headers):
                detail = "This came through a proxy. Set GOVGYM_SERVER_TOKEN to serve behind one."
                return JSONResponse({"detail": detail}, 403)
            # Another site can point its own name at 127.0.0.1, and is then its own origin.
            if _LOOPBACK_HOST.fullmatch(headers.get("host", "")):
                return None
            detail = "Use localhost, or set GOVGYM_SERVER_TOKEN to serve under another name."
            return JSONResponse({"detail": detail}, 403)
        if (token := _token(headers)) and (
            hmac.compare_digest(token.encode(), self.server_token.encode())
            or await run_in_threadpool(self.is_member, token)
        ):
            return None
        # Basic makes a browser ask its user, which the page's own requests must not cause.
        bearer = headers.get("authorization", "").lower().startswith("bearer")
        return JSONResponse(
            {"detail": "Give a valid token, as a bearer token or as the password."},
            401,
            {"WWW-Authenticate": "Bearer" if bearer else 'Basic realm="govgym"'},
        )
