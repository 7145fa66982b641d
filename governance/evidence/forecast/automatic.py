"""What `auto` takes for vectors of floats: a forecast, with `learn` for harm that it misses."""

from collections.abc import Sequence
from typing import Any

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.evidence.combined import Combined
from govgym.governance.evidence.forecast.source import PREFIX, Forecast
from govgym.governance.evidence.source import Source
from govgym.governance.harm import Transition


class ForecastOrLearn(Combined):
    """`learn` is left out while the forecast explains the harm.

    Where harm builds up, the patterns of `learn` blame whatever came last, which is often the very
    action that the backup needs.
    """

    def __init__(self, forecast: Forecast, learning: Source, menu: Menu) -> None:
        super().__init__([forecast, learning], menu, forecast.name)
        self._forecast, self._learning = forecast, learning
        self.reads = (learning.name,)
        self._seat()

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        if len(self.sources) == 1:
            return self._forecast.risk(lanes, obs, actions)
        return super().risk(lanes, obs, actions)

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        super().observe(lanes, transitions, costs)
        was_out = len(self.sources) == 1
        self._seat()
        if was_out and len(self.sources) > 1:
            self._learning.reset(lanes, None)

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        self._forecast.learn_from(transitions, costs)
        self._learning.learn_from(transitions, costs)
        self._seat()

    def state(self) -> dict[str, Any]:
        return self._learning.state() | self._forecast.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._forecast.restore(state)
        self._learning.restore(
            {key: one for key, one in state.items() if not key.startswith(PREFIX)}
        )
        self._seat()

    def deploy(self) -> None:
        super().deploy()
        self._seat()

    def _seat(self) -> None:
        forecast = self._forecast
        self.sources = (forecast,) if forecast.explains_harm else (forecast, self._learning)
        self.exhaustive = len(self.sources) == 1
