"""Kinds that a cluster may lack, forbid or fail to serve."""

import logging

import pytest

from bot.cluster import fetch
from bot.cluster.fetch import read_cluster
from bot.cluster.reflector import Timings
from bot.model import KINDS
from bot.model.node_pools import AUTOSCALER_STATUS, AutoscalerStatusMap, NodePool
from bot.model.policies import PodDisruptionBudget
from bot.model.usage import PodMetrics
from tests.support import crds
from tests.support.builders import manifest
from tests.support.http_proxy import HANG

REQUIRED = [kind for kind in KINDS.values() if not kind.optional]
BUILT_IN = {name for name, kind in KINDS.items() if kind.optional and kind.built_in}
FAULTS = [(500, {}), (429, {}), HANG]


def complaints(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_kind_is_found_when_installed_and_follows_its_version(cluster, admin, watch, caplog):
    live = watch(admin)
    assert "NodePool" not in live.snapshot().known | live.snapshot().unread

    for version in ("v1beta1", "v1"):
        with crds.installed(cluster, "NodePool", version=version):
            pool = manifest("NodePool", version) | {"apiVersion": f"karpenter.sh/{version}"}
            cluster.create(pool)
            cluster.wait_for(lambda version=version: live.snapshot().get(NodePool, version))
            once = read_cluster(admin)
            assert once.get(NodePool, version)
            assert "NodeClaim" not in once.known | once.unread

    cluster.wait_for(lambda: "NodePool" not in live.snapshot().known)
    assert (live.snapshot().unread, [*live.snapshot().all(NodePool)]) == (set(), [])
    assert not live.health().stale
    assert not complaints(caplog)


def test_the_first_releases_rights_are_enough(cluster, reader, grant, watch, caplog):
    grant(*(kind.plural for kind in REQUIRED))
    with crds.installed(cluster, "NodePool"):
        live = watch(reader)
        for snapshot in (live.snapshot(), read_cluster(reader)):
            assert snapshot.known == {kind.name for kind in REQUIRED}
            assert snapshot.unread == BUILT_IN | {"NodePool"}
        assert (live.health().stale, live.health().forbidden) == (False, set())
        assert not complaints(caplog)


def test_what_is_not_installed_is_never_asked_for(http_proxy, connect_with, watch):
    connection = connect_with(http_proxy.kubeconfig)
    read_cluster(connection)
    assert [url for _, url in http_proxy.requests].count("/apis") == 1
    watch(connection)
    groups = {kind.group for kind in KINDS.values() if not (kind.built_in or kind.is_gated)}
    assert not [group for group in groups if http_proxy.times_of(group)]


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_failing_kind_is_unread_and_holds_nothing_up(
    fault, http_proxy, connect_with, watch, monkeypatch
):
    monkeypatch.setattr(fetch, "OPTIONAL_TIMEOUT", 1)
    http_proxy.faults["/poddisruptionbudgets"] = fault
    connection = connect_with(http_proxy.kubeconfig)
    # With the tests' short silence, a busy machine alone would make the other kinds stale.
    live = watch(connection, timings=Timings())
    for snapshot in (live.snapshot(), read_cluster(connection)):
        assert "PodDisruptionBudget" in snapshot.unread - snapshot.known
    assert (live.health().stale, live.health().error) == (False, None)


def test_a_kind_that_keeps_failing_is_dropped_until_it_is_back(
    cluster, http_proxy, connect_with, watch
):
    cluster.create(manifest("PodDisruptionBudget", "web", "shop"))
    live = watch(connect_with(http_proxy.kubeconfig))
    assert live.snapshot().get(PodDisruptionBudget, "web", "shop")

    http_proxy.faults["/poddisruptionbudgets"] = 500, {}
    cluster.wait_for(lambda: not live.snapshot().get(PodDisruptionBudget, "web", "shop"))
    assert (live.snapshot().unread, live.health().stale) == ({"PodDisruptionBudget"}, False)

    http_proxy.faults.clear()
    cluster.wait_for(lambda: not live.snapshot().unread)
    assert live.snapshot().get(PodDisruptionBudget, "web", "shop")


def test_usage_is_polled_and_never_watched(cluster, http_proxy, connect_with, watch):
    with crds.installed(cluster, "PodMetrics"):
        live = watch(connect_with(http_proxy.kubeconfig))
        usage = manifest("PodMetrics", "web", "shop", containers=[{"usage": {"memory": "1Ki"}}])
        cluster.create(usage)
        assert cluster.wait_for(lambda: live.snapshot().get(PodMetrics, "web", "shop")).memory
    assert not http_proxy.times_of("metrics.k8s.io/v1beta1/pods?watch")


def test_one_config_map_is_read_with_a_right_to_its_name(cluster, reader, grant, watch):
    namespace, name = AUTOSCALER_STATUS
    grant("pods", namespace="shop")
    grant("configmaps", name=name)
    cluster.create(manifest("ConfigMap", name, namespace, data={"status": "Healthy"}))
    live = watch(reader)
    for snapshot in (live.snapshot(), read_cluster(reader)):
        assert snapshot.known == {"Pod", "ConfigMap"}
        assert [found.key for found in snapshot.all(AutoscalerStatusMap, namespace)] == [
            AUTOSCALER_STATUS
        ]

    cluster.delete("ConfigMap", name, namespace)
    cluster.wait_for(lambda: not live.snapshot().get(AutoscalerStatusMap, name, namespace))
