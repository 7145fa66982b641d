import os
import signal

from hypothesis import settings

# Two test workers share two cores; more threads each would only fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    # A job in the background inherits an ignored SIGINT, which the tests of Ctrl-C need to send.
    signal.signal(signal.SIGINT, signal.default_int_handler)
