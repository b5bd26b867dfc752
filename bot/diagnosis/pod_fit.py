"""The fit model's result for one pod, and its nodes grouped by their blockers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from bot.conventions import PLATFORM_LABELS
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.phrases import label
from bot.diagnosis.text import Text, joined, listed, node, resource, say
from bot.fit import Blocker
from bot.fit.node_affinity import NAME_FIELD, alternatives
from bot.model.node_masks import Mask
from bot.model.nodes import Node
from bot.model.quantities import is_device
from bot.simulate.feasibility import Feasibility


@dataclass(frozen=True)
class PodFit(Feasibility):
    context: WorkloadContext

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
        return say("worker" if self.intended | self.system_nodes == self.nodes.all else "eligible")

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
