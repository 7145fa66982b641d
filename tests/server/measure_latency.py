"""Times a six-member board whose model takes 2 s a reply: python -m tests.server.measure_latency"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.oversight.fake_chat import running_chat

BOARD = {"motion": "Promote", "members": [{"id": str(n)} for n in range(6)], "use_models": True}


def measure(api):
    api.get("presets")
    with ThreadPoolExecutor() as pool:
        for _ in range(5):
            board, waits = pool.submit(api.post, "convene", json=BOARD), []
            while not board.done():
                waits.append(api.get("presets").elapsed.total_seconds())
                time.sleep(0.02)
            print(
                f"{board.result().json()['decision']['approvals']} votes in "
                f"{board.result().elapsed.total_seconds():.2f} s; "
                f"slowest of {len(waits)} presets requests: {1000 * max(waits):.0f} ms"
            )


if __name__ == "__main__":
    with running_chat() as chat, tempfile.TemporaryDirectory() as folder:
        chat.reply = lambda request: time.sleep(2) or "VERDICT: APPROVE"
        serve = [sys.executable, "-m", "govgym.experiments", "serve", "--port", "0"]
        with subprocess.Popen(
            [*serve, "--base-url", chat.url], cwd=folder, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                url = server.stdout.readline().split()[1]
                measure(httpx.Client(base_url=f"{url}/coach/api/boardroom/", trust_env=False))
            finally:
                server.terminate()
