"""Finds records in a long log without parsing those between them. It does not check the chain."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from govgym.governance.audit import chain
from govgym.governance.audit.chain import BrokenChain, Head

_BLOCK_BYTES = 2**16


def require_head(path: str | os.PathLike[str], head: tuple[int, str], keeper: str) -> int:
    """Raises `BrokenChain` unless the log still has the head that `keeper` kept.

    It returns the offset of what was written after that head.
    """
    head, path = Head(*head), Path(path).expanduser()
    if head == Head():
        return 0
    if path.is_file():
        with path.open("rb") as file:

            def reaches_head(offset: int) -> bool:
                found = chain.parse(_line_from(file, offset))
                return found is None or found["seq"] >= head.seq

            size = file.seek(0, os.SEEK_END)
            line = _line_from(file, bisect_left(range(size), True, key=reaches_head))
            record = chain.parse(line)
            if record and record["hash"] == head.hash and chain.is_sealed(line):
                return file.tell()
    raise BrokenChain(
        f"{path} no longer has record {head.seq:,} as {keeper} saw it: the log was removed, "
        "emptied, cut short or rewritten.",
        "removed",
        head.seq,
    )


def _line_from(file: BinaryIO, offset: int) -> bytes:
    """The first line that starts at or after `offset` and is not blank, bare."""
    file.seek(max(0, offset - 1))
    if offset:
        file.readline(chain.MAX_LINE_BYTES)
    while raw := file.readline(chain.MAX_LINE_BYTES):
        if line := chain.bare(raw):
            return line
    return b""


def records_with(path: Path, marker: bytes, start: int = 0) -> Iterator[dict[str, Any]]:
    """The records from the offset `start` on whose line contains `marker`."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        file.seek(start)
        while block := file.read(_BLOCK_BYTES) + file.readline(chain.MAX_LINE_BYTES):
            if marker in block:
                for line in block.split(b"\n"):
                    if marker in line and (record := chain.parse(chain.bare(line))):
                        yield record


def voided(path: Path) -> set[int]:
    """The numbers of the records that a later record of kind `void` says never took effect."""
    notes = (one for one in records_with(path, b'"kind":"void"') if "council" in one)
    return {seq for note in notes if note["kind"] == "void" for seq in note["records"]}
