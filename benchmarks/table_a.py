"""A real control plane, where the bot is measured beside the official client and kubectl."""

import re
import time
from functools import partial
from statistics import median, quantiles

from benchmarks import changes
from benchmarks.cluster import Cluster, Size
from benchmarks.figures import Figure
from benchmarks.loopback import api_server
from benchmarks.processes import Cost, run_module
from benchmarks.real_cluster import RealCluster
from benchmarks.relay import Relay
from benchmarks.serving import serving

SIZE = Size(nodes=1_000, running=20_000, pending=200, shapes=200)
# For the tables that have no control plane to time kubectl on: a twentieth of its quickest run.
PENDING_TARGET = 107  # ms
_COMMANDS = 100
_RUNS = 3


def measure():
    cluster = Cluster(SIZE)
    with RealCluster() as control_plane:
        control_plane.fill(cluster)
        yield from cold_explain(control_plane)
        yield from commands(control_plane, cluster)


def cold_explain(control_plane):
    kubeconfig = control_plane.kubeconfig
    # In turns, so that background load affects all three alike.
    runs = [
        (
            run_module(kubeconfig, "benchmarks.client_models")[0],
            _explain(kubeconfig, "text"),
            _explain(kubeconfig, "json"),
        )
        for _ in range(_RUNS)
    ]
    theirs, text, json = (_median_cost(costs) for costs in zip(*runs, strict=True))
    yield Figure("The client's models list pods and nodes: CPU", theirs.cpu, "s")
    yield Figure("The client's models list pods and nodes: peak memory", theirs.peak, "MB")
    yield Figure("Cold explain -A: CPU", text.cpu, "s", theirs.cpu / 4)
    yield Figure("Cold explain -A: peak memory", text.peak, "MB", theirs.peak / 8)
    yield Figure("The same with -o json: CPU", json.cpu, "s", theirs.cpu / 4)
    yield Figure("The same with -o json: peak memory", json.peak, "MB", theirs.peak / 8)


def commands(control_plane, cluster):
    namespace = cluster.pending[0].namespace
    stuck = [replica for replica in cluster.pending if replica.namespace == namespace]
    describe = median(_describe(control_plane, stuck) for _ in range(_RUNS))
    yield Figure(f"kubectl describe of {len(stuck)} pending pods", describe * 1000, "ms")
    relay = Relay(control_plane)
    with api_server(relay.answer) as kubeconfig, serving(kubeconfig, PENDING_BOT_GRACE="0s") as bot:
        bot.wait_for(bot.has_posted_digest)
        requests_before, cpu_before = relay.requests, bot.cpu_seconds()
        calm = [bot.ask(namespace).seconds for _ in range(_COMMANDS)]
        cpu_each = (bot.cpu_seconds() - cpu_before) / _COMMANDS
        pages = [bot.read_every_page(namespace) for _ in range(_COMMANDS)]
        after = partial(_p95_after, control_plane, cluster, bot)
        changed = {"a label": after(changes.new_label)}
        # These set it to work on every pending pod, on cores that it would not really share.
        with control_plane.scheduler_stopped():
            changed |= {what: after(change) for what, change in changes.OF_ROOM.items()}
        requests, peak = relay.requests - requests_before, bot.peak_memory()
    target = describe * 1000 / 20
    yield Figure("/pending: CPU for each", cpu_each * 1000, "ms")
    yield Figure("/pending: p95", _p95(calm) * 1000, "ms", target)
    for what, seconds in changed.items():
        yield Figure(f"/pending after {what} came or went: p95", seconds * 1000, "ms", target)
    yield Figure("/pending and Show more to the last page: p95", _p95(pages) * 1000, "ms")
    yield Figure("API requests caused by the commands", requests, at_most=0)
    yield Figure("The running bot: peak memory", peak, "MB")


def _explain(kubeconfig, form):
    cost, output = run_module(kubeconfig, "bot.cli", "explain", "-A", "-o", form, status=1)
    has_proven_fix = "✔" in output or '"proven": true' in output
    if len(set(re.findall(r"stuck-\d+", output))) != SIZE.shapes or not has_proven_fix:
        raise RuntimeError(f"explain left out workloads or fixes:\n{output[:2000]}")
    return cost


def _median_cost(costs):
    return Cost(median(cost.cpu for cost in costs), median(cost.peak for cost in costs))


def _describe(control_plane, pods):
    began = time.monotonic()
    control_plane.kubectl("describe", "pods", "-n", pods[0].namespace, *(pod.name for pod in pods))
    return time.monotonic() - began


def _p95_after(control_plane, cluster, bot, change):
    """Of the first answers to show a stuck pod more or less, which follows each change."""
    stuck, times = cluster.pending[0], []
    heading = bot.ask(stuck.namespace).words.splitlines()[0]
    for round_ in range(_COMMANDS):
        change(control_plane, cluster, round_)
        changes.toggle_twin(control_plane, stuck, round_)
        for _ in range(1000):
            words, _, seconds = bot.ask(stuck.namespace)
            if not words.startswith(heading):
                break
        else:
            raise RuntimeError("The bot's answer did not follow a change")
        heading = words.splitlines()[0]
        times.append(seconds)
    return _p95(times)


def _p95(values):
    return quantiles(values, n=20)[-1]
