"""The other views, on replays of both clusters, with a history of 100,000 issues."""

import random
import time
from statistics import quantiles

from benchmarks import table_a, table_b
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure
from benchmarks.loopback import api_server
from benchmarks.replay import Replay
from benchmarks.serving import serving
from bot.diagnosis import Cause, Severity
from bot.tracking.history import RETENTION
from bot.tracking.past_issues import PastIssue
from bot.tracking.records import HOME

PAST_ISSUES = 100_000
_COMMANDS = 40


def measure():
    for size, target in ((table_a.SIZE, table_a.PENDING_TARGET), (table_b.SIZE, None)):
        cluster = Cluster(size)
        replay, stuck = Replay(cluster), cluster.pending[0]
        workload = stuck.owner["metadata"]["labels"]["app"]
        twin = cluster.replica_of(stuck.owner, verdict=stuck.verdict)
        with api_server(replay.answer) as kubeconfig, serving(kubeconfig, _history(cluster)) as bot:
            bot.wait_for(bot.has_posted_digest)
            for text, expected in {
                stuck.namespace: "stuck in",
                f"why is {workload} stuck": "I read that as",
                "capacity": "Largest pod",
                "report": "lost to",
                "report 90d": "lost to",
            }.items():
                times = []
                for round_ in range(_COMMANDS):
                    # Each command gets a new snapshot, and so reuses nothing of the last.
                    replay.change("DELETED" if round_ % 2 else "ADDED", twin, "Pending")
                    time.sleep(0.05)
                    times.append(bot.ask(text, expected).seconds * 1000)
                what = f"{size.nodes:,} nodes, /pending {text}: p95"
                yield Figure(what, quantiles(times, n=20)[-1], "ms", target)
            yield Figure(f"{size.nodes:,} nodes: peak memory", bot.peak_memory(), "MB")


def _history(cluster):
    """Spread evenly over 90 days, every namespace, every cause and 5,000 workloads."""
    rng, now = random.Random(0), time.time()
    namespaces = sorted({replica.namespace for replica in cluster.running})
    step = RETENTION.total_seconds() / PAST_ISSUES
    for age in range(PAST_ISSUES, 0, -1):
        number = rng.randrange(5000)
        yield PastIssue(
            *(HOME, namespaces[number % len(namespaces)], "Deployment", f"past-{number}"),
            *(rng.choice([*Cause]), rng.choice([*Severity])),
            *(int(now - age * step), rng.randrange(300, 20_000), rng.randrange(60, 3000)),
        )
