import pytest

from bot.check import Outlook, foresee
from bot.diagnosis import Policy
from bot.diagnosis.text import plain
from tests.support.autoscalers import autoscaler_status, group, node_pool
from tests.support.builders import (
    NOW,
    apart_from,
    claim,
    deployment,
    manifest,
    near,
    node,
    pod,
    refused,
    slim,
    snapshot,
    storage_class,
    workload,
)
from tests.support.stuck import with_pods

FITS, STUCK, UNKNOWN, MAY, NEEDS_NODE = Outlook
N1 = node("n1")
LIVE = [N1, *with_pods(deployment(cpu=3), on=["n1"])]


def forecasts(cluster, *manifests):
    return foresee(snapshot(*cluster), [*map(slim, manifests)], NOW, Policy())


def with_claim_template(class_name):
    return workload(
        "StatefulSet", replicas=2, extra={"volumeClaimTemplates": [claim("data", class_name)]}
    )


def limited(**limit):
    return manifest("LimitRange", "defaults", spec={"limits": [limit]})


def annotated(made):
    made["spec"]["template"]["metadata"]["annotations"] = {"checksum/config": "2"}
    return made


def quota(**hard):
    return manifest("ResourceQuota", "team", status={"hard": hard})


def waiting(cpu, **spec):
    return refused(pod("waiting", cpu=cpu, **spec), "0/1 nodes are available: 1 Insufficient cpu.")


AT_ZERO = [N1, autoscaler_status(group("eks-gpu-1a", 0, 3), group("eks-batch-1a", 0, 3))]
CASES = {
    "room for all replicas": ([N1], [deployment(replicas=4, cpu=1)], [FITS]),
    "room for some": ([N1], [deployment(replicas=5, cpu=1)], [STUCK]),
    "workloads share the room": ([N1], [deployment(name, cpu=3) for name in "ab"], [FITS, STUCK]),
    "a companion further down": (
        [N1],
        [deployment(affinity=near("db")), deployment("db")],
        [FITS, FITS],
    ),
    "replicas that shun each other": (
        [N1],
        [deployment(replicas=2, affinity=apart_from("web"))],
        [STUCK],
    ),
    "a limit is the request": (
        [N1],
        [deployment(containers=[{"name": "a", "resources": {"limits": {"cpu": 8}}}])],
        [STUCK],
    ),
    "a LimitRange's default": (
        [N1, limited(defaultRequest={"cpu": "8"})],
        [deployment(cpu=None)],
        [STUCK],
    ),
    "a quota": ([N1, quota(cpu="1")], [deployment(replicas=2, cpu=1)], [STUCK]),
    "a quota that the workloads share": (
        [N1, quota(cpu="3")],
        [deployment(name, cpu=2) for name in "ab"],
        [FITS, STUCK],
    ),
    "a quota that the manifests raise": (
        [N1, quota(cpu="1")],
        [deployment(cpu=2), manifest("ResourceQuota", "team", spec={"hard": {"cpu": "2"}})],
        [FITS],
    ),
    "a quota that demands limits": (
        [N1, quota(**{"limits.memory": "9Gi"})],
        [deployment()],
        [STUCK],
    ),
    "a LimitRange's maximum": ([N1, limited(max={"cpu": "1"})], [deployment(cpu=2)], [STUCK]),
    "a new checksum starts a rollout": (LIVE, [annotated(deployment(cpu=3))], [STUCK]),
    "what runs already": (LIVE, [deployment(cpu=3)], [FITS]),
    "more of what runs already": (LIVE, [deployment(replicas=2, cpu=3)], [STUCK]),
    "a rollout without room to surge": (LIVE, [deployment(cpu=2)], [STUCK]),
    "a rollout that recreates": (
        LIVE,
        [deployment(cpu=2, extra={"strategy": {"type": "Recreate"}})],
        [FITS],
    ),
    "a DaemonSet skips tainted nodes": (
        [N1, node("n2", 1, taints=["a"])],
        [workload("DaemonSet", cpu=2)],
        [FITS],
    ),
    "a DaemonSet needs every node": ([N1, node("n2", 1)], [workload("DaemonSet", cpu=2)], [STUCK]),
    "a CronJob": ([N1], [workload("CronJob", replicas=3, cpu=2)], [STUCK]),
    "bare pods": ([N1], [pod(name, cpu=3, labels={"app": "a"}) for name in "ab"], [FITS, STUCK]),
    "claims that will be provisioned": (
        [N1, storage_class("fast")],
        [with_claim_template("fast")],
        [FITS],
    ),
    "claims of a missing class": (
        [N1, storage_class("fast")],
        [with_claim_template("fsat")],
        [STUCK],
    ),
    "a claim beside it": (
        [N1, storage_class("s")],
        [deployment(claims=["c"]), claim("c", "s")],
        [FITS],
    ),
    "a missing device claim": ([N1], [deployment(resourceClaims=[{"name": "gpu"}])], [STUCK]),
    "it depends on where the first goes": (
        [N1, node("n2", 1)],
        [deployment("small", cpu=1), deployment(cpu=4)],
        [FITS, MAY],
    ),
    "a StatefulSet's pods make way one at a time": (
        [N1, *with_pods(workload("StatefulSet", replicas=2, cpu=2), on=["n1", "n1"])],
        [workload("StatefulSet", replicas=2, cpu=2, affinity=apart_from("db"))],
        [FITS],
    ),
    "a waiting pod takes the room that a rollout frees": (
        [*LIVE, *with_pods(deployment("queued", cpu=3))],
        [deployment(cpu=2, extra={"strategy": {"type": "Recreate"}})],
        [MAY],
    ),
    "an autoscaler's least replicas": (
        [N1],
        [
            deployment(replicas=None, cpu=1),
            manifest(
                "HorizontalPodAutoscaler",
                "web",
                spec={"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 5},
            ),
        ],
        [STUCK],
    ),
    "a quota for other pods": (
        [N1, quota(pods="0") | {"spec": {"scopes": ["BestEffort"]}}],
        [deployment()],
        [FITS],
    ),
    "a missing PriorityClass": ([N1], [deployment(priorityClassName="a")], [STUCK]),
    "a RuntimeClass's overhead": (
        [N1, manifest("RuntimeClass", "vm", overhead={"podFixed": {"cpu": "2"}})],
        [deployment(cpu=3, runtimeClassName="vm")],
        [STUCK],
    ),
    "a class that may not preempt": (
        [*LIVE, manifest("PriorityClass", "a", value=9, preemptionPolicy="Never")],
        [deployment("api", cpu=3, priorityClassName="a")],
        [STUCK],
    ),
    "one of them preempts another": (
        [N1, manifest("PriorityClass", "a", value=9)],
        [deployment(cpu=3), deployment("api", cpu=3, priorityClassName="a")],
        [STUCK, FITS],
    ),
    "a pool at zero": (
        [N1, node_pool("batch", labels={"pool": "batch"})],
        [deployment(nodeSelector={"pool": "batch"})],
        [NEEDS_NODE],
    ),
    "a pool with room for only one of them": (
        [node_pool(limits={"cpu": 10})],
        [deployment(name, 2, cpu=3) for name in "ab"],
        [NEEDS_NODE, STUCK],
    ),
    "a group that may grow by one": (
        [node("n1", labels={"pool": "general"}), autoscaler_status(group("general", 1, 2))],
        [deployment("a", 2, cpu=3), deployment("b", 1, cpu=3)],
        [NEEDS_NODE, MAY],
    ),
    "a StatefulSet waits for its Pending pod": (
        [N1, *with_pods(workload("StatefulSet", cpu=8))],
        [workload("StatefulSet", cpu=1)],
        [STUCK],
    ),
    "one that a pool could serve takes the room of one that it could not": (
        [node("n1", labels={"disk": "ssd"}), node_pool()],
        [deployment("db", cpu=3, nodeSelector={"disk": "ssd"}), deployment(cpu=3)],
        [MAY, NEEDS_NODE],
    ),
    "a pool whose room a Pending pod needs": (
        [N1, node_pool(limits={"cpu": 10}), waiting(6)],
        [deployment(cpu=6)],
        [MAY],
    ),
    "a pool with room for a Pending pod too": (
        [N1, node_pool(limits={"cpu": 16}), waiting(6)],
        [deployment(cpu=6)],
        [NEEDS_NODE],
    ),
    "a Pending pod that the pool cannot serve": (
        [N1, node_pool(limits={"cpu": 10}), waiting(6, claims=["absent"])],
        [deployment(cpu=6)],
        [NEEDS_NODE],
    ),
    "a group whose room a Pending pod needs": (
        [
            node("n1", labels={"pool": "general"}),
            pod("full", on="n1", cpu=3),
            autoscaler_status(group("general", 1, 2)),
            waiting(3),
        ],
        [deployment(cpu=3)],
        [MAY],
    ),
    "a group at zero": (AT_ZERO, [deployment(cpu=8)], [MAY]),
    "a group at zero that it names": (
        AT_ZERO,
        [deployment(nodeSelector={"pool": "batch"})],
        [NEEDS_NODE],
    ),
    "a group at zero, and another label": (
        AT_ZERO,
        [deployment(nodeSelector={"team": "batch"})],
        [MAY],
    ),
    "no nodes": ([], [deployment()], [STUCK]),
}


@pytest.mark.parametrize(("cluster", "manifests", "expected"), CASES.values(), ids=CASES)
def test_outlook(cluster, manifests, expected):
    assert [forecast.outlook for forecast in forecasts(cluster, *manifests)] == expected


def test_the_explanation_and_fixes_are_those_of_a_stuck_pod():
    [forecast] = forecasts([node("n1", taints=["team=ml"])], deployment(replicas=2))
    [fix] = forecast.fixes

    assert "reserved by the taint team=ml" in plain(forecast.explanation)
    assert (plain(fix.summary), fix.proven) == ("Fits if you tolerate team=ml.", True)
    assert (fix.commands, "tolerations" in fix.source_change["spec"]["template"]["spec"]) == (
        (),
        True,
    )


def test_a_pod_that_gets_in_by_preemption_names_its_victims():
    urgent = manifest("PriorityClass", "urgent", value=9)
    small = pod("small", on="n1", cpu="500m")
    [forecast] = forecasts(
        [*LIVE, small, urgent], deployment("api", cpu=3, priorityClassName="urgent")
    )
    assert (forecast.outlook, forecast.evicts) == (FITS, (("shop", "web-0"),))
