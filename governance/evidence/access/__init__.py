"""Reaches the envs behind any of the three APIs, and finds out what stands in between."""

from govgym.governance.evidence.access.lanes import (
    Access,
    LocalAccess,
    NativeAccess,
    layers,
    vec_access,
    vector_access,
)

__all__ = ["Access", "LocalAccess", "NativeAccess", "layers", "vec_access", "vector_access"]
