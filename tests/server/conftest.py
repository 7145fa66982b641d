import contextlib
import shutil
import socket
import threading

import httpx
import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from govgym.experiments.server.app import create_app
from govgym.governance.oversight import Council
from govgym.governance.oversight.model_server import ModelServer
from tests.oversight.fake_chat import chat as chat
from tests.server.user import WAYS, User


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


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("these tests need `chromium` on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(params=WAYS)
def user(browser, request):
    """Someone at a desk, on a phone, or with only a keyboard."""
    with User.at(browser, request.param) as user:
        yield user


@pytest.fixture
def phone_user(browser):
    with User.at(browser, "touch") as user:
        yield user
