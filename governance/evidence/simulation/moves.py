"""The actions that a trip may choose among."""

from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Candidates, Listed, Menu
from govgym.governance.evidence.legal import MaskReader
from govgym.governance.evidence.source import Allowed
from govgym.governance.observations import Observations

_SPREAD = 32


class Moves:
    """An action space, less what the user's law and the env's own mask forbid."""

    def __init__(self, menu: Menu, observations: Observations, masked: bool) -> None:
        """`masked` says that some lane's env has `action_masks()`."""
        self.menu, self._observations = menu, observations
        self._masked = masked
        self.allowed: Allowed | None = None
        rest = np.clip(0.0, menu.low, menu.high)
        # A bound this far out only says that there is none.
        self.low = np.where(menu.low > -1e9, menu.low, rest - 1)
        self.high = np.where(menu.high < 1e9, menu.high, rest + 1)
        if menu.fixed:
            flat = menu.values[0, np.argsort(np.arange(len(menu)) != menu.idle, kind="stable")]
        else:
            shares = np.random.default_rng(0).integers(3, size=(4 * _SPREAD, len(rest))) / 2
            shares = np.vstack([np.zeros_like(rest), np.ones_like(rest), shares])
            firsts = np.sort(np.unique(shares, axis=0, return_index=True)[1])[:_SPREAD]
            inner = np.random.default_rng(1).random((_SPREAD - len(firsts), len(rest)))
            shares = np.vstack([shares[firsts], inner])
            flat = self._fitted(self.low + shares * (self.high - self.low))
        self._flat = flat
        self.spread = [menu.unflat(one) for one in flat]
        """Every action, the idle one first; or for a `Box`, some from all over it."""

    def action(self, point: Array) -> Any:
        """The action nearest to a flat point, for a space that is not listed."""
        return self._fitted(point).reshape(self.menu.shape)

    def restored(self, saved: Any) -> Any:
        """An action from its form in JSON."""
        return self.menu.unflat(np.asarray(saved, self.menu.values.dtype))

    def random(self, draws: np.random.Generator) -> Any:
        if self.menu.fixed:
            return self.spread[draws.integers(len(self.spread))]
        return self.action(draws.uniform(self.low, self.high))

    def permits(self, env: Any, lane: int | None, obs: Any, action: Any) -> bool:
        """With no lane, only the env's mask is asked."""
        if not self._masked and (self.allowed is None or lane is None):
            return True
        return bool(self._permitted(env, lane, obs, np.reshape(action, (1, -1)))[0])

    def nearest_permitted(self, env: Any, lane: int, obs: Any, action: Any) -> Any:
        """The action itself if it may run, else the nearest that may, else None."""
        if self.permits(env, lane, obs, action):
            return action
        flat, others = np.reshape(action, -1).astype(np.float64), self._flat
        if not self.menu.fixed:
            others = np.vstack([others, self._fitted((others + flat) / 2)])
        others = others[self._permitted(env, lane, obs, others)]
        if not len(others):
            return None
        return self.menu.unflat(others[np.square(others - flat).sum(axis=1).argmin()])

    def _permitted(self, env: Any, lane: int | None, obs: Any, flat: Array) -> Array:
        permitted = np.ones(len(flat), np.bool_)
        if self.allowed is not None and lane is not None:
            actions = flat.reshape(1, len(flat), *self.menu.shape)
            permitted &= self.allowed(lane, self._observations.stack([obs]), actions)[0]
        mask = MaskReader(env).read() if self._masked else None
        if mask is not None and isinstance(self.menu, Listed):
            permitted &= self.menu.unmask(mask)[self.menu.options(flat[None])[0]]
        return permitted

    def _fitted(self, points: Array) -> Array:
        assert isinstance(self.menu, Candidates)
        return self.menu.fitted(points).astype(self.menu.values.dtype)
