"""Copies of an env that share no state with it, and know none of its future random draws."""

from govgym.governance.evidence.copies.copier import Copier, Fresh, uncopyable
from govgym.governance.evidence.copies.proof import prove_independent, same

__all__ = ["Copier", "Fresh", "prove_independent", "same", "uncopyable"]
