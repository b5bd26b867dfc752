"""A cluster kept in memory by watching it."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bot.cluster.connection import Connection
from bot.cluster.discovery import Discovery
from bot.cluster.errors import ForbiddenError
from bot.cluster.lister import EVERYWHERE, ListerWatcher, places_of
from bot.cluster.reflector import Reflector, Timings
from bot.model import KINDS, Snapshot, Store

_NOTHING_KNOWN = Store().snapshot(known=frozenset())


@dataclass(frozen=True)
class Health:
    synced: bool  # Pods have been read, and so has every other kind that may be.
    last_heard: datetime | None  # While stale, from the kind that is furthest behind.
    stale: bool  # The snapshot may be behind the cluster, as it also is until synced.
    forbidden: frozenset[str]  # Optional kinds are in the snapshot's `unread` instead.
    error: str | None  # Why it is stale, if something failed.
    silence: timedelta = timedelta(0)  # Of the quietest watch, which may be dead without a sign.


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
        self._full = _Informer(connection, [EVERYWHERE], self._timings, self._select)
        self._active = self._full
        self._choosing = threading.Lock()
        self._stopped = False

    def start(self) -> None:
        self._full.start()

    def stop(self) -> None:
        with self._choosing:
            self._stopped = True
            self._full.stop()
            self._active.stop()

    def snapshot(self) -> Snapshot:
        """Returns a snapshot from memory. It is empty until the pods have been listed."""
        return self._active.snapshot()

    def health(self) -> Health:
        return self._active.health()

    def _select(self) -> None:
        with self._choosing:
            if self._active is not self._full:
                if self._full.has_required_kinds:
                    self._active.stop()
                    self._active = self._full
            elif self._full.is_denied_pods and not self._stopped:
                self._active = _Informer(self._connection, self._namespaces, self._timings)
                self._active.start()


class _Informer:
    """A store, and the reflectors that fill it with some namespaces."""

    def __init__(
        self,
        connection: Connection,
        namespaces: Sequence[str],
        timings: Timings,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._store = Store()
        self._lock = threading.Lock()
        listers = [
            ListerWatcher(kind, namespace, self._store, self._lock)
            for kind in KINDS.values()
            for namespace in places_of(kind, namespaces)
        ]
        self._discovery = Discovery(connection, min(timings.discovery, timings.forbidden_retry) / 2)
        self._watches = [
            Reflector(
                connection, lister, timings, on_change, self._discovery, self._has_current_pods
            )
            for lister in listers
        ]
        self._required = [watch for watch in self._watches if not watch.lister.kind.optional]
        self._optional = [watch for watch in self._watches if watch.lister.kind.optional]
        self._pods = [watch for watch in self._watches if watch.lister.kind.name == "Pod"]
        self._patience = timings.optional_patience
        self._patient_until = 0.0

    def start(self) -> None:
        self._patient_until = time.monotonic() + self._patience
        for watch in self._watches:
            watch.start()

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()

    @property
    def is_denied_pods(self) -> bool:
        return all(watch.state.denied for watch in self._pods)

    @property
    def has_required_kinds(self) -> bool:
        settled = all(watch.state.loaded or watch.state.denied for watch in self._required)
        return settled and not self.is_denied_pods

    def snapshot(self) -> Snapshot:
        with self._lock:
            scope = self._scope()
            if not scope:
                return _NOTHING_KNOWN
            if all(watch.state.current or watch.state.denied for watch in self._pods):
                self._store.sweep()
            unloaded = [
                (watch.lister.kind, watch.state.error)
                for watch in self._watches
                if not watch.state.loaded
                and watch.lister.namespace in places_of(watch.lister.kind, [*scope])
            ]
            unread = frozenset(
                kind.name
                for kind, error in unloaded
                if kind.optional and self._discovery.is_withheld(kind, error)
            )
            known = frozenset(KINDS.keys() - {kind.name for kind, _ in unloaded})
            return self._store.snapshot(known, None if EVERYWHERE in scope else scope, None, unread)

    def health(self) -> Health:
        states = {watch: watch.state for watch in self._required}
        # Only pods are indispensable: any other kind may be forbidden.
        denied_pods = self._pods if all(states[watch].denied for watch in self._pods) else []
        needed = denied_pods + [watch for watch, state in states.items() if not state.denied]
        behind = [watch for watch in needed if not states[watch].current]
        heard = [watch.last_heard for watch in behind or needed if watch.last_heard]
        now = datetime.now(UTC)
        # A moment's wait spares the first digest an answer that the optional kinds would change.
        starting = time.monotonic() < self._patient_until and not all(
            watch.state.loaded or watch.state.error for watch in self._optional
        )
        return Health(
            synced=all(states[watch].loaded for watch in needed) and not starting,
            last_heard=min(heard, default=None) if behind else max(heard),
            stale=bool(behind) or starting,
            forbidden=frozenset(
                watch.lister.kind.name
                for watch, state in states.items()
                if state.denied and isinstance(state.error, ForbiddenError)
            ),
            error=next((str(states[watch].error) for watch in behind if states[watch].error), None),
            silence=now - min(heard, default=now),
        )

    def _has_current_pods(self) -> bool:
        return any(watch.state.current for watch in self._pods)

    def _scope(self) -> frozenset[str]:
        return frozenset(watch.lister.namespace for watch in self._pods if watch.state.loaded)
