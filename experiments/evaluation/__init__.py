"""Scores a policy with governance on and off."""

from govgym.experiments.evaluation.episodes import Evaluation, Outcome, evaluate, play

__all__ = ["Evaluation", "Outcome", "evaluate", "play"]
