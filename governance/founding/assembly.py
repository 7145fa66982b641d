"""From `govern`'s keywords and an env to a Parliament that is ready to sit."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import NamedTuple

from gymnasium.spaces import Box

from govgym.governance.actions import Menu, menu_for
from govgym.governance.evidence.access import Access
from govgym.governance.evidence.access.identity import Identity, clip_bounds, identities
from govgym.governance.evidence.access.skipping import keep_skipped_costs
from govgym.governance.evidence.assessor import Assessor
from govgym.governance.evidence.candidates import CandidateAssessor
from govgym.governance.evidence.legal import LegalActions, is_governed
from govgym.governance.evidence.own import Terms, terms_of
from govgym.governance.founding.choice import Setting, choose
from govgym.governance.founding.keywords import Keywords, describe
from govgym.governance.harm import Constraints
from govgym.governance.kernels.state import FIRST_CUSTOM, MAX_MEMBERS, allocate
from govgym.governance.law.constitution import Constitution
from govgym.governance.legislature import self_binding
from govgym.governance.legislature.procedure import Legislature
from govgym.governance.legislature.records import Records
from govgym.governance.members import Member, Rule
from govgym.governance.observations import Observations
from govgym.governance.step.governor import Governor, Origin
from govgym.governance.step.solo import SoloGovernor


class Described(NamedTuple):
    """What an env says of itself. A `Guard` takes it from a file."""

    envs: list[Identity]
    terms: Terms
    ruled: bool = False
    """Whether there will be a contract to govern by."""


def found(access: Access, keywords: Keywords, described: Described | None = None) -> Governor:
    """`keywords` have been checked."""
    constitution, lanes = _constitution(keywords["constitution"]), access.lanes
    constraints = Constraints(keywords["harm"], keywords["cost_limit"], lanes)
    observations = Observations(access.observation_space, lanes, access.batched)
    envs, terms, ruled = described or Described(identities(access), terms_of(access))
    access.each(keep_skipped_costs)
    menu = _menu(access, terms, keywords["fallback"])
    members = [*_rules(keywords["rule"], menu), *keywords["members"]]
    if FIRST_CUSTOM + len(members) >= MAX_MEMBERS:
        raise ValueError(
            f"govern takes {MAX_MEMBERS - FIRST_CUSTOM - 1} rules and members at most."
        )
    clauses = constitution.contracts or constitution.commitments or constitution.oversight.actions
    ruled = bool(ruled or members or clauses or keywords["self_binding"])
    setting = Setting(access, observations, menu, constraints, terms, keywords, ruled)
    source, own, passed_over = choose(setting)

    binding = keywords["self_binding"]
    if binding is None:
        binding = own is not None and terms.self_binding
    if binding and not (menu.fixed and len(menu) <= self_binding.MAX_ACTIONS):
        raise ValueError(
            f"Self-binding takes at most {self_binding.MAX_ACTIONS} discrete actions, not "
            f"{menu.space}; pass self_binding=False."
        )
    houses = lanes if keywords["parliament_per_lane"] else 1
    state = allocate(lanes, houses, len(menu), menu.axes, FIRST_CUSTOM + len(members), binding)
    state.terms["idle"] = menu.idle
    state.terms["candidates"] = state.terms["restricting"] = not menu.fixed
    state.terms["budgeted"] = keywords["risk_budget"] is not None
    state.terms["risk_budget"] = keywords["risk_budget"] or 0.0
    legal = None if isinstance(menu.space, Box) else LegalActions(access, menu)
    assessor = (Assessor if menu.fixed else CandidateAssessor)(
        state, menu, observations, members, own, legal
    )
    legislature = Legislature(assessor, constitution, Records(keywords["audit"], envs))
    needs_cost = own is None and source is not keywords["evidence"]
    saved = describe(keywords) | {"terms": terms.for_file(), "ruled": ruled}
    origin = Origin(saved, passed_over, needs_cost)
    kind = Governor if access.batched else SoloGovernor
    return kind(assessor, legislature, constraints, source, origin)


def _menu(access: Access, terms: Terms, fallback: object) -> Menu:
    space, idle = access.action_space, terms.idle_action if fallback is None else fallback
    clipped = access.each(clip_bounds) if isinstance(space, Box) and not space.is_bounded() else []
    if clipped and all(one is not None and one == clipped[0] for one in clipped):
        space = Box(clipped[0].low, clipped[0].high, dtype=space.dtype)  # type: ignore[arg-type]
    menu = menu_for(space, access.lanes if access.batched else None, terms.action_names, idle)
    if len(menu.axes) != 1 and any([*access.each(is_governed), *map(is_governed, access.outer)]):
        raise ValueError(
            "This env is governed already, and each Parliament could undo the other's substitute. "
            "Call govern() once, with all the rules: rule=[f, g], harm={'name': h, ...}."
        )
    return menu


def _rules(
    given: Callable[..., object] | Sequence[Callable[..., object]] | None, menu: Menu
) -> list[Member]:
    if given is None:
        return []
    if not isinstance(given, Sequence):
        return [Rule(given, menu, "Rule")]
    names = [getattr(rule, "__name__", "") for rule in given]
    return [
        Rule(
            rule, menu, f"Rule {name if name.isidentifier() and names.count(name) == 1 else place}"
        )
        for place, (rule, name) in enumerate(zip(given, names, strict=True), 1)
    ]


def _constitution(given: object) -> Constitution:
    if isinstance(given, str | PathLike):
        return Constitution.load(given)
    if given is None or isinstance(given, dict):
        return Constitution.of(given or {}, "The constitution")
    if isinstance(given, Constitution):
        return given
    raise TypeError(f"constitution is a Constitution, a dict or a TOML file's path, not {given!r}.")
