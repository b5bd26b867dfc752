"""Changes to a real cluster. Each is made in an even round, and undone in the next."""

from benchmarks import manifests
from tests.support.builders import taint

_NODE = "general-0100"


def new_label(control_plane, _cluster, round_):
    control_plane.patch("Node", _NODE, {"metadata": {"labels": {"round": str(round_)}}})


def running_pod(control_plane, cluster, round_):
    toggle_twin(control_plane, cluster.running[-1], round_)


def new_node(control_plane, _cluster, round_):
    if round_ % 2:
        control_plane.delete("Node", "a-spare")
    else:
        control_plane.create(manifests.node("a-spare", "spare", manifests.ZONES[0]))


def cordon(control_plane, _cluster, round_):
    control_plane.patch("Node", _NODE, {"spec": {"unschedulable": not round_ % 2}})


def new_taint(control_plane, _cluster, round_):
    control_plane.patch("Node", _NODE, {"spec": {"taints": [] if round_ % 2 else [taint("a=b")]}})


def toggle_twin(control_plane, replica, round_):
    twin = replica._replace(name=f"{replica.name}x")
    if round_ % 2:
        control_plane.delete("Pod", twin.name, twin.namespace, force=True)
    else:
        control_plane.create_pod(twin)


OF_ROOM = {
    "a running pod": running_pod,
    "a node": new_node,
    "a cordon": cordon,
    "a taint": new_taint,
}
