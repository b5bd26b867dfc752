"""`check` of a lost zone in a replay, and of many manifests."""

import json
import tempfile
from pathlib import Path

from benchmarks import manifests
from benchmarks.cluster import Cluster
from benchmarks.figures import cpu
from benchmarks.loopback import api_server
from benchmarks.processes import least_cost, run_module
from benchmarks.replay import Replay
from tests.support import builders

_RUNS = 3


def measure(source, setup):
    yield from _zone_lost(source, Cluster(setup.large))
    yield from _many_manifests(source, round(200 * setup.scale))


def _zone_lost(source, cluster):
    zone = f"{builders.ZONE}={manifests.ZONES[0]}"
    with api_server(Replay(cluster).answer) as kubeconfig:
        explain = _cpu(source, kubeconfig, "explain", "-A", status=1)
        check = _cpu(source, kubeconfig, "check", "--without", zone, status=1)
    yield cpu("explain -A", explain)
    yield cpu("check --without one zone of three", check, at_most=3 * explain)


def _many_manifests(source, size):
    with tempfile.TemporaryDirectory() as folder:
        dump, given = Path(folder, "cluster.json"), Path(folder, "manifests.json")
        nodes = [builders.node(f"n-{number}", 16, "64Gi") for number in range(size)]
        dump.write_text(json.dumps([*nodes, builders.manifest("Namespace", "shop")]))

        def cost(count):
            apps = [builders.deployment(f"app-{n}", cpu=f"{100 + n % 400}m") for n in range(count)]
            given.write_text(json.dumps(apps))
            return _cpu(source, "", "check", "-f", str(given), "--from", str(dump))

        few, many = cost(size), cost(10 * size)
    yield cpu(f"check of {size:,} Deployments on {size:,} nodes", few)
    yield cpu(f"check of {10 * size:,}", many, at_most=10 * few)


def _cpu(source, kubeconfig, *arguments, status=0):
    command = source, kubeconfig, "bot.cli", *arguments
    return least_cost([run_module(*command, status=status)[0] for _ in range(_RUNS)]).cpu
