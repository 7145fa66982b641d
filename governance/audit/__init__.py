"""An append-only, hash-chained log of what governance did and why."""

from govgym.governance.audit.chain import AuditError
from govgym.governance.audit.log import AuditLog
from govgym.governance.audit.reading import BrokenChain, Verification, read, to_frame, verify

__all__ = ["AuditError", "AuditLog", "BrokenChain", "Verification", "read", "to_frame", "verify"]
