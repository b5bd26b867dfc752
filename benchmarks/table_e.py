"""`/pending` beside Karpenter, Kueue and device claims, and `check`."""

import json
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from msgspec.json import encode

from benchmarks import add_ons, manifests
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure
from benchmarks.loopback import api_server
from benchmarks.processes import run_module
from benchmarks.replay import Replay
from benchmarks.serving import serving
from benchmarks.table_a import PENDING_TARGET, SIZE
from bot.model import KINDS
from tests.support import builders

_COMMANDS, _RUNS = 100, 3


def measure():
    cluster = Cluster(SIZE)
    yield from _with_add_ons(cluster)
    yield from _zone_lost(cluster)
    yield from _many_manifests()


def _with_add_ons(cluster):
    replay = Replay(cluster, KINDS.values(), add_ons.objects_for(cluster))
    with api_server(replay.answer) as kubeconfig, serving(kubeconfig) as bot:
        bot.wait_for(bot.has_posted_digest)
        for made in add_ons.claiming_pods():
            replay.send("Pod", "ADDED", encode(manifests.as_stored(made)))
        bot.wait_for(lambda: "20 pods" in bot.ask(add_ons.CLAIMING, "").words)
        for what, namespace in (
            ("stuck and queued workloads", cluster.pending[0].namespace),
            ("queued Jobs", cluster.namespace_names[50]),
            ("device claims", add_ons.CLAIMING),
        ):
            times = []
            for number in range(_COMMANDS):
                for made in add_ons.passing(
                    cluster
                ):  # so that no command reuses the last one's work
                    change = "DELETED" if number % 2 else "ADDED"
                    replay.send(made["kind"], change, encode(manifests.as_stored(made)))
                time.sleep(0.05)
                times.append(bot.ask(namespace, "").seconds)
            p95 = quantiles(times, n=20)[-1] * 1000
            yield Figure(f"/pending on {what}: p95", p95, "ms", PENDING_TARGET)
        yield Figure("The running bot with these: peak memory", bot.peak_memory(), "MB")


def _zone_lost(cluster):
    zone = f"{builders.ZONE}={manifests.ZONES[0]}"
    with api_server(Replay(cluster).answer) as kubeconfig:
        explain = _cpu(kubeconfig, "explain", "-A", status=1)
        check = _cpu(kubeconfig, "check", "--without", zone, status=1)
    yield Figure("Cold explain -A: CPU", explain, "s")
    yield Figure("check --without one zone of three: CPU", check, "s", 3 * explain)


def _many_manifests():
    with tempfile.TemporaryDirectory() as folder:
        dump, given = Path(folder, "cluster.json"), Path(folder, "manifests.json")
        nodes = [builders.node(f"n-{number}", 16, "64Gi") for number in range(200)]
        dump.write_text(json.dumps([*nodes, builders.manifest("Namespace", "shop")]))

        def cost(count):
            apps = [builders.deployment(f"app-{n}", cpu=f"{100 + n % 400}m") for n in range(count)]
            given.write_text(json.dumps(apps))
            return _cpu("", "check", "-f", str(given), "--from", str(dump))

        few, many = cost(200), cost(2_000)
    yield Figure("check of 200 Deployments on 200 nodes: CPU", few, "s")
    yield Figure("check of 2,000: CPU", many, "s", 10 * few)


def _cpu(kubeconfig, *arguments, status=0):
    runs = (run_module(kubeconfig, "bot.cli", *arguments, status=status) for _ in range(_RUNS))
    return median(cost.cpu for cost, _ in runs)
