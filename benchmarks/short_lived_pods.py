"""Pending pods that come and go, as a CI system's do, and leave their events behind."""

import time
from collections import deque

from msgspec.json import encode

from benchmarks import manifests
from benchmarks.cluster import Size
from benchmarks.figures import Figure, cpu
from benchmarks.largest_cluster import replayed
from tests.support import builders

_SIZE = Size(nodes=200, running=2_000, pending=20, shapes=20)
_PER_SECOND = 300
_AT_ONCE = 100
_VERDICT = "0/200 nodes are available: 200 Insufficient cpu."


def measure(source, setup):
    pods = _PER_SECOND * setup.seconds
    with replayed(source, _SIZE) as (cluster, replay, bot):
        bot.wait_for(bot.has_posted_digest)
        before, began = bot.memory(), bot.cpu_seconds()
        memory = [bot.memory() for _ in _come_and_go(replay, cluster.namespace_names[0], pods)]
        used = bot.cpu_seconds() - began
    # An issue is kept for a minute after its pod goes, so the first fifth still fills.
    fifth, what = len(memory) // 5, f"{pods:,} pods came and went"
    early, late = max(memory[fifth : 2 * fifth]), max(memory[-fifth:])
    yield cpu(what, used)
    yield Figure("Memory at the start", before, "MB")
    yield Figure(f"{what}: memory, second fifth", early, "MB")
    yield Figure(f"{what}: memory, last fifth", late, "MB", setup.level_with(early))


def _come_and_go(replay, namespace, pods):
    """Yields once a second. Each pod has a Job, labels and an image of its own."""
    alive, began = deque(), time.monotonic()
    for number in range(pods):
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
