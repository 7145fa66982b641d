"""The actions that the env itself rules out, through methods `action_masks()`."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorActionWrapper, VectorEnv

from govgym.envs.compiled import Array
from govgym.governance.actions import Listed, Menu
from govgym.governance.evidence.access import Access, layers
from govgym.governance.evidence.access.lanes import ForeignLane, inner_of
from govgym.governance.evidence.access.trial import StandIn, twins, unobserved
from govgym.governance.harm import GovernanceError

LABEL = "the env's own action mask"
METHOD = "action_masks"


class MaskReader:
    """Stands beside one env, and combines the masks of all its layers."""

    def __init__(self, env: Any) -> None:
        self._masks: list[tuple[Any, Array | None]] = []
        """Each layer that has one, and which of its actions each of the agent's becomes."""
        becomes = None
        while env is not None:
            if _defines_mask(env) or (isinstance(env, ForeignLane) and hasattr(env, METHOD)):
                self._masks.append((env, becomes))
            if isinstance(env, gym.Wrapper) and _changes_actions(env):
                if (inner := _translation(env)) is not None:
                    becomes = inner if becomes is None else inner[becomes]
                elif env.action_space != env.env.action_space:
                    break
            env = inner_of(env)

    def has_any(self) -> bool:
        return bool(self._masks)

    def read(self) -> Array | None:
        legal = None
        for layer, becomes in self._masks:
            mask = _meant(getattr(layer, METHOD)())
            mask = mask if becomes is None else mask[becomes]
            legal = mask if legal is None else legal & mask
        return legal


class LegalActions:
    """Each reader gives the masks of all lanes, in MaskablePPO's form."""

    def __init__(self, access: Access, menu: Menu) -> None:
        self._lanes, self._menu, self._asking = access.lanes, menu, False
        self.readers: list[Callable[[], Any]] = [
            layer.action_masks
            for layer in access.outer
            if _defines_mask(layer) and _lane_space(layer) == menu.space
        ]
        self._ask = access.place(MaskReader)
        self.in_lanes = any(self._ask("has_any"))
        """Whether any of the lanes' own envs has a mask."""
        if self.in_lanes:
            self.readers.append(self._of_lanes)

    def now(self) -> Array:
        """For listed actions, [lanes, options]; for others, [lanes, values of all axes]."""
        menu = self._menu
        sizes = [len(menu)] if isinstance(menu, Listed) else (menu.high - menu.low + 1).tolist()
        legal = np.ones((self._lanes, sum(sizes)), np.bool_)
        # A mask outside the governed env may be made from the governed env's own.
        if self._asking:
            return legal
        self._asking = True
        try:
            for read in self.readers:
                masks = _meant(np.reshape(read(), (len(legal), -1)))
                if isinstance(menu, Listed) and (masks.shape != legal.shape or len(menu.axes) > 1):
                    masks = np.array([*map(menu.unmask, masks)])
                legal &= masks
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

    def look_outside(self, governed: Any) -> None:
        """Respect the masks of wrappers around the governed env too.

        A wrapper is not told what wraps it, but in a reset those that do are its callers.
        """
        frame, inner = inspect.currentframe(), governed
        while frame is not None:
            caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
            if hasattr(caller, "__dict__") and caller is not governed and inner_of(caller) is inner:
                if _changes_actions(caller):
                    break
                if _defines_mask(caller) and (mask := getattr(caller, METHOD)) not in self.readers:
                    self.readers.append(mask)
                inner = caller
            frame = frame.f_back

    def _of_lanes(self) -> Any:
        masks = self._ask("read")
        some = next(mask for mask in masks if mask is not None)
        return [np.ones_like(some) if mask is None else mask for mask in masks]


def _meant(mask: Any) -> Array:
    """A mask that allows nothing says nothing, as for MaskablePPO."""
    flags = np.asarray(mask) != 0
    return np.asarray(flags | ~flags.any(axis=-1, keepdims=True))


def _defines_mask(layer: Any) -> bool:
    # An SB3 wrapper would pass `hasattr` on to what it wraps.
    return callable(vars(layer).get(METHOD, getattr(type(layer), METHOD, None)))


def _lane_space(layer: Any) -> Any:
    return layer.single_action_space if isinstance(layer, VectorEnv) else layer.action_space


def _changes_actions(layer: Any) -> bool:
    reshapes = layer.action_space != inner_of(layer).action_space
    return bool(reshapes or isinstance(layer, gym.ActionWrapper | VectorActionWrapper))


def _translation(layer: Any) -> Array | None:
    """The inner option for each outer one, if the wrapper always turns it into the same."""
    outer, inner = layer.action_space, layer.env.action_space
    if not (isinstance(outer, Discrete) and isinstance(inner, Discrete)):
        return None
    actions = range(int(outer.start), int(outer.start + outer.n))
    try:
        with unobserved():
            (twin,) = twins([layer], StandIn(layer.env, ()))
            tries = np.array([[twin.action(action) for action in actions] for _ in range(32)])
    except Exception:
        return None
    return tries[0] - inner.start if (tries == tries[0]).all() else None


def is_governed(env: Any) -> bool:
    """Whether a governed wrapper is among its layers."""
    return any("_governor" in vars(layer) for layer in layers(env))
