"""The format of one audit record: a line of JSON that ends in the SHA-256 of what precedes it."""

import codecs
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import orjson

VERSION = 1
MAX_RECORD_BYTES = 2**22
MAX_LINE_BYTES = MAX_RECORD_BYTES + 1024
RESERVED = frozenset({"v", "seq", "time", "prev", "hash"})

_OPENING = b'{"v":%d,"seq":%d,'
_SEAL = b',"hash":"%b"}'
_SEAL_BYTES = len(_SEAL % (b"0" * 64))


class AuditError(OSError):
    """An audit log cannot be written, read or trusted."""


Fault = Literal["edited", "removed", "reordered", "inserted"]


class BrokenChain(AuditError):
    """The log was changed, at record number `seq` or just before it."""

    def __init__(self, message: str, fault: Fault = "edited", seq: int = 1) -> None:
        super().__init__(message)
        self.fault, self.seq = fault, seq


class Head(NamedTuple):
    """The end of a chain: the number and the hash of its last record."""

    seq: int = 0
    hash: str = "0" * 64


def encode(fields: Mapping[str, Any]) -> bytes:
    """A record's own fields as JSON, without the braces."""
    if not isinstance(fields.get("kind"), str) or not RESERVED.isdisjoint(fields):
        raise AuditError(
            f"An audit record needs a kind, and may not set {', '.join(sorted(RESERVED))}; "
            f"this one has {list(fields)}."
        )
    try:
        text = orjson.dumps(fields, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise AuditError(f"A {fields['kind']} record is not JSON: {error}.") from error
    if len(text) > MAX_RECORD_BYTES:
        raise AuditError(f"A {fields['kind']} record is over {MAX_RECORD_BYTES >> 20} MB.")
    return text[1:-1]


def _plain(value: Any) -> Any:
    """orjson takes only dicts and contiguous arrays by itself."""
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def seal(bodies: list[bytes], head: Head, time: str) -> bytes:
    """The lines that add encoded records to a chain."""
    lines = []
    stamp, previous = time.encode(), head.hash.encode()
    for seq, body in enumerate(bodies, head.seq + 1):
        text = _OPENING % (VERSION, seq) + b'"time":"%b",%b,"prev":"%b"' % (stamp, body, previous)
        previous = sha256(text).hexdigest().encode()
        lines.append(text + _SEAL % previous + b"\n")
    return b"".join(lines)


def bare(line: bytes) -> bytes:
    """A line without what an editor or a checkout may have put around it."""
    return line.removeprefix(codecs.BOM_UTF8).strip()


def parse(line: bytes) -> dict[str, Any] | None:
    """The record on a bare line, whether or not its hash is right; None if it holds none."""
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    if not (isinstance(record, dict) and record.keys() >= RESERVED and "kind" in record):
        return None
    return record if type(record["v"]) is type(record["seq"]) is int else None


def is_sealed(line: bytes) -> bool:
    """Whether a bare line still matches its own hash."""
    return line.endswith(_SEAL % sha256(line[:-_SEAL_BYTES]).hexdigest().encode())


def is_torn(fragment: bytes, head: Head) -> bool:
    """Whether this can be the start of the record after `head`, left by a writer that died."""
    opening = _OPENING % (VERSION, head.seq + 1)
    # After a power cut, some file systems fill the unwritten part with zeros.
    written = fragment.rstrip(b"\0")
    return opening.startswith(written[: len(opening)]) and parse(fragment) is None


def refuse_newer(record: dict[str, Any], path: object) -> None:
    if record["v"] > VERSION:
        raise AuditError(
            f"{path} has audit format version {record['v']}, and this govgym reads up to "
            f"{VERSION}. Upgrade govgym."
        )
