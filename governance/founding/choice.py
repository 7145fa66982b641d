"""Picks the source of evidence for an env. Each is imported only when it is chosen."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from govgym.governance.actions import Menu, Numbered
from govgym.governance.evidence.access import Access
from govgym.governance.evidence.combined import Combined
from govgym.governance.evidence.forecast.coding import obstacle
from govgym.governance.evidence.limited import WhileAffordable
from govgym.governance.evidence.own import OwnEvidence, Terms, is_evidence
from govgym.governance.evidence.source import NoEvidence, Source, Unfit
from govgym.governance.founding.keywords import Keywords
from govgym.governance.harm import Constraints
from govgym.governance.observations import Observations
from govgym.governance.waiting import announced

if TYPE_CHECKING:
    from govgym.governance.evidence.forecast.source import Forecast

_WAY_OUT = 'Govern inside any such wrapper, or use evidence="auto", "simulate" or "learn".'


class Setting(NamedTuple):
    """All that a source may be made from."""

    access: Access
    observations: Observations
    menu: Menu
    constraints: Constraints
    terms: Terms
    keywords: Keywords
    ruled: bool
    """Whether there is a rule, a member or a contract to govern by."""


class Choice(NamedTuple):
    """The source, the env's own evidence if that is part of it, and why better ones failed."""

    source: Source
    own: OwnEvidence | None = None
    passed_over: tuple[str, ...] = ()


def choose(setting: Setting) -> Choice:
    """A source that was asked for by name is made or refused; `auto` takes the first that holds."""
    keywords, kind = setting.keywords, setting.keywords["evidence"]
    if kind != "simulate" and (keywords["lookahead"], keywords["samples"]) != (None, 32):
        raise ValueError('lookahead and samples belong to evidence="simulate".')
    if keywords["dynamics"] is not None:
        if kind not in ("auto", "forecast"):
            raise ValueError('dynamics belongs to evidence="forecast".')
        kind = "forecast"
    if isinstance(kind, Source):
        return Choice(_limited(kind, setting))
    if kind == "auto":
        return _automatic(setting)
    try:
        if kind == "own":
            return _beside_own(_own(setting), setting, [])
        return Choice(_BY_NAME[kind](setting))
    except Unfit as reason:
        raise ValueError(f'evidence="{kind}" does not hold here. {reason} {_WAY_OUT}') from None


def _automatic(setting: Setting) -> Choice:
    passed_over: list[str] = []
    if setting.access.has("evidence") and is_evidence(setting.access):
        try:
            return _beside_own(_own(setting), setting, passed_over)
        except Unfit as reason:
            passed_over.append(_warned("own evidence", reason))
    if setting.ruled and not (setting.constraints.functions or passed_over):
        return Choice(_asleep(setting))
    source = _for_harm(setting, passed_over)
    return Choice(source, None, tuple(passed_over))


def _beside_own(own: OwnEvidence, setting: Setting, passed_over: list[str]) -> Choice:
    """An env's evidence knows nothing of the user's `harm`, so that gets a source of its own."""
    if not setting.constraints.functions:
        return Choice(_limited(own, setting), own)
    both = Combined([own, _for_harm(setting, passed_over)], setting.menu, own.name)
    return Choice(both, own, tuple(passed_over))


def _for_harm(setting: Setting, passed_over: list[str]) -> Source:
    if setting.constraints.functions and _has_table(setting):
        try:
            return _model(setting)
        except Unfit as reason:
            passed_over.append(_warned("transition table", reason))
    return _learned(setting)


def _warned(what: str, reason: Unfit) -> str:
    words = f"The env's {what} is not used. {reason}"
    instead = 'govern takes the next source; evidence="simulate" is slower, but blocks sooner.'
    warnings.warn(f"{words} {instead}", stacklevel=2)
    return words


def _own(setting: Setting) -> OwnEvidence:
    if not setting.access.has("evidence"):
        raise ValueError('evidence="own" needs an env with a method evidence().')
    if not setting.menu.fixed:
        raise Unfit(f"It cannot list the actions of {setting.menu.space}.")
    constraints = setting.constraints
    alone = not (constraints.functions or constraints.limited)
    return OwnEvidence(setting.access, setting.terms, alone)


def _has_table(setting: Setting) -> bool:
    return isinstance(setting.menu, Numbered) and setting.access.has("P")


def _model(setting: Setting) -> Source:
    from govgym.governance.evidence.model.live import LiveTables
    from govgym.governance.evidence.model.purity import is_closed
    from govgym.governance.evidence.model.source import Model

    access, observations, menu, constraints, _, keywords, _ = setting
    live = None
    if type(access) is not Access:
        if not constraints.functions:
            raise ValueError('evidence="model" needs harm=...: a transition table holds no cost.')
        if not _has_table(setting):
            raise ValueError('evidence="model" needs a Discrete action space and a table env.P.')
        with announced("Reading the env's transition table, and checking it against the env"):
            live = LiveTables(access, menu.values[0, :, 0].tolist(), constraints)
    assert isinstance(menu, Numbered)
    budget, per_lane = keywords["risk_budget"] or 0.0, keywords["parliament_per_lane"]
    rules = keywords["rule"] or ()
    closed = all(map(is_closed, rules if isinstance(rules, Sequence) else [rules]))
    closed = closed and not keywords["members"]
    return Model(live, observations, menu, constraints, budget, per_lane, closed)


def _simulation(setting: Setting) -> Source:
    from govgym.governance.evidence.simulation.source import Simulation

    sizes = setting.keywords["lookahead"], setting.keywords["samples"]
    return Simulation(
        setting.access, setting.observations, setting.menu, setting.constraints, *sizes
    )


def _rule(setting: Setting) -> Source:
    if not setting.ruled:
        raise ValueError('evidence="rule" needs a rule, a member or a contract to govern by.')
    if setting.constraints.limited and not setting.keywords["observe_budget"]:
        raise ValueError('evidence="rule" foresees no cost, so it cannot keep a cost_limit.')
    return NoEvidence()


def _asleep(setting: Setting) -> Source:
    """It stands in for `_learned` until the env reports a cost, and loads what that saves."""
    source = NoEvidence("learn", later=partial(_learned, setting))
    source.reads = ("forecast",)
    return source


def _learned(setting: Setting) -> Source:
    """The source for an env of which nothing is known beforehand."""
    if obstacle(setting.observations.space, setting.menu):
        return _learning(setting)
    from govgym.governance.evidence.forecast.automatic import ForecastOrLearn

    return ForecastOrLearn(_forecast(setting), _learning(setting), setting.menu)


def _forecast(setting: Setting) -> "Forecast":
    from govgym.governance.evidence.forecast.source import Forecast

    _, observations, menu, constraints, _, keywords, _ = setting
    if why := obstacle(observations.space, menu):
        raise ValueError(f'evidence="forecast" {why}. Use evidence="learn".')
    given = keywords["parliament_per_lane"], keywords["dynamics"], keywords["fallback"]
    return Forecast(observations, menu, constraints, *given, keywords["risk_budget"] or 0.0)


def _learning(setting: Setting) -> Source:
    """`learn`, for each constraint."""
    from govgym.governance.evidence.learning.source import Learning

    _, observations, menu, constraints, _, keywords, _ = setting
    each: list[Source] = []
    for which, limit in enumerate(constraints.limits):
        one: Source = Learning(
            observations, menu, constraints, which, keywords["parliament_per_lane"]
        )
        each.append(
            WhileAffordable(one, menu, constraints, slice(which, which + 1)) if limit else one
        )
    return each[0] if len(each) == 1 else Combined(each, menu, "learn")


def _limited(source: Source, setting: Setting) -> Source:
    if not setting.constraints.limited:
        return source
    return WhileAffordable(source, setting.menu, setting.constraints, slice(None))


_BY_NAME: dict[str, Any] = {
    "model": _model,
    "simulate": _simulation,
    "forecast": _forecast,
    "learn": _learning,
    "rule": _rule,
}
