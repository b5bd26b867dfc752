"""Kubernetes' own size limit, replayed over HTTP to the real bot."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.churn import churn
from benchmarks.cluster import Cluster, Size
from benchmarks.figures import Figure
from benchmarks.loopback import api_server
from benchmarks.replay import Replay
from benchmarks.serving import serving

SIZE = Size(nodes=5_000, running=150_000, pending=5_000, shapes=500)
_CHANGES_PER_SECOND = 200
_SLACK_ACK_TIMEOUT = 3  # seconds


class Start(NamedTuple):
    load_cpu: float
    digest_cpu: float
    answers: list  # to commands given during the digest pass
    peak: float


def measure(churn_seconds):
    with replayed(Size(*(count // 10 for count in SIZE))) as overlay:
        tenth = _start(*overlay)
    yield Figure("At a tenth of the size: initial load, CPU", tenth.load_cpu, "s")
    yield Figure("At a tenth of the size: digest pass, CPU", tenth.digest_cpu, "s")
    yield Figure("At a tenth of the size: peak memory", tenth.peak, "MB")
    with replayed(SIZE) as overlay:
        full = _start(*overlay)
        yield Figure("Initial load: CPU", full.load_cpu, "s")
        yield Figure("A whole digest pass: CPU", full.digest_cpu, "s", full.load_cpu)
        slowest_ack = max(answer.ack_seconds for answer in full.answers)
        yield Figure("Commands meanwhile: slowest ack", slowest_ack, "s", _SLACK_ACK_TIMEOUT)
        slowest = max(answer.seconds for answer in full.answers)
        yield Figure("Commands meanwhile: slowest full answer", slowest, "s")
        yield Figure("Growth from a tenth: initial load", full.load_cpu / tenth.load_cpu, "x", 10)
        yield Figure("Growth from a tenth: digest", full.digest_cpu / tenth.digest_cpu, "x", 10)
        yield Figure("Growth from a tenth: peak memory", full.peak / tenth.peak, "x", 10)
        yield from _under_churn(*overlay, churn_seconds)
        yield from _relist(*overlay)


@contextmanager
def replayed(size):
    cluster = Cluster(size)
    replay = Replay(cluster)
    with api_server(replay.answer) as kubeconfig, serving(kubeconfig) as bot:
        yield cluster, replay, bot


def _start(cluster, replay, bot):
    """The first digest is due at once, so its pass follows the load."""
    bot.wait_for(lambda: replay.is_read)
    load_cpu, before, answers = bot.cpu_seconds(), bot.reconciler_cpu_seconds(), []
    with ThreadPoolExecutor(1) as pool:
        posted = pool.submit(_reconciler_cpu_when_posted, bot)
        while not answers or not posted.done():
            answers.append(bot.ask(cluster.pending[0].namespace))
    return Start(load_cpu, posted.result() - before, answers, bot.peak_memory())


def _reconciler_cpu_when_posted(bot):
    bot.wait_for(bot.has_posted_digest)
    return bot.reconciler_cpu_seconds()


def _under_churn(cluster, replay, bot, seconds):
    cpu, began = bot.cpu_seconds(), time.monotonic()
    memory = [bot.memory() for _ in churn(cluster, replay, _CHANGES_PER_SECOND, seconds)]
    share = (bot.cpu_seconds() - cpu) / (time.monotonic() - began)
    fifth = max(1, seconds // 5)
    early, late = max(memory[:fifth]), max(memory[-fifth:])
    what = f"{_CHANGES_PER_SECOND} changes a second for {seconds} s"
    yield Figure(f"{what}: share of a core", share * 100, "%", 25)
    yield Figure(f"{what}: lag at the end", _lag(cluster, replay, bot), "s", _SLACK_ACK_TIMEOUT)
    yield Figure(f"{what}: memory, first fifth", early, "MB")
    yield Figure(f"{what}: memory, last fifth", late, "MB", early * 1.05)


def _lag(cluster, replay, bot):
    """How long one more stuck pod, sent behind all other changes, takes to be in an answer."""
    like, began = cluster.pending[0], time.monotonic()
    replay.change("ADDED", cluster.replica_of(like.owner, verdict=like.verdict), "Pending")
    stuck = sum(replica.owner is like.owner for replica in cluster.pending) + 1
    workload = f"{like.namespace}/{like.owner['metadata']['labels']['app']}"
    bot.wait_for(lambda: f"{stuck} pods stuck" in bot.ask(workload, "stuck").words)
    return time.monotonic() - began


def _relist(_cluster, replay, bot):
    cpu = bot.cpu_seconds()
    replay.expire_watches()
    bot.wait_for(lambda: replay.is_read)
    yield Figure("A relist of every kind: CPU", bot.cpu_seconds() - cpu, "s")
    yield Figure("Peak memory, the relist included", bot.peak_memory(), "MB", 400)
