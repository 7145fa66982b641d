"""What a change would do in this env and this state of the law, for the council's members.

The terms are bound to the change, so an approval holds only where they are still the same.
"""

from typing import Any

import numpy as np

from govgym.governance.actions import Menu
from govgym.governance.law.clauses import Clause
from govgym.governance.law.motions import Amend, Commit, Enact, Motion, Revoke
from govgym.governance.law.restrictions import Page
from govgym.governance.legislature.parameters import Parameters

_DIRECTIONS = {
    "loosens": "This loosens the rules.",
    "tightens": "This tightens the rules.",
    "either way": "This may loosen the rules or tighten them.",
}


def action_words(menu: Menu, action: Any) -> str:
    """An action's exact value, and its name if it has one."""
    value = menu.plain(menu.flat(action))
    if not menu.names:
        return str(value)
    return f"{value} ({menu.names[np.argmax(menu.matching(action, menu.values[0]))]})"


def terms_of(
    motion: Motion, menu: Menu, page: Page, parameters: Parameters, house: int
) -> dict[str, Any]:
    """For a motion that has been checked."""
    if isinstance(motion, Amend):
        return {
            "current value": parameters.get(house, motion.parameter),
            "direction": parameters.direction(house, motion.parameter, motion.value),
        }
    if (clause := _clause(motion, page)) is None:
        return {}
    fields = clause.model_dump(mode="json", exclude_defaults=True)
    return {
        "forbids": ", ".join(action_words(menu, one) for one in clause.actions) or "any action",
        **{name: value for name, value in fields.items() if name not in ("name", "actions")},
        "direction": "tightens" if isinstance(motion, Enact | Commit) else "loosens",
    }


def in_words(motion: Motion, terms: dict[str, Any], page: Page) -> str:
    """A sentence that says what the motion does, and one that says which way."""
    words = str(motion)
    if isinstance(motion, Amend):
        now, then = (str(one).removesuffix(".0") for one in (terms["current value"], motion.value))
        words = f"change {motion.parameter} from {now} to {then}"
    elif not isinstance(motion, Enact | Commit):
        noun = "revoke the contract" if isinstance(motion, Revoke) else "give up the commitment"
        words = f"{noun} {_clause(motion, page)}"
    return f"{words[0].upper()}{words[1:]}. {_DIRECTIONS[terms['direction']]}"


def _clause(motion: Motion, page: Page) -> Clause | None:
    """None if it has left the law since the motion was put."""
    assert not isinstance(motion, Amend)
    if isinstance(motion, Enact):
        return motion.contract
    if isinstance(motion, Commit):
        return motion.commitment
    if isinstance(motion, Revoke):
        return next((one.terms for one in page.contracts if one.name == motion.contract), None)
    return next((one for one in page.commitments if one.name == motion.commitment), None)
