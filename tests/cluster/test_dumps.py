"""A dump that shows nothing must never read as "nothing is stuck"."""

import json

import pytest

from bot.cli.commands import pending_bot, run
from tests.support.builders import ago, deployment, manifest, node, owned, pod, refused, workload

FORBIDDEN = {"kind": "Status", "apiVersion": "v1", "code": 403, "message": "pods is forbidden"}
PAGE = {"apiVersion": "v1", "metadata": {"continue": "x"}, "items": [pod("web", on="n1")]}
BLIND = {
    "forbidden": ({"apiVersion": "v1", "kind": "List", "items": []}, "even when it is Forbidden"),
    "empty array": ([], "hold no pods"),
    "status": (FORBIDDEN, "pods is forbidden"),
    "status beside pods": ([pod("web", "lab", on="n1"), FORBIDDEN], "pods is forbidden"),
    "table": ({"kind": "Table", "apiVersion": "meta.k8s.io/v1", "rows": []}, "is a Table"),
    "service": (manifest("Service", "web"), "no pods, only Service"),
    "secret": ({"kind": "Secret", "apiVersion": "v1"}, "nor any other object"),
    "namespace": (manifest("Namespace", "shop"), "no pods, only Namespace"),
    "workload": ([deployment("idle", 0), deployment()], "Deployment shop/web should have some"),
    "manifests": ([pod("web"), pod("api")], "never applied"),
    "page": (PAGE | {"kind": "PodList"}, "only one page"),
    "page of a List": (PAGE | {"kind": "List"}, "only one page"),
}


@pytest.fixture
def explain(tmp_path, capsys):
    def explaining(content, *arguments):
        (tmp_path / "dump").write_text(json.dumps(content))
        code = run(pending_bot, "bot", ["explain", *arguments, "--from", str(tmp_path / "dump")])
        return code, *capsys.readouterr()

    return explaining


@pytest.mark.parametrize("arguments", [["shop"], ["-A", "-o", "json"]], ids=" ".join)
@pytest.mark.parametrize("case", BLIND)
def test_a_dump_that_shows_no_pods_is_an_error(case, arguments, explain):
    content, cause = BLIND[case]
    code, out, err = explain(content, *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    "content",
    [
        [deployment(replicas=0)],
        [node("n1"), workload("StatefulSet", replicas=0), workload("CronJob")],
        [node("n1"), manifest("Namespace", "shop")],
        [deployment(replicas=0), {"kind": "PodList", "apiVersion": "v1", "items": []}],
    ],
)
def test_a_cluster_that_wants_no_pods_is_all_clear(content, explain):
    assert explain(content, "shop") == (0, "✔ Nothing is stuck in shop.\n", "")


def test_an_odd_pod_is_mentioned_once_and_the_rest_is_explained(explain):
    odd = pod("leaving", "lab", on="n1")
    odd["metadata"] |= {"deletionTimestamp": ago(), "deletionGracePeriodSeconds": 99999999999}
    stuck = refused(pod("web", cpu=8), "0/1 nodes are available: 1 Insufficient cpu.")
    code, out, err = explain([node("n1"), odd, stuck], "-A")
    assert (code, "1 pod stuck" in out, err.count("\n")) == (1, True, 1)
    assert "Pod lab/leaving cannot be read in full" in err


ELSEWHERE = [node("n1"), pod("other", "lab", on="n1")]


def test_a_dump_without_the_pods_of_the_namespace_is_an_error(explain):
    code, _, err = explain([*ELSEWHERE, deployment()], "shop")
    assert code == 2 and "no pods of shop, though Deployment shop/web" in err
    assert explain([*ELSEWHERE, deployment()], "lab")[0] == 0


def test_a_namespace_may_have_reason_to_have_no_pods(explain):
    idle = [deployment("idle", 0), workload("Job", "done"), workload("DaemonSet", "agent")]
    failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}
    failure |= {"message": "exceeded quota: team", "lastTransitionTime": ago(minutes=9)}
    replica_set = owned(workload("ReplicaSet", "web-abc"), "Deployment", "web")
    over_quota = [deployment(), replica_set | {"status": {"conditions": [failure]}}]

    assert explain([*ELSEWHERE, *idle], "shop")[0] == 0
    assert explain([*ELSEWHERE, *idle, *over_quota], "shop/idle")[0] == 0
    assert explain([*ELSEWHERE, *idle, *over_quota], "shop")[0] == 1
