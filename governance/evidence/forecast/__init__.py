"""Evidence from a learned model of the dynamics, learned limits, and a backup policy."""
