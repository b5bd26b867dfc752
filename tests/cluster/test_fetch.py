import pytest

from bot.cluster import connection
from bot.cluster.errors import ForbiddenError
from bot.cluster.fetch import read_cluster
from bot.cluster.files import read_files
from bot.model import KINDS
from bot.model.events import Event
from bot.model.nodes import Node
from bot.simulate.node_groups import scaling_groups
from tests.support.autoscalers import autoscaler_status, group
from tests.support.builders import event, node, pod


def pods(snapshot):
    return {key for by_name in snapshot.pods_by_namespace.values() for key in by_name}


@pytest.fixture(autouse=True)
def _two_teams(cluster):
    cluster.create(node("n1"), pod("web", on="n1"), pod("train", "lab", on="n1"))


def test_reads_every_kind(admin):
    snapshot = read_cluster(admin)
    assert snapshot.known == {name for name, kind in KINDS.items() if kind.built_in}
    assert (snapshot.scope, snapshot.unread) == (None, set())
    assert pods(snapshot) == {("shop", "web"), ("lab", "train")}
    assert snapshot.get(Node, "n1")


def test_reads_page_by_page_and_reports_progress(admin, monkeypatch):
    monkeypatch.setattr(connection, "PAGE_SIZE", 1)
    reports = []
    read_cluster(admin, progress=lambda *report: reports.append(report))
    assert [count for plural, count in reports if plural == "pods"] == [1, 2]


def test_the_server_leaves_out_finished_pods_and_routine_events(cluster, admin):
    done = pod("done", on="n1") | {"status": {"phase": "Succeeded"}}
    cluster.create(done, event(done, "Pulled", "noise"), event(done, "FailedMount", "signal"))
    counts = {}
    snapshot = read_cluster(
        admin, ["shop"], worth_reading_all=lambda _: False, progress=counts.__setitem__
    )
    assert (counts["pods"], counts["events"]) == (1, 1)
    assert [listed.text for listed in snapshot.all(Event, "shop")] == ["signal"]


def test_stops_at_the_namespace_when_the_rest_is_not_worth_reading(admin):
    snapshot = read_cluster(admin, ["shop"], worth_reading_all=lambda _: False)
    assert (pods(snapshot), snapshot.scope) == ({("shop", "web")}, {"shop"})
    assert "lab" in snapshot.namespaces
    assert "Node" not in snapshot.known


def test_a_pod_deleted_between_the_two_reads_is_gone(cluster, admin):
    def delete_it(snapshot):
        cluster.delete("Pod", "web", force=True)
        return True

    snapshot = read_cluster(admin, ["shop"], worth_reading_all=delete_it)
    assert (pods(snapshot), snapshot.scope) == ({("lab", "train")}, None)


def test_forbidden_kinds_are_not_known(reader, grant):
    grant("pods", "nodes")
    assert read_cluster(reader).known == {"Pod", "Node"}


@pytest.mark.parametrize("asked", [(), ("shop",), ("lab", "shop")])
def test_a_namespaced_role_gives_a_scope(reader, grant, asked):
    grant("pods", "events", namespace="shop")
    snapshot = read_cluster(reader, asked)
    assert (snapshot.scope, snapshot.known) == ({"shop"}, {"Pod", "Event"})
    assert pods(snapshot) == {("shop", "web")}


def test_no_readable_pods_is_an_error(reader, grant):
    grant("pods", namespace="shop")
    with pytest.raises(ForbiddenError, match=r'cannot list resource "pods".*"lab".*cluster admin'):
        read_cluster(reader, ["lab"])


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_kubectl_prints_the_same_cluster(cluster, admin, tmp_path, output):
    dump = tmp_path / "dump"
    dump.write_text(cluster.kubectl("get", "pods,nodes", "-A", "-o", output))
    recorded, live = read_files([str(dump)]), read_cluster(admin)
    assert recorded.pods_by_namespace == live.pods_by_namespace
    assert recorded.get(Node, "n1").allocatable == live.get(Node, "n1").allocatable


def test_a_terminating_pod_brings_the_nodes_but_no_other_pods(cluster, admin):
    cluster.create(pod("leaving", on="n1"))
    cluster.patch("Pod", "leaving", {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.delete("Pod", "leaving")
    snapshot = read_cluster(admin, ["shop"], worth_reading_all=lambda _: False)
    cluster.patch("Pod", "leaving", {"metadata": {"finalizers": None}})

    assert snapshot.get(Node, "n1") and snapshot.scope == {"shop"}


def test_the_autoscalers_status_is_found_in_any_namespace(cluster, admin):
    status = autoscaler_status(group("workers", 1, 9))
    status["metadata"]["namespace"] = "lab"
    cluster.create(status)

    assert [one.status.maximum for one in scaling_groups(read_cluster(admin))] == [9]
