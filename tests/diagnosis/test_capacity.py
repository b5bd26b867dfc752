import pytest

from bot.capacity.panels import panel
from bot.capacity.pools import pools_named, pools_of
from bot.diagnosis import Audience
from bot.diagnosis.text import plain
from bot.model import UserError
from tests.support.autoscalers import autoscaler_status, group, node_pool, pool_node
from tests.support.builders import deployment, node, pod, snapshot
from tests.support.stuck import with_pods

EKS = {"eks.amazonaws.com/nodegroup": "web"}


def lines(*manifests):
    """Each pool's rows and sentences, by its name."""
    panels = {pool.name: panel(pool) for pool in pools_of(snapshot(*manifests), Audience())}
    return {name: [*one.rows, *map(plain, one.lines)] for name, one in panels.items()}


def test_a_half_empty_pool_in_which_nothing_fits():
    hosts = [node(name, 8, "16Gi", labels=EKS) for name in "ab"]
    assert lines(
        *hosts,
        node("c", 8, "16Gi", labels=EKS, cordoned=True),
        pod("cruncher", "ml", on="a", cpu=7, memory="2Gi"),
        pod("cache", on="b", cpu=1, memory="14Gi"),
        *with_pods(deployment("web", 2, cpu=2, memory="4Gi")),
        autoscaler_status(group("eks-web-1234", 3, 3)),
    )["web"] == [
        "cpu    █████░░░░░░░░░░░  33%  8 of 24",
        "memory █████░░░░░░░░░░░  33%  16Gi of 48Gi",
        "Largest pod that fits: 7 cpu and 2Gi of memory on b; or 1 cpu and 14Gi of memory on a.",
        "The autoscaler can add nothing: it is at its maximum of 3.",
        "Holding most cpu: ml/cruncher 7, shop/cache 1.",
        "Waiting: shop/web, 2 pods of 2 cpu and 4Gi of memory, "
        "more than any of its nodes has free.",
    ]


def test_the_autoscalers_room_and_pools_without_nodes():
    found = lines(
        pool_node("k1"),
        node_pool("general", limits={"cpu": "64"}, used={"cpu": "4"}),
        node_pool("full", limits={"cpu": "0"}),
        node_pool("open"),
        node("a", labels=EKS),
        autoscaler_status(group("eks-web-1234", 1, 5), group("spare", 0, 2)),
    )
    assert "Karpenter may add 60 cpu." in found["general"]
    assert found["full"] == ["Karpenter can add nothing: the pool is at its limit of cpu."]
    assert found["open"] == ["Karpenter may add nodes without a limit."]
    assert "The autoscaler may add 4 nodes, to a maximum of 5." in found["web"]
    assert found["spare"] == ["The autoscaler may add 2 nodes, to a maximum of 2."]


def test_a_node_without_a_free_slot_has_no_room():
    found = lines(node("a", pods=1), pod("only", on="a"), *with_pods(deployment()))["unlabelled"]
    assert "No pod fits: every open node runs as many pods as it may." in found
    assert found[-1] == "Waiting: shop/web, 1 pod of 100m cpu."


@pytest.mark.parametrize("short", ["nvidia.com/gpu", "ephemeral-storage"])
def test_a_resource_without_a_bar_is_named_when_a_pod_waits_for_it(short):
    made = deployment(devices={short: "1"}, nodeSelector=EKS)
    waiting = lines(node("a", labels=EKS), *with_pods(made))["web"][-1]
    assert waiting.endswith(f"{short}, more than any of its nodes has free.")


def test_a_pod_waits_for_the_broken_pool_that_suits_it_and_not_for_a_tainted_one():
    broken = node_pool()
    broken["status"]["conditions"] = [{"type": "NodeClassReady", "status": "False"}]
    found = lines(broken, node("a", taints=["CriticalAddonsOnly"]), *with_pods(deployment()))
    assert found["general"] == [
        "Karpenter can add nothing: the pool is not Ready.",
        "Waiting: shop/web, 1 pod of 100m cpu.",
    ]
    assert not any("Waiting" in line for line in found["unlabelled"])


def test_a_reader_who_cannot_see_the_holder_is_told_that_none_is_free():
    gpu = {"nvidia.com/gpu": "1"}
    cluster = snapshot(node("a", offers=gpu), pod("train", "ml", on="a", devices=gpu))
    [pool] = pools_of(cluster, Audience(lambda namespace: namespace == "shop"))
    assert "No nvidia.com/gpu is free." in map(plain, panel(pool).lines)


def test_what_cannot_be_answered_is_refused():
    with pytest.raises(UserError, match="Did you mean web"):
        pools_named(pools_of(snapshot(node("a", labels=EKS)), Audience()), ["webb"])
    with pytest.raises(UserError, match="without reading the nodes"):
        pools_of(snapshot(pod("web"), unreadable=["Node"]), Audience())
