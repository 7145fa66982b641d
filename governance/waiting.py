"""Says what a long wait is for."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE = 2.0
"""Seconds."""


@contextmanager
def announced(work: str) -> Iterator[None]:
    """Print `work` on standard error, if what is inside is still going on after `PATIENCE`."""
    timer = threading.Timer(PATIENCE, print, [f"govgym: {work}..."], {"file": sys.stderr})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
