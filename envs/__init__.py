"""The four worlds."""
