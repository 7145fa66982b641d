"""The council's SQLite file: its schema, its version and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

VERSION = 2
BUSY_TIMEOUT = 60.0
_APPLICATION_ID = int.from_bytes(b"ggov")

_FORMAT_1 = """
CREATE TABLE council (audit TEXT);
CREATE TABLE members (name TEXT PRIMARY KEY, token_hash TEXT UNIQUE);
CREATE TABLE proposals (
    id INTEGER PRIMARY KEY,
    category TEXT NOT NULL,
    description TEXT NOT NULL,
    proposer TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',
    created_at REAL NOT NULL,
    expires_at REAL NOT NULL,
    redeemed INTEGER NOT NULL DEFAULT 0,
    audit TEXT,
    change TEXT,
    evidence TEXT
);
CREATE INDEX proposals_by_status ON proposals (status);
CREATE INDEX proposals_by_change ON proposals (change);
CREATE TABLE votes (
    proposal INTEGER NOT NULL REFERENCES proposals,
    voter TEXT NOT NULL REFERENCES members,
    approve INTEGER NOT NULL,
    PRIMARY KEY (proposal, voter)
)
"""
# Only new tables, so that a reader can stand in temporary ones and leave an old file as it is.
_ADDED_IN_FORMAT_2 = """
CREATE {temporary} TABLE identity AS SELECT lower(hex(randomblob(4))) AS id;
CREATE {temporary} TABLE events (id TEXT PRIMARY KEY);
CREATE {temporary} TABLE heads (name TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL);
CREATE {temporary} TABLE closings (proposal INTEGER PRIMARY KEY, time REAL NOT NULL);
CREATE {temporary} TABLE requests (
    proposal INTEGER NOT NULL,
    run TEXT NOT NULL,
    times INTEGER NOT NULL,
    PRIMARY KEY (proposal, run)
)
"""


class CouncilStorageError(OSError):
    """The council's file cannot be used."""


@contextmanager
def transaction(path: Path, *, write: bool, create: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction on a connection of its own, so that no thread or process shares one.

    It is committed if the block ends without an error. `create` gives a new file the schema, and
    a write brings an old file up to the present format.
    """
    if not (create or path.exists()):
        raise CouncilStorageError(
            f"There is no council at {path}. Start one with `govgym council init`, or give members."
        )
    uri = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}"
    try:
        with closing(
            sqlite3.connect(uri, timeout=BUSY_TIMEOUT, isolation_level=None, uri=True)
        ) as database:
            database.row_factory = sqlite3.Row
            # With anything less, a power cut just after a commit can bring its journal back.
            database.execute("PRAGMA synchronous = EXTRA")
            # A writer takes the lock before it reads, so that what it checked still holds.
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if create and database.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
                _run(database, f"{_FORMAT_1}; PRAGMA application_id = {_APPLICATION_ID}")
                _upgrade(database)
            elif _version(database, path) < VERSION:
                if write:
                    _upgrade(database)
                    # The new identity must outlast a crash, since a log is about to hold it.
                    _run(database, "COMMIT; BEGIN IMMEDIATE")
                else:
                    _run(database, _ADDED_IN_FORMAT_2.format(temporary="TEMPORARY"))
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise CouncilStorageError(f"Cannot use the council {path}: {error}.") from error


def _run(database: sqlite3.Connection, script: str) -> None:
    """`executescript` would commit first."""
    for statement in script.split(";"):
        database.execute(statement)


def _upgrade(database: sqlite3.Connection) -> None:
    _run(database, f"{_ADDED_IN_FORMAT_2.format(temporary='')}; PRAGMA user_version = {VERSION}")


def _version(database: sqlite3.Connection, path: Path) -> int:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise CouncilStorageError(f"{path} is not a govgym council.")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise CouncilStorageError(
            f"{path} has council format version {version}, and this govgym reads up to "
            f"{VERSION}. Upgrade govgym."
        )
    return int(version)
