"""A cluster kept in memory by watching it."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.cluster.connection import Connection
from bot.cluster.errors import ForbiddenError
from bot.cluster.feed import Feed, Timings
from bot.cluster.listing import EVERYWHERE, Collection
from bot.model import KINDS, Snapshot, Store

_NOTHING_KNOWN = Store().snapshot(known=frozenset())


@dataclass(frozen=True)
class Health:
    synced: bool  # Pods have been read, and so has every other kind that may be.
    last_heard: datetime | None  # While stale, from the kind that is furthest behind.
    stale: bool  # The snapshot may be behind the cluster, as it also is until synced.
    forbidden: frozenset[str]
    error: str | None  # Why it is stale, if something failed.


class LiveCluster:
    """Watches the whole cluster or, while that is forbidden, just the namespaces."""

    def __init__(
        self,
        connection: Connection,
        namespaces: Sequence[str] = (),
        timings: Timings | None = None,
    ) -> None:
        self._connection = connection
        self._namespaces = list(dict.fromkeys(namespaces)) or [connection.default_namespace]
        self._timings = timings or Timings()
        self._whole = _Mirror(connection, [EVERYWHERE], self._timings, self._choose_mirror)
        self._shown = self._whole
        self._choosing = threading.Lock()
        self._stopped = False

    def start(self) -> None:
        self._whole.start()

    def stop(self) -> None:
        with self._choosing:
            self._stopped = True
            self._whole.stop()
            self._shown.stop()

    def snapshot(self) -> Snapshot:
        """From memory. It is empty, with no kind known, until the pods have been read."""
        return self._shown.snapshot()

    def health(self) -> Health:
        return self._shown.health()

    def _choose_mirror(self) -> None:
        with self._choosing:
            if self._shown is not self._whole:
                if self._whole.health().synced:
                    self._shown.stop()
                    self._shown = self._whole
            elif self._whole.is_denied_pods and not self._stopped:
                self._shown = _Mirror(self._connection, self._namespaces, self._timings)
                self._shown.start()


class _Mirror:
    """A store, and the feeds that fill it with some namespaces."""

    def __init__(
        self,
        connection: Connection,
        namespaces: Sequence[str],
        timings: Timings,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._store = Store()
        self._lock = threading.Lock()
        self._feeds = [
            Feed(connection, Collection(kind, each, self._store, self._lock), timings, on_change)
            for kind in KINDS.values()
            for each in (namespaces if kind.namespaced else [EVERYWHERE])
        ]
        self._pod_feeds = [feed for feed in self._feeds if feed.collection.kind.name == "Pod"]

    def start(self) -> None:
        for feed in self._feeds:
            feed.start()

    def stop(self) -> None:
        for feed in self._feeds:
            feed.stop()

    @property
    def is_denied_pods(self) -> bool:
        return all(feed.state.denied for feed in self._pod_feeds)

    def snapshot(self) -> Snapshot:
        with self._lock:
            scope = self._scope()
            if not scope:
                return _NOTHING_KNOWN
            unknown = {
                feed.collection.kind.name
                for feed in self._feeds
                if not feed.state.loaded and feed.collection.namespace in {EVERYWHERE, *scope}
            }
            known = frozenset(KINDS.keys() - unknown)
            return self._store.snapshot(known, None if EVERYWHERE in scope else scope)

    def health(self) -> Health:
        states = {feed: feed.state for feed in self._feeds}
        # Any other kind can be done without.
        vital = self._pod_feeds if all(states[each].denied for each in self._pod_feeds) else []
        needed = vital + [feed for feed, state in states.items() if not state.denied]
        behind = [feed for feed in needed if not states[feed].current]
        heard = [feed.last_heard for feed in behind or needed if feed.last_heard]
        return Health(
            synced=all(states[feed].loaded for feed in needed),
            last_heard=min(heard, default=None) if behind else max(heard),
            stale=bool(behind),
            forbidden=frozenset(
                feed.collection.kind.name
                for feed, state in states.items()
                if state.denied and isinstance(state.error, ForbiddenError)
            ),
            error=next((str(states[feed].error) for feed in behind if states[feed].error), None),
        )

    def _scope(self) -> frozenset[str]:
        return frozenset(feed.collection.namespace for feed in self._pod_feeds if feed.state.loaded)
