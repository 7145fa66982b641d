"""Several sources as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Listed, Menu
from govgym.governance.evidence.source import Allowed, Explainer, Source
from govgym.governance.harm import Transition


class Combined(Source):
    """An action is as risky as the most wary of the sources finds it."""

    budgeted = True

    def __init__(self, sources: Sequence[Source], menu: Menu, name: str) -> None:
        self.sources, self._menu, self._name = tuple(sources), menu, name
        self.cheap = all(one.cheap for one in sources)
        self.exhaustive = any(one.exhaustive for one in sources)
        self.needs_env = any(one.needs_env for one in sources)

    @property
    def name(self) -> str:
        return self._name

    @property
    def guarantee(self) -> str:  # type: ignore[override]
        return " Other evidence: ".join(dict.fromkeys(one.guarantee for one in self.sources))

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        return np.asarray(np.max([self._risk(one, lanes, obs, actions) for one in self.sources], 0))

    def _risk(self, source: Source, lanes: Array, obs: Any, actions: Array) -> Array:
        menu = self._menu
        if source.cheap and not self.cheap and isinstance(menu, Listed):
            every = menu.values.reshape(1, -1, *menu.shape).repeat(len(lanes), axis=0)
            risk = np.take_along_axis(source.risk(lanes, obs, every), menu.options(actions), 1)
        else:
            risk = source.risk(lanes, obs, actions)
        if source.budgeted:
            return risk
        # Its small risks would pass alone, but would be vetoed here as risks above the least.
        return np.where((risk >= 0) & (risk <= 0.5), 0.0, risk)

    @property
    def has_costs(self) -> bool:
        return any(one.has_costs for one in self.sources)

    def cost(self, lanes: Array, obs: Any, actions: Array) -> Array | None:
        costs = [one.cost(lanes, obs, actions) for one in self.sources]
        known = [one for one in costs if one is not None]
        return np.sum(known, axis=0) if known else None

    def substitutes(self, lanes: Array, obs: Any, proposed: Array) -> Array | None:
        offers = (one.substitutes(lanes, obs, proposed) for one in self.sources)
        return next((one for one in offers if one is not None), None)

    def reason(self, lane: int, action: Any) -> str:
        return "; and as ".join(filter(None, (one.reason(lane, action) for one in self.sources)))

    def explainer(self, lane: int) -> Explainer | None:
        return self.sources[0].explainer(lane) if len(self.sources) == 1 else None

    def reset(self, lanes: Array, obs: Any) -> None:
        for one in self.sources:
            one.reset(lanes, obs)

    def observe(self, lanes: Array, transitions: Sequence[Transition], costs: Array) -> None:
        for one in self.sources:
            one.observe(lanes, transitions, costs)

    def learn_from(self, transitions: Sequence[Transition], costs: Array) -> None:
        for one in self.sources:
            one.learn_from(transitions, costs)

    def respect(self, allowed: Allowed | None) -> None:
        for one in self.sources:
            one.respect(allowed)

    def state(self) -> dict[str, Any]:
        each = enumerate(one.state() for one in self.sources)
        return {f"{place}/{key}": value for place, own in each for key, value in own.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for place, one in enumerate(self.sources):
            one.restore(beneath(f"{place}/", state))

    def deploy(self) -> None:
        for one in self.sources:
            one.deploy()


def parts(source: Source) -> list[Source]:
    """The plain sources that make up this one."""
    if not isinstance(source, Combined):
        return [source]
    return [part for one in source.sources for part in parts(one)]


def beneath(prefix: str, state: dict[str, Any]) -> dict[str, Any]:
    """The entries whose keys have this prefix, without it."""
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}
