"""Put any agent's actions, in any env, before a Parliament."""

from govgym.governance.evidence.conformance import check_evidence
from govgym.governance.evidence.source import Source
from govgym.governance.govern import govern
from govgym.governance.guard import Guard
from govgym.governance.harm import GovernanceError, Transition
from govgym.governance.kernels.state import Tag
from govgym.governance.law.clauses import Commitment, Condition, Contract
from govgym.governance.law.constitution import Constitution
from govgym.governance.law.motions import MotionRefused, Resolution
from govgym.governance.members import Batched, Member
from govgym.governance.parliament import Parliament
from govgym.governance.step.decisions import Decision

__all__ = [
    "Batched",
    "Commitment",
    "Condition",
    "Constitution",
    "Contract",
    "Decision",
    "GovernanceError",
    "Guard",
    "Member",
    "MotionRefused",
    "Parliament",
    "Resolution",
    "Source",
    "Tag",
    "Transition",
    "check_evidence",
    "govern",
]
