"""One governed step, whatever the env's API. Start with `governor.py`."""
