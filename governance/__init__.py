"""The Parliament."""
