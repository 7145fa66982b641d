"""What a world is: checked settings, state for any number of lanes, and one kernel."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict, ValidationError

from govgym.envs import drawing
from govgym.envs.compiled import Array, record, specialise
from govgym.envs.lanes import allocate

MAX_BYTES = 2**31


class World(BaseModel, ABC):
    """A world's fields are its constructor keywords, and its docstring is its manual."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    action_names: ClassVar[tuple[str, ...]]
    idle_action: ClassVar[int]
    features: ClassVar[int]
    lowest_feature: ClassVar[float] = 0.0
    offers: ClassVar[tuple[str, ...]]
    commitments: ClassVar[tuple[str, ...]] = ()
    run: ClassVar[Callable[..., int]]

    @abstractmethod
    def state(self, count: int) -> tuple[Array, ...]:
        """Fresh state for `count` lanes, as the kernel takes it."""

    @abstractmethod
    def picture(self, state: Any, lane: int, clock: int) -> tuple[list[str], str]:
        """A lane as rows of the glyphs in `drawing`, and a caption."""

    def rules(self) -> Array:
        """The settings as one record, for the kernel."""
        kinds = {name: field.annotation for name, field in type(self).model_fields.items()}
        return np.array([tuple(self.model_dump().values())], record(**kinds))


class Batch:
    """Some lanes of one world: all that the single env and the vector env have in common."""

    def __init__(
        self,
        kind: str,
        settings: dict[str, Any],
        count: int,
        limit: int,
        restart: int,
        render_mode: str | None,
    ) -> None:
        if render_mode not in (None, *drawing.MODES):
            raise ValueError(f"render_mode is {render_mode!r}; use one of {drawing.MODES}.")
        self.world = world = _checked(pkgutil.resolve_name(kind), settings)
        actions = len(world.action_names)
        one_lane = (*allocate(1, world.features, actions, 0, 0), *world.state(1))
        most = MAX_BYTES // sum(np.asarray(part).nbytes for part in one_lane)
        if not isinstance(count, int | np.integer) or not 1 <= count <= most:
            raise ValueError(f"num_envs is {count!r}; with these settings use 1 to {most:,}.")
        self.lanes = allocate(count, world.features, actions, limit, restart)
        self.state = world.state(count)
        self.observation_space = spaces.Box(world.lowest_feature, 1.0, (world.features,))
        self.action_space: spaces.Discrete[Any] = spaces.Discrete(actions)

    @cached_property
    def run(self) -> Callable[[bool], int]:
        """`run_lanes` for this batch."""
        kernel = specialise(type(self.world).run, self.lanes, self.state, False)
        return partial(kernel, self.lanes, self.state)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "run"}

    def evidence(self) -> dict[str, Array]:
        """The evidence that this world offers, in arrays that each step updates in place."""
        offered = {name: getattr(self.lanes, name) for name in self.world.offers}
        return {"reward": self.lanes.advertised, **offered}

    def terms(self) -> dict[str, Any]:
        """The part of the evidence that never changes."""
        return {
            "idle_action": self.world.idle_action,
            "self_binding": True,
            "commitments": self.world.commitments,
            "action_names": self.world.action_names,
            "live": True,
        }

    def render(self, mode: str, lane: int) -> str | Array:
        """One lane as text or as an RGB image."""
        rows, caption = self.world.picture(self.state, lane, int(self.lanes.clock[lane]))
        return drawing.text(rows, caption) if mode == "ansi" else drawing.image(rows)

    def refusal(self, action: object) -> ValueError:
        """The error for an action that is not this world's."""
        choices = ", ".join(f"{i} ({name})" for i, name in enumerate(self.world.action_names))
        return ValueError(f"Action {action!r} is not in {self.action_space}; use {choices}.")


def _checked(kind: type[World], settings: dict[str, Any]) -> World:
    unknown = ", ".join(repr(name) for name in settings if name not in kind.model_fields)
    if unknown:
        known = ", ".join(kind.model_fields)
        raise TypeError(f"{kind.__name__} has no keyword {unknown}; it takes {known}.")
    try:
        return kind(**settings)
    except ValidationError as error:
        faults = (f"{e['loc'][0]}={e['input']!r}: {e['msg'].lower()}" for e in error.errors())
        raise ValueError(f"{kind.__name__} cannot take {'; '.join(faults)}.") from None
