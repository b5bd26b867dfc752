"""`/pending` in a replay with Karpenter's pools, Kueue's queues and device claims."""

import time

from msgspec.json import encode

from benchmarks import add_ons, manifests
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure
from benchmarks.loopback import api_server
from benchmarks.replay import Replay
from benchmarks.serving import serving
from bot.model import KINDS

_COMMANDS = 100


def measure(source, setup):
    cluster = Cluster(setup.large)
    replay = Replay(cluster, KINDS.values(), add_ons.objects_for(cluster))
    with api_server(replay.answer) as kubeconfig, serving(source, kubeconfig) as bot:
        bot.wait_for(bot.has_posted_digest)
        for made in add_ons.claiming_pods(cluster.size.nodes):
            replay.send("Pod", "ADDED", encode(manifests.as_stored(made)))
        bot.wait_for(lambda: "20 pods" in bot.ask(add_ons.CLAIMING, "").words)
        for what, namespace in (
            ("Stuck and queued workloads", cluster.pending[0].namespace),
            ("Queued Jobs", cluster.namespace_names[len(cluster.namespace_names) // 2]),
            ("Device claims", add_ons.CLAIMING),
        ):
            yield from bot.timed(what, _answers(cluster, replay, bot, namespace))
        yield Figure("Peak memory", bot.peak_memory(), "MB")


def _answers(cluster, replay, bot, namespace):
    """Something changes before each command, so that none reuses the last one's work."""
    for number in range(_COMMANDS):
        for made in add_ons.passing(cluster):
            change = "DELETED" if number % 2 else "ADDED"
            replay.send(made["kind"], change, encode(manifests.as_stored(made)))
        time.sleep(0.05)
        yield bot.ask(namespace, "pods stuck in").seconds
