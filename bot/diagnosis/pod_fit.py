"""The fit model's result for one pod, and its nodes grouped by their blockers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.conventions import control_plane_nodes, is_system_taint
from bot.diagnosis.phrases import label
from bot.diagnosis.text import Text, joined, listed, node, resource, say
from bot.fit import Blocker, Fit, SnapshotOverlay, fit
from bot.fit.node_affinity import NAME_FIELD, alternatives
from bot.fit.node_unschedulable import Cordoned
from bot.fit.taint_toleration import Tainted
from bot.fit.volume_binding import VolumeAffinityUnmet
from bot.model.node_masks import Mask, union
from bot.model.nodes import Node
from bot.model.nodetable import NodeTable
from bot.model.pods import Pod
from bot.model.selectors import Requirement

PLATFORM_LABELS = {
    f"{prefix}kubernetes.io/{what}" for prefix in ("", "beta.") for what in ("os", "arch")
}


def is_well_known_label(key: str) -> bool:
    """Whether the kubelet or the cloud sets the label, to state a fact about the machine."""
    domain = key.partition("/")[0]
    return domain != "node-role.kubernetes.io" and domain.endswith(
        (
            "kubernetes.io",
            "k8s.io",
            "karpenter.sh",
            "k8s.aws",
            "amazonaws.com",
            "google.com",
            "azure.com",
        )
    )


def is_device(resource_name: str) -> bool:
    return resource_name not in {"cpu", "memory", "ephemeral-storage", "pods"}


@dataclass(frozen=True)
class PodFit:
    """One pod's blockers on every node."""

    context: WorkloadContext
    pod: Pod
    overlay: SnapshotOverlay

    @property
    def nodes(self) -> NodeTable:
        return self.overlay.nodes

    @cached_property
    def fit(self) -> Fit:
        return fit(self.pod, self.overlay)

    @cached_property
    def selected_nodes(self) -> Mask:
        """The nodes that the pod's selector, affinity and volumes point to."""
        return self.nodes.all & ~union(
            blocker.nodes for blocker in self.fit.blockers if blocker.aims
        )

    @cached_property
    def intended(self) -> Mask:
        """The selected nodes that have the pod's devices and are workers, if there are any."""
        intended = self.selected_nodes
        for device in filter(is_device, self.pod.requests):
            intended = intended & self.nodes.offering(device) or intended
        return intended & ~self._system_nodes or intended

    @property
    def has_only_system_nodes(self) -> bool:
        return not self.intended & ~self._system_nodes

    @cached_property
    def _system_nodes(self) -> Mask:
        """Those that are closed to the pod, and kept for the cluster's own use."""
        return union(
            blocker.nodes
            if isinstance(blocker, Tainted) and is_system_taint(blocker.taint.key)
            else blocker.nodes & control_plane_nodes(self.nodes)
            for blocker in self.fit.blockers
            if type(blocker) in {Tainted, Cordoned}
        )

    @cached_property
    def pool(self) -> Text:
        """An adjective for the intended nodes, if they are not all of the nodes."""
        if self.intended in {0, self.nodes.all}:
            return ()
        for rules in alternatives(self.pod.spec)[:1]:
            for rule in rules:
                relevant = rule.key not in PLATFORM_LABELS and rule.key != NAME_FIELD
                single = rule.operator == "In" and len(rule.values) == 1
                if relevant and single and self.nodes.meeting(rule) == self.intended:
                    return (label(rule.key, rule.values[0]),)
        for device in filter(is_device, self.pod.requests):
            if self.nodes.offering(device) == self.intended:
                return (resource(device),)
        return say("worker" if self.intended | self._system_nodes == self.nodes.all else "eligible")

    @property
    def volume_rules(self) -> list[Requirement]:
        """What the pod's volumes demand of a node, where some node does not meet it."""
        blockers = self.fit.blockers
        return [
            rule for one in blockers if isinstance(one, VolumeAffinityUnmet) for rule in one.place
        ]

    def groups(self, within: Mask) -> list["NodeGroup"]:
        parts = [within] if within else []
        for blocker in self.fit.blockers:
            halves = (half for part in parts for half in _split(part, blocker.nodes))
            parts = list(filter(None, halves))
        return [NodeGroup(self, part) for part in parts]


@dataclass(frozen=True)
class NodeGroup:
    pod_fit: PodFit
    mask: Mask

    @cached_property
    def blockers(self) -> list[Blocker]:
        return self.pod_fit.fit.blockers_on(self.mask)

    @cached_property
    def members(self) -> list[Node]:
        return list(self.pod_fit.nodes.members(self.mask))

    @property
    def first(self) -> Node:
        return self.pod_fit.nodes.first(self.mask)

    @property
    def size(self) -> int:
        return self.mask.bit_count()

    def domains(self, key: str) -> Iterator[str]:
        """The members' values of a label, which all of them must have."""
        nodes, left = self.pod_fit.nodes, self.mask
        while left:
            yield (value := nodes.first(left).labels[key])
            left &= ~nodes.domains(key)[value]

    def agree(self, singular: str, plural: str) -> str:
        return singular if self.size == 1 else plural

    @property
    def subject(self) -> Text:
        names = listed(
            [node(host.name) for host in islice(self.pod_fit.nodes.members(self.mask), 3)]
        )
        if self.size == 1:
            return names
        if self.mask != (self.pod_fit.intended or self.pod_fit.nodes.all):
            example = node(self.first.name)
            return names if self.size <= 3 else say("{} nodes such as {}", self.size, example)
        quantifier = "both" if self.size == 2 else f"all {self.size:,}"
        shown = say("({})", names) if self.size <= 3 else ()
        return joined([quantifier, self.pod_fit.pool, "nodes", shown])

    @property
    def any_member(self) -> Text:
        if self.mask == self.pod_fit.intended:
            return joined(["any", self.pod_fit.pool, "node"])
        return say("any of the {} nodes otherwise open to it", self.size)


def _split(part: Mask, by: Mask) -> tuple[Mask, Mask]:
    return part & by, part & ~by
