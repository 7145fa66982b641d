"""Lets a run save itself before a signal ends it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Yields the list of signals received, and delivers the first when the block ends.

    A second Ctrl-C does not wait. Only the main thread receives signals, and one that is ignored,
    as under `nohup`, stays so.
    """
    received: list[int] = []

    def hold(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        heeded = [one for one in _ENDING if signal.getsignal(one) not in (signal.SIG_IGN, None)]
        previous = {number: signal.signal(number, hold) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
