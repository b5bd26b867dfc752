import pytest

from bot.diagnosis import Policy, Resolution, SuppressionReason, Workload, resolution_of
from tests.diagnosis.examples import N1, web
from tests.support.builders import (
    container,
    deployment,
    manifest,
    owned,
    pod,
    refused,
    snapshot,
    workload,
)
from tests.support.stuck import REFUSAL, issues, the_issue, with_pods

IGNORE = {"pending-bot/ignore": "true"}


SHELL = container(image="busybox:1.37")
PAUSE = {"name": "pause", "image": "registry.k8s.io/pause:3.9"}


def stuck(name, owner=None, generate_name="", **fields):
    made = refused(pod(name, cpu=8, **fields), REFUSAL)
    made["metadata"]["generateName"] = generate_name
    return owned(made, *owner) if owner else made


CASES = {
    "a Deployment": (web(2, cpu=8), ("Deployment", "web")),
    "one that cannot be read": (
        [stuck("p", ("ReplicaSet", "web-7d9"), labels={"pod-template-hash": "7d9"})],
        ("Deployment", "web"),
    ),
    "a CronJob's runs": (
        [
            *(owned(workload("Job", f"nightly-{run}"), "CronJob", "nightly") for run in "ab"),
            *(stuck(run, ("Job", f"nightly-{run}")) for run in "ab"),
        ],
        ("CronJob", "nightly"),
    ),
    "runs that cannot be read": ([stuck("p", ("Job", "nightly-29541360"))], ("CronJob", "nightly")),
    "an operator": (
        [
            owned(workload("StatefulSet", "db"), "Postgres", "main"),
            stuck("db-0", ("StatefulSet", "db")),
        ],
        ("Postgres", "main"),
    ),
    "owners in a circle": (
        [owned(workload("Job", "a"), "Job", "a"), stuck("p", ("Job", "a"))],
        ("Job", "a"),
    ),
    "a family by generateName": (
        [stuck(name, None, "runner-") for name in "ab"],
        ("Pod", "runner"),
    ),
    "a family by label": ([stuck(name, labels={"app": "etl"}) for name in "ab"], ("Pod", "etl")),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_pods_are_one_issue_under_their_top_owner(objects, expected):
    assert the_issue(N1, objects).workload == expected


def test_the_worst_comes_first():
    found = issues(
        N1,
        with_pods(deployment("partly", 2, cpu=3), on=["n1"]),
        stuck("ordinary"),
        stuck("urgent", priority=100),
    )

    assert [issue.workload.name for issue in found] == ["urgent", "ordinary", "partly"]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([stuck("p")], None),
        ([stuck("p", annotations=IGNORE)], SuppressionReason.IGNORED),
        (
            [stuck("p"), manifest("Namespace", "shop", annotations=IGNORE)],
            SuppressionReason.IGNORED,
        ),
        (
            [stuck("p", ("Job", "j")), manifest("Job", "j", annotations=IGNORE)],
            SuppressionReason.IGNORED,
        ),
        ([stuck("p", namespace="ci-17")], SuppressionReason.IGNORED),
        ([stuck("p", priority=-1, containers=[PAUSE])], SuppressionReason.PLACEHOLDER),
        (
            [stuck("overprovisioning", priority=-11, containers=[SHELL])],
            SuppressionReason.PLACEHOLDER,
        ),
        (
            [stuck("headroom", priority=-1, priorityClassName="headroom")],
            SuppressionReason.PLACEHOLDER,
        ),
        ([stuck("placeholder-images", priority=-1)], None),
        ([stuck("p", priority=-1, containers=[container(image="acme/pause-plan")])], None),
        ([stuck("p", containers=[PAUSE])], None),
        ([stuck("p", priority=-11)], None),
        ([stuck("p", schedulingGates=[{"name": "a"}])], SuppressionReason.QUEUED),
    ],
)
def test_holds(objects, expected):
    assert the_issue(N1, objects, policy=Policy(excluded_namespaces=("ci-*",))).hold is expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [(web(on=["n1"]), Resolution.RUNNING), (web(0), Resolution.IDLE), ([], Resolution.DELETED)],
)
def test_fate(objects, expected):
    assert resolution_of(snapshot(N1, *objects), "shop", Workload("Deployment", "web")) is expected


def test_a_run_that_failed_is_no_recovery():
    failed = {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    run = owned(workload("Job", "web-1") | failed, "CronJob", "web")

    assert (
        resolution_of(snapshot(workload("Job") | failed), "shop", Workload("Job", "web"))
        is Resolution.FAILED
    )
    assert (
        resolution_of(snapshot(workload("CronJob"), run), "shop", Workload("CronJob", "web"))
        is None
    )
    assert resolution_of(snapshot(), "shop", Workload("Workflow", "web")) is Resolution.GONE
