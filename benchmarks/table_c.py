"""Pending pods that come and go, as a CI system's do, and leave their events behind."""

import time
from collections import deque

from msgspec.json import encode

from benchmarks import manifests
from benchmarks.cluster import Size
from benchmarks.figures import Figure
from benchmarks.table_b import replayed
from tests.support import builders

SIZE = Size(nodes=200, running=2_000, pending=20, shapes=20)
# Five minutes. An issue is kept for a minute after its pod goes, so the first fifth still fills.
_PODS = 90_000
_PER_SECOND = 300
_AT_ONCE = 100
_VERDICT = "0/200 nodes are available: 200 Insufficient cpu."


def measure():
    with replayed(SIZE) as (cluster, replay, bot):
        bot.wait_for(bot.has_posted_digest)
        before = bot.memory()
        memory = [bot.memory() for _ in _come_and_go(replay, cluster.namespace_names[0])]
    fifth, what = len(memory) // 5, f"{_PODS:,} pods came and went"
    early, late = max(memory[fifth : 2 * fifth]), max(memory[-fifth:])
    yield Figure("Memory at the start", before, "MB")
    yield Figure(f"{what}: memory, second fifth", early, "MB")
    yield Figure(f"{what}: memory, last fifth", late, "MB", early * 1.05)


def _come_and_go(replay, namespace):
    """Yields once a second. Each pod has a Job, labels and an image of its own."""
    alive, began = deque(), time.monotonic()
    for number in range(_PODS):
        time.sleep(max(0, began + number / _PER_SECOND - time.monotonic()))
        run = f"run-{number}"
        template = manifests.template(run, manifests.uid(run), {"cpu": "64", "memory": "1Gi"})
        job = manifests.controller("Job", run, namespace, template)
        pod = builders.refused(manifests.pod(job, f"{run}-{number:05x}"), _VERDICT, manifests.BORN)
        event = builders.event(pod, "FailedScheduling", _VERDICT, manifests.BORN)
        alive.append(encode(manifests.as_stored(pod)))
        replay.send("Pod", "ADDED", alive[-1])
        replay.send("Event", "ADDED", encode(manifests.as_stored(event)))
        if len(alive) > _AT_ONCE:
            replay.send("Pod", "DELETED", alive.popleft())
        if number % _PER_SECOND == 0:
            yield
