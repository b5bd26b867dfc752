"""The main loop: diagnoses each cluster when a digest is due, and periodically in between."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Protocol

from bot.app.dispatcher import Dispatcher
from bot.slack.in_flight import InFlight
from bot.tracking.cluster_view import Cluster, ClusterView, Issues
from bot.tracking.routing import Schedule
from bot.tracking.state_cache import StateCache

_IDLE_PER_BUSY = 9  # So passes between digests take a tenth of a core at most.
_YIELDING_SECONDS = 5  # A pass waits for answers only this early, or they could hold it for ever.
HUNG_SECONDS = 60  # A leader whose loop stands still for this long hands over.
_TAKEOVER_SECONDS = 180  # It covers that, the Lease's term and the polls.

log = logging.getLogger(__name__)


class LeaderElector(Protocol):
    def renew(self, fit: bool = True) -> bool: ...
    def release(self) -> None: ...


@dataclass
class _ClusterQueue:
    cluster: Cluster
    due: dict[Schedule, float] = field(default_factory=dict)  # with when each came due
    next_pass: float = 0
    was_current: bool = False


class Reconciler:
    def __init__(
        self,
        clusters: Sequence[Cluster],
        dispatcher: Dispatcher,
        cache: StateCache,
        lease: LeaderElector | None,
        refresh: timedelta,
        clock: Callable[[], datetime],
        cut_off: Callable[[], bool],
        in_flight: InFlight,
    ) -> None:
        self.leading = False
        self.last_loop = time.monotonic()
        self.stuck_pods: dict[str, Counter[tuple[str, str]]] = {}  # by cluster, namespace, cause
        self.stuck_workloads: dict[str, Counter[tuple[str, str]]] = {}  # the same, by severity
        self._dispatcher = dispatcher
        self._cache = cache
        self._lease = lease
        self._refresh = refresh.total_seconds()
        self._clock = clock
        self._cut_off = cut_off
        self._in_flight = in_flight
        self._handicap = ""
        self._queues = [_ClusterQueue(cluster) for cluster in clusters]
        self._lock = threading.Lock()

    def mark_due(self, schedule: Schedule) -> None:
        """Makes the digests on this schedule due. They stay due until Slack has them."""
        with self._lock:
            for queue in self._queues:
                queue.due[schedule], queue.next_pass = time.monotonic(), 0

    def elect(self) -> None:
        hung = time.monotonic() - self.last_loop >= HUNG_SECONDS
        handicap = "its loop hangs" if hung else "it cannot reach Slack" if self._cut_off() else ""
        if handicap and handicap != self._handicap and self._lease:
            log.warning("This replica leaves the lease to any other, since %s.", handicap)
        self._handicap = handicap
        leading = self._lease is None or self._lease.renew(fit=not handicap)
        if leading and not self.leading:
            self._cache.sync()  # Loads what the previous leader posted.
        if leading != self.leading and self._lease:
            log.info("This replica posts the digests" if leading else "Another replica took over")
        self.leading = leading

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(min(self._refresh, 0.2)):
            for queue in self._queues:
                health = queue.cluster.source.health()
                current = health.synced and not health.stale
                if time.monotonic() >= queue.next_pass or current != queue.was_current:
                    queue.was_current = current
                    self._process(queue)
                self.last_loop = time.monotonic()

    def _process(self, queue: _ClusterQueue) -> None:
        with self._lock:
            due, queue.due = queue.due, {}
        started = time.thread_time()
        try:
            still_due = self._reconcile(queue.cluster, due)
        except Exception:
            log.exception("A pass failed", extra={"cluster": queue.cluster.name})
            still_due = due
        rest = max(self._refresh, _IDLE_PER_BUSY * (time.thread_time() - started))
        with self._lock:
            queue.next_pass = 0 if queue.due else time.monotonic() + rest
            queue.due = still_due | queue.due

    def _reconcile(self, cluster: Cluster, due: dict[Schedule, float]) -> dict[Schedule, float]:
        """Returns the schedules that are still due."""
        view = cluster.view(self._clock())
        issues, now = self._diagnose(view), time.monotonic()
        counts = Counter[tuple[str, str]]()
        for issue in issues.values():
            counts[issue.namespace, issue.cause] += issue.stuck
        self.stuck_pods = self.stuck_pods | {cluster.name: counts}
        levels = Counter((issue.namespace, str(issue.level)) for issue in issues.values())
        self.stuck_workloads = self.stuck_workloads | {cluster.name: levels}
        if self.leading:
            return dict.fromkeys(self._dispatcher.run(view, issues, due), now)
        self._dispatcher.stand_by()
        if self._cut_off():  # It may be the first to lead once Slack is back.
            return dict.fromkeys(due, now)
        # A follower keeps these for a while, in case the leader died before posting them.
        return {schedule: at for schedule, at in due.items() if now - at < _TAKEOVER_SECONDS}

    def _diagnose(self, view: ClusterView) -> Issues:
        """Threads share one interpreter, so a pass would halve the speed of an answer."""
        deadline = time.monotonic() + _YIELDING_SECONDS
        return view.issues(pause=lambda: self._in_flight.wait_for_none(deadline - time.monotonic()))
