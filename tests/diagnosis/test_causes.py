import pytest

from bot.diagnosis import Cause, SuppressionReason
from bot.diagnosis.text import plain
from tests.diagnosis import examples
from tests.diagnosis.examples import N1, autoscaled, sick, starting, terminating, waiting, web
from tests.support.builders import (
    ZONE,
    ago,
    claim,
    container,
    event,
    near,
    node,
    owned,
    pod,
    refused,
    workload,
)
from tests.support.stuck import (
    REFUSAL,
    explanation_of,
    issues,
    marked,
    outlines,
    the_issue,
    with_pods,
)

GPU = {"nvidia.com/gpu": "1"}


def test_the_page_of_causes_shows_todays_answers():
    assert examples.page() == examples.PAGE.read_text()


CASES = {
    "the pool that was meant leads": (
        [
            node("n1", taints=["x"]),
            node("n2", 1, labels={"pool": "a"}),
            web(cpu=2, nodeSelector={"pool": "a"}),
        ],
        Cause.RESOURCES,
        ["n2", "2", "cpu", "1"],
    ),
    "a selector that shuts out the device": (
        [
            node("n1", offers=GPU),
            node("n2", labels={"pool": "a"}),
            web(devices=GPU, nodeSelector={"pool": "a"}),
        ],
        Cause.RESOURCES,
        ["n2", "nvidia.com/gpu", "1"],
    ),
    "a mistyped device": (
        [node("n1", offers=GPU), web(devices={"nvida.com/gpu": "1"})],
        Cause.RESOURCES,
        ["nvida.com/gpu", "1", "nvidia.com/gpu"],
    ),
    "a mistyped label key": (
        [node("n1", labels={"disktype": "ssd"}), web(nodeSelector={"disk-type": "ssd"})],
        Cause.SELECTOR,
        ["disk-type=ssd", "disktype=ssd"],
    ),
    "a mistyped label that hides a taint": (
        [
            node("n1", labels={"disk": "ssd"}, taints=["a"]),
            node("n2"),
            web(nodeSelector={"disk": "sdd"}),
        ],
        Cause.SELECTOR,
        ["disk=sdd", "disk=ssd", "n1", "a"],
    ),
    "the companion is named": (
        [
            N1,
            node("n2"),
            pod("cache-0", on="n1", cpu=4, labels={"app": "cache"}),
            web(affinity=near("cache")),
        ],
        Cause.RESOURCES,
        ["cpu", "100m", "n1", "0", "cache", "4", "cpu", "n2", "app=cache", "cache-0"],
    ),
    "a gate that has been lifted": (
        [N1, web(said="Scheduling is blocked due to non-empty scheduling gates")],
        Cause.IN_PROGRESS,
        ["n1"],
    ),
    "labels that no node has together": (
        [
            node("n1", labels={"a": "1"}),
            node("n2", labels={"b": "2"}),
            web(nodeSelector={"a": "1", "b": "2"}),
        ],
        Cause.SELECTOR,
        ["a=1", "b=2"],
    ),
    "a toleration of the wrong effect": (
        [
            node("n1", taints=["a:NoExecute"]),
            web(tolerations=[{"key": "a", "effect": "NoSchedule"}]),
        ],
        Cause.TAINT,
        ["n1", "a"],
    ),
    "tolerating one trouble does not clear another": (
        [
            sick("n1", "memory-pressure", "disk-pressure"),
            web(tolerations=[{"key": "node.kubernetes.io/memory-pressure", "operator": "Exists"}]),
        ],
        Cause.NODE_TROUBLE,
        ["n1", "node.kubernetes.io/disk-pressure"],
    ),
    "an old verdict is no disagreement": (
        [node("n1", taints=["a"]), web(said="0/1 nodes are available: 1 Insufficient cpu.")],
        Cause.TAINT,
        ["n1", "a"],
    ),
    "a taint that has been lifted": (
        [N1, web(said="0/1 nodes are available: 1 node(s) had untolerated taint(s).")],
        Cause.IN_PROGRESS,
        ["n1"],
    ),
    "another scheduler's other reason": (
        [
            node("n1", taints=["a"]),
            web(said="0/1 nodes are unavailable: 1 Insufficient cpu.", schedulerName="v"),
        ],
        Cause.RESOURCES,
        ["cpu", "100m", "cpu", "n1", "a"],
    ),
    "a scheduler that has gone silent": (
        [N1, examples.unseen()],
        Cause.NO_SCHEDULER,
        [],
    ),
    "a promised node that never came": (
        autoscaled(
            "TriggeredScaleUp", "pod triggered scale-up: [{a 1->2 (max: 3)}]", ago(minutes=40)
        ),
        Cause.RESOURCES,
        ["cpu", "2", "n1", "1", "batch", "3", "cpu"],
    ),
    "a mount that has since worked": (
        starting(("FailedMount", "timed out", ago(minutes=5)), ("Pulling", "Pulling image")),
        Cause.IN_PROGRESS,
        ["n1"],
    ),
    "a back-off hides the pull's error": (
        starting(
            ("Failed", 'Failed to pull image "registry.example/app:1": 401 Unauthorized'),
            state=waiting("ImagePullBackOff", "Back-off pulling image"),
        ),
        Cause.IMAGE,
        ["registry.example/app:1"],
    ),
    "a missing key": (
        starting(
            state=waiting("CreateContainerConfigError", "couldn't find key url in Secret shop/db")
        ),
        Cause.CONFIGURATION,
        ["db", "url"],
    ),
    "a node that does not exist": (
        [N1, examples.unseen(nodeName="gone")],
        Cause.NODE_TROUBLE,
        ["gone"],
    ),
}


@pytest.mark.parametrize(("objects", "cause", "named"), CASES.values(), ids=CASES)
def test_an_explanation_has_its_cause_and_names_its_evidence(objects, cause, named):
    issue = the_issue(*objects)

    assert (issue.cause, marked(issue.explanation)) == (cause, named)


def test_without_nodes_the_scheduler_speaks_and_the_gap_is_named():
    issue = the_issue(N1, web(cpu=8), unreadable=["Node"])

    assert (issue.cause, marked(issue.explanation)) == (Cause.RESOURCES, ["cpu", "8", "cpu"])
    assert "nodes" in plain(issue.explanation).rpartition(":")[2]
    assert not any(fix.proven for fix in issue.fixes())


def test_an_unbound_claim_is_named_even_when_classes_cannot_be_read():
    said = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
    objects = [N1, claim("data", "fast"), web(said=said, claims=["data"])]

    assert marked(the_issue(*objects, unreadable=["StorageClass"]).explanation) == ["data", "fast"]


def test_what_could_not_be_checked_is_never_proven():
    said = "0/1 nodes are available: 1 node(s) had untolerated taint(s)"
    claiming = web(resourceClaims=[{"name": "gpu"}], said=said)
    issue = the_issue(node("n1", taints=["a"]), claiming, unreadable=["ResourceSlice"])

    assert "I could not check its device claims." in plain(issue.explanation)
    assert [fix.proven for fix in issue.fixes()] == [False]


def test_replicas_stuck_for_different_reasons_are_one_issue_with_both():
    pulling = starting(state=waiting("ErrImagePull"))[1]
    issue = the_issue(N1, web(cpu=8), owned(pulling, "ReplicaSet", "web-abc"))

    assert issue.stuck == 2
    assert marked(issue.explanation) == ["n1", "8", "cpu", "4", "web", "registry.example/app:1"]


def test_a_partition_is_no_issue_until_a_pod_is_evicted():
    running = with_pods(workload("StatefulSet"), on=["n1"])
    lost = sick("n1", "unreachable", ready="Unknown")
    assert issues(lost, running) == []

    terminating(running[-1])
    assert the_issue(lost, running).cause is Cause.NODE_TROUBLE
    assert issues(N1, running) == []


def test_a_lost_zone_is_the_root_that_workloads_share():
    lost = [sick(name, "unreachable", ready="Unknown") for name in ("n1", "n2")]
    for host in lost:
        host["metadata"]["labels"][ZONE] = "a"
    small = node("n3", "50m", labels={ZONE: "b"})
    found = issues(lost, small, web(), with_pods(workload("Job", "report")))

    assert [marked(issue.root.headline) for issue in found] == [["a"]] * 2


def test_a_scale_up_for_one_replica_holds_the_workload_and_a_refusal_does_not():
    objects = web(3, cpu=8)
    coming = event(
        objects[-1],
        "TriggeredScaleUp",
        "pod triggered scale-up: [{a 1->2 (max: 3)}]",
        ago(minutes=2),
    )
    refusing = event(objects[-1], "NotTriggerScaleUp", "pod didn't trigger scale-up")

    assert the_issue(N1, objects, coming).hold is SuppressionReason.SCALING_UP
    assert the_issue(N1, objects, coming, refusing).hold is None


def test_a_fault_in_one_diagnosis_leaves_the_others_whole():
    odd = with_pods(
        workload(
            "Deployment", "odd", extra={"strategy": {"rollingUpdate": {"maxSurge": "x"}}}, cpu=8
        )
    )
    by_name = {issue.workload.name: issue for issue in issues(N1, odd, web(cpu=8))}

    assert by_name["odd"].explanation == by_name["web"].explanation
    assert not any(fix.proven for fix in by_name["odd"].fixes())
    assert ("lower-request", "cpu", "4") in outlines(by_name["web"])


def test_a_pod_that_cannot_be_examined_falls_back_to_the_schedulers_words():
    undated = refused(pod("odd", containers=[container(cpu=8)]), REFUSAL)
    naive = event(
        undated,
        "TriggeredScaleUp",
        "pod triggered scale-up: [{a 1->2 (max: 3)}]",
        "2026-03-02T11:59:00",
    )

    assert explanation_of(N1, undated, naive) == (
        "On 9 nodes, there is not enough free cpu. My own check of this pod failed."
    )
