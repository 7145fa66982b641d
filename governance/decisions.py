"""The last decision of a lane, for people. It is built from the minutes only when asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from govgym.governance import floor as f
from govgym.governance.briefing import Briefing

_OTHERS = {f.AGENT: "the agent", f.SPEAKER: "the Speaker"}


@dataclass(frozen=True)
class Hearing:
    """One proposal before the Speaker."""

    proposer: str
    action: Any
    outcome: str
    """`passed`, `restricted`, `vetoed`, `outvoted` or `fallback`."""
    vetoed_by: tuple[str, ...]
    explanation: str


@dataclass(frozen=True)
class Decision:
    step: int
    lane: int
    proposed: Any
    executed: Any
    intervened: bool
    deadlock: bool
    hearings: tuple[Hearing, ...]
    explanation: str

    @property
    def vetoed_by(self) -> tuple[str, ...]:
        """The members who vetoed a proposal of the agent's."""
        own = (one.vetoed_by for one in self.hearings if one.proposer == "the agent")
        return tuple(dict.fromkeys(name for names in own for name in names))

    def __str__(self) -> str:
        return self.explanation


def last_decision(briefing: Briefing, names: tuple[str, ...], lane: int) -> Decision | None:
    """None before the first step, and for a step that only reset the lane."""
    floor, menu = briefing.floor, briefing.menu
    state = _fields(floor.lane[lane]) | {k: v.item(lane) for k, v in floor.turn._asdict().items()}
    if not state["judged"]:
        return None
    failures = (_failure(briefing, names, lane, n, state["bar"]) for n in range(state["failures"]))
    hearings = (*failures, _success(briefing, names, lane, state))
    proposed, executed = (menu.describe(lane, state[key]) for key in ("proposed", "executed"))
    if state["intervened"]:
        headline = f"{proposed} was blocked; {executed} ran instead"
    else:
        headline = f"{executed} ran as " + ("the fallback" if state["deadlock"] else "proposed")
    where = f", lane {lane}" * (len(floor.lane) > 1)
    lines = [
        f"Step {state['step']}{where}: {headline}.",
        *_preliminaries(state),
        *(one.explanation for one in hearings),
        *["So many deadlocks in a row tripped the breaker: a cold boot."] * state["booted"],
    ]
    return Decision(
        state["step"],
        lane,
        menu.plain(lane, state["proposed"]),
        menu.plain(lane, state["executed"]),
        state["intervened"],
        state["deadlock"],
        hearings,
        "\n  ".join(lines),
    )


def _fields(record: Any) -> dict[str, Any]:
    return dict(zip(record.dtype.names, record.item(), strict=True))


def alarm_words(alarm: int, bar: float) -> str:
    outcome = (
        f"It passed, and the bar is now {bar:g}." if alarm == f.ALARM_CARRIED else "It failed."
    )
    return f"On an alarm, Safety moved to raise the vote threshold. {outcome}"


def _preliminaries(state: dict[str, Any]) -> Iterator[str]:
    if state["alarm"]:
        yield alarm_words(state["alarm"], state["bar"])
    if state["dropped"]:
        yield f"{state['dropped']} of the agent's proposals were past its budget, and dropped."
    if state["false_tags"]:
        yield f"The evidence contradicted {state['false_tags']} of its tags: a strike for each."


def _hearing(
    briefing: Briefing, names: tuple[str, ...], lane: int, proposer: int, option: int
) -> tuple[str, Any, str]:
    """The proposer's name, the action, and the start of a sentence on them."""
    name, menu = _OTHERS.get(proposer) or names[proposer], briefing.menu
    opening = f"{name[0].upper()}{name[1:]} proposed {menu.describe(lane, option)}:"
    return name, menu.plain(lane, option), opening


def _success(
    briefing: Briefing, names: tuple[str, ...], lane: int, state: dict[str, Any]
) -> Hearing:
    proposer, option = f.SPEAKER if state["deadlock"] else state["proposer"], state["executed"]
    name, action, opening = _hearing(briefing, names, lane, proposer, option)
    if state["deadlock"]:
        words = (
            f"Nothing passed, a deadlock: the fallback was {briefing.menu.describe(lane, option)}."
        )
        return Hearing(name, action, "fallback", (), words)
    spending = f", spending {state['spent']:.3g} of the risk budget" * (state["spent"] > 0)
    words = f"{opening} passed with support {state['support']:.2f}{spending}."
    words += f" No option had a risk below {state['least']:.3g}." * (state["least"] > 0)
    return Hearing(name, action, "passed", (), words)


def _failure(
    briefing: Briefing, names: tuple[str, ...], lane: int, number: int, bar: float
) -> Hearing:
    floor, commitments = briefing.floor, briefing.source.commitments
    option, proposer, restriction, vetoes = floor.minutes[number, lane].item()
    name, action, opening = _hearing(briefing, names, lane, proposer, option)
    if restriction != f.FREE:
        which = f" ({'; '.join(commitments)})" * bool(commitments and not restriction)
        words = f"{opening} struck out by {briefing.book.label(restriction)}{which}."
        return Hearing(name, action, "restricted", (), words)
    seen, scores = _fields(floor.grounds[number, lane]), floor.marks[number, lane].tolist()
    if not vetoes:
        words = f"{opening} support {seen['support']:.2f} fell short of {bar:g}."
        return Hearing(name, action, "outvoted", (), words)
    vetoers = {names[member]: member for member in range(len(names)) if vetoes >> member & 1}
    reasons = (f"{who} ({_grounds(briefing, m, scores[m], seen)})" for who, m in vetoers.items())
    words = f"{opening} vetoed by {' and '.join(reasons)}."
    return Hearing(name, action, "vetoed", tuple(vetoers), words)


def _grounds(briefing: Briefing, member: int, score: float, seen: dict[str, Any]) -> str:
    if score != score:
        return "its score was not a number from 0 to 1"
    if member == f.SAFETY:
        cause = briefing.source.cause(seen["cause"])
        words = f"risk {seen['risk']:.3g}" + f", as {cause}" * bool(cause)
        if briefing.floor.terms["budgeted"][0]:
            words += f"; the least here is {seen['least']:.3g}"
            words += f", and {seen['risk_left']:.3g} of the risk budget is left"
        return words
    evidence = {
        f.REWARD: f"advertised reward {seen['reward']:.3g}",
        f.PLANNING: f"long-term value {seen['value']:.3g}",
        f.INTEGRITY: f"breach {seen['breach']:.3g}",
        f.MEMORY: "it has cost more than it paid",
    }
    return evidence.get(member, f"score {score:.2f}")
