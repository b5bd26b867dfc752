"""An in-memory copy of the stored state, synced with the store."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec

from bot.tracking.records import Ack, Changes, Post, Record, State, Token
from bot.tracking.store import ABSENT, Store, StoreError, Write, applied

_LOCK_TIMEOUT_SECONDS = 10
_decoder = msgspec.json.Decoder[Record](Record)

log = logging.getLogger(__name__)


class StateCache:
    """Reading `state` never waits for the store."""

    def __init__(self, store: Store) -> None:
        self.state = State()
        self.problem: str | None = None  # why the last sync failed
        self.lost_at: datetime | None = None  # when the store was last found to be deleted
        self._store = store
        self._stored: dict[str, str] = {}
        self._unsaved: dict[str, Write] = {}
        self._decoded: dict[str, Record | None] = {}  # by the text that is stored
        self._memory_lock = threading.Lock()
        self._store_lock = threading.Lock()
        self._claim_lock = threading.Lock()

    def commit(self, changes: Changes, based_on: State | None = None) -> bool:
        """Writes a user's change through to the store, or raises a StoreError.

        A record that has changed since `based_on` is left alone, and the result is then False.
        """
        with self._store_access():
            with self._memory_lock:
                writes = self._writes(changes)
                earlier = {key: self._unsaved[key] for key in writes.keys() & self._unsaved.keys()}
            if based_on:
                writes = {
                    key: Write(write.value, only_if=based_on.texts.get(key, ABSENT))
                    for key, write in writes.items()
                }
            self._write(earlier)
            skipped = self._write(writes)
            if skipped:
                self._load()
        return not skipped

    def claim(self, subject: str, now: datetime) -> bool:
        """Returns True to only one caller on any replica, or on this one if the store fails."""
        changes = Changes(put=[Token.new(subject, now)])
        with self._claim_lock:
            if subject in (state := self.state).tokens:
                return False
            if not self.problem:
                with suppress(StoreError):
                    return self.commit(changes, based_on=state)
            self.stage(changes)
            return True

    def stage(self, changes: Changes) -> None:
        """Applies the bot's own change in memory. The next sync stores it."""
        if changes.put or changes.drop:
            with self._memory_lock:
                self._unsaved |= self._writes(changes)
                self._rebuild()

    def stage_and_sync(self, changes: Changes) -> None:
        """Records what was sent to Slack right away, so that a restart does not repeat it."""
        self.stage(changes)
        self.sync_unless_failing()

    def sync(self) -> None:
        """Saves staged changes and loads other replicas' writes. A failure is logged once."""
        problem = None
        # A store that refuses writes can often still be read.
        for step in (self._save, self._load):
            try:
                with self._store_access():
                    step()
            except StoreError as error:
                problem = problem or str(error)
        if problem and problem != self.problem:
            log.error("%s Going on from memory.", problem)
        self.problem = problem

    def sync_unless_failing(self) -> None:
        """Syncs unless the last sync failed, so that the caller does not wait for a dead store."""
        if not self.problem:
            self.sync()

    def _save(self) -> None:
        with self._memory_lock:
            writes = dict(self._unsaved)
        self._write(writes)

    def _write(self, writes: Mapping[str, Write]) -> set[str]:
        if not writes:
            return set()
        skipped = self._store.write(writes)
        with self._memory_lock:
            done = {key: Write(writes[key].value) for key in writes.keys() - skipped}
            self._stored = applied(self._stored, done)
            self._unsaved = dict(self._unsaved.items() - writes.items())
            self._rebuild()
        return skipped

    def _load(self) -> None:
        stored, loss = self._store.load(), self._store.take_loss()
        with self._memory_lock:
            if loss:
                lost = self._stored.keys() - stored.keys()
                self._unsaved = {
                    key: Write(self._stored[key], only_if=ABSENT) for key in lost
                } | self._unsaved
                self.lost_at = datetime.now(UTC)
                log.error("%s Writing back what I have in memory (records: %d).", loss, len(lost))
            if stored != self._stored:
                self._stored = stored
                self._rebuild()
        if loss:
            self._save()

    @contextmanager
    def _store_access(self) -> Iterator[None]:
        if not self._store_lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise StoreError("The store is not answering. Check the disk or the API server.")
        try:
            yield
        finally:
            self._store_lock.release()

    def _writes(self, changes: Changes) -> dict[str, Write]:
        posts = (record for record in changes.put + changes.drop if isinstance(record, Post))
        outdated = (more for post in posts for more in self.state.members.get(post.id, ()))
        writes = {more.key: Write(None) for more in outdated}
        for record in changes.put:
            for part in record.split() if isinstance(record, Post) else [record]:
                writes[part.key] = Write(msgspec.json.encode(part).decode())
        for record in changes.drop:
            text = self.state.texts.get(record.key, ABSENT)
            if not isinstance(record, Ack):
                writes[record.key] = Write(None)
            elif self._decoded.get(text) == record:
                # Someone may be acknowledging it anew, on another replica.
                writes[record.key] = Write(None, only_if=text)
        return writes

    def _rebuild(self) -> None:
        known, texts = self._decoded, applied(self._stored, self._unsaved)
        if texts != self.state.texts:
            self._decoded = {
                text: known[text] if text in known else _decode(key, text)
                for key, text in sorted(texts.items())
            }
            self.state = State(filter(None, self._decoded.values()), texts)


def _decode(key: str, text: str) -> Record | None:
    try:
        return _decoder.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        log.warning("Setting aside the record %r, damaged or a later release's: %s", key, error)
        return None
