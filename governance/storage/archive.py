"""A saved Parliament: a NumPy `.npz` of plain arrays and one JSON header. Loading runs no code.

Each field of a record is its own array, so the format does not depend on memory layout.
"""

import json
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.access.identity import Identity
from govgym.governance.evidence.combined import beneath
from govgym.governance.law.clauses import FUNCTION, Clause, Commitment, Contract
from govgym.governance.law.constitution import Constitution
from govgym.governance.law.motions import Commit, Enact, motion_from
from govgym.governance.law.restrictions import InForce, Page
from govgym.governance.legislature.procedure import Pending
from govgym.governance.step.governor import Governor
from govgym.governance.storage import spaces

VERSION = 5
"""Version 2 adds the setting, the costs, and what bans over time remember.
Versions 3 to 5 change what a forecast keeps. All are read."""
MAX_BYTES = 2**31
Functions = Mapping[str, Callable[..., Any]]
_OF_EPISODES = ("risk_left", "raised", "stuck", "age")


def save(governor: Governor, path: str | os.PathLike[str]) -> None:
    path, (content, arrays) = Path(path), _contents(governor)
    header = json.dumps(content).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            np.savez_compressed(file, header=np.frombuffer(header, np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(arrays["header"].tobytes())
        version = header["version"]
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError) as error:
        raise ValueError(f"{path} is not a saved Parliament: {error}.") from None
    if version not in range(1, VERSION + 1):
        raise ValueError(f"{path} has format {version}; this govgym reads {VERSION}. Upgrade it.")
    return header, arrays


def load(
    governor: Governor, path: str | os.PathLike[str], functions: Functions, transfer: bool
) -> None:
    """On any error the Parliament stays as it was."""
    header, arrays = read(path)
    functions = _functions(governor) | dict(functions)
    own, (before, kept) = governor.legislature.constitution, _contents(governor)
    own_functions = _functions(governor)
    try:
        readable = governor.advisers.source.reads
        if governor.origin.passed_over and header["version"] == 1:
            readable += ("own", "model")  # They were taken unchecked then, and learned nothing.
        if header["fit"]["evidence"] in readable:
            header["fit"]["evidence"] = before["fit"]["evidence"]
        _check_fit(before, header)
        if "setting" in header:
            _check_setting(before["setting"], header["setting"], transfer)
        saved = Constitution.model_validate(_revived(header["constitution"], functions))
        _restore(governor, _agreed(own, saved), header, arrays, functions)
    except (LookupError, TypeError, ValueError) as error:
        _restore(governor, own, before, kept, own_functions)
        raise ValueError(f"Cannot load {path}: {error}") from None
    why = f"The user loaded the Parliament of run {header['run']}."
    governor.legislature.records.event("change", governor.legislature.effects.clock(0), None, why)
    governor.legislature.records.flush()


def _contents(governor: Governor) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header, and copies of the arrays. What a source keeps in no array goes in the header."""
    learned = governor.advisers.source.state()
    arrays = {
        f"learned/{k}": v for k, v in learned.items() if isinstance(v, np.ndarray | np.generic)
    }
    plain = {key: value for key, value in learned.items() if f"learned/{key}" not in arrays}
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise TypeError(f"Cannot save {name}: it is an array of Python objects.")
    header = json.loads(json.dumps(_header(governor) | {"learned": plain}))
    costs = {
        "costs/spent": governor.constraints.spent,
        "costs/count": governor.constraints.violations,
    }
    arrays |= _of_houses(governor) | _of_lanes(governor) | costs
    return header, {name: np.array(array) for name, array in arrays.items()}


def _of_houses(governor: Governor) -> dict[str, Array]:
    names = (
        ["totals", "house", "seats", "past"]
        if governor.menu.fixed
        else ["totals", "house", "seats"]
    )
    tables = {name: getattr(governor.state, name) for name in names}
    fields = {f"{name}/{k}": table[k] for name, table in tables.items() for k in table.dtype.names}
    return fields | {"terms/sittings": governor.state.terms["sittings"]}


def _of_lanes(governor: Governor) -> dict[str, Array]:
    state = governor.state
    diary = {f"diary/{name}": state.diary[name] for name in state.diary.dtype.names or ()}
    episodes = {f"lane/{name}": state.lane[name] for name in _OF_EPISODES}
    return episodes | diary | {"diary/offers": state.advertised}


def _header(governor: Governor) -> dict[str, Any]:
    advisers, legislature = governor.advisers, governor.legislature
    return {
        "version": VERSION,
        "run": governor.legislature.records.run,
        "fit": {
            "actions": str(governor.menu.space),
            "evidence": advisers.source.name,
            "members": list(legislature.parameters.members),
            "Parliaments": len(governor.state.house),
        },
        "setting": governor.origin.setting
        | {
            "envs": legislature.records.envs,
            "observations": spaces.to_json(governor.observations.space),
            "actions": spaces.to_json(governor.menu.space),
            "constraints": governor.constraints.names if governor.constraints.named else (),
            "needs_env": advisers.source.needs_env,
        },
        "marks": {k: v.tolist() for k, v in governor.assessor.restrictions.marks().items()},
        "constitution": governor.legislature.constitution.model_dump(mode="json"),
        "pages": [
            {
                "contracts": [vars(one) | {"terms": _json(one.terms)} for one in page.contracts],
                "commitments": [*map(_json, page.commitments)],
                "held": page.held,
            }
            for page in governor.assessor.restrictions.pages
        ],
        "pending": [vars(item) | {"motion": item.motion.change()} for item in legislature.pending],
        "undo": list(legislature.effects.undo.items()),
        "moved": list(legislature.moved.items()),
        "asked": legislature.held.asked,
        "allowed": legislature.held.allowed,
        "missed_cost": governor.awaits_cost and governor.has_missed_cost,
        "members": [member.state() for member in advisers.members],
    }


def _json(clause: Clause) -> dict[str, Any]:
    return clause.model_dump(mode="json")


def _functions(governor: Governor) -> dict[str, Callable[..., Any]]:
    """The Python conditions that this Parliament knows, by the name of their clause."""
    constitution = governor.legislature.constitution
    clauses: list[Clause] = [*constitution.contracts, *constitution.commitments]
    for page in governor.assessor.restrictions.pages:
        clauses += [*(one.terms for one in page.contracts), *page.commitments]
    motions = [item.motion for item in governor.legislature.pending]
    clauses += [one.contract for one in motions if isinstance(one, Enact)]
    clauses += [one.commitment for one in motions if isinstance(one, Commit)]
    return {clause.name: clause.when for clause in clauses if callable(clause.when)}


def _revived(content: Any, functions: Functions) -> Any:
    if isinstance(content, list):
        return [_revived(part, functions) for part in content]
    if not isinstance(content, dict):
        return content
    if content.get("when") == FUNCTION:
        if (name := content["name"]) not in functions:
            raise ValueError(f"{name!r} has a Python condition; pass functions={{{name!r}: ...}}.")
        return content | {"when": functions[name]}
    return {key: _revived(part, functions) for key, part in content.items()}


def _check_fit(own: dict[str, Any], saved: dict[str, Any]) -> None:
    for aspect, here in own["fit"].items():
        if (there := saved["fit"][aspect]) != here:
            raise ValueError(f"it was saved with {aspect} = {there}, but this env has {here}.")


def _check_setting(own: dict[str, Any], saved: dict[str, Any], transfer: bool) -> None:
    if own["constraints"] != saved["constraints"]:
        here, there = (one["constraints"] or "one unnamed" for one in (own, saved))
        raise ValueError(f"it was saved with the constraints {there}, but this env has {here}.")
    here, there = ([Identity(*one) for one in setting["envs"]] for setting in (own, saved))
    strangers = [one for one in here if not any(map(one.is_same, there))]
    if not transfer and (strangers or own["observations"] != saved["observations"]):
        which = f"this is {strangers[0]}" if strangers else "this env has other observations"
        raise ValueError(
            f"it was saved in {there[0]}, and {which}. What it learned and banned there may be "
            "wrong here; to use it all the same, pass transfer=True."
        )


def _agreed(own: Constitution, saved: Constitution) -> Constitution:
    """The saved constitution, unless that would silently drop one that the user has just given."""
    if own == Constitution():
        return saved
    # The council's file may have moved with the run.
    council = saved.oversight.model_copy(update={"council": own.oversight.council})
    if saved.model_copy(update={"oversight": council}) != own:
        raise ValueError("it was saved under another constitution; give govern that one, or none.")
    return own


def _restore(
    governor: Governor,
    constitution: Constitution,
    header: dict[str, Any],
    arrays: dict[str, Array],
    functions: Functions,
) -> None:
    governor.legislature.convene(constitution)
    advisers, legislature = governor.advisers, governor.legislature
    unbinding = governor.state.house["review_at"].copy()
    for name, target in _of_houses(governor).items():
        target[...] = arrays[name].reshape(target.shape)
    lanes = _of_lanes(governor)
    # Episodes under way and Memory's diary belong to lanes, so they need as many.
    for group in ("lane/", "diary/"):
        own = {name: target for name, target in lanes.items() if name.startswith(group)}
        if all(arrays[name].shape == target.shape for name, target in own.items()):
            for name, target in own.items():
                target[...] = arrays[name]
        elif group == "diary/":
            governor.state.house["review_at"] = unbinding
    lanes["lane/risk_left"].clip(0, governor.state.terms["risk_budget"][0], lanes["lane/risk_left"])
    parameters = legislature.parameters
    for house, page in enumerate(_revived(header["pages"], functions)):
        for name in parameters.bounds:
            parameters.checked(name, parameters.get(house, name))
        contracts = (
            InForce(**one | {"terms": Contract(**one["terms"])}) for one in page["contracts"]
        )
        commitments = (Commitment(**one) for one in page["commitments"])
        held = Clause(name="held", actions=page["held"]).actions if page["held"] else ()
        governor.assessor.restrictions.write(
            house, Page(tuple(contracts), tuple(commitments), held)
        )
    for label, marks in governor.assessor.restrictions.marks().items():
        if len(saved := header.get("marks", {}).get(label, ())) == len(marks):
            marks[:] = saved
    governor.constraints.restore(arrays.get("costs/spent"), arrays.get("costs/count"))
    pending = (Pending(**one) for one in _revived(header["pending"], functions))
    legislature.pending = [replace(one, motion=motion_from(one.motion)) for one in pending]
    legislature.effects.undo = dict(header["undo"])
    legislature.moved = {house: (step, Counter(made)) for house, (step, made) in header["moved"]}
    legislature.held.asked, legislature.held.allowed = header["asked"], header["allowed"]
    governor.has_missed_cost = header.get("missed_cost", False)
    learned = beneath("learned/", arrays) | header.get("learned", {})
    if learned:
        governor.wake()
    advisers.source.restore(learned)
    for member, state in zip(advisers.members, header["members"], strict=True):
        if state is not None:
            member.restore(state)
