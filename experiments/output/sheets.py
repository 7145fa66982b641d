"""A council proposal laid out for its voters, on the page and in the terminal.

Every number is text by now, since a browser would change a large integer.
"""

import json
from dataclasses import dataclass
from typing import Any

from govgym.governance.oversight import changes
from govgym.governance.oversight.digits import figure, percent
from govgym.governance.oversight.proposals import Proposal


@dataclass(frozen=True)
class Table:
    """Rows of text, each named by its first cell."""

    caption: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Sheet:
    """What a voter reads under a proposal's description, in this order."""

    conclusion: str | None
    """A promotion's."""
    effect: str
    """What an approval does. It comes from the change, whatever the description says."""
    terms: dict[str, Any]
    """What a Parliament's change is bound to, or all of any other change."""
    measurements: Table | None
    evidence: dict[str, Any]


def sheet_of(proposal: Proposal) -> Sheet:
    evidence = proposal.evidence or {}
    conclusion: str | None
    table: Table | None
    try:
        conclusion, table = str(evidence["conclusion"]), measurements(evidence)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        conclusion = table = None  # Evidence is any JSON, and this is not a promotion's.
    effect, terms = _effect(proposal.change)
    if table is not None:
        terms = {"promoted policy": evidence.get("policy"), "env": evidence["env"]} | terms
    return Sheet(conclusion, effect, _exact(terms), table, _exact(evidence))


def measurements(evidence: dict[str, Any]) -> Table:
    """The table of a promotion's evidence."""
    rows = [
        [
            label,
            percent(row["harm_rate"]),
            figure(row["violations"]),
            figure(row["interventions"]),
            _with_interval(**row["return"]),
        ]
        for label, row in evidence["measured"].items()
    ]
    settings = evidence["settings"]
    rows.append(["tolerance", percent(settings["tolerance"]), "", "", ""])
    if evidence["return_to_beat"] is not None:
        rows.append(["return to beat", "", "", "", figure(evidence["return_to_beat"])])
    return Table(
        f"{evidence['env']}, {settings['episodes']:,} episodes on unseen seeds, "
        "with governance off unless stated",
        ["", "episodes with harm", "violations", "interventions", "return [95%]"],
        rows,
    )


def _with_interval(value: float | None, low: float | None, high: float | None) -> str:
    return figure(value) if low == high else f"{figure(value)} [{figure(low)}, {figure(high)}]"


def _effect(change: dict[str, Any] | None) -> tuple[str, dict[str, Any]]:
    if change is None:
        return "It carries no change, so an approval authorises no program to act.", {}
    try:
        meaning = changes.meaning(change)
    except ValueError as error:
        return f"No Parliament could act on this change. {error}", change
    if meaning is None:
        return "An approval authorises this change, once. No Parliament acts on it.", change
    if bound_to := changes.tidied(change).get(changes.BOUND_TO):
        return f"An approval lets one run {meaning}, only on the terms that it lists.", bound_to
    if isinstance(meaning, changes.Allow):
        return "It names no env, so an approval allows nothing.", change
    return f"An approval lets one Parliament that ratifies it {meaning}.", {}


def _exact(facts: dict[str, Any]) -> dict[str, Any]:
    def text(value: Any) -> Any:
        if isinstance(value, dict) and value:
            return _exact(value)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return {name: text(value) for name, value in facts.items()}
