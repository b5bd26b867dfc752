"""Every vendor's name, and every guess from a name.

A guess may reorder answers or make one conditional. It never removes one.
"""

import re
from itertools import product

from bot.model.memo import memoized
from bot.model.node_masks import Mask, union
from bot.model.nodes import LIFECYCLE_PREFIX
from bot.model.nodetable import NodeTable
from bot.model.podspec import PodSpec

CONTROL_PLANE_TAINTS = {
    f"node-role.kubernetes.io/{role}"
    for role in ("control-plane", "controlplane", "master", "etcd")
}

# What a lifecycle taint says of its node, to follow "is".
NODE_STATES = {
    "not-ready": "not ready",
    "unreachable": "unreachable",
    "unschedulable": "cordoned (closed to new pods)",
    "memory-pressure": "under memory pressure",
    "disk-pressure": "under disk pressure",
    "pid-pressure": "running out of process IDs",
    "network-unavailable": "without a working network",
    "out-of-service": "marked out of service",
}

_SYSTEM = {"CriticalAddonsOnly", "eks.amazonaws.com/compute-type"}
_START_UP_PREFIXES = (
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "readiness.k8s.io/",
)
_RECLAIM_PREFIXES = ("cloud.google.com/impending-node-termination", "aws-node-termination-handler/")
_REMOVAL_PREFIXES = (
    *_RECLAIM_PREFIXES,
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
)
_UNFIT_PREFIXES = ("NodeWithImpairedVolumes", "status-taint.cluster-autoscaler.kubernetes.io/")
_START_UP_SUFFIXES = ("not-ready", "notready", "uninitialized")


def node_state(key: str) -> str:
    return NODE_STATES.get(key.removeprefix(LIFECYCLE_PREFIX), "in trouble")


def is_start_up_taint(key: str) -> bool:
    return key.startswith(_START_UP_PREFIXES) or key.lower().endswith(_START_UP_SUFFIXES)


def is_reclaim_taint(key: str) -> bool:
    """Whether the taint marks a node that its cloud is taking back."""
    return key.startswith(_RECLAIM_PREFIXES)


def is_unfit_taint(key: str) -> bool:
    return key.startswith(_UNFIT_PREFIXES)


def is_temporary_taint(key: str) -> bool:
    """Whether the taint marks a node that is starting up, unfit or being removed."""
    return is_start_up_taint(key) or is_unfit_taint(key) or key.startswith(_REMOVAL_PREFIXES)


def is_system_taint(key: str) -> bool:
    return key in _SYSTEM | CONTROL_PLANE_TAINTS


_ROLE_KEYS = ("kubernetes.io/role", "node.kubernetes.io/role")
_PLACEHOLDER_NAME = re.compile("overprovision|placeholder|balloon|headroom|capacity-reserv")
_TRACK_WORDS = {"canary", "stable", "primary", "main", "prod", "production", "baseline"}


@memoized
def control_plane_nodes(nodes: NodeTable) -> Mask:
    """The nodes that have the role, by a label or by a taint."""
    labelled = [*map(nodes.labelled, (*CONTROL_PLANE_TAINTS, "node.kubernetes.io/master"))]
    for key, role in product(_ROLE_KEYS, ("master", "control-plane")):
        labelled.append(nodes.domains(key).get(role, 0))
    tainted = (on for found, on in nodes.taints.items() if found.key in CONTROL_PLANE_TAINTS)
    return union([*labelled, *tainted])


def is_placeholder(spec: PodSpec, workload_name: str) -> bool:
    """Whether the pod only keeps room free: it yields to any other, and does no work."""
    images = (repository_of(one.image).rpartition("/")[2] for one in spec.containers)
    is_idle = all("pause" in image.split("-") for image in images)
    is_named_so = _PLACEHOLDER_NAME.search(workload_name)  # Some sleep in busybox.
    return spec.priority < 0 and bool(is_idle or is_named_so)


def repository_of(image: str) -> str:
    return re.sub(r"(:[^/@]*)?(@.*)?$", "", image)


def without_track(workload_name: str) -> list[str]:
    """The words of a name that a canary shares with its stable twin."""
    return [word for word in workload_name.split("-") if word not in _TRACK_WORDS]


def is_control_plane(nodes: NodeTable, among: Mask) -> bool:
    """Whether some of these nodes must stay closed. A cluster's only node is its worker too."""
    return len(nodes) > 1 and bool(among & control_plane_nodes(nodes))
