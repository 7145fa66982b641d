"""Trains Stable-Baselines3 agents, governed or not. Importing it loads torch."""

from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task
from govgym.experiments.training.run import Trained, train, untrained

__all__ = ["Task", "Trained", "TrainingSettings", "train", "untrained"]
