"""Trains Stable-Baselines3 agents, governed or not. Importing it loads torch."""

from govgym.experiments.checkpoint.files import Trained
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.task import Task
from govgym.experiments.training.run import train, untrained

__all__ = ["Task", "Trained", "TrainingSettings", "train", "untrained"]
