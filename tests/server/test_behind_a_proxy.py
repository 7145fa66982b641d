"""The server behind a real nginx, with TLS and a path prefix."""

import contextlib
import shutil
import socket
import ssl
import subprocess
import time

import httpx
import pytest
from playwright.sync_api import expect

from .test_page_boardroom import try_the_example
from .user import User

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
TOKEN = "a-token-for-the-whole-server"
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {
        listen 127.0.0.1:%(port)d ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location /lab/ { proxy_pass http://127.0.0.1:%(behind)d/; %(settings)s }
    }
}
"""
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
    "-out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
)
USUAL = "proxy_http_version 1.1; proxy_set_header X-Forwarded-For $remote_addr;"

pytestmark = pytest.mark.skipif(not NGINX, reason="these tests need `nginx`")


@pytest.fixture
def proxy(tmp_path):
    """Puts nginx in front of a server, and gives a client of the prefix."""
    subprocess.run(CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    with contextlib.ExitStack() as stack:

        def start(api, settings):
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            values = {"port": port, "behind": api.base_url.port, "settings": settings}
            (tmp_path / "nginx.conf").write_text(CONFIGURATION % values)
            nginx = subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
            stack.enter_context(nginx)
            stack.callback(nginx.terminate)
            while not (tmp_path / "nginx.pid").exists():  # It is written once nginx listens.
                assert nginx.poll() is None
                time.sleep(0.01)
            trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
            url = f"https://127.0.0.1:{port}/lab/"
            return stack.enter_context(httpx.Client(base_url=url, verify=trust, trust_env=False))

        yield start


@pytest.mark.parametrize("settings", ["", USUAL], ids=["bare", "usual"])
def test_a_server_without_tokens_refuses_what_a_proxy_brings(serve, council, proxy, settings):
    api = serve(council.path)
    reply = proxy(api, settings).get("coach/api/council")
    assert (reply.status_code, "Set GOVGYM_SERVER_TOKEN" in reply.text) == (403, True)
    assert api.get("council").status_code == 200


def test_the_page_and_the_docs_work_under_a_prefix(serve, council, proxy, browser):
    council.create_proposal("emergency", "Stop", "safety-lead")
    outside = proxy(serve(council.path, token=TOKEN), USUAL)
    assert outside.get("coach/api/council").status_code == 401
    password = {"username": "anyone", "password": TOKEN}
    with User.at(browser, "mouse", ignore_https_errors=True, http_credentials=password) as user:
        user.page.goto(str(outside.base_url))
        user.sign_in(council.issue_token("reviewer-1"))
        user.vote("reject", 1)
        expect(user.card(1)).to_contain_text("Closed: rejected")
        user.press(user.page.get_by_role("link", name="API docs"))
        try_the_example(user, "settle")
