"""The bot's health, for probes and for Prometheus."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from bot.app.reconciler import Reconciler
from bot.slack.publisher import DigestPublisher
from bot.tracking.cluster_view import Cluster
from bot.tracking.state_cache import StateCache

_HUNG_SECONDS = 600
_RESTORED_FOR = timedelta(minutes=10)  # how long the report tells of a deleted store


@dataclass(eq=False)
class BotStatus(Collector):
    clusters: Sequence[Cluster]
    cache: StateCache
    clock: Callable[[], datetime]
    reconciler: Reconciler
    publisher: DigestPublisher
    slack_connected: Callable[[], bool]
    http_mode: bool

    def is_alive(self) -> bool:
        """Returns False only if the main loop hangs. A restart would not fix an outage."""
        # The reconciler does not start until Slack first answers.
        idle = time.monotonic() - self.reconciler.last_loop
        return not self.slack_connected() or idle < _HUNG_SECONDS

    def is_ready(self) -> bool:
        healths = [cluster.source.health() for cluster in self.clusters]
        # An unready pod gets no HTTP requests, and a last known answer is better than none.
        has_data = any(health.synced and (self.http_mode or not health.stale) for health in healths)
        return has_data and self.slack_connected()

    def report(self) -> dict[str, Any]:
        healths = [cluster.source.health() for cluster in self.clusters]
        lost_at = self.cache.lost_at
        restored = lost_at and datetime.now(UTC) - lost_at < _RESTORED_FOR
        return {
            "slack": "connected" if self.slack_connected() else "disconnected",
            "store": "failing" if self.cache.problem else "restored" if restored else "ok",
            "leader": self.reconciler.leading,
            "clusters": [
                {"name": cluster.name, "synced": health.synced, "stale": health.stale}
                for cluster, health in zip(self.clusters, healths, strict=True)
            ],
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for what, label, by_cluster in (
            ("pods", "cause", self.reconciler.stuck_pods),
            ("workloads", "severity", self.reconciler.stuck_workloads),
        ):
            meaning = f"{what.capitalize()} that are stuck."
            stuck = _gauge(f"stuck_{what}", meaning, "cluster", "namespace", label)
            for name, counts in by_cluster.items():
                for labels, count in counts.items():
                    stuck.add_metric([name, *labels], count)
            yield stuck
        age = _gauge("cache_age_seconds", "Since the cluster was last heard from.", "cluster")
        current = _gauge("cache_current", "Whether the cache is synced and not stale.", "cluster")
        for cluster in self.clusters:
            health = cluster.source.health()
            current.add_metric([cluster.name], health.synced and not health.stale)
            if health.last_heard:
                age.add_metric([cluster.name], (self.clock() - health.last_heard).total_seconds())
        refused = _gauge("undelivered_digests", "Digests that failed at their last try.", "error")
        for error, count in Counter(self.publisher.undelivered.copy().values()).items():
            refused.add_metric([error], count)
        yield from (age, current, refused)
        for name, meaning, holds in (
            ("slack_connected", "Whether commands can arrive.", self.slack_connected()),
            ("leader", "Whether this replica posts the digests.", self.reconciler.leading),
            ("store_ok", "Whether the state was last saved and read.", not self.cache.problem),
        ):
            yield GaugeMetricFamily(f"pending_bot_{name}", meaning, holds)
        if lost_at := self.cache.lost_at:
            name, meaning = "store_lost_timestamp_seconds", "When the state was last found deleted."
            yield GaugeMetricFamily(f"pending_bot_{name}", meaning, lost_at.timestamp())


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"pending_bot_{name}", meaning, labels=labels)
