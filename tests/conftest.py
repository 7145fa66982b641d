import os

from hypothesis import settings

# Two test workers share two cores; more threads each would only fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
