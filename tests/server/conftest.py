import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn

from govgym.experiments.server.app import create_app
from govgym.governance.oversight import Council
from govgym.governance.oversight.model_server import ModelServer
from tests.oversight.fake_chat import chat as chat


@pytest.fixture
def council(tmp_path):
    return Council(tmp_path / "council.db", ["safety-lead", "reviewer-1", "reviewer-2"])


@pytest.fixture
def serve():
    """Starts a real server on loopback with these `create_app` arguments, and gives a client."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, **keywords):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            app = create_app(*arguments, **keywords)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/coach/api/"
            client = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)
            return stack.enter_context(client)

        yield start


@pytest.fixture
def api(serve, council, chat):
    return serve(council.path, model_servers=[ModelServer.configured(chat.url, api_key="sk-key")])
