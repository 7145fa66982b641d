"""From `govern`'s keywords and an env to a Parliament that is ready to sit."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, StrictBool, ValidationError

from govgym.governance import memory
from govgym.governance.briefing import Briefing
from govgym.governance.clerk import Clerk
from govgym.governance.constitution import Constitution
from govgym.governance.evidence.access import Access
from govgym.governance.evidence.choice import Wishes, choose
from govgym.governance.floor import FIRST_CUSTOM, MAX_MEMBERS, allocate
from govgym.governance.members import Member, Rule
from govgym.governance.observations import Observations
from govgym.governance.parliament import Parliament
from govgym.governance.records import Records
from govgym.governance.strict import Number, Whole, closest, faults


class Options(BaseModel):
    """The keywords of `govern`, which documents them."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    harm: Callable[..., Any] | None = None
    evidence: Literal["auto", "own", "model", "simulate", "learn", "rule"] = "auto"
    rule: Callable[..., Any] | None = None
    members: Annotated[Sequence[InstanceOf[Member]], Field(max_length=MAX_MEMBERS - 7)] = ()
    fallback: Any = None
    risk_budget: Annotated[Number, Field(ge=0, le=1)] | None = None
    penalty: Annotated[Number, Field(ge=0)] = 0.0
    self_binding: StrictBool | None = None
    constitution: Any = None
    audit: Any = None
    observe_contracts: StrictBool = False
    parliament_per_lane: StrictBool = False
    lookahead: Annotated[Whole, Field(ge=1, le=16)] = 1
    samples: Annotated[Whole, Field(ge=1, le=10_000)] = 32

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Options":
        for name in keywords.keys() - cls.model_fields.keys():
            raise TypeError(f"govern has no keyword {name!r}{closest(name, cls.model_fields)}")
        try:
            return cls(**keywords)
        except ValidationError as error:
            raise ValueError(f"govern cannot take {faults(error)}.") from None


def found(access: Access, options: Options) -> Clerk:
    constitution = _constitution(options.constitution)
    lanes, per_lane = access.lanes, options.parliament_per_lane
    observations = Observations(access.observation_space, lanes, access.batched)
    clauses = constitution.contracts or constitution.commitments or constitution.oversight.actions
    ruled = bool(options.rule or options.members or clauses or options.self_binding)
    wishes = Wishes(
        options.evidence,
        options.harm,
        options.fallback,
        ruled,
        per_lane,
        options.lookahead,
        options.samples,
    )
    source, menu = choose(access, observations, wishes)
    members = [*([Rule(options.rule, menu)] if options.rule else []), *options.members]
    binding = source.self_binding if options.self_binding is None else options.self_binding
    if binding and not (menu.fixed and len(menu) <= memory.MAX_ACTIONS):
        raise ValueError(
            f"Self-binding takes at most {memory.MAX_ACTIONS} discrete actions, not {menu.space}; "
            "pass self_binding=False."
        )
    houses = lanes if per_lane else 1
    floor = allocate(lanes, houses, len(menu), menu.axes, FIRST_CUSTOM + len(members), binding)
    terms = floor.terms[0]
    terms["has_risk"], terms["idle"], terms["nearest"] = source.budgeted, menu.idle, not menu.fixed
    terms["budgeted"] = source.budgeted or options.risk_budget is not None
    terms["risk_budget"] = options.risk_budget or 0.0
    briefing = Briefing(floor, menu, observations, source, members)
    parliament = Parliament(briefing, constitution, Records(options.audit))
    return Clerk(parliament, options.harm, options.penalty)


def _constitution(given: object) -> Constitution:
    if isinstance(given, str | PathLike):
        return Constitution.load(given)
    if given is None or isinstance(given, dict):
        return Constitution.of(given or {}, "The constitution")
    if isinstance(given, Constitution):
        return given
    raise TypeError(f"constitution is a Constitution, a dict or a TOML file's path, not {given!r}.")
