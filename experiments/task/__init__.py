"""What to train on or evaluate in: an env, its harm, and the referee that keeps its score."""

from govgym.experiments.task.task import Lanes, Task

__all__ = ["Lanes", "Task"]
