"""The last decision of a lane, for people. It is built from the minutes only when asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from govgym.governance import floor as f
from govgym.governance.briefing import Briefing

_OUTCOMES = ("passed", "restricted", "vetoed", "outvoted", "fallback")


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
    state = _fields(floor.lane[lane])
    if not state["hearings"]:
        return None
    hearings = tuple(
        _hearing(briefing, names, lane, number, state["bar"]) for number in range(state["hearings"])
    )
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
    briefing: Briefing, names: tuple[str, ...], lane: int, number: int, bar: float
) -> Hearing:
    floor = briefing.floor
    minute = _fields(floor.minutes[number, lane])
    option, outcome, support = minute["option"], minute["outcome"], minute["support"]
    proposer = {f.AGENT: "the agent", f.SPEAKER: "the Speaker"}.get(minute["proposer"])
    proposer = proposer or names[minute["proposer"]]
    action = briefing.menu.describe(lane, option)
    vetoes = minute["vetoes"] * (outcome == f.VETOED)
    vetoers = [member for member in range(len(names)) if vetoes >> member & 1]
    if outcome == f.PASSED:
        spent = minute["risk"] - minute["least"] if floor.terms["budgeted"][0] else 0
        result = f"passed with support {support:.2f}"
        result += f", spending {spent:.3g} of the risk budget" * (spent > 0)
    elif outcome == f.RESTRICTED:
        result = f"struck out by {briefing.book.label(minute['restriction'])}"
        if not minute["restriction"] and briefing.source.commitments:
            result += f" ({'; '.join(briefing.source.commitments)})"
    elif outcome == f.VETOED:
        seen = minute | _fields(floor.grounds[number, lane])
        scores = floor.marks[number, lane].tolist()
        reasons = (f"{names[m]} ({_grounds(briefing, m, scores[m], seen)})" for m in vetoers)
        result = f"vetoed by {' and '.join(reasons)}"
    else:
        result = f"support {support:.2f} fell short of {bar:g}"
    words = f"{proposer[0].upper()}{proposer[1:]} proposed {action}: {result}."
    if outcome == f.FALLBACK:
        words = f"Nothing passed, a deadlock: the fallback was {action}."
    vetoed_by = tuple(names[member] for member in vetoers)
    return Hearing(
        proposer, briefing.menu.plain(lane, option), _OUTCOMES[outcome], vetoed_by, words
    )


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
