"""`govgym bench`: each interface, timed against a bare baseline in the same run."""
