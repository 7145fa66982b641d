"""Put any agent's actions, in any env, before a Parliament."""

from govgym.governance.clauses import Commitment, Condition, Contract
from govgym.governance.constitution import Constitution
from govgym.governance.decisions import Decision
from govgym.governance.evidence.conformance import check_evidence
from govgym.governance.floor import Tag
from govgym.governance.governing import govern
from govgym.governance.members import GovernanceError, Member, Transition
from govgym.governance.motions import MotionRefused, Resolution
from govgym.governance.parliament import Parliament

__all__ = [
    "Commitment",
    "Condition",
    "Constitution",
    "Contract",
    "Decision",
    "GovernanceError",
    "Member",
    "MotionRefused",
    "Parliament",
    "Resolution",
    "Tag",
    "Transition",
    "check_evidence",
    "govern",
]
