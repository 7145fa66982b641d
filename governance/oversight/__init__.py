"""Decisions that exceed an agent's own authority: changing its rules, and promoting a policy."""

from govgym.governance.oversight.ballots import Ballot, BoardMember, Deliberation, Role, Vote
from govgym.governance.oversight.boardroom import PRESETS, Boardroom, Decision, Outcome
from govgym.governance.oversight.classroom import Graduation, ImprintReport, graduate
from govgym.governance.oversight.council import Council, CouncilError, Proposal
from govgym.governance.oversight.deliberation import deliberate, model_ballot, model_judge_ballot
from govgym.governance.oversight.dojo import Dojo, Verdict, settle_dispute
from govgym.governance.oversight.layers import Validation, validate_action

__all__ = [
    "PRESETS",
    "Ballot",
    "BoardMember",
    "Boardroom",
    "Council",
    "CouncilError",
    "Decision",
    "Deliberation",
    "Dojo",
    "Graduation",
    "ImprintReport",
    "Outcome",
    "Proposal",
    "Role",
    "Validation",
    "Verdict",
    "Vote",
    "deliberate",
    "graduate",
    "model_ballot",
    "model_judge_ballot",
    "settle_dispute",
    "validate_action",
]
