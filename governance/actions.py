"""The options that the Speaker chooses among, for each kind of action space.

An option is a column. `values` holds each option as a flat action: [1 or lanes, options, numbers].
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.envs.compiled import Array, interpreted, specialise
from govgym.governance.kernels import placing
from govgym.governance.kernels.state import MAX_BUDGET, NOBODY
from govgym.governance.strict import closest, fold

MAX_COMBINATIONS = 4096
# The columns of a space that is too large to list, in the order in which they are heard.
OFFERS = range(MAX_BUDGET, MAX_BUDGET + 16)
PATH = range(OFFERS.stop, OFFERS.stop + 20)
PROBES = range(PATH.stop, PATH.stop + 16)
FOUND = range(PROBES.stop, PROBES.stop + 4)
_COMPILED = {*map(np.dtype, ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4"))}


class Menu(ABC):
    """Translates between the env's actions and options. `lanes` is None for a single env."""

    fixed: bool
    """Whether an option means the same action on every step, the one in `values`."""
    values: Array
    idle = NOBODY
    axes: tuple[int, ...] = ()
    """The number of values of each component, if the options are all their combinations."""

    def __init__(self, space: spaces.Space[Any], lanes: int | None, names: Sequence[str]) -> None:
        self.space, self.names = space, tuple(names)
        self.shape = space.shape or ()
        self.low, self.high = limits(space)
        self._leading = () if lanes is None else (lanes,)
        self._lanes = np.arange(lanes or 1)

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def enter(self, actions: Any, proposals: Array) -> Array:
        """Put the env's form of one action a lane in the first row of `proposals`; give values."""
        ranked = self.checked(actions, self._leading).reshape(proposals.shape[1], 1, -1)
        return self.enter_ranked(ranked, proposals)

    @abstractmethod
    def enter_ranked(self, ranked: Array, proposals: Array) -> Array:
        """The same for checked, flat actions: [lanes, rank, numbers]."""

    def pick(self, values: Array, options: Array) -> Any:
        """An option for each lane, as the env takes them."""
        if not self._leading:
            return self.unflat(values[0, options.item()])
        if len(values) > 1:
            places = self._lanes * values.shape[1] + options
            return values.reshape(-1, *self.shape).take(places, axis=0)
        # A lane that only resets may have proposed anything.
        return values[0].take(options, axis=0, mode="clip").reshape(-1, *self.shape)

    def checked(self, actions: Any, leading: tuple[int, ...] | None) -> Array:
        """The actions as an array of shape `leading` + the space's. It may be the caller's own."""
        try:
            array = np.asarray(actions)
        except ValueError:
            raise self.refusal(actions) from None
        if leading is not None and array.shape != (*leading, *self.shape):
            if not leading:
                raise self.refusal(actions)
            wanted = (*leading, *self.shape)
            raise ValueError(f"Expected actions of shape {wanted}, but got {array.shape}.")
        kind = array.dtype.kind
        if kind not in "iubf" or (kind == "f" and not self._takes_floats(array)):
            raise self.refusal(actions)
        return array

    def _takes_floats(self, array: Array) -> bool:
        if not all_finite(array):
            return False
        # SB3 gives MultiBinary actions as floats.
        return self.values.dtype.kind == "f" or bool((array == np.round(array)).all())

    def unflat(self, flat: Array) -> Any:
        """One flat action, as the env takes it."""
        return flat.copy() if len(self.shape) == 1 else flat.reshape(self.shape).copy()

    def each(self, values: Array, row: int) -> list[Any]:
        """The flat actions in one row of [n, k, numbers], as the env takes them."""
        return [self.unflat(values[row, column]) for column in range(values.shape[1])]

    def action(self, lane: int, option: int) -> Any:
        """One option of a fixed menu, as the env takes it."""
        return self.unflat(self.values[0, option])

    def plain(self, flat: Array) -> Any:
        """One flat action as JSON."""
        return flat.reshape(self.shape).tolist()

    def describe(self, flat: Array, option: int) -> str:
        shown = self.plain(flat.astype(np.float64).round(4) if flat.dtype.kind == "f" else flat)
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

    def matching(self, action: Any, values: Array) -> Array:
        """Which of the values are this action."""
        return np.asarray((values == self.flat(action)).all(axis=-1))

    def _within(self, flat: Array) -> Array:
        return np.asarray((self.low <= flat) & (flat <= self.high))

    def refusal(self, action: object) -> ValueError:
        return ValueError(f"Action {action!r} is not in {self.space}.")


class Listed(Menu):
    """Every action of a finite space, in row-major order."""

    fixed = True

    def __init__(self, space: spaces.Space[Any], lanes: int | None, names: Sequence[str]) -> None:
        super().__init__(space, lanes, names)
        self.axes = tuple((self.high - self.low + 1).tolist())
        grid = np.indices(self.axes).reshape(len(self.axes), -1).T + self.low
        self.values = grid[None].astype(space.dtype)
        if self.names and len(self.names) != len(self):
            raise ValueError(f"Got {len(self.names)} action_names for {len(self)} actions.")

    def enter_ranked(self, ranked: Array, proposals: Array) -> Array:
        proposals[: ranked.shape[1]] = self.options(ranked).T
        return self.values

    def options(self, actions: Array) -> Array:
        """The option of each action, [n, k, ...] to [n, k]; NOBODY for one outside the space."""
        flat = actions.reshape(*actions.shape[:2], -1).astype(np.int64)
        options = np.ravel_multi_index(tuple((flat - self.low).T), self.axes, mode="clip").T
        return np.where(self._within(flat).all(axis=2), options, NOBODY)

    def masks(self, possible: Array) -> Array:
        """[lanes, options] as MaskablePPO takes it: a flag for each value of each axis."""
        if len(self.axes) == 1:
            return possible
        joint, every = possible.reshape(-1, *self.axes), range(1, len(self.axes) + 1)
        return np.hstack([joint.any(tuple(a for a in every if a != axis)) for axis in every])

    def unmask(self, mask: Array) -> Array:
        """[options] from a flag for each action, or for each value of each axis."""
        if mask.shape == self.axes:
            return np.asarray(mask.reshape(-1) != 0)
        if mask.shape != (sum(self.axes),):
            raise ValueError(f"it must return booleans of shape {self.axes}, not {mask.shape}")
        parts = np.split(mask != 0, np.cumsum(self.axes)[:-1])
        return np.asarray(np.all(np.meshgrid(*parts, indexing="ij"), axis=0).reshape(-1))


class Numbered(Listed):
    """A `Discrete` space, whose options are its actions less an offset."""

    def __init__(
        self, space: "spaces.Discrete[Any]", lanes: int | None, names: Sequence[str]
    ) -> None:
        super().__init__(space, lanes, names)
        self.start = int(space.start)

    def enter(self, actions: Any, proposals: Array) -> Array:
        if self._leading:
            actions = self.checked(actions, self._leading)
            proposals[0] = actions.astype(np.int64) - self.start if self.start else actions
            return self.values
        try:
            proposals[0, 0] = operator.index(actions) - self.start
        except TypeError:
            return super().enter(actions, proposals)
        except OverflowError:
            raise self.refusal(actions) from None
        return self.values

    def pick(self, values: Array, options: Array) -> Any:
        if not self._leading:
            return options.item() + self.start
        return (options + self.start if self.start else options).astype(values.dtype)

    def options(self, actions: Array) -> Array:
        options = actions.reshape(actions.shape[:2]).astype(np.int64) - self.start
        return np.where((options >= 0) & (options < len(self)), options, NOBODY)

    def unflat(self, flat: Array) -> Any:
        return flat.item()

    def each(self, values: Array, row: int) -> list[Any]:
        return values[row, :, 0].tolist()  # type: ignore[no-any-return]


class Candidates(Menu):
    """For a space too large to list: the proposals, then substitutes that are found each step."""

    fixed = False
    idle = PATH[-1]

    def __init__(self, space: spaces.Space[Any], lanes: int | None, fallback: Any) -> None:
        super().__init__(space, lanes, ())
        self.values = np.zeros((1, FOUND.stop, len(self.low)), space.dtype)
        if fallback is None:
            fallback = np.clip(0, self.low, self.high)
        self._fallback = fallback if callable(fallback) else self.flat(fallback)
        self._bounds = np.array([self.low, self.high])
        self._is_box = isinstance(space, spaces.Box)
        self._is_whole = self.values.dtype.kind != "f"
        self._size = (len(self._lanes), *self.values.shape[1:])
        self._usual = (*self._leading, *self.shape), self.values.dtype
        self._is_compiled = self.values.dtype in _COMPILED

    def enter(self, actions: Any, proposals: Array) -> Array:
        if type(actions) is np.ndarray and (actions.shape, actions.dtype) == self._usual:
            return self.enter_ranked(actions.reshape(len(self._lanes), 1, -1), proposals)
        return super().enter(actions, proposals)

    def enter_ranked(self, ranked: Array, proposals: Array) -> Array:
        """Each step gets values of its own, so a later question cannot change its record."""
        values = np.zeros(self._size, self.values.dtype)
        # An env clips a `Box` action itself, so the clipped one is what must be judged.
        is_outside = self._is_whole and not (self._is_box or self._within(ranked).all())
        if is_outside or not self._place(values, self._lanes, 0, ranked):
            raise self.refusal(ranked.squeeze())
        for rank in range(ranked.shape[1]):
            proposals[rank] = rank
        return values

    def desk(self) -> tuple[Array, Array, Callable[[], bool]] | None:
        """For a single env's floats: values to reuse, room for an action, and a call to enter it.

        The call is false, and changes nothing, if the action is not finite.
        """
        if self._is_whole or not self._is_compiled:
            return None
        values, points = np.zeros(self._size, self.values.dtype), np.zeros((1, 1, len(self.low)))
        arguments = values, self._lanes, 0, points, self._bounds, False
        enter = partial(specialise(placing.place, *arguments), *arguments)
        return values, points.reshape(self.shape), enter

    def place(self, values: Array, lanes: Array, points: Array, columns: range) -> range:
        """Put the nearest actions to flat points, [n, k, numbers], in the first such columns."""
        self._place(values, lanes, columns.start, points[:, : len(columns)])
        return columns[: points.shape[1]]

    def fitted(self, points: Array) -> Array:
        """The nearest actions to flat points."""
        points = np.minimum(np.maximum(points, self.low), self.high)
        return np.asarray(np.round(points) if self._is_whole else points, self.values.dtype)

    def fallback(self, obs: Any) -> Array:
        """The user's fallback in this state, flattened and brought within the space."""
        if not callable(self._fallback):
            return np.asarray(self._fallback)
        try:
            action = self.checked(self._fallback(obs), None).reshape(self.values.shape[2])
        except Exception as error:
            message = f"fallback must give an action of shape {self.shape}: {error!r}"
            raise ValueError(message) from error
        return self.fitted(action)

    def lay_path(self, values: Array, lanes: Array, each_of: Callable[[Array], list[Any]]) -> None:
        """Fill the columns of `PATH`, given a way to get the lanes' observations."""
        if callable(self._fallback):
            ends = np.array([*map(self.fallback, each_of(lanes))])
        else:
            ends = self._fallback[None]
        lay = placing.lay_path if self._is_compiled else interpreted(placing.lay_path)
        lay(values, lanes, PATH.start, len(PATH), ends, self._bounds, self._is_whole)

    def _place(self, values: Array, lanes: Array, first: int, points: Array) -> bool:
        if points.dtype not in _COMPILED:
            points = points.astype(np.float64)
        place = placing.place if self._is_compiled else interpreted(placing.place)
        whole = self._is_whole and points.dtype.kind == "f"
        return place(values, lanes, first, points, self._bounds, whole)


def all_finite(array: Array) -> bool:
    """As `np.isfinite(array).all()`, in half its time on a few numbers."""
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def limits(space: spaces.Space[Any]) -> tuple[Array, Array]:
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


def menu_for(
    space: spaces.Space[Any], lanes: int | None, names: Sequence[str] = (), fallback: Any = None
) -> Menu:
    """`fallback` is the idle action: a value, a name, or for candidates a function of the obs."""
    low, high = limits(space)
    menu: Menu
    if isinstance(space, spaces.Discrete):
        if space.n > 2**20:
            raise ValueError(f"Cannot govern {space}: the limit is {2**20:,} actions.")
        menu = Numbered(space, lanes, names)
    elif isinstance(space, spaces.Box) or math.prod((high - low + 1).tolist()) > MAX_COMBINATIONS:
        return Candidates(space, lanes, fallback)
    else:
        menu = Listed(space, lanes, names)
    if callable(fallback):
        raise TypeError(f"For {space}, fallback is one action; use `rule` to depend on the state.")
    if fallback is not None:
        menu.idle = int(menu.matching(fallback, menu.values).argmax())
    return menu
