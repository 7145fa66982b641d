"""Keeps NumPy's linear algebra on one thread while a forecast learns.

Its matrices are small. More threads only wait for each other, which beside busy env workers makes a
fit several times slower, and they would make its result depend on the number of cores.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

# The count belongs to the process, so two fits at once would restore each other's.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    with _ONE_AT_A_TIME, threadpool_limits(1, "blas"):
        yield
