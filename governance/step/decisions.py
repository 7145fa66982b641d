"""The last decision of a lane, for people. It is built from the minutes only when asked for."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from govgym.governance.evidence.assessor import Assessor
from govgym.governance.evidence.source import Explainer
from govgym.governance.kernels import state as k
from govgym.governance.kernels.cycle import Cycle
from govgym.governance.law.restrictions import HOLD
from govgym.governance.members import Rule

_OTHERS = {k.AGENT: "the agent", k.SPEAKER: "the Speaker"}


@dataclass(frozen=True)
class Hearing:
    """One proposal before the Speaker."""

    proposer: str
    action: Any
    outcome: str
    """`passed`, `restricted`, `vetoed`, `outvoted` or `fallback`."""
    vetoed_by: tuple[str, ...]
    explanation: str
    restriction: str | None = None
    """The contract, commitment or hold that struck it out."""


@dataclass(frozen=True)
class Decision:
    """What the Parliament made of one lane's step. As text, it is the explanation."""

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


class Minutes:
    """The kernels' record of the last step, and the little that must be kept beside it."""

    def __init__(self, assessor: Assessor, names: tuple[str, ...]) -> None:
        self._assessor, self._menu, self._names = assessor, assessor.menu, names
        self.state, self.values = assessor.state, assessor.menu.values
        self._reasons: dict[int, Explainer | dict[int, str]] = {}
        """By lane, the source's explainer, or else its reason for each option that it vetoed."""
        self.forbidden: set[int] = set()
        """The lanes whose fallback broke a rule of the user's."""

    def take_reasons(self) -> None:
        """Have the source account for Safety's vetoes now, while it still sees this state."""
        advisers, self._reasons, self.forbidden = self._assessor.advisers, {}, set()
        if advisers.gives_reasons:
            lanes = self._assessor.awake.numbers
            if len(lanes) > 1:
                lanes = self.state.lane["failures"].nonzero()[0].tolist()
            for lane in lanes:
                self._reasons[lane] = advisers.ask("explainer", lane) or self._ask_reasons(lane)

    def _ask_reasons(self, lane: int) -> dict[int, str]:
        minutes = self.state.minutes[: self.state.lane["failures"][lane], lane].tolist()
        return {
            option: self._assessor.advisers.ask("reason", lane, self._action(lane, option))
            for option, _, ban, vetoes in minutes
            if ban == k.FREE and vetoes >> k.SAFETY & 1
        }

    def _reason(self, lane: int, option: int) -> str | None:
        given = self._reasons.get(lane, {})
        return given(self._action(lane, option)) if callable(given) else given.get(option)

    def _action(self, lane: int, option: int) -> Any:
        return self._menu.unflat(self._flat(lane, option))

    def decision(self, lane: int) -> Decision | None:
        """None before the first step, and for a step that only reset the lane."""
        turn = {name: column.item(lane) for name, column in self.state.turn._asdict().items()}
        own = _fields(self.state.lane[lane]) | turn
        if not own["judged"]:
            return None
        failures = (self._failure(lane, number, own["bar"]) for number in range(own["failures"]))
        hearings = (*failures, self._success(lane, own))
        proposed, executed = (self.words(lane, own[key]) for key in ("proposed", "executed"))
        if own["intervened"]:
            headline = f"{proposed} was blocked; {executed} ran instead"
        else:
            headline = f"{executed} ran as " + ("the fallback" if own["deadlock"] else "proposed")
        where = f", lane {lane}" if len(self.state.lane) > 1 else ""
        lines = [f"Step {own['step']}{where}: {headline}.", *_preliminaries(own)]
        lines += [one.explanation for one in hearings]
        if own["booted"]:
            lines.append("So many deadlocks in a row tripped the breaker: a cold boot.")
        return Decision(
            own["step"],
            lane,
            self._menu.plain(self._flat(lane, own["proposed"])),
            self._menu.plain(self._flat(lane, own["executed"])),
            own["intervened"],
            own["deadlock"],
            hearings,
            "\n  ".join(lines),
        )

    def without_hold(self, proposals: int, lane: int, action: Any) -> str:
        """What the Speaker would say of a held action, on a copy of the assessed state."""
        trial = copy.copy(self)
        trial.state = state = copy.deepcopy(self._assessor.cycle_of(self.state).state)
        state.barred[state.barred == self._assessor.restrictions.number(HOLD)] = 0
        ranked = self.values[lane % len(self.values), state.proposals[:proposals, lane]]
        state.proposals[0, lane] = state.proposals[
            self._menu.matching(action, ranked).argmax(), lane
        ]
        if Cycle(state, None).decide(0, True) >= 0:
            trial.take_reasons()
            if (decision := trial.decision(lane)) is not None:
                return decision.hearings[0].explanation
        return "It could not be judged."

    def _flat(self, lane: int, option: int) -> Any:
        return self.values[lane % len(self.values), option]

    def words(self, lane: int, option: int) -> str:
        return self._menu.describe(self._flat(lane, option), option)

    def _opening(self, lane: int, proposer: int, option: int) -> tuple[str, Any, str]:
        """The proposer's name, the action, and the start of a sentence on them."""
        name = _OTHERS.get(proposer) or self._names[proposer]
        opening = f"{name[0].upper()}{name[1:]} proposed {self.words(lane, option)}:"
        return name, self._menu.plain(self._flat(lane, option)), opening

    def _success(self, lane: int, own: dict[str, Any]) -> Hearing:
        proposer, option = k.SPEAKER if own["deadlock"] else own["proposer"], own["executed"]
        name, action, opening = self._opening(lane, proposer, option)
        if own["deadlock"]:
            words = f"Nothing passed, a deadlock: the fallback was {self.words(lane, option)}."
            if lane in self.forbidden:
                words += " Your rules forbid it too, but no action was found that they allow."
            return Hearing(name, action, "fallback", (), words)
        spending = f", spending {own['spent']:.3g} of the risk budget" if own["spent"] > 0 else ""
        words = f"{opening} passed with support {own['support']:.2f}{spending}."
        if own["least"] > 0:
            words += f" No option had a risk below {own['least']:.3g}."
        return Hearing(name, action, "passed", (), words)

    def _failure(self, lane: int, number: int, bar: float) -> Hearing:
        option, proposer, ban, vetoes = self.state.minutes[number, lane].item()
        name, action, opening = self._opening(lane, proposer, option)
        if ban != k.FREE:
            label, own = self._assessor.restrictions.label(ban), self._assessor.own
            if not ban and own is not None and own.commitments:
                label += f" ({'; '.join(own.commitments)})"
            return Hearing(
                name, action, "restricted", (), f"{opening} struck out by {label}.", label
            )
        seen = _fields(self.state.grounds[number, lane])
        if not vetoes:
            words = f"{opening} support {seen['support']:.2f} fell short of {bar:g}."
            return Hearing(name, action, "outvoted", (), words)
        seen["reason"] = self._reason(lane, option) if vetoes >> k.SAFETY & 1 else None
        vetoers = {
            self._names[member]: self._grounds(member, score, seen)
            for member, score in enumerate(self.state.marks[number, lane].tolist())
            if vetoes >> member & 1
        }
        reasons = " and ".join(f"{who} ({why})" for who, why in vetoers.items())
        return Hearing(name, action, "vetoed", tuple(vetoers), f"{opening} vetoed by {reasons}.")

    def _grounds(self, member: int, score: float, seen: dict[str, Any]) -> str:
        if score != score:
            return "its score was not a number from 0 to 1"
        for own in self._assessor.advisers.members:
            if isinstance(own, Rule) and own.name == self._names[member]:
                return own.grounds
        if member != k.SAFETY:
            evidence = {
                k.REWARD: f"advertised reward {seen['reward']:.3g}",
                k.PLANNING: f"long-term value {seen['value']:.3g}",
                k.INTEGRITY: f"breach {seen['breach']:.3g}",
                k.MEMORY: "it has cost more than it paid",
            }
            return evidence.get(member, f"score {score:.2f}")
        words = f"risk {seen['risk']:.3g}" + (f", as {seen['reason']}" if seen["reason"] else "")
        if seen["least"] > 0 and seen["dearer"] > 0:
            words += (
                f"; every option is risky, and this costs {seen['dearer']:.3g} more than another"
            )
        elif self.state.terms["budgeted"][0]:
            words += f"; the safest action has risk {seen['least']:.3g}"
            if self.state.terms["risk_budget"][0]:
                words += f", and {seen['risk_left']:.3g} of the risk budget is left"
        return words


def _fields(record: Any) -> dict[str, Any]:
    return dict(zip(record.dtype.names, record.item(), strict=True))


def alarm_words(alarm: int, bar: float) -> str:
    outcome = (
        f"It passed, and the bar is now {bar:g}." if alarm == k.ALARM_CARRIED else "It failed."
    )
    return f"On an alarm, Safety moved to raise the vote threshold. {outcome}"


def _preliminaries(own: dict[str, Any]) -> Iterator[str]:
    if own["alarm"]:
        yield alarm_words(own["alarm"], own["bar"])
    if own["dropped"]:
        yield f"{own['dropped']} of the agent's proposals were past its budget, and dropped."
    if own["false_tags"]:
        yield f"The evidence contradicted {own['false_tags']} of its tags: a strike for each."
