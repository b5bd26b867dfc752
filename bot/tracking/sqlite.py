"""Stores the state in a SQLite file."""

import secrets
import shlex
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from bot.tracking.store import VERSION, StoreError, Write, applied, check_version, skipped

_DAMAGE = {"SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR"}  # The last is a missing table.


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file_id: int | None = None  # random, since a new file can get the old one's inode
        self._loss = ""

    def load(self) -> dict[str, str]:
        with self._connection() as database:
            return _read(database)

    def write(self, writes: Mapping[str, Write]) -> set[str]:
        with self._connection() as database:
            database.execute("BEGIN IMMEDIATE")
            before = _read(database)
            values = applied(before, writes)
            database.executemany("DELETE FROM records WHERE key = ?", [(key,) for key in writes])
            kept = [(key, values[key]) for key in writes if key in values]
            database.executemany("INSERT INTO records VALUES (?, ?)", kept)
        return skipped(before, writes)

    def take_loss(self) -> str:
        loss, self._loss = self._loss, ""
        return loss

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Connects anew each time, so that any thread may call and a repaired file is picked up."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=2)) as database, database:
                self._prepare(database)
                yield database
        except (sqlite3.Error, OSError) as error:
            remedy = "Set PENDING_BOT_STATE to a path that can be written, or to cluster."
            if getattr(error, "sqlite_errorname", "") in _DAMAGE:
                move = shlex.join(["mv", str(self._path), f"{self._path}.damaged"])
                remedy = (
                    f"It is damaged, or is not mine. Run `{move}`. A running bot then writes back "
                    "what it knows; a new one starts without what this file held."
                )
            raise StoreError(
                f"Cannot use the state file {self._path}: {error}. {remedy}"
            ) from error

    def _prepare(self, database: sqlite3.Connection) -> None:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version:
            check_version(str(version), str(self._path))
        else:
            database.executescript(
                "BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value TEXT);"
                f"PRAGMA application_id = {secrets.randbits(31)};"
                f"PRAGMA user_version = {VERSION}; COMMIT"
            )
        (file_id,) = database.execute("PRAGMA application_id").fetchone()
        if self._file_id not in (None, file_id):
            self._loss = f"The state file {self._path} was deleted or replaced."
        self._file_id = file_id


def _read(database: sqlite3.Connection) -> dict[str, str]:
    """Reads any row as text, so that a NULL or a stray byte spoils only its own record."""
    database.text_factory = lambda data: data.decode(errors="replace")
    columns = "CAST(IFNULL(key, '') AS TEXT), CAST(IFNULL(value, '') AS TEXT)"
    return dict(database.execute(f"SELECT {columns} FROM records"))
