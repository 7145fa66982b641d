"""Picks the source of evidence for an env."""

from collections.abc import Callable
from typing import Any, NamedTuple

from govgym.governance.evidence.access import Access
from govgym.governance.evidence.own import OwnEvidence, Terms, terms_of
from govgym.governance.evidence.source import Source
from govgym.governance.menu import Menu, menu_for
from govgym.governance.observations import Observations


class Wishes(NamedTuple):
    evidence: str
    harm: Callable[..., Any] | None
    fallback: Any
    ruled: bool
    """Whether there is a rule, a member or a contract to govern by."""
    per_lane: bool
    lookahead: int
    samples: int


def choose(access: Access, observations: Observations, wishes: Wishes) -> tuple[Source, Menu]:
    """Sources are imported as they are needed, so that no env pays for another's."""
    kind, harm = wishes.evidence, wishes.harm
    own = kind in ("auto", "own") and access.has("evidence")
    describes = access.has("evidence_terms") and not access.changes_actions("evidence_terms")
    terms = terms_of(access) if describes else Terms()
    idle = terms.idle_action if wishes.fallback is None else wishes.fallback
    menu = menu_for(access.action_space, access.lanes, terms.action_names, idle)
    if kind != "simulate" and (wishes.lookahead, wishes.samples) != (1, 32):
        raise ValueError('lookahead and samples belong to evidence="simulate".')
    if own:
        _require_plain_actions(access, "evidence", "own evidence")
        if not menu.fixed:
            raise TypeError(f"An env's own evidence cannot list {menu.space}; use a rule instead.")
        return OwnEvidence(access, terms), menu
    if kind == "own":
        raise ValueError('evidence="own" needs an env with a method evidence().')
    if kind == "rule":
        if not wishes.ruled:
            raise ValueError('evidence="rule" needs a rule, a member or a contract to govern by.')
        return Source(), menu
    if kind == "simulate":
        from govgym.governance.evidence.simulate import Simulation

        return Simulation(access, menu, harm, wishes.lookahead, wishes.samples), menu
    if kind == "model" or (kind == "auto" and harm is not None and access.has("P")):
        from govgym.governance.evidence.model import Model
        from govgym.governance.evidence.table import NoTable

        try:
            _require_plain_actions(access, "P", "transition table")
            return Model(access, observations, menu, harm), menu
        except NoTable:
            if kind == "model":
                raise
    from govgym.governance.evidence.learn import Learning

    asleep = kind == "auto" and wishes.ruled and harm is None
    return Learning(observations, menu, wishes.per_lane, asleep), menu


def _require_plain_actions(access: Access, attribute: str, what: str) -> None:
    if wrapper := access.changes_actions(attribute):
        raise ValueError(
            f"{wrapper} changes actions on their way to the env, so the env's {what} describes "
            'other actions. Put govern() inside that wrapper, or use evidence="learn".'
        )
