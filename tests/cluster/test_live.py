from datetime import UTC, datetime, timedelta

import pytest

from bot.cluster.live import LiveCluster
from bot.cluster.reflector import Timings
from bot.model import KINDS
from bot.model.nodes import Node
from tests.support.builders import pod

BUILT_IN = {name for name, kind in KINDS.items() if kind.built_in}
REQUIRED = {name for name, kind in KINDS.items() if not kind.optional}


def pods(live):
    return {name for by_name in live.snapshot().pods_by_namespace.values() for _, name in by_name}


def test_knows_nothing_before_it_has_synced(admin):
    live = LiveCluster(admin)
    health = live.health()
    assert (health.synced, health.stale, health.last_heard) == (False, True, None)
    assert not live.snapshot().known


def test_follows_changes(cluster, admin, watch):
    live = watch(admin, timings=Timings())
    before = live.snapshot()
    assert (before.known, before.scope, pods(live)) == (BUILT_IN, None, {"web", "train"})

    cluster.create(pod("new", on="n1"))
    cluster.delete("Pod", "web")
    cluster.patch("Pod", "train", {"status": {"phase": "Succeeded"}}, "lab")
    cluster.patch("Node", "n1", {"spec": {"unschedulable": True}})
    cluster.wait_for(lambda: pods(live) == {"new"})
    cluster.wait_for(lambda: live.snapshot().get(Node, "n1").spec.unschedulable)
    assert [listed.name for listed in before.pods_in("shop")] == ["web"]
    assert not live.health().stale


def test_a_cut_watch_resumes_where_it_was_and_is_no_outage(cluster, proxy, proxied, watch, caplog):
    live = watch(proxied, timings=Timings())
    cut = datetime.now(UTC)
    proxy.cut()
    cluster.delete("Pod", "web", force=True)

    def heard_from_every_kind():
        health = live.health()
        assert not health.stale
        return datetime.now(UTC) - health.silence > cut + timedelta(seconds=0.5)

    cluster.wait_for(heard_from_every_kind)
    assert pods(live) == {"train"} and "Cannot read" not in caplog.text


def test_silent_watches_are_noticed_and_replaced(cluster, proxy, proxied, watch):
    live = watch(proxied)
    proxy.silence()
    cluster.create(pod("new", on="n1"))
    cluster.wait_for(lambda: live.health().stale)
    assert "did not answer in time" in live.health().error
    assert pods(live) == {"web", "train"}

    proxy.restore()
    cluster.wait_for(lambda: not live.health().stale)
    assert pods(live) == {"web", "train", "new"}


def test_a_frozen_server_leaves_the_last_answer_and_its_age(cluster, admin, watch):
    live = watch(admin)
    cluster.freeze_api_server()
    cluster.wait_for(lambda: live.health().stale)
    noticed = datetime.now(UTC)
    assert live.health().synced
    assert live.health().last_heard < noticed
    assert pods(live) == {"web", "train"}

    cluster.thaw_api_server()
    cluster.wait_for(lambda: not live.health().stale)
    assert live.health().last_heard > noticed


def test_relists_in_place_when_a_restart_expires_its_version(cluster, proxy, proxied, watch):
    live = watch(proxied)
    proxy.silence()
    cluster.delete("Pod", "web", force=True)
    cluster.create(pod("new", on="n1"))
    cluster.stop_api_server()
    cluster.start_api_server()
    cluster.wait_for(lambda: live.health().stale)

    def caught_up():
        assert "train" in pods(live)
        return not live.health().stale

    proxy.restore()
    proxy.cut()
    cluster.wait_for(caught_up)
    assert pods(live) == {"train", "new"}


def test_a_kind_comes_and_goes_with_the_right_to_read_it(cluster, reader, grant, watch):
    grant("pods")
    live = watch(reader)
    assert live.snapshot().known == {"Pod"}
    assert live.health().forbidden == REQUIRED - {"Pod"}
    assert (live.health().stale, live.health().error) == (False, None)

    binding = grant("nodes")
    cluster.wait_for(lambda: "Node" in live.snapshot().known)
    assert live.snapshot().get(Node, "n1")

    cluster.delete("ClusterRoleBinding", binding)
    cluster.wait_for(lambda: "Node" in live.health().forbidden)
    assert "Node" not in live.snapshot().known


@pytest.mark.parametrize("asked", [(), ("shop", "lab")])
def test_watches_namespaces_until_it_may_see_all(cluster, reader, grant, watch, asked):
    grant("pods", namespace="shop")
    live = watch(reader, asked)
    assert (live.snapshot().scope, pods(live)) == ({"shop"}, {"web"})

    grant("pods")
    cluster.wait_for(lambda: live.snapshot().scope is None)
    assert pods(live) == {"web", "train"}


def test_without_pods_it_is_never_synced(reader, watch):
    live = watch(reader, until=lambda health: 'namespace "shop"' in (health.error or ""))
    assert (live.health().synced, live.health().stale) == (False, True)
    assert "Pod" in live.health().forbidden
