"""A cordon whose reason the cluster shows is not simply to be lifted."""

import pytest

from tests.diagnosis.examples import N1, web
from tests.support.builders import ago, event, node, pod, workload
from tests.support.stuck import marked, outlines, the_issue

GROUP = "eks.amazonaws.com/nodegroup"


def kinds(issue):
    return [kind for kind, *_ in outlines(issue)]


@pytest.mark.parametrize("others", [[], [N1]])
@pytest.mark.parametrize(
    ("condition", "status", "is_fault"),
    [
        ("KernelDeadlock", "True", True),
        ("NetworkingReady", "False", True),
        ("VMEventScheduled", "True", True),
        ("KernelDeadlock", "False", False),
        ("EtcdIsVoter", "True", False),
    ],
)
def test_a_faulty_node_is_repaired_and_stays_cordoned(condition, status, is_fault, others):
    host = node("n2", cordoned=True, conditions={condition: status})
    issue = the_issue(host, others, web(1 + len(others), on=["n1"] * len(others), cpu=3))

    assert kinds(issue)[0] == "repair-node"
    assert ("uncordon" in kinds(issue)) != is_fault
    assert (f"{condition}={status}" in marked(issue.explanation)) == is_fault


@pytest.mark.parametrize(("minutes", "first"), [(5, "wait"), (20, "repair-node")])
@pytest.mark.parametrize(
    "annotation",
    ["weave.works/kured-reboot-in-progress", "machineconfiguration.openshift.io/state"],
)
def test_a_reboot_is_awaited_until_its_deadline(minutes, first, annotation):
    host = node("n1", cordoned=True, taints=["node.kubernetes.io/unschedulable"])
    host["spec"]["taints"][0]["timeAdded"] = ago(minutes=minutes)
    host["metadata"]["annotations"] = {annotation: "Working"}

    assert kinds(the_issue(host, web())) == [first, "add-nodes"]


def cordoned(name="n1", since=None, back=None, **fields):
    made = node(name, cordoned=True, taints=["node.kubernetes.io/unschedulable"], **fields)
    made["spec"]["taints"][0]["timeAdded"] = since or ago(minutes=20)
    made["status"]["conditions"][0]["lastTransitionTime"] = back or ago(days=30)
    return made


def locked_by_kured(name):
    made = workload("DaemonSet", "kured", namespace="kube-system")
    made["metadata"]["annotations"] = {"weave.works/kured-node-lock": f'{{"nodeID":"{name}"}}'}
    return made


def with_machine_config(state):
    made = cordoned()
    made["metadata"]["annotations"] = {"machineconfiguration.openshift.io/state": state}
    return made


@pytest.mark.parametrize(
    "objects",
    [
        [cordoned(), event(N1, "SpotInterruption", "")],
        [cordoned(), event(N1, "SQSTermination", "")],
        [cordoned(), locked_by_kured("n1")],
        [with_machine_config("Degraded")],
        [with_machine_config("Unreconcilable")],
    ],
)
def test_an_agents_cordon_is_never_lifted(objects):
    assert kinds(the_issue(objects, web())) == ["repair-node", "add-nodes"]


@pytest.mark.parametrize(
    ("objects", "is_left_behind"),
    [
        ([cordoned()], False),
        ([cordoned(since=ago(days=3))], False),
        ([cordoned(since=ago(days=3)), pod("other", on="n1")], True),
        ([cordoned(since=ago(hours=3), back=ago(hours=2))], True),
        ([cordoned(since=ago(minutes=9), back=ago(minutes=2))], False),
    ],
)
def test_a_cordon_is_someones_intent_unless_it_was_left_behind(objects, is_left_behind):
    issue = the_issue(objects, web())
    [lifting] = (fix for fix in issue.fixes() if "uncordon" in fix.kinds)

    assert (kinds(issue)[0] == "uncordon") == is_left_behind
    assert (lifting.tier == "drastic") != is_left_behind


@pytest.mark.parametrize(
    "role",
    [
        {"kubernetes.io/role": "master"},
        {"node-role.kubernetes.io/master": ""},
        {"node-role.kubernetes.io/control-plane": "true"},
    ],
)
@pytest.mark.parametrize("closed", [{"cordoned": True}, {"taints": ["dedicated=master"]}])
def test_the_control_plane_is_known_by_its_labels_and_stays_closed(role, closed):
    issue = the_issue(node("cp", 16, labels=role, **closed), N1, web(cpu=8))

    assert {"uncordon", "tolerate"}.isdisjoint("+".join(kinds(issue)).split("+"))


@pytest.mark.parametrize(
    ("hours", "fields", "is_taking_pods", "is_successor"),
    [
        (1, {}, True, True),
        (1, {}, False, False),
        (48, {}, True, False),
        (1, {"taints": ["ci"]}, True, False),
        (1, {"labels": {"kubernetes.io/arch": "arm64"}}, True, False),
        (1, {"labels": {"eks.amazonaws.com/capacityType": "SPOT"}}, True, False),
    ],
)
def test_a_cordoned_group_is_left_only_for_its_successor(
    hours, fields, is_taking_pods, is_successor
):
    old, new = cordoned(labels={GROUP: "web"}), node("n2", **fields)
    new["metadata"]["labels"][GROUP] = "apps"
    other = pod("other", on="n2")
    old["metadata"]["creationTimestamp"] = ago(days=30)
    new["metadata"]["creationTimestamp"] = ago(hours=hours)
    other["metadata"]["creationTimestamp"] = ago(minutes=5 if is_taking_pods else 50)
    found = kinds(the_issue(old, new, other, web(nodeSelector={GROUP: "web"})))

    assert (found[0] == "correct-selector") == is_successor
    assert ("uncordon" in found) != is_successor
