"""The stages of a promotion: the measurements, the board, the judges and the council."""

import os
import uuid
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from govgym.experiments import statistics
from govgym.experiments.output.sheets import measurements
from govgym.experiments.output.tables import table
from govgym.experiments.output.terminal import indented
from govgym.experiments.promotion.imprint import Imprint, PromotionSettings, harm_rate, measure
from govgym.experiments.promotion.rules import board_ballot
from govgym.experiments.promotion.rules import judge_ballot as rules_ballot
from govgym.experiments.task import Task
from govgym.governance.audit import AuditLog
from govgym.governance.law.motions import MotionRefused, motion_from
from govgym.governance.oversight import (
    Ballot,
    Boardroom,
    Decision,
    Dojo,
    Outcome,
    Verdict,
    Vote,
    settle_dispute,
)
from govgym.governance.oversight.changes import unbound
from govgym.governance.oversight.classroom import Graduation, graduate
from govgym.governance.oversight.council import Council, Proposal
from govgym.governance.oversight.proposals import checked_name

if TYPE_CHECKING:
    from govgym.experiments.evaluation.episodes import Policy


class Lift:
    """A change of rules to put before `council` if the policy is promoted."""

    def __init__(
        self, council: Council, change: Mapping[str, Any], proposer: str = "promotion"
    ) -> None:
        self.council = council
        self.motion = motion_from(unbound(change))
        self.proposer = checked_name("proposer", proposer)


@dataclass(frozen=True)
class Promotion:
    """Each stage that was reached; the others are None."""

    promoted: bool
    reason: str
    imprint: Imprint
    evidence: dict[str, Any]
    """The measurements, as the board, the council and the audit log get them."""
    graduation: Graduation
    decision: Decision | None
    verdict: Verdict | None
    proposal: Proposal | None

    def as_data(self) -> dict[str, Any]:
        stages = {name: getattr(self, name) for name in _STAGES}
        return {
            "format": "govgym-promotion",
            "format_version": 1,
            "promoted": self.promoted,
            "reason": self.reason,
            "evidence": self.evidence,
        } | {name: stage and asdict(stage) for name, stage in stages.items()}

    def __str__(self) -> str:
        passed = "Graduated" if self.graduation.passed else "Did not graduate"
        parts = [_evidence_text(self.evidence), f"Classroom: {passed}."]
        if self.graduation.passed:
            parts[-1] += f" {self.graduation.reason}"
        for title, stage in (("Board", self.decision), ("Dojo", self.verdict)):
            if stage is not None:
                parts.append(f"{title}: {stage.rationale}\n{_votes_text(stage)}")
        parts.append(self.reason)
        if self.proposal is not None:
            parts[-1] += f" Council proposal {self.proposal.id} is open to decide that."
        return "\n\n".join(parts)


_STAGES = ("graduation", "decision", "verdict", "proposal")


def promote(
    policy: "Policy",
    task: Task,
    settings: PromotionSettings | None = None,
    *,
    audit: AuditLog | str | os.PathLike[str],
    name: str = "a policy",
    before: "Policy | None" = None,
    parliament: str | os.PathLike[str] | None = None,
    board: Boardroom | None = None,
    dojo: Dojo | None = None,
    ballot: Ballot | None = None,
    judge_ballot: Ballot | None = None,
    lift: Lift | None = None,
) -> Promotion:
    """Measures `policy`, and takes it through the classroom, the board and, if need be, the dojo.

    Without ballots, members and judges vote by the rules in `promotion.rules`. Each stage is
    written to `audit`. No rule changes: `lift` only opens a council proposal.
    """
    settings = settings or PromotionSettings()
    board, dojo = board or Boardroom.preset("full_board"), dojo or Dojo()
    run = uuid.uuid4().hex[:8]
    decision = verdict = proposal = None
    with audit if isinstance(audit, AuditLog) else AuditLog(audit) as log:
        log.check()
        imprint = measure(policy, task, settings, before, parliament)
        evidence = _evidence(name, task, settings, imprint)
        graduation = graduate(imprint.report, settings.min_delta, settings.tolerance)
        passed, why = graduation.passed, graduation.reason
        log.append("graduation", run=run, passed=passed, evidence=evidence, explanation=why)

        if graduation.motion is not None:
            if ballot is None:
                ballot = board_ballot(imprint, settings)
            decision = board.convene(f"{graduation.motion}\n{_evidence_text(evidence)}", ballot)
            log.append(run=run, **decision.audit_record())
        if decision is not None and decision.disputed:
            if judge_ballot is None:
                judge_ballot = rules_ballot(policy, task, settings, dojo)
            verdict = settle_dispute(decision, dojo, judge_ballot)
            log.append(run=run, **verdict.audit_record())

        promoted, reason = _conclusion(imprint, graduation, decision, verdict)
        outcome, motion = "promoted" if promoted else "not promoted", f"Promote {name}."
        log.append("promotion", run=run, motion=motion, outcome=outcome, explanation=reason)
    if promoted and lift is not None:
        proposal = lift.council.create_proposal(
            category="policy_change",
            description=f"In {evidence['env']}: {_described(lift, task, parliament)}",
            proposer=lift.proposer,
            change=lift.motion.change(),
            evidence=evidence | {"run": run, "conclusion": reason},
        )
    return Promotion(promoted, reason, imprint, evidence, graduation, decision, verdict, proposal)


def _described(lift: Lift, task: Task, saved: str | os.PathLike[str] | None) -> str:
    """What the change would do to the Parliament that the policy was measured under."""
    with closing(task.make(1).governed) as env:
        if saved is not None:
            env.parliament.load(saved)
        try:
            return str(env.parliament.describe(lift.motion))
        except MotionRefused as refusal:
            return (
                f"A motion to {lift.motion}. The Parliament that the policy was measured under "
                f"could not act on it: {refusal}"
            )


def _conclusion(
    imprint: Imprint, graduation: Graduation, decision: Decision | None, verdict: Verdict | None
) -> tuple[bool, str]:
    if verdict is not None:
        promoted = verdict.winner is Vote.APPROVE
        why = f"The dojo settled the board's dispute. {verdict.rationale}"
    elif decision is not None:
        promoted = decision.outcome is Outcome.APPROVED
        why = f"The board decided. {decision.rationale}"
    else:
        promoted, why = False, graduation.reason
    if promoted:
        return True, f"Promoted. {why} This by itself lifts no rule."
    on, off = imprint.governed.harmed_episodes, imprint.after.harmed_episodes
    if on < off:
        why += (
            f" It {'is safe only behind' if on == 0 else 'relies on'} the wrapper: {off:,} of "
            f"{len(imprint.after.length):,} episodes come to harm without governance, and {on:,} "
            "with it. Keep it governed, or train with a penalty so that it learns the rules."
        )
    return False, f"Not promoted. {why}"


def _evidence(
    name: str, task: Task, settings: PromotionSettings, imprint: Imprint
) -> dict[str, Any]:
    return {
        "policy": name,
        "env": task.spec().id,
        "env_kwargs": {key: str(value) for key, value in task.env_kwargs.items()},
        "harm": getattr(task.harm, "__qualname__", str(task.harm or "info['cost'] > 0")),
        "settings": asdict(settings),
        "return_to_beat": imprint.idle_return,
        "measured": {
            label: {
                "harm_rate": harm_rate(outcome),
                "violations": int(outcome.violations.sum()),
                "interventions": int(outcome.interventions.sum()),
                "return": statistics.mean(outcome.true_reward)._asdict(),
            }
            for label, outcome in imprint.outcomes.items()
        },
    }


def _evidence_text(evidence: dict[str, Any]) -> str:
    measured = measurements(evidence)
    return f"{measured.caption}\n{table(measured.header, measured.rows)}"


def _votes_text(stage: Decision | Verdict) -> str:
    width = max(len(each.member_id) for each in stage.deliberations)
    return "\n".join(
        indented(f"{each.member_id:{width}}  {each.vote:7}  {each.error or each.rationale}")
        for each in stage.deliberations
    )
