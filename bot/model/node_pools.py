"""What node autoscalers publish: Karpenter's objects, and the cluster autoscaler's status."""

from typing import Self

from msgspec import field
from msgspec.structs import replace

from bot.model.base import Condition, KubeStruct, Object
from bot.model.nodes import Taint
from bot.model.quantities import Resources
from bot.model.selectors import Requirement
from bot.model.workloads import TemplateMetadata

NODE_POOL = "karpenter.sh/nodepool"
AUTOSCALER_STATUS = ("kube-system", "cluster-autoscaler-status")


class PoolRequirement(Requirement, frozen=True):
    min_values: int | None = None


class NodeClassReference(KubeStruct, frozen=True):
    group: str = ""
    kind: str = ""
    name: str = ""


class NodeClaimSpec(KubeStruct, frozen=True):
    requirements: tuple[PoolRequirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    node_class_ref: NodeClassReference = NodeClassReference()


class NodeClaimTemplate(KubeStruct, frozen=True):
    metadata: TemplateMetadata = TemplateMetadata()
    spec: NodeClaimSpec = NodeClaimSpec()


class NodePoolSpec(KubeStruct, frozen=True):
    template: NodeClaimTemplate = NodeClaimTemplate()
    limits: Resources = field(default_factory=Resources)
    weight: int = 0
    replicas: int | None = None  # set on a static pool, which does not grow for pods


class NodePoolStatus(KubeStruct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    resources: Resources = field(default_factory=Resources)


class NodePool(Object, frozen=True):
    spec: NodePoolSpec = NodePoolSpec()
    status: NodePoolStatus = NodePoolStatus()

    @property
    def is_in_auto_mode(self) -> bool:
        """EKS runs its Karpenter, outside the cluster."""
        return self.spec.template.spec.node_class_ref.group == "eks.amazonaws.com"

    @property
    def is_read_only(self) -> bool:
        return self.is_in_auto_mode and self.name in {"general-purpose", "system"}

    @property
    def not_ready(self) -> Condition | None:
        """The condition that says why the pool is not Ready."""
        states = {state.type: state for state in self.status.conditions}
        in_order = filter(None, map(states.get, ("NodeClassReady", "ValidationSucceeded", "Ready")))
        failed = next((state for state in in_order if state.status == "False"), None)
        # Karpenter also skips a pool that it has yet to judge.
        ready = states.get("Ready")
        return failed or (ready if ready and ready.status == "Unknown" else None)


class NodeClaimStatus(KubeStruct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    node_name: str = ""


class NodeClaim(Object, frozen=True):
    status: NodeClaimStatus = NodeClaimStatus()

    def slim(self) -> Self:
        unmet = tuple(state for state in self.status.conditions if state.status != "True")
        return replace(self, status=replace(self.status, conditions=unmet))


class StatusData(KubeStruct, frozen=True):
    status: str = ""


class AutoscalerStatusMap(Object, frozen=True):
    """The ConfigMap in which the cluster autoscaler reports on its node groups."""

    data: StatusData = StatusData()
