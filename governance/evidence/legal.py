"""The actions that the env itself rules out, through a method `action_masks()`."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Listed, Menu
from govgym.governance.evidence.access import Access, layers
from govgym.governance.evidence.access.lanes import owner
from govgym.governance.harm import GovernanceError

LABEL = "the env's own action mask"
METHOD = "action_masks"


class LegalActions:
    """Each reader gives the masks of all lanes, in MaskablePPO's form."""

    def __init__(self, access: Access, menu: Menu) -> None:
        self._access, self._menu, self._asking = access, menu, False
        self.readers: list[Callable[[], Any]] = [
            layer.action_masks
            for layer in access.outer
            if _defines_mask(layer) and _lane_space(layer) == menu.space
        ]
        fitting = access.each(_has_mask, menu.space)
        self.in_lanes = bool(fitting) and all(fitting)
        """Whether the lanes' own envs have masks."""
        if self.in_lanes:
            self.readers.append(self._of_lanes)

    def now(self) -> Array:
        """For listed actions, [lanes, options]; for others, [lanes, values of all axes]."""
        menu = self._menu
        sizes = [len(menu)] if isinstance(menu, Listed) else (menu.high - menu.low + 1).tolist()
        legal = np.ones((self._access.lanes, sum(sizes)), np.bool_)
        # A mask outside the governed env may be made from the governed env's own.
        if self._asking:
            return legal
        self._asking = True
        try:
            for read in self.readers:
                masks = np.reshape(read(), (len(legal), -1)) != 0
                if isinstance(menu, Listed) and (masks.shape != legal.shape or len(menu.axes) > 1):
                    masks = np.array([*map(menu.unmask, masks)])
                # A mask that allows nothing says nothing, as for MaskablePPO.
                legal &= masks | ~masks.any(axis=1, keepdims=True)
        except Exception as error:
            raise GovernanceError(f"The env's {METHOD}() failed: {error!r}") from error
        finally:
            self._asking = False
        return legal

    def nearest(self, lanes: Array, points: Array) -> Array:
        """For actions too many to list, [n, k, axes]: each with its axes at legal values."""
        low, nearest = self._menu.low, points.copy()
        ends = np.cumsum(self._menu.high - low + 1)[:-1]
        for axis, legal in enumerate(np.split(self.now()[lanes], ends, axis=1)):
            values = np.arange(legal.shape[1]) + low[axis]
            distances = np.abs(points[:, :, axis, None] - values)
            distances = np.where(legal[:, None], distances, distances + len(values))
            nearest[:, :, axis] = values[distances.argmin(axis=2)]
        return nearest

    def look_outside(self, governed: gym.Env[Any, Any]) -> None:
        """Respect the masks of wrappers around the governed env too.

        A wrapper is not told what wraps it, but in a reset those that do are its callers.
        """
        frame, inner = inspect.currentframe(), governed
        while frame is not None:
            caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
            if isinstance(caller, gym.Wrapper) and caller.env is inner:
                if isinstance(caller, gym.ActionWrapper) or caller.action_space != self._menu.space:
                    break
                mask: Any = getattr(caller, METHOD, None)
                if mask is not None and mask not in self.readers:
                    self.readers.append(mask)
                inner = caller
            frame = frame.f_back

    def _of_lanes(self) -> Any:
        return self._access.call(METHOD)


def _defines_mask(layer: Any) -> bool:
    # An SB3 wrapper would pass `hasattr` on to what it wraps.
    return METHOD in vars(layer) or hasattr(type(layer), METHOD)


def _lane_space(layer: Any) -> Any:
    return (
        layer.single_action_space if isinstance(layer, gym.vector.VectorEnv) else layer.action_space
    )


def _has_mask(env: Any, space: gym.Space[Any]) -> bool:
    holder = owner(env, METHOD)
    if holder is None or not callable(getattr(holder, METHOD)):
        return False
    return not isinstance(holder, gym.Env) or holder.action_space == space


def is_governed(env: Any) -> bool:
    """Whether a governed wrapper is among its layers."""
    return any("_governor" in vars(layer) for layer in layers(env))
