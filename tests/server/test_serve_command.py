import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
import uvicorn
from click.testing import CliRunner
from starlette.testclient import TestClient

from govgym.experiments.commands.serve import serve


def test_serve_binds_to_loopback_and_logs_no_key(council, chat, monkeypatch):
    monkeypatch.setenv("GOVGYM_VLLM_BASE_URL", chat.url)
    monkeypatch.setenv("GOVGYM_VLLM_API_KEY", "sk-key")
    chat.reply = lambda request: (401, "Wrong key: sk-key")
    with subprocess.Popen(
        [sys.executable, "-m", "govgym.experiments", "serve", "--port", "0", "--model", "small"],
        cwd=council.path.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            with httpx.Client(base_url=f"{url}/coach/api/", trust_env=False, timeout=60) as api:
                assert api.get("council").json()["approvals_needed"] == 2
                api.post("dojo/settle", json={"motion": "Promote", "size": 3, "use_models": True})
        finally:
            process.send_signal(signal.SIGINT)
        assert "sk-key" not in process.stdout.read()
    assert process.returncode == 0
    assert chat.headers[0]["Authorization"] == "Bearer sk-key"
    assert chat.requests[0]["model"] == "small"


@pytest.fixture
def started(monkeypatch, tmp_path, chat):
    """The apps that the command would have served."""
    apps = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, sockets: apps.append(self.config.app))
    return apps


@pytest.mark.parametrize(("host", "status"), [("127.0.0.1", 200), ("0.0.0.0", 401)])
def test_any_address_but_loopback_needs_a_token(started, council, host, status):
    CliRunner().invoke(serve, ["--port", "0", "--host", host], catch_exceptions=False)
    assert TestClient(started[0], "http://localhost").get("/").status_code == status


@pytest.mark.parametrize(
    ("arguments", "token", "cause"),
    [
        (["--host", "0.0.0.0"], "", "Set GOVGYM_SERVER_TOKEN"),
        ([], "short", "at least 16"),
        (["--council", "typo.db"], "", "no council at"),
        (["--base-url", "localhost:11434"], "", "base URL looks like"),
    ],
)
def test_a_bad_start_is_one_clear_error(started, arguments, token, cause):
    result = CliRunner(env={"GOVGYM_SERVER_TOKEN": token}).invoke(serve, ["--port", 0, *arguments])
    assert (result.exit_code, started) == (1, [])
    assert cause in result.output


def test_a_port_in_use_is_named(started):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(serve, ["--port", port])
    assert f"Cannot listen on 127.0.0.1 port {port}" in result.output
