"""Which code and which libraries made a result."""

import hashlib
import json
import pkgutil
import platform
from importlib.metadata import version
from pathlib import Path

_PACKAGES = ("govgym", "gymnasium", "numba", "numpy", "scipy", "stable-baselines3", "torch")


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def digest(*facts: object) -> str:
    """A name for facts that JSON can hold."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


def code_digest(*packages: str) -> str:
    """Changes with the source of these packages of govgym, and with the libraries."""
    folders = [Path(pkgutil.resolve_name(f"govgym.{name}").__path__[0]) for name in packages]
    files = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return digest(versions(), [path.read_text("utf-8") for path in files])
