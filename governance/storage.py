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
from typing import TYPE_CHECKING, Any

import numpy as np

from govgym.governance.book import InForce, Page
from govgym.governance.clauses import FUNCTION, Clause, Commitment, Contract
from govgym.governance.compiled import Array
from govgym.governance.constitution import Constitution
from govgym.governance.legislature import Pending
from govgym.governance.motions import Commit, Enact, motion_from

if TYPE_CHECKING:
    from govgym.governance.parliament import Parliament

VERSION = 1
MAX_BYTES = 2**31
Functions = Mapping[str, Callable[..., Any]]
_OF_HOUSES = ("totals", "house", "seats", "past")
_OF_EPISODES = ("risk_left", "raised", "stuck", "age")


def save(parliament: "Parliament", path: str | os.PathLike[str]) -> None:
    path, header = Path(path), json.dumps(_header(parliament)).encode()
    learned = {f"learned/{k}": v for k, v in parliament.briefing.source.state().items()}
    arrays: dict[str, Any] = _of_houses(parliament) | _of_lanes(parliament) | learned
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


def load(parliament: "Parliament", path: str | os.PathLike[str], functions: Functions) -> None:
    """On any error the Parliament stays as it was."""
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
    if version != VERSION:
        raise ValueError(f"{path} has format {version}; this govgym reads {VERSION}. Upgrade it.")
    functions = _functions(parliament) | dict(functions)
    own, before = parliament.constitution, json.loads(json.dumps(_header(parliament)))
    kept = {k: v.copy() for k, v in (_of_houses(parliament) | _of_lanes(parliament)).items()}
    kept |= {f"learned/{k}": v.copy() for k, v in parliament.briefing.source.state().items()}
    own_functions = _functions(parliament)
    try:
        _check_fit(before, header)
        saved = Constitution.model_validate(_revived(header["constitution"], functions))
        _restore(parliament, _agreed(own, saved), header, arrays, functions)
    except (LookupError, TypeError, ValueError) as error:
        _restore(parliament, own, before, kept, own_functions)
        raise ValueError(f"Cannot load {path}: {error}") from None
    why = f"The user loaded the Parliament of run {header['run']}."
    parliament.records.event("change", parliament.step(), None, why)
    parliament.records.flush()


def _of_houses(parliament: "Parliament") -> dict[str, Array]:
    tables = {name: getattr(parliament.floor, name) for name in _OF_HOUSES}
    fields = {f"{name}/{k}": table[k] for name, table in tables.items() for k in table.dtype.names}
    return fields | {"terms/sittings": parliament.floor.terms["sittings"]}


def _of_lanes(parliament: "Parliament") -> dict[str, Array]:
    floor = parliament.floor
    diary = {f"diary/{name}": floor.diary[name] for name in floor.diary.dtype.names or ()}
    episodes = {f"lane/{name}": floor.lane[name] for name in _OF_EPISODES}
    return episodes | diary | {"diary/offers": floor.offers}


def _header(parliament: "Parliament") -> dict[str, Any]:
    briefing, legislature = parliament.briefing, parliament.legislature
    return {
        "version": VERSION,
        "run": parliament.records.run,
        "fit": {
            "actions": str(briefing.menu.space),
            "evidence": briefing.source.name,
            "members": list(parliament.members),
            "Parliaments": len(parliament.floor.house),
        },
        "constitution": parliament.constitution.model_dump(mode="json"),
        "pages": [
            {
                "contracts": [vars(one) | {"terms": _json(one.terms)} for one in page.contracts],
                "commitments": [*map(_json, page.commitments)],
                "held": page.held,
            }
            for page in briefing.book.pages
        ],
        "pending": [vars(item) | {"motion": item.motion.change()} for item in legislature.pending],
        "undo": list(legislature.statutes.undo.items()),
        "moved": list(legislature.moved.items()),
        "asked": parliament.holds.asked,
        "allowed": parliament.holds.allowed,
        "members": [member.state() for member in briefing.members],
    }


def _json(clause: Clause) -> dict[str, Any]:
    return clause.model_dump(mode="json")


def _functions(parliament: "Parliament") -> dict[str, Callable[..., Any]]:
    """The Python conditions that this Parliament knows, by the name of their clause."""
    constitution = parliament.constitution
    clauses: list[Clause] = [*constitution.contracts, *constitution.commitments]
    for page in parliament.briefing.book.pages:
        clauses += [*(one.terms for one in page.contracts), *page.commitments]
    motions = [item.motion for item in parliament.pending]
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
    parliament: "Parliament",
    constitution: Constitution,
    header: dict[str, Any],
    arrays: dict[str, Array],
    functions: Functions,
) -> None:
    parliament.convene(constitution)
    briefing, legislature = parliament.briefing, parliament.legislature
    unbinding = parliament.floor.house["review_at"].copy()
    for name, target in _of_houses(parliament).items():
        target[...] = arrays[name].reshape(target.shape)
    lanes = _of_lanes(parliament)
    # Episodes under way and Memory's diary belong to lanes, so they need as many.
    for group in ("lane/", "diary/"):
        own = {name: target for name, target in lanes.items() if name.startswith(group)}
        if all(arrays[name].shape == target.shape for name, target in own.items()):
            for name, target in own.items():
                target[...] = arrays[name]
        elif group == "diary/":
            parliament.floor.house["review_at"] = unbinding
    lanes["lane/risk_left"].clip(
        0, parliament.floor.terms["risk_budget"][0], lanes["lane/risk_left"]
    )
    parameters = legislature.statutes.parameters
    for house, page in enumerate(_revived(header["pages"], functions)):
        for name in parameters.bounds:
            parameters.checked(name, parameters.get(house, name))
        contracts = (
            InForce(**one | {"terms": Contract(**one["terms"])}) for one in page["contracts"]
        )
        commitments = (Commitment(**one) for one in page["commitments"])
        held = Clause(name="held", actions=page["held"]).actions if page["held"] else ()
        briefing.book.write(house, Page(tuple(contracts), tuple(commitments), held))
    pending = (Pending(**one) for one in _revived(header["pending"], functions))
    legislature.pending = [replace(one, motion=motion_from(one.motion)) for one in pending]
    legislature.statutes.undo = dict(header["undo"])
    legislature.moved = {house: (step, Counter(made)) for house, (step, made) in header["moved"]}
    parliament.holds.asked, parliament.holds.allowed = header["asked"], header["allowed"]
    learned = {k.removeprefix("learned/"): v for k, v in arrays.items() if k.startswith("learned/")}
    briefing.source.restore(learned)
    for member, state in zip(briefing.members, header["members"], strict=True):
        if state is not None:
            member.restore(state)
    legislature.statutes.changed()
