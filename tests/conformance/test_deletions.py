import pytest

from tests.conformance.deletions import unnamed_deletions
from tests.conformance.steady_state import all_run
from tests.support.builders import deployment, manifest, node, pod


@pytest.fixture
def owner(cluster):
    """A bare pod that owns a ConfigMap, which owns another."""
    [made] = cluster.create(pod("runner"))
    for name in ("script", "results"):
        reference = {key: made[key] for key in ("apiVersion", "kind")}
        reference |= {key: made["metadata"][key] for key in ("name", "uid")}
        owned = manifest("ConfigMap", name)
        owned["metadata"]["ownerReferences"] = [reference]
        [made] = cluster.create(owned)


@pytest.mark.usefixtures("owner")
@pytest.mark.parametrize(
    ("line", "unnamed"),
    [
        ("kubectl -n shop delete pod runner", {"ConfigMap/script", "ConfigMap/results"}),
        ("kubectl -n shop delete pod runner # and script.", {"ConfigMap/results"}),
        ("kubectl -n shop delete pod runner --cascade=orphan", set()),
        ("kubectl -n shop delete pod --all --cascade=orphan", {"Pod/runner"}),
    ],
)
def test_what_the_collector_takes_counts_as_deleted(cluster, line, unnamed):
    before = cluster.objects()

    cluster.shell(line)

    assert set(unnamed_deletions(before, cluster.objects(), line)) == unnamed
    if "ConfigMap/results" in unnamed:
        cluster.wait_for(lambda: not cluster.get("ConfigMap", "results"))


def test_the_pods_that_a_rollout_replaces_need_no_naming(cluster):
    cluster.create(node("n1"), deployment(extra={"revisionHistoryLimit": 0}))
    cluster.wait_for(lambda: all_run(cluster, "web"))
    before = cluster.objects()

    cluster.kubectl("-n", "shop", "rollout", "restart", "deployment/web")
    cluster.wait_for(lambda: all_run(cluster, "web"))

    assert unnamed_deletions(before, cluster.objects(), "") == []
