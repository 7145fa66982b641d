"""From `govern`'s keywords and an env to a Parliament that is ready to sit."""

from collections.abc import Callable, Sequence
from os import PathLike

from govgym.governance.actions import Menu
from govgym.governance.evidence.access import Access
from govgym.governance.evidence.assessor import Assessor
from govgym.governance.evidence.own import terms_of
from govgym.governance.founding.choice import Setting, choose, menu_of
from govgym.governance.founding.keywords import Keywords
from govgym.governance.harm import Constraints
from govgym.governance.kernels.state import FIRST_CUSTOM, MAX_MEMBERS, allocate
from govgym.governance.law.constitution import Constitution
from govgym.governance.legislature import self_binding
from govgym.governance.legislature.procedure import Legislature
from govgym.governance.legislature.records import Records
from govgym.governance.members import Member, Rule
from govgym.governance.observations import Observations
from govgym.governance.step.governor import Governor


def found(access: Access, keywords: Keywords) -> Governor:
    """`keywords` have been checked."""
    constitution, lanes = _constitution(keywords["constitution"]), access.lanes
    constraints = Constraints(keywords["harm"], keywords["cost_limit"], lanes)
    observations = Observations(access.observation_space, lanes, access.batched)
    terms = terms_of(access)
    menu = menu_of(access, terms, keywords["fallback"])
    members = [*_rules(keywords["rule"], menu), *keywords["members"]]
    if FIRST_CUSTOM + len(members) >= MAX_MEMBERS:
        raise ValueError(
            f"govern takes {MAX_MEMBERS - FIRST_CUSTOM - 1} rules and members at most."
        )
    clauses = constitution.contracts or constitution.commitments or constitution.oversight.actions
    ruled = bool(members or clauses or keywords["self_binding"])
    source, own = choose(Setting(access, observations, menu, constraints, terms, keywords, ruled))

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
    state.terms["nearest"] = state.terms["restricting"] = not menu.fixed
    state.terms["budgeted"] = keywords["risk_budget"] is not None
    state.terms["risk_budget"] = keywords["risk_budget"] or 0.0
    assessor = Assessor(state, menu, observations, members, own)
    legislature = Legislature(assessor, constitution, Records(keywords["audit"]))
    needs_cost = own is None and source is not keywords["evidence"]
    return Governor(assessor, legislature, constraints, source, needs_cost)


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
