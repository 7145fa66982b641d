"""A chat server on loopback whose replies a test scripts."""

import contextlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class FakeChat(ThreadingHTTPServer):
    """`reply(request)` gives the model's words, or (status, body[, headers])."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply = lambda request: "Sound.\nVERDICT: APPROVE"
        self.requests = []
        self.headers = []
        self.released = threading.Event()

    def hold(self, request):
        """A `reply` that comes only once the test has set `released`."""
        self.released.wait(60)
        return "VERDICT: APPROVE"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        reply = self.server.reply(request) if self.path == "/v1/chat/completions" else (404, "")
        if isinstance(reply, str):
            reply = 200, {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]}
        status, body, *headers = reply
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header(
                "Content-Type", "application/json" if isinstance(body, dict) else "text/html"
            )
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((json.dumps(body) if isinstance(body, dict) else body).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running_chat():
    with FakeChat() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@pytest.fixture
def chat(monkeypatch):
    """A fake server, in an environment that names no real one."""
    for name in list(os.environ):
        if name.startswith(("GOVGYM_", "OPENAI_")):
            monkeypatch.delenv(name)
    with running_chat() as server:
        yield server
