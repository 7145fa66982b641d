"""Processor time on a log of a million interventions: python -m tests.server.measure_long_log"""

import resource
import statistics
import tempfile
import time
from pathlib import Path

from starlette.testclient import TestClient

from govgym.experiments.server.app import create_app
from govgym.governance import audit

RECORDS, BATCH = 1_000_000, 1000


def intervention(step):
    action = {"proposed": step % 4, "executed": 0, "action": f"{step % 4} (move)"}
    by = {"deadlock": False, "vetoed_by": ["Safety"], "blocked_by": ["Safety"]}
    place = {"run": "long", "env": "GridWorld-v0", "kind": "intervention", "step": step, "lane": 0}
    return place | action | by | {"explanation": "x" * 200}


def timed(name, work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    print(f"{name}: {1000 * statistics.median(times):,.3f} ms")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        log = audit.AuditLog(Path(folder) / "audit.jsonl")
        timed("one append, short log", lambda: log.extend([intervention(0)]), 1001)
        for start in range(0, RECORDS, BATCH):
            log.extend(map(intervention, range(start, start + BATCH)))
        print(f"size: {log.path.stat().st_size / 1e6:.0f} MB")
        head = log.head()
        timed("one append, long log", lambda: log.extend([intervention(0)]), 1001)
        timed("check a kept head", lambda: audit.require_head(log.path, head, "this"), 101)
        timed("verify", lambda: audit.verify(log.path))
        api = TestClient(create_app(audit=log.path), "http://localhost/coach/api")
        before = peak_megabytes()
        timed("the server's first reading", lambda: api.get("runs").raise_for_status())
        timed("what is blocked most", lambda: api.get("runs/long").raise_for_status(), 21)
        timed("a step's reason", lambda: api.get("runs/long/steps/777777").raise_for_status(), 21)
        print(f"the server's peak memory grew by {peak_megabytes() - before} MB")
