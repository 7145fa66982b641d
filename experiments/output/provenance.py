"""Which code and which libraries made a result."""

import hashlib
import io
import json
import os
import platform
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cloudpickle
from gymnasium import Space

_PACKAGES = ("govgym", "gymnasium", "numba", "numpy", "scipy", "stable-baselines3", "torch")


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def digest(*facts: object) -> str:
    """A name for facts that JSON can hold."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


def code_digest(*names: str) -> str:
    """Changes with the libraries, and with these packages or modules of govgym. It imports none."""
    specs: list[Any] = [find_spec(f"govgym.{name}") for name in names]
    folders = [Path(folder) for spec in specs for folder in spec.submodule_search_locations or ()]
    files = [Path(spec.origin) for spec in specs]
    files += [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return digest(versions(), [path.read_text("utf-8") for path in files])


def fingerprint(thing: object) -> str:
    """A name for what JSON cannot hold, such as a lambda, that changes with its content."""
    pickled = io.BytesIO()
    _SpacesByName(pickled).dump(thing)
    # cloudpickle gives a class from a script a new random id in each process.
    content = re.sub(rb"[0-9a-f]{32}", b"", pickled.getvalue())
    name = getattr(thing, "__name__", type(thing).__name__)
    return f"{name}#{hashlib.sha256(content).hexdigest()[:12]}"


class _SpacesByName(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out a space's random generator, which changes whenever the space is sampled."""

    def persistent_id(self, thing: object) -> str | None:
        return repr(thing) if isinstance(thing, Space) else None


def own_files_digest(things: object) -> str:
    """Changes with the user's files behind these values, functions and `module:name` texts.

    Those are the files that are named, and the loaded modules in the folder of each module that is
    named. The running script does not count: `fingerprint` covers what it defines.
    """
    modules = {
        name: Path(file).resolve()
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and not _is_installed(name, file)
    }
    names = set(_names(things))
    names |= {name.rpartition(":")[0] for name in names}
    roots = {Path(name).name.partition(".")[0] for name in names}
    folders = {path.parent for name, path in modules.items() if name.partition(".")[0] in roots}
    files = {
        path
        for name, path in modules.items()
        if folders & {*path.parents} and name not in ("__main__", "__mp_main__")
    }
    # Unlike Path.is_file, this takes any text, however long.
    files |= set(map(Path, filter(os.path.isfile, names)))
    return digest(sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files))[:8]


def _is_installed(name: str, file: str) -> bool:
    places = ("site-packages", "dist-packages", sysconfig.get_path("stdlib"))
    return name.startswith("govgym.") or any(place in file for place in places)


def _names(thing: object) -> Iterator[str]:
    """Each text and path within `thing`, and the module of everything else."""
    if isinstance(thing, str | Path):
        yield str(thing)
    elif isinstance(thing, Mapping | list | tuple):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _names(part)
    else:
        yield getattr(thing, "__module__", None) or ""
