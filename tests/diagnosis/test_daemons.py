import pytest

from bot.diagnosis import FixKind, Tier
from bot.diagnosis.text import plain
from tests.support.builders import deployment, manifest, node, pod, workload
from tests.support.stuck import marked, the_issue, with_pods

NODES = [node("n1", labels={"pool": "a"}), node("n2")]
DAEMON = with_pods(workload("DaemonSet", "agent", cpu=1, nodeSelector={"pool": "a"}))
BUDGET = manifest(
    "PodDisruptionBudget",
    "db",
    spec={"minAvailable": 2, "selector": {"matchLabels": {"app": "db"}}},
    status={"currentHealthy": 2, "desiredHealthy": 2, "expectedPods": 2},
)


def priority_fix(*others):
    fixes = the_issue(NODES, DAEMON, *others).fixes()
    return next((fix for fix in fixes if FixKind.SET_PRIORITY in fix.kinds), None)


@pytest.mark.parametrize(
    ("others", "tier"),
    [
        ([with_pods(deployment("db", 2, cpu=4), ["n1", "n2"])], Tier.MAKE_ROOM),
        ([with_pods(deployment("db", 1, cpu=4), ["n1"])], Tier.DRASTIC),
        ([with_pods(deployment("db", 2, cpu=4), ["n1", "n2"]), BUDGET], Tier.DRASTIC),
        ([with_pods(workload("Job", "db", cpu=4), ["n1"])], Tier.MAKE_ROOM),
    ],
    ids=["one of two replicas", "the last replica", "against a budget", "batch work"],
)
def test_priority_names_whom_it_would_evict_and_counts_the_harm(others, tier):
    fix = priority_fix(*others)

    assert (fix.tier, marked(fix.risk)) == (tier, ["db-0"])


def test_priority_is_not_offered_where_no_eviction_would_help():
    others = with_pods(workload("DaemonSet", "mesh", cpu="3500m", priority=2_000_000), ["n1"])

    assert priority_fix(others, pod("small", on="n1", cpu="100m")) is None


def test_a_daemon_is_kept_off_fargate_and_evicts_nothing_there():
    labels = {"pool": "a", "eks.amazonaws.com/compute-type": "fargate"}
    host, only = node("n1", pods=1, labels=labels), with_pods(deployment("dns"), ["n1"])
    fixes = [*the_issue(host, DAEMON, only).fixes()]

    assert '"operator":"NotIn","values":["fargate"]' in plain(fixes[0].commands[0])
    assert not any(FixKind.SET_PRIORITY in fix.kinds for fix in fixes)


def test_a_taken_port_names_the_daemonset_whose_pod_would_come_back():
    old = with_pods(workload("DaemonSet", "old", host_port=9100), ["n1"])
    new = with_pods(workload("DaemonSet", "new", host_port=9100))

    assert marked(next(the_issue(node("n1"), old, new).fixes()).summary) == ["old"]
