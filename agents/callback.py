"""The SB3 callback that puts governance on TensorBoard."""

from abc import abstractmethod
from collections.abc import Mapping

from stable_baselines3.common.callbacks import BaseCallback

from govgym.agents.meter import GovernanceMeter


class PeriodicCallback(BaseCallback):
    """Gives `values()` to the model's logger after a rollout, once `every` steps have passed."""

    def __init__(self, every: int = 500) -> None:
        super().__init__()
        self.every = every

    @abstractmethod
    def values(self) -> Mapping[str, float]:
        """What to log now, by tag."""

    def _on_training_start(self) -> None:
        self._read_at = self.model.num_timesteps
        self._tags: set[str] = set()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        # A2C and the off-policy algorithms write seldom, and only the last value of each tag.
        if not self._tags.isdisjoint(self.logger.name_to_value):
            self.logger.dump(self._read_at)

    def _on_rollout_end(self) -> None:
        if self.num_timesteps - self._read_at >= self.every:
            self._record()

    def _on_training_end(self) -> None:
        # SB3 writes nothing after its last logging interval, which would lose the final totals.
        if self.num_timesteps > self._read_at:
            self._record()
        self.logger.dump(self.num_timesteps)

    def _record(self) -> None:
        self._read_at = self.num_timesteps
        for tag, value in self.values().items():
            self.logger.record(tag, value)
            self._tags.add(tag)


class GovernanceCallback(PeriodicCallback):
    """Logs violations, interventions, deadlocks, contracts and vetoes by member with any algorithm.

    The values go to the model's logger, so `tensorboard_log=` decides where they are written.
    """

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._meter = GovernanceMeter(self.training_env)

    def values(self) -> Mapping[str, float]:
        return self._meter.read()
