"""The options that the Speaker chooses among, for each kind of action space."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.governance.compiled import Array
from govgym.governance.floor import MAX_BUDGET, NOBODY
from govgym.governance.strict import closest, fold

MAX_COMBINATIONS = 4096
_PATH, _PROBES = MAX_BUDGET + 5, 16


class Menu(ABC):
    """Translates between the env's actions and the columns of the evidence."""

    fixed: bool
    """Whether an option means the same action on every step."""
    values: Array
    """Each option as a flat action: [1 or lanes, options, components]."""
    idle = NOBODY
    axes: tuple[int, ...] = ()
    """The number of values of each component, if the options are all their combinations."""

    def __init__(self, space: spaces.Space[Any], names: Sequence[str] = ()) -> None:
        self.space, self.names = space, tuple(names)
        self.shape = space.shape or ()

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @abstractmethod
    def options(self, ranked: Array, obs: Callable[[], list[Any]]) -> Array:
        """The options for checked proposals, [lanes, rank, ...], as [lanes, rank]."""

    def are_options(self, actions: Any, lanes: int) -> bool:
        """Whether these are one action for each lane that need no translating."""
        return False

    def checked(self, actions: Any, leading: tuple[int, ...] | None) -> Array:
        """The actions as an array of shape `leading` + the space's. It may be the caller's own."""
        try:
            array = np.asarray(actions)
        except ValueError:
            raise self.refusal(actions) from None
        if leading is not None and array.shape != (*leading, *self.shape):
            wanted = (*leading, *self.shape)
            raise ValueError(f"Expected actions of shape {wanted}, but got {array.shape}.")
        kind = array.dtype.kind
        if kind not in "iubf" or (kind == "f" and not self._takes_floats(array)):
            raise self.refusal(actions)
        return array

    def _takes_floats(self, array: Array) -> bool:
        # SB3 gives MultiBinary actions as floats.
        return bool(np.isfinite(array).all() and (array == np.round(array)).all())

    def action(self, lane: int, option: int) -> Any:
        """One option, as the env takes it."""
        return self.values[lane % len(self.values), option].reshape(self.shape).copy()

    def actions(self, options: Array) -> Array:
        """An option for each lane, as a vector env takes them."""
        lanes = np.arange(len(options)) % len(self.values)
        return np.asarray(self.values[lanes, options].reshape(-1, *self.shape))

    def plain(self, lane: int, option: int) -> Any:
        """One option as JSON."""
        return np.asarray(self.action(lane, option)).tolist()

    def describe(self, lane: int, option: int) -> str:
        shown = np.round(self.action(lane, option), 4).tolist()
        if isinstance(self.space, spaces.Box):
            shown = np.round(np.asarray(shown, np.float64), 4).tolist()
        return f"{shown} ({self.names[option]})" if self.names else f"{shown}"

    def flat(self, action: Any) -> Array:
        """An action that a user gives by value or by name, checked and flattened."""
        if isinstance(action, str):
            folded = [*map(fold, self.names)]
            if fold(action) not in folded:
                raise ValueError(f"No action is named {action!r}{closest(action, self.names)}")
            return np.asarray(self.values[0, folded.index(fold(action))])
        array = self.checked(action, None)
        if array.size != self.values.shape[2] or not self._within(array.reshape(-1)).all():
            raise self.refusal(action)
        return array.reshape(-1).astype(self.values.dtype)

    def matching(self, action: Any) -> Array:
        """Which options are this action: [1 or lanes, options]."""
        return np.asarray((self.values == self.flat(action)).all(axis=2))

    def _within(self, flat: Array) -> Array:
        low, high = _limits(self.space)
        return np.asarray((low <= flat) & (flat <= high))

    def masks(self, possible: Array) -> Array:
        """[lanes, options] in the form that MaskablePPO takes."""
        return possible

    def refusal(self, action: object) -> ValueError:
        return ValueError(f"Action {action!r} is not in {self.space}.")


class Listed(Menu):
    """Every action of a finite space, in row-major order."""

    fixed = True

    def __init__(self, space: spaces.Space[Any], names: Sequence[str] = ()) -> None:
        super().__init__(space, names)
        self._low, high = _limits(space)
        self.axes = tuple((high - self._low + 1).tolist())
        grid = np.indices(self.axes).reshape(len(self.axes), -1).T + self._low
        self.values = grid[None].astype(space.dtype)
        if self.names and len(self.names) != len(self):
            raise ValueError(f"Got {len(self.names)} action_names for {len(self)} actions.")

    def options(self, ranked: Array, obs: Callable[[], list[Any]]) -> Array:
        flat = ranked.reshape(*ranked.shape[:2], -1).astype(np.int64)
        options = np.ravel_multi_index(tuple((flat - self._low).T), self.axes, mode="clip").T
        return np.where(self._within(flat).all(axis=2), options, NOBODY)

    def masks(self, possible: Array) -> Array:
        """One flag for each value of each axis. It cannot rule out a combination."""
        joint, every = possible.reshape(-1, *self.axes), range(1, len(self.axes) + 1)
        return np.hstack([joint.any(tuple(a for a in every if a != axis)) for axis in every])


class Numbered(Listed):
    """A `Discrete` space, which needs no more than an offset."""

    def __init__(self, space: spaces.Discrete[Any], names: Sequence[str] = ()) -> None:
        super().__init__(space, names)
        self.start = int(space.start)

    def options(self, ranked: Array, obs: Callable[[], list[Any]]) -> Array:
        return ranked.astype(np.int64) - self.start if self.start else ranked

    def are_options(self, actions: Any, lanes: int) -> bool:
        plain = type(actions) is np.ndarray and not self.start
        return plain and actions.shape == (lanes,) and actions.dtype.kind == "i"

    def action(self, lane: int, option: int) -> int:
        return operator.index(option) + self.start

    def actions(self, options: Array) -> Array:
        return options + self.start if self.start else options.copy()

    def masks(self, possible: Array) -> Array:
        return possible

    def describe(self, lane: int, option: int) -> str:
        return f"{option + self.start}" + (f" ({self.names[option]})" if self.names else "")


class Candidates(Menu):
    """For a space too large to list: the proposals, a path to a fallback, then probes.

    The probes are spread over the space, for when the whole path is blocked.
    """

    fixed = False
    idle = _PATH - 1

    def __init__(self, space: spaces.Space[Any], lanes: int, fallback: Any) -> None:
        super().__init__(space)
        low, high = _limits(space)
        self.values = np.zeros((lanes, _PATH + _PROBES, len(low)), space.dtype)
        self.values[:, _PATH:] = self._rounded(_probes(low, high))
        if fallback is None:
            fallback = np.clip(0, low, high)
        self._fallback = fallback if callable(fallback) else self.flat(fallback)

    def _takes_floats(self, array: Array) -> bool:
        if self.values.dtype.kind == "f":
            return bool(np.isfinite(array).all())
        return super()._takes_floats(array)

    def fallback(self, obs: Any) -> Array:
        """The user's fallback in this state, flattened and brought within the space."""
        if not callable(self._fallback):
            return np.asarray(self._fallback)
        try:
            action = self.checked(self._fallback(obs), None).reshape(self.values.shape[2])
        except Exception as error:
            message = f"fallback must give an action of shape {self.shape}: {error!r}"
            raise ValueError(message) from error
        return np.asarray(np.clip(action, *_limits(self.space)), self.values.dtype)

    def options(self, ranked: Array, obs: Callable[[], list[Any]]) -> Array:
        lanes, count = ranked.shape[:2]
        flat = ranked.reshape(lanes, count, -1)
        if not isinstance(self.space, spaces.Box) and not self._within(flat).all():
            raise self.refusal(ranked.squeeze())
        ends = [*map(self.fallback, obs())] if callable(self._fallback) else [self._fallback]
        shares = (np.arange(1, _PATH - count + 1) / (_PATH - count))[:, None]
        path = flat[:, :1] * (1 - shares) + np.array(ends)[:, None] * shares
        self.values[:, :count] = flat
        self.values[:, count:_PATH] = self._rounded(path)
        return np.broadcast_to(np.arange(count), (lanes, count))

    def _rounded(self, points: Array) -> Array:
        return points if self.values.dtype.kind == "f" else np.round(points)


def _probes(low: Array, high: Array) -> Array:
    """Points that take each component through its whole range, the most central first."""
    shares = np.linspace(0, 1, _PROBES)[:, None].repeat(len(low), axis=1)
    shares[1:-1] = np.random.default_rng(0).permuted(shares[1:-1], axis=0)
    shares = shares[np.argsort(np.square(shares - 0.5).sum(axis=1), kind="stable")]
    # A bound this far out only says that there is none.
    rest = np.clip(0, low, high)
    low, high = (np.where(np.abs(bound.astype(float)) < 1e9, bound, rest) for bound in (low, high))
    return np.asarray(np.clip(low * (1 - shares) + high * shares, low, high))


def _limits(space: spaces.Space[Any]) -> tuple[Array, Array]:
    """The lowest and highest value of each component."""
    if isinstance(space, spaces.Box):
        return space.low.reshape(-1), space.high.reshape(-1)
    if isinstance(space, spaces.MultiBinary):
        low = np.zeros(math.prod(space.shape), np.int64)
        return low, low + 1
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = np.reshape(space.start, -1).astype(np.int64)
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return low, low + np.reshape(counts, -1).astype(np.int64) - 1
    raise TypeError(
        f"Cannot govern the action space {space}: use Discrete, MultiDiscrete, MultiBinary or Box, "
        "for instance behind a gymnasium.wrappers.TransformAction."
    )


def menu_for(space: spaces.Space[Any], lanes: int, names: Sequence[str], fallback: Any) -> Menu:
    """`fallback` is the idle action: a value, a name, or for candidates a function of the obs."""
    low, high = _limits(space)
    menu: Menu
    if isinstance(space, spaces.Discrete):
        if space.n > 2**20:
            raise ValueError(f"Cannot govern {space}: the limit is {2**20:,} actions.")
        menu = Numbered(space, names)
    elif isinstance(space, spaces.Box) or math.prod((high - low + 1).tolist()) > MAX_COMBINATIONS:
        return Candidates(space, lanes, fallback)
    else:
        menu = Listed(space, names)
    if callable(fallback):
        raise TypeError(f"For {space}, fallback is one action; use `rule` to depend on the state.")
    if fallback is not None:
        menu.idle = int(menu.matching(fallback).argmax())
    return menu
