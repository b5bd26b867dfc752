import pytest

from bot.cluster.configmaps import ConfigMaps
from bot.cluster.errors import ClusterError

OURS = {"app": "bot"}


@pytest.fixture
def maps(admin):
    return ConfigMaps(admin, "default")


def test_lists_what_was_written_by_label(maps):
    first = maps.write("state", {"a": "1"}, OURS, None)
    second = maps.write("state", {"b": "é"}, OURS, first)
    empty = maps.write("empty", {}, OURS, None)
    maps.write("other", {"c": "3"}, {"app": "other"}, None)
    assert maps.list("app=bot") == {"state": ({"b": "é"}, second), "empty": ({}, empty)}


def test_the_second_of_two_writers_loses(maps):
    created = maps.write("state", {"by": "a"}, OURS, None)
    assert maps.write("state", {"by": "b"}, OURS, None) is None
    updated = maps.write("state", {"by": "a again"}, OURS, created)
    assert maps.write("state", {"by": "b"}, OURS, created) is None
    assert maps.list("app=bot") == {"state": ({"by": "a again"}, updated)}


def test_a_deletion_is_a_conflict(cluster, maps):
    version = maps.write("state", {}, OURS, None)
    cluster.delete("ConfigMap", "state", "default")
    assert maps.write("state", {}, OURS, version) is None


def test_other_failures_are_errors(admin, reader):
    with pytest.raises(ClusterError, match='namespaces "nowhere" not found'):
        ConfigMaps(admin, "nowhere").write("state", {}, OURS, None)
    with pytest.raises(ClusterError, match='cannot create resource "configmaps"'):
        ConfigMaps(reader, "shop").write("state", {}, OURS, None)
