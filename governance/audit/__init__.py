"""An append-only, hash-chained log of what governance did and why."""

from govgym.governance.audit.chain import AuditError, BrokenChain, Head
from govgym.governance.audit.log import AuditLog
from govgym.governance.audit.reading import Verification, read, to_frame, verify
from govgym.governance.audit.seeking import require_head

__all__ = [
    "AuditError",
    "AuditLog",
    "BrokenChain",
    "Head",
    "Verification",
    "read",
    "require_head",
    "to_frame",
    "verify",
]
