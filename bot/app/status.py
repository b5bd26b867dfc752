"""How the bot is doing, for probes and for Prometheus."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from bot.app.patrol import Patrol
from bot.slack.desk import Desk

_WEDGED_SECONDS = 600


@dataclass(eq=False)
class Status(Collector):
    desk: Desk
    patrol: Patrol
    hears_slack: Callable[[], bool]
    http_mode: bool

    def is_alive(self) -> bool:
        """False only for what a restart would mend, which another's outage is not."""
        # The patrol makes no rounds until Slack first answers.
        return not self.hears_slack() or time.monotonic() - self.patrol.last_round < _WEDGED_SECONDS

    def is_ready(self) -> bool:
        healths = [cluster.source.health() for cluster in self.desk.clusters]
        # An unready pod gets no HTTP requests, and a last known answer is better than none.
        sees = any(each.synced and (self.http_mode or not each.stale) for each in healths)
        return sees and self.hears_slack()

    def report(self) -> dict[str, Any]:
        healths = [cluster.source.health() for cluster in self.desk.clusters]
        return {
            "slack": "connected" if self.hears_slack() else "disconnected",
            "store": "failing" if self.desk.ledger.problem else "ok",
            "leader": self.patrol.leading,
            "clusters": [
                {"name": cluster.name, "synced": health.synced, "stale": health.stale}
                for cluster, health in zip(self.desk.clusters, healths, strict=True)
            ],
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        stuck = _gauge("stuck_pods", "Pods that are stuck.", "cluster", "namespace", "cause")
        for name, counts in self.patrol.stuck_pods.items():
            for labels, count in counts.items():
                stuck.add_metric([name, *labels], count)
        age = _gauge("cache_age_seconds", "Since the cluster was last heard from.", "cluster")
        current = _gauge("cache_current", "Whether the cache is synced and not stale.", "cluster")
        for cluster in self.desk.clusters:
            health = cluster.source.health()
            current.add_metric([cluster.name], health.synced and not health.stale)
            if health.last_heard:
                age.add_metric(
                    [cluster.name], (self.desk.clock() - health.last_heard).total_seconds()
                )
        yield from (stuck, age, current)
        for name, meaning, holds in (
            ("slack_connected", "Whether commands can arrive.", self.hears_slack()),
            ("leader", "Whether this replica posts the digests.", self.patrol.leading),
            (
                "store_ok",
                "Whether the state was last saved and read.",
                not self.desk.ledger.problem,
            ),
        ):
            yield GaugeMetricFamily(f"pending_bot_{name}", meaning, holds)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"pending_bot_{name}", meaning, labels=labels)
