from datetime import datetime
from typing import Self

from msgspec import field
from msgspec.structs import replace

from bot.model.base import Condition, KubeStruct, Object
from bot.model.interning import intern_fields
from bot.model.quantities import Resources

LIFECYCLE_PREFIX = "node.kubernetes.io/"
CORDON = LIFECYCLE_PREFIX + "unschedulable"
DISK_PRESSURE = LIFECYCLE_PREFIX + "disk-pressure"
NOT_READY = LIFECYCLE_PREFIX + "not-ready"
UNREACHABLE = LIFECYCLE_PREFIX + "unreachable"
HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ZONE = "topology.kubernetes.io/zone"
SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
    "node.kubernetes.io/lifecycle": "spot",
}
# Older and storage drivers' names for well-known labels.
LABEL_ALIASES = {
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "topology.ebs.csi.aws.com/zone": ZONE,
    "topology.disk.csi.azure.com/zone": ZONE,
    "topology.gke.io/zone": ZONE,
}


class Taint(KubeStruct, frozen=True):
    key: str
    value: str = ""
    effect: str = ""
    time_added: datetime | None = None

    @property
    def label(self) -> str:
        return f"{self.key}={self.value}" if self.value else self.key


class NodeSpec(KubeStruct, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(KubeStruct, frozen=True):
    allocatable: Resources = field(default_factory=Resources)
    capacity: Resources = field(default_factory=Resources)
    conditions: tuple[Condition, ...] = ()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def allocatable(self) -> Resources:
        return self.status.allocatable

    def slim(self) -> Self:
        words = "type", "status", "reason", "message"
        conditions = tuple(intern_fields(one, *words) for one in self.status.conditions)
        return replace(self, status=replace(self.status, conditions=conditions))
