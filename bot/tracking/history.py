"""Ended issues, in a store of their own, so that a full or broken one costs no acknowledgement."""

import base64
import logging
import secrets
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from bot.tracking.past_issues import PastIssue, PastIssues
from bot.tracking.records import IssueKey
from bot.tracking.store import ABSENT, Store, StoreError, Write

RETENTION = timedelta(days=90)
REPEAT_WINDOW = timedelta(days=7)
MOST_ISSUES = 120_000
MOST_BYTES = 6_000_000
# Chunks are small, so that the ConfigMap that gets the most of them stays well under its 1 MiB.
_CHUNK_ISSUES = 500
_CHUNK_BYTES = 20_000
_CHUNK_JSON_BYTES = 1_000_000
_SYNCS_PER_LOAD = 12
_EPOCH = datetime.fromtimestamp(0, UTC)

log = logging.getLogger(__name__)


class _Chunk(NamedTuple):
    text: str  # as it is stored
    size: int = 0  # in issues; 0 if it is damaged
    oldest: int = 0
    newest: int = 0
    json_bytes: int = 0  # known only for one that was just encoded

    def issues(self) -> list[PastIssue]:
        """Decodes them anew, since they take many times the memory of their text."""
        return _decode(self.text) if self.size else []


_NO_CHUNK = _Chunk(ABSENT)


class History:
    """Is read from memory. Without a store, or while the store fails, it lasts until a restart."""

    def __init__(self, store: Store | None = None) -> None:
        self.problem: str | None = None  # why the last sync failed
        self.synced_once = threading.Event()  # well or not
        self._store = store
        self._chunks: dict[str, _Chunk] = {}  # in the order of their keys, which is by age
        self._unsaved: list[PastIssue] = []
        self._index = PastIssues()  # of the chunks and the unsaved together
        self._syncs = 0
        self._lock = threading.Lock()

    def add(self, issues: Iterable[PastIssue]) -> None:
        new = [*issues]
        with self._lock:
            self._unsaved += new
            self._index.add(new)

    def since(self, moment: datetime, *, latest_first: bool = False) -> Iterator[PastIssue]:
        """Yields the issues that ended after the moment, and a few that ended before."""
        with self._lock:
            chunks, unsaved = [*self._chunks.values()], self._unsaved[:]
        readers = [chunk.issues for chunk in chunks if chunk.newest >= moment.timestamp()]
        step = -1 if latest_first else 1
        for read in [*readers, unsaved.copy][::step]:
            yield from read()[::step]

    def workloads(self) -> set[IssueKey]:
        """Reads every chunk, so it is slow."""
        return {issue.workload for issue in self.since(_EPOCH)}

    def overlapping(self, start: int, end: int, may_see: Callable[[str, str], bool]) -> PastIssues:
        with self._lock:
            return self._index.overlapping(start, end, may_see)

    def earlier(self, key: IssueKey, now: datetime) -> int:
        """Counts the workload's issues that ended within the window for repeats."""
        start = (now - REPEAT_WINDOW).timestamp()
        with self._lock:
            columns = self._index.by_namespace.get((key.cluster, key.namespace))
            return columns.count_after(key.kind, key.name, start) if columns else 0

    def sync(self, now: datetime) -> None:
        """Saves what is new, and now and then loads what others saved. Failures are logged."""
        due, self._syncs = self._syncs % _SYNCS_PER_LOAD == 0, self._syncs + 1
        try:
            if due:
                self.load()
            if self._store and (due or not self.problem):
                self._save(self._store, now)
                self.problem = None
        except StoreError as error:
            if str(error) != self.problem:
                log.warning("The history is kept in memory for now. %s", error)
            self.problem = str(error)
        with self._lock:
            self._index.remove(self._unsaved[:-MOST_ISSUES])
            del self._unsaved[:-MOST_ISSUES]
        self.synced_once.set()

    def load(self) -> None:
        texts = self._store.load() if self._store else {}
        gone = sorted(self._chunks.keys() - texts.keys())
        if self._store and self._store.take_loss():
            log.error("The history was deleted. Writing back what I have in memory.")
            restored = [issue for key in gone for issue in self._chunks[key].issues()]
            with self._lock:
                self._chunks = {key: self._chunks[key] for key in self._chunks if key in texts}
                self._unsaved[:0] = restored
        else:
            self._forget(gone)
        for key, text in sorted(texts.items()):
            if key not in self._chunks or self._chunks[key].text != text:
                self._take_in(key, text)

    def _take_in(self, key: str, text: str) -> None:
        try:
            issues = _decode(text)
        except (ValueError, zlib.error, msgspec.DecodeError) as error:
            log.warning("Setting aside the damaged part %r of the history: %s", key, error)
            issues = []
        replaced = self._chunks.get(key, _NO_CHUNK).issues()
        # A write whose reply was lost may have landed.
        landed = {(issue.workload, issue.ended) for issue in issues if self.problem}
        with self._lock:
            if landed:
                unsaved, self._unsaved = self._unsaved, []
                for one in unsaved:
                    (replaced if (one.workload, one.ended) in landed else self._unsaved).append(one)
            self._index.remove(replaced)
            self._index.add(issues)
            self._chunks = dict(sorted((self._chunks | {key: _chunk(text, issues)}).items()))

    def _forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            issues = self._chunks[key].issues()
            with self._lock:
                self._index.remove(issues)
                del self._chunks[key]

    def _save(self, store: Store, now: datetime) -> None:
        """Writes a chunk at a time, so that what has been stored is never stored again."""
        while True:
            self._drop_oldest(store, now)
            if not (adding := self._unsaved[:_CHUNK_ISSUES]):
                return
            key, last = next(reversed(self._chunks.items()), ("", _NO_CHUNK))
            chunk = _encode([*last.issues(), *adding])
            if not (last.size and _has_room(chunk)):
                key, last = f"{adding[0].ended:010}-{secrets.token_hex(3)}", _NO_CHUNK
                while not _has_room(chunk := _encode(adding)) and len(adding) > 1:
                    adding = adding[: len(adding) // 2]
            if store.write({key: Write(chunk.text, only_if=last.text)}):
                self._syncs = 0  # Another replica wrote meanwhile, so the next sync loads.
                return
            with self._lock:
                self._chunks = dict(sorted((self._chunks | {key: chunk}).items()))
                del self._unsaved[: len(adding)]

    def _drop_oldest(self, store: Store, now: datetime) -> None:
        count = size = 0
        dropped = []
        for key, chunk in reversed(self._chunks.items()):
            count, size = count + chunk.size, size + len(chunk.text)
            expired = chunk.size and chunk.newest < (now - RETENTION).timestamp()
            if expired or count > MOST_ISSUES or size > MOST_BYTES:
                dropped.append(key)
        if dropped:
            store.write(dict.fromkeys(dropped, Write(None)))
            self._forget(reversed(dropped))


def _has_room(chunk: _Chunk) -> bool:
    # A chunk is dropped whole, so it spans a week at most.
    small = chunk.size <= _CHUNK_ISSUES and len(chunk.text) <= _CHUNK_BYTES
    small = small and chunk.json_bytes <= _CHUNK_JSON_BYTES
    return small and chunk.newest - chunk.oldest <= REPEAT_WINDOW.total_seconds()


def _chunk(text: str, issues: Sequence[PastIssue]) -> _Chunk:
    ends = [issue.ended for issue in issues]
    return _Chunk(text, len(ends), min(ends, default=0), max(ends, default=0))


def _encode(issues: Sequence[PastIssue]) -> _Chunk:
    json = msgspec.json.encode(issues)
    text = base64.b64encode(zlib.compress(json)).decode()
    return _chunk(text, issues)._replace(json_bytes=len(json))


def _decode(text: str) -> list[PastIssue]:
    json = zlib.decompressobj().decompress(base64.b64decode(text), _CHUNK_JSON_BYTES)
    return msgspec.json.decode(json, type=list[PastIssue])
