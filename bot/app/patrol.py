"""Goes over each cluster in turn, when a digest is due and now and then between."""

import logging
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Protocol

from bot.slack.desk import Desk
from bot.slack.publisher import Publisher
from bot.slack.right_of_way import RightOfWay
from bot.tracking.routing import Schedule
from bot.tracking.sight import Cluster, Issues, Sight

_REST_PER_WORK = 9  # So passes between digests take a tenth of a core at most.
_TAKEOVER_SECONDS = 60
_GIVE_WAY_SECONDS = 2

log = logging.getLogger(__name__)


class Leadership(Protocol):
    def renew(self) -> bool: ...
    def release(self) -> None: ...


@dataclass
class _Beat:
    cluster: Cluster
    due: dict[Schedule, float] = field(default_factory=dict)  # with when each came due
    next_pass: float = 0
    was_current: bool = False


class Patrol:
    def __init__(
        self,
        desk: Desk,
        publisher: Publisher,
        way: RightOfWay,
        lease: Leadership | None,
        refresh: timedelta,
    ) -> None:
        self.leading = False
        self.last_round = time.monotonic()
        self.stuck_pods: dict[str, Counter[tuple[str, str]]] = {}  # by cluster, namespace, cause
        self._desk = desk
        self._publisher = publisher
        self._way = way
        self._lease = lease
        self._refresh = refresh.total_seconds()
        self._beats = [_Beat(cluster) for cluster in desk.clusters]
        self._lock = threading.Lock()

    def call_for(self, schedule: Schedule) -> None:
        """Makes the digests on this schedule due. They stay due until Slack has them."""
        with self._lock:
            for beat in self._beats:
                beat.due[schedule], beat.next_pass = time.monotonic(), 0

    def elect(self) -> None:
        leading = self._lease is None or self._lease.renew()
        if leading and not self.leading:
            self._desk.ledger.sync()  # To know what the last leader said.
        if leading != self.leading and self._lease:
            log.info("This replica posts the digests" if leading else "Another replica took over")
        self.leading = leading

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(min(self._refresh, 0.2)):
            for beat in self._beats:
                health = beat.cluster.source.health()
                current = health.synced and not health.stale
                if time.monotonic() >= beat.next_pass or current != beat.was_current:
                    beat.was_current = current
                    self._visit(beat)
            self.last_round = time.monotonic()

    def _visit(self, beat: _Beat) -> None:
        with self._lock:
            due, beat.due = beat.due, {}
        started = time.thread_time()
        try:
            owed = self._pass(beat.cluster, due)
        except Exception:
            log.exception("A pass failed", extra={"cluster": beat.cluster.name})
            owed = due
        rest = max(self._refresh, _REST_PER_WORK * (time.thread_time() - started))
        with self._lock:
            beat.next_pass = 0 if beat.due else time.monotonic() + rest
            beat.due = owed | beat.due

    def _pass(self, cluster: Cluster, due: dict[Schedule, float]) -> dict[Schedule, float]:
        """Returns what is still due."""
        sight = cluster.look(self._desk.clock())
        issues, now = self._issues(sight), time.monotonic()
        counts = Counter[tuple[str, str]]()
        for issue in issues.values():
            counts[issue.namespace, issue.cause] += issue.stuck
        self.stuck_pods = self.stuck_pods | {cluster.name: counts}
        if self.leading:
            return dict.fromkeys(self._publisher.publish(sight, issues, due), now)
        # The leader may have died just before it posted these.
        return {schedule: at for schedule, at in due.items() if now - at < _TAKEOVER_SECONDS}

    def _issues(self, sight: Sight) -> Issues:
        namespaces = self._way.giving_way(sight.snapshot.namespaces, _GIVE_WAY_SECONDS)
        found = [each for namespace in namespaces for each in sight.issues([namespace]).items()]
        return dict(sorted(found, key=lambda each: each[1].position))
