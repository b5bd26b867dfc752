"""A cordon whose reason the cluster shows is not simply to be lifted."""

import pytest

from tests.diagnosis.examples import N1, web
from tests.support.builders import ago, event, node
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

    assert kinds(issue)[0] == ("repair-node" if is_fault else "uncordon")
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

    assert kinds(the_issue(host, web())) == [first]


def test_a_node_that_is_being_reclaimed_stays_cordoned():
    host = node("n1", cordoned=True)

    assert kinds(the_issue(host, event(host, "SpotInterruption", ""), web())) == ["repair-node"]


@pytest.mark.parametrize(
    ("group", "hours", "labels", "first"),
    [
        ("web-v2", 1, {}, "correct-selector"),
        ("web-v2", 48, {}, "uncordon"),
        ("ci-runners", 1, {}, "uncordon"),
        ("web-v2", 1, {"kubernetes.io/arch": "arm64"}, "uncordon"),
        ("web-v2", 1, {"eks.amazonaws.com/capacityType": "SPOT"}, "uncordon"),
    ],
)
def test_a_cordoned_group_is_left_only_for_its_successor(group, hours, labels, first):
    old = node("n1", labels={GROUP: "web"}, cordoned=True)
    other = node("n2", labels={GROUP: group, **labels})
    old["metadata"]["creationTimestamp"] = ago(days=30)
    other["metadata"]["creationTimestamp"] = ago(hours=hours)

    assert kinds(the_issue(old, other, web(nodeSelector={GROUP: "web"})))[0] == first
