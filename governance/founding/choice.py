"""Picks the source of evidence for an env. Each is imported only when it is chosen."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from govgym.governance.actions import Menu, menu_for
from govgym.governance.evidence.access import Access
from govgym.governance.evidence.forecast.coding import obstacle
from govgym.governance.evidence.own import OwnEvidence, Terms
from govgym.governance.evidence.source import NoEvidence, Source
from govgym.governance.founding.keywords import Keywords
from govgym.governance.harm import Constraints
from govgym.governance.observations import Observations

if TYPE_CHECKING:
    from govgym.governance.evidence.forecast.source import Forecast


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


def menu_of(access: Access, terms: Terms, fallback: Any) -> Menu:
    idle = terms.idle_action if fallback is None else fallback
    lanes = access.lanes if access.batched else None
    return menu_for(access.action_space, lanes, terms.action_names, idle)


def choose(setting: Setting) -> tuple[Source, OwnEvidence | None]:
    """The source, and the env's own evidence if that is part of it."""
    access, menu, keywords = setting.access, setting.menu, setting.keywords
    kind = keywords["evidence"]
    if kind != "simulate" and (keywords["lookahead"], keywords["samples"]) != (1, 32):
        raise ValueError('lookahead and samples belong to evidence="simulate".')
    if keywords["dynamics"] is not None and kind not in ("auto", "forecast"):
        raise ValueError('dynamics belongs to evidence="forecast".')
    if kind == "forecast" or keywords["dynamics"] is not None:
        return _forecast(setting), None
    if isinstance(kind, Source):
        return kind, None
    if kind in ("auto", "own") and access.has("evidence"):
        _require_plain_actions(access, "evidence", "own evidence")
        if not menu.fixed:
            raise TypeError(f"An env's own evidence cannot list {menu.space}; use a rule instead.")
        own = OwnEvidence(access, setting.terms)
        return own, own
    if kind == "own":
        raise ValueError('evidence="own" needs an env with a method evidence().')
    if kind == "rule":
        if not setting.ruled:
            raise ValueError('evidence="rule" needs a rule, a member or a contract to govern by.')
        return NoEvidence(), None
    if kind == "simulate":
        from govgym.governance.evidence.simulate import Simulation

        sizes = keywords["lookahead"], keywords["samples"]
        return Simulation(access, setting.observations, menu, setting.constraints, *sizes), None
    judged = bool(setting.constraints.functions)
    if kind == "model" or (kind == "auto" and judged and access.has("P")):
        from govgym.governance.evidence.model.source import Model
        from govgym.governance.evidence.model.table import NoTable

        try:
            _require_plain_actions(access, "P", "transition table")
            budget = keywords["risk_budget"] or 0.0
            return Model(access, setting.observations, menu, setting.constraints, budget), None
        except NoTable:
            if kind == "model":
                raise
    if kind == "auto" and setting.ruled and not judged:
        return _asleep(setting), None
    return (_learning(setting) if kind == "learn" else _learned(setting)), None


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
    return Forecast(observations, menu, constraints, *given)


def _learning(setting: Setting) -> Source:
    from govgym.governance.evidence.learning.source import Learning

    return Learning(setting.observations, setting.menu, setting.keywords["parliament_per_lane"])


def _require_plain_actions(access: Access, attribute: str, what: str) -> None:
    if wrapper := access.changes_actions(attribute):
        raise ValueError(
            f"{wrapper} changes actions on their way to the env, so the env's {what} describes "
            'other actions. Put govern() inside that wrapper, or use evidence="learn".'
        )
