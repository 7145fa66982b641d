"""A Parliament on disk."""
