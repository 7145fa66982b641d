"""The answer of one of the four layers of oversight, which each governed env can be asked."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Validation:
    """True if the action is allowed."""

    allowed: bool
    reason: str
    requires_human_approval: bool = False
    audit_required: bool = False
    proposal_id: int | None = None

    def __bool__(self) -> bool:
        return self.allowed


def validate_action(
    env: Any, action: Any, layer: str = "agent_validation", lane: int = 0
) -> Validation:
    """Ask one layer about an action in a governed env's present state. It takes no step."""
    validation: Validation = env.validate_action(action, layer, lane)
    return validation
