"""Teaches an SB3 policy to do by itself what its Parliament makes it do."""

from govgym.agents.teaching.rounds import Teaching, teach

__all__ = ["Teaching", "teach"]
