"""The real bot on a stand-in Slack, and clusters that are whatever a test says."""

import threading
from contextlib import contextmanager
from datetime import timedelta

import pytest

from bot.app.bot import Bot
from bot.cluster.live import Health
from bot.config import Settings
from bot.demo import StandInSlack
from bot.tracking.cluster_view import Cluster
from bot.tracking.records import HOME
from bot.tracking.sqlite import SqliteStore
from tests.support import builders
from tests.support.builders import NOW, ago, manifest, node, owned, pod, refused

NO_MEMORY = "0/1 nodes are available: 1 Insufficient memory."
TAINTED = "0/1 nodes are available: 1 node(s) had untolerated taint(s)."


class Clock:
    def __init__(self):
        self.now = NOW

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


class ScriptedCluster:
    """It has the namespaces shop and ml, and one node of 16Gi, besides what it is shown."""

    def __init__(self, *manifests, **options):
        self.show(*manifests, **options)
        self.recover()

    def show(self, *manifests, **options):
        basics = [node("node-1"), manifest("Namespace", "shop"), manifest("Namespace", "ml")]
        self._snapshot = builders.snapshot(*basics, *manifests, **options)

    def recover(self, forbidden=(), silence=timedelta(0)):
        self._health = Health(True, NOW, False, frozenset(forbidden), None, silence)

    def disconnect(self, since=NOW, *, synced=True):
        self._health = Health(synced, since if synced else None, True, frozenset(), "It is down.")

    def snapshot(self):
        return self._snapshot

    def health(self):
        return self._health


def stuck(name="web", pods=1, namespace="shop", *, since=None, generation="a", **spec):
    """A StatefulSet's refused pods. Unless told otherwise, they are too big for any node."""
    spec, since = spec or {"memory": "64Gi"}, since or ago(minutes=10)
    made = [pod(f"{name}-{generation}{n}", namespace, **spec) for n in range(pods)]
    return [
        builders.workload("StatefulSet", name, pods, namespace, **spec),
        *(refused(owned(replica, "StatefulSet", name), NO_MEMORY, since) for replica in made),
    ]


def running(name="web", namespace="shop"):
    return [
        builders.workload("StatefulSet", name, 1, namespace),
        owned(pod(f"{name}-up", namespace, on="node-1"), "StatefulSet", name),
    ]


def distinct(count, namespace="shop", name="app"):
    """Workloads that share no cause."""
    return [
        made
        for n in range(count)
        for made in stuck(f"{name}-{n}", 1, namespace, nodeSelector={f"pool-{n}": "x"})
    ]


def settings_for(slack, **overrides):
    """With no wait that a test would notice."""
    defaults = {
        "slack_bot_token": slack.bot_token,
        "slack_app_token": slack.app_token,
        "slack_api_url": slack.api_url,
        "host": "127.0.0.1",
        "port": 0,
        "schedule": "50ms",
        "refresh": "30ms",
    }
    chosen = defaults | overrides
    return Settings(**{name: value for name, value in chosen.items() if value is not None})


@contextmanager
def in_background(run):
    """Calls run(stopping) on a thread, and stops it afterwards."""
    stopping = threading.Event()
    thread = threading.Thread(target=run, args=[stopping], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def history_of(state):
    return SqliteStore(state.with_name(f"{state.name}.history"))


@contextmanager
def running_bot(slack, sources, state, clock=None, lease=None, **overrides):
    """`sources` is one cluster, or several by name. `state` is the path of a SQLite file."""
    settings = settings_for(slack, **overrides)
    named = sources if isinstance(sources, dict) else {settings.cluster_name: sources}
    clusters = [
        Cluster(name if index else HOME, name, source, settings.policy_for(name))
        for index, (name, source) in enumerate(named.items())
    ]
    bot = Bot(settings, clusters, SqliteStore(state), lease, clock or Clock(), history_of(state))
    with in_background(bot.run):
        yield bot


@pytest.fixture
def slack():
    with StandInSlack(channels=["alerts", "general", "shop-team", "ml-team"]) as started:
        yield started
