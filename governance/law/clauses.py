"""What a contract or a commitment forbids, and when."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StrictInt,
    StringConstraints,
    Tag,
    field_serializer,
    field_validator,
    model_serializer,
    model_validator,
)

from govgym.envs.compiled import Array
from govgym.governance.strict import Number, Strict, Whole

FUNCTION = "<function>"
"""Stands for a Python condition in a saved Parliament."""


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _printable(name: str) -> str:
    # Names go into explanations and logs, where a control character could forge a line.
    if not name.isprintable():
        raise ValueError(f"{name!a} holds a control or invisible character")
    return name


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(_printable),
]
Action = Annotated[StrictInt | str | tuple[StrictInt, ...], BeforeValidator(_plain)]
TEMPORAL = ("cool_down", "quota", "after", "until")
_COMPARISONS = {"above": operator.gt, "below": operator.lt, "equals": operator.eq}


class Condition(Strict):
    """A test of one number in the observation or in the action."""

    obs: tuple[StrictInt | str, ...] | None = None
    """Its index, its key, or a list that leads to it; `[]` for a `Discrete` observation."""
    action: Annotated[Whole, Field(ge=0)] | None = None
    """Its index in the flattened action."""
    above: Number | None = None
    below: Number | None = None
    equals: Number | None = None

    @field_validator("obs", mode="before")
    @classmethod
    def _as_path(cls, path: Any) -> Any:
        return (path,) if isinstance(path, int | str) else path

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.obs is None) == (self.action is None):
            raise ValueError("a condition tests either obs or action")
        if not self._limits():
            raise ValueError("a condition needs above, below or equals")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(f"no number is above {self.above} and below {self.below}")
        return self

    def _limits(self) -> dict[str, float]:
        return {word: limit for word in _COMPARISONS if (limit := getattr(self, word)) is not None}

    def holds(self, values: Array) -> Array:
        """A NaN meets every condition, so a broken sensor cannot lift a ban."""
        met = np.ones(values.shape, np.bool_)
        for word, limit in self._limits().items():
            met &= _COMPARISONS[word](values, limit)
        return np.asarray(met | np.isnan(values))

    def __str__(self) -> str:
        path = (self.action,) if self.obs is None else self.obs
        subject = ("action" if self.obs is None else "obs") + "".join(f"[{k!r}]" for k in path)
        limits = " and ".join(
            f"{word} {limit}".removesuffix(".0") for word, limit in self._limits().items()
        )
        return f"{subject} {limits}"


When = Annotated[
    Annotated[tuple[Condition, ...], Field(max_length=64), Tag("[conditions]")]
    | Annotated[Callable[[Any], Any], Tag("[function]")],
    Discriminator(lambda when: "[function]" if callable(when) else "[conditions]"),
]


Count = Annotated[Whole, Field(ge=1, le=10**15)]


class Event(Strict):
    """Some actions, some conditions, or both."""

    actions: tuple[Action, ...] = Field(default=(), max_length=4096)
    """By value or by name. Leave out to mean whatever meets the conditions on the action."""
    when: When = ()
    """Conditions that must all hold, or in a ban's own `when` a function of the observation."""

    @field_validator("actions", "when", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        given = _plain(given)
        return (given,) if isinstance(given, int | str | dict | Condition) else given

    @field_serializer("when", when_used="json")
    def _when_as_json(self, when: Any) -> Any:
        return FUNCTION if callable(when) else [t.model_dump(exclude_none=True) for t in when]

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return () if callable(self.when) else self.when

    @property
    def reads_obs(self) -> bool:
        return callable(self.when) or any(test.obs is not None for test in self.conditions)

    @property
    def reads_action(self) -> bool:
        return bool(self.actions) or any(test.action is not None for test in self.conditions)

    def words(self) -> str:
        when = "its function says so" if callable(self.when) else " and ".join(map(str, self.when))
        if not self.reads_action:
            return when
        what = f"action {', '.join(map(str, self.actions))}" if self.actions else "any action"
        return f"{what} when {when}" if when else what


class Clause(Event):
    """A named ban on an event: always, or in one of three ways over the steps of an episode."""

    name: Name
    cool_down: Count | None = None
    """Once it has run, it is forbidden for this many steps."""
    quota: Count | None = None
    """It is forbidden once it has run this many times."""
    after: Event | None = None
    """It is forbidden from this event on."""
    until: Event | None = None
    """With `after`: this event lifts the ban, until `after` comes again."""

    @field_validator("after", "until", mode="before")
    @classmethod
    def _as_event(cls, given: Any) -> Any:
        given = _plain(given)
        return {"actions": given} if isinstance(given, int | str | list | tuple) else given

    @model_validator(mode="after")
    def _forbids_something(self) -> Self:
        if not self.reads_action:
            raise ValueError(f"{self.name!r} needs actions, or a condition on the action")
        if [self.cool_down, self.quota, self.after].count(None) < 2:
            raise ValueError(f"{self.name!r} may have only one of cool_down, quota and after")
        if self.until is not None and self.after is None:
            raise ValueError(f"{self.name!r} has until, so it needs after")
        for event in filter(None, (self.after, self.until)):
            if not (event.actions or event.conditions) or callable(event.when):
                raise ValueError(f"after and until in {self.name!r} need actions or conditions")
        return self

    @model_serializer(mode="wrap")
    def _name_first(self, plain: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A ban that is not over time is written as it always has been."""
        fields = plain(self)
        given = {k: v for k, v in fields.items() if k not in TEMPORAL or v is not None}
        return {"name": self.name} | given

    @property
    def is_temporal(self) -> bool:
        return any(getattr(self, name) is not None for name in TEMPORAL)

    def __str__(self) -> str:
        words = f"{self.name!r}, which forbids {self.words()}"
        if self.cool_down:
            return f"{words} for {self.cool_down} steps after it has run"
        if self.quota:
            return f"{words} beyond {self.quota} times an episode"
        if self.after is not None:
            words += f" after {self.after.words()}"
        return words if self.until is None else f"{words} until {self.until.words()}"


class Commitment(Clause):
    """A ban that is part of the Parliament's identity."""


class Contract(Clause):
    """A Ulysses contract: a ban for good, or for a `term` of steps."""

    term: Count | None = None
