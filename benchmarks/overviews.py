"""The other views, in replays of both clusters, with a long history."""

import random
import time

from benchmarks.cluster import Cluster
from benchmarks.figures import MOST_MEMORY, Figure
from benchmarks.loopback import api_server
from benchmarks.replay import Replay
from benchmarks.serving import serving
from bot.diagnosis import Cause, Severity
from bot.tracking.history import RETENTION
from bot.tracking.past_issues import PastIssue
from bot.tracking.records import HOME

_COMMANDS = 40


def measure(source, setup):
    for size in (setup.large, setup.largest):
        cluster = Cluster(size)
        replay, stuck = Replay(cluster), cluster.pending[0]
        workload = stuck.owner["metadata"]["labels"]["app"]
        history = _history(cluster, round(100_000 * setup.scale))
        with api_server(replay.answer) as kubeconfig, serving(source, kubeconfig, history) as bot:
            bot.wait_for(bot.has_posted_digest)
            for text, expected in {
                stuck.namespace: "stuck in",
                f"why is {workload} stuck": "I read that as",
                "capacity": "Largest pod",
                "report": "lost to",
                "report 90d": "lost to",
            }.items():
                answers = _answers(cluster, replay, bot, text, expected)
                yield from bot.timed(f"{size.nodes:,} nodes, /pending {text}", answers)
            yield Figure(f"{size.nodes:,} nodes: peak memory", bot.peak_memory(), "MB", MOST_MEMORY)


def _answers(cluster, replay, bot, text, expected):
    """Each command gets a new snapshot, and so reuses nothing of the last."""
    twin = cluster.replica_of(cluster.pending[0].owner, verdict=cluster.pending[0].verdict)
    for round_ in range(_COMMANDS):
        replay.change("DELETED" if round_ % 2 else "ADDED", twin, "Pending")
        time.sleep(0.05)
        yield bot.ask(text, expected).seconds


def _history(cluster, count):
    """Spread evenly over 90 days, every namespace, every cause and 5,000 workloads."""
    rng, now = random.Random(0), time.time()
    namespaces = sorted({replica.namespace for replica in cluster.running})
    step = RETENTION.total_seconds() / count
    for age in range(count, 0, -1):
        number = rng.randrange(5000)
        yield PastIssue(
            *(HOME, namespaces[number % len(namespaces)], "Deployment", f"past-{number}"),
            *(rng.choice([*Cause]), rng.choice([*Severity])),
            *(int(now - age * step), rng.randrange(300, 20_000), rng.randrange(60, 3000)),
        )
