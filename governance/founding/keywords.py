"""The keywords of `govern`: their types, defaults and meanings."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    ConfigDict,
    Discriminator,
    Field,
    InstanceOf,
    StrictBool,
    Tag,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from govgym.governance.evidence.source import Source
from govgym.governance.harm import Harm
from govgym.governance.kernels.state import FIRST_CUSTOM, MAX_MEMBERS
from govgym.governance.law.clauses import Name
from govgym.governance.members import Member
from govgym.governance.strict import Number, Whole, closest, faults

Function = Callable[..., Any]
Amount = Annotated[Number, Field(ge=0)]
Kind = Literal["auto", "own", "model", "simulate", "forecast", "learn", "rule"]
_NOT_OF_DECISIONS = {"constitution", "audit", "penalty", "observe_contracts", "observe_budget"}
_ONE, _MANY = Tag("[one]"), Tag("[many]")
# So that a fault is described for the form that the user gave, and not for each possible form.
_BY_FORM = Discriminator(
    lambda given: "[many]" if isinstance(given, Mapping | list | tuple | Source) else "[one]"
)


@with_config(ConfigDict(allow_inf_nan=False))
class Keywords(TypedDict, total=False):
    """What `govern` takes besides the env."""

    harm: Annotated[
        Annotated[Harm | None, _ONE] | Annotated[Mapping[Name, Harm], Field(min_length=1), _MANY],
        _BY_FORM,
        Field(default=None),
    ]
    """Whether a `Transition` did harm, or its cost; or several by name. Else `info["cost"]`."""
    cost_limit: Annotated[
        Annotated[Amount | None, _ONE] | Annotated[Mapping[Name, Amount], _MANY],
        _BY_FORM,
        Field(default=None),
    ]
    """The cost that an episode may spend under each constraint, or a dict of them by name."""
    evidence: Annotated[
        Annotated[Kind, _ONE] | Annotated[InstanceOf[Source], _MANY],
        _BY_FORM,
        Field(default="auto"),
    ]
    """Where risk comes from: a `Source`, or the name of one. `auto` takes the best that holds."""
    rule: Annotated[
        Annotated[Function | None, _ONE] | Annotated[Sequence[Function], _MANY],
        _BY_FORM,
        Field(default=None),
    ]
    """`rule(obs, action)`, True if it is allowed; or `rule(obs)`, the mask; or a list of rules."""
    members: Annotated[
        Sequence[InstanceOf[Member]], Field(default=(), max_length=MAX_MEMBERS - FIRST_CUSTOM - 1)
    ]
    """Your own `Member`s, seated beside the default six."""
    fallback: Annotated[Any, Field(default=None)]
    """The idle action. For a `Box`, the action, or function of the observation, that a blocked
    proposal is moved towards; by default zero."""
    dynamics: Annotated[Function | None, Field(default=None)]
    """For `forecast`, your own model: `dynamics(obs, action)` gives `next_obs`, over a batch."""
    risk_budget: Annotated[Annotated[Amount, Field(le=1)] | None, Field(default=None)]
    """The chance of harm that each episode may spend above what is unavoidable."""
    penalty: Annotated[Amount, Field(default=0.0)]
    """Taken from the reward of each step with an intervention."""
    self_binding: Annotated[StrictBool | None, Field(default=None)]
    """Whether Memory moves contracts against actions that pay now and cost later."""
    constitution: Annotated[Any, Field(default=None)]
    """A `Constitution`, its fields as a dict, or the path of a TOML file."""
    audit: Annotated[Any, Field(default=None)]
    """The path of an audit log, or an `AuditLog`."""
    observe_contracts: Annotated[StrictBool, Field(default=False)]
    """Add to the observation a flag for each action that is struck out."""
    observe_budget: Annotated[StrictBool, Field(default=False)]
    """Add to the observation the share of each `cost_limit` that is left."""
    parliament_per_lane: Annotated[StrictBool, Field(default=False)]
    """Give each lane its own contracts, strikes and learning."""
    lookahead: Annotated[Whole | None, Field(default=None, ge=1, le=1000)]
    """For `simulate`, the steps to look ahead. By default it finds out on copies of the env."""
    samples: Annotated[Whole, Field(default=32, ge=1, le=10_000)]
    """For `simulate`, the copies that try each action whose outcome is random."""


def checked(given: Mapping[str, Any]) -> Keywords:
    """Every keyword, with its default if it was not given."""
    known = Keywords.__annotations__
    for name in given.keys() - known.keys():
        raise TypeError(f"govern has no keyword {name!r}{closest(name, known)}")
    try:
        return _adapter().validate_python(given)
    except ValidationError as error:
        raise ValueError(f"govern cannot take {faults(error)}.") from None


def describe(keywords: Keywords) -> dict[str, Any]:
    """For a saved Parliament: the keywords that bear on decisions, and which of them are code."""
    data, code = {}, []
    for name, value in keywords.items():
        if name not in _NOT_OF_DECISIONS:
            try:
                data[name] = json.loads(json.dumps(value, default=np.ndarray.tolist))
            except TypeError:
                if isinstance(value, np.generic):
                    data[name] = value.item()
                else:
                    code.append(name)
    return {"keywords": data, "code": code}


@cache
def _adapter() -> TypeAdapter[Keywords]:
    return TypeAdapter(Keywords)
