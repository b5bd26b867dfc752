"""The state in memory, kept in step with a store."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from bot.tracking.records import Ack, Changes, Record, State
from bot.tracking.store import Store, StoreError, Write, applied

_PATIENCE_SECONDS = 10
_decoder = msgspec.json.Decoder[Record](Record)

log = logging.getLogger(__name__)


class Ledger:
    """Reading `state` never waits for the store."""

    def __init__(self, store: Store) -> None:
        self.state = State()
        self.problem: str | None = None  # why the last sync failed
        self._store = store
        self._stored: dict[str, str] = {}
        self._unsaved: dict[str, Write] = {}
        self._decoded: dict[str, Record | None] = {}  # by the text that is stored
        self._memory = threading.Lock()
        self._io = threading.Lock()

    def commit(self, changes: Changes) -> None:
        """For what a person is promised: it is stored, or else this raises a StoreError."""
        with self._turn():
            with self._memory:
                writes = self._writes(changes)
            self._store.write(writes)
            with self._memory:
                self._stored = applied(self._stored, writes)
                self._rebuild()

    def note(self, changes: Changes) -> None:
        """For the bot's own bookkeeping: it counts at once, and is stored by the next sync."""
        if changes.put or changes.drop:
            with self._memory:
                self._unsaved |= self._writes(changes)
                self._rebuild()

    def sync(self) -> None:
        """Saves what was noted and learns what others wrote. A failure is logged once."""
        problem = None
        # A store that refuses writes can often still be read.
        for step in (self._save, self._load):
            try:
                with self._turn():
                    step()
            except StoreError as error:
                problem = problem or str(error)
        if problem and problem != self.problem:
            log.error("%s Going on from memory.", problem)
        self.problem = problem

    def sync_unless_failing(self) -> None:
        """For those who cannot wait for a store that is known to be down."""
        if not self.problem:
            self.sync()

    def _save(self) -> None:
        with self._memory:
            writes = dict(self._unsaved)
        if writes:
            self._store.write(writes)
            with self._memory:
                self._stored = applied(self._stored, writes)
                self._unsaved = dict(self._unsaved.items() - writes.items())

    def _load(self) -> None:
        stored = self._store.load()
        with self._memory:
            if stored != self._stored:
                self._stored = stored
                self._rebuild()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._io.acquire(timeout=_PATIENCE_SECONDS):
            raise StoreError("The store is not answering. Check the disk or the API server.")
        try:
            yield
        finally:
            self._io.release()

    def _writes(self, changes: Changes) -> dict[str, Write]:
        writes = {each.key: Write(msgspec.json.encode(each).decode()) for each in changes.put}
        for record in changes.drop:
            stored = self._stored.get(record.key, "")
            if not isinstance(record, Ack):
                writes[record.key] = Write(None)
            elif self._decoded.get(stored) == record:
                # Someone may be acknowledging it anew, on another replica.
                writes[record.key] = Write(None, only_if=stored)
        return writes

    def _rebuild(self) -> None:
        known = self._decoded
        self._decoded = {
            text: known[text] if text in known else _decode(key, text)
            for key, text in sorted(applied(self._stored, self._unsaved).items())
        }
        self.state = State(filter(None, self._decoded.values()))


def _decode(key: str, text: str) -> Record | None:
    try:
        return _decoder.decode(text)
    except msgspec.DecodeError as error:
        log.warning("Leaving the record %s alone, perhaps a later release's: %s", key, error)
        return None
