"""Nodes that turn a pod down for the same reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from bot.diagnosis.case import Case
from bot.diagnosis.phrases import label
from bot.diagnosis.taint_kinds import CONTROL_PLANE_TAINTS
from bot.diagnosis.text import Text, joined, listed, node, resource, say
from bot.fit import Blocker, Fit, Scene, fit
from bot.fit.node_affinity import NAME_FIELD, alternatives
from bot.fit.taint_toleration import Tainted
from bot.model.masks import Mask, union
from bot.model.nodes import Node
from bot.model.nodetable import NodeTable
from bot.model.pods import Pod

PLATFORM_LABELS = {
    f"{prefix}kubernetes.io/{what}" for prefix in ("", "beta.") for what in ("os", "arch")
}


def is_device(resource_name: str) -> bool:
    return resource_name not in {"cpu", "memory", "ephemeral-storage", "pods"}


@dataclass(frozen=True)
class Survey:
    """One pod, held against every node."""

    case: Case
    pod: Pod
    scene: Scene

    @property
    def nodes(self) -> NodeTable:
        return self.scene.nodes

    @cached_property
    def fit(self) -> Fit:
        return fit(self.pod, self.scene)

    @cached_property
    def aimed_at(self) -> Mask:
        """The nodes that the pod's selector, affinity and volumes point to."""
        return self.nodes.all & ~union(each.nodes for each in self.fit.blockers if each.aims)

    @cached_property
    def meant(self) -> Mask:
        """Of those, the ones with its devices and outside the control plane, if there are any."""
        meant = self.aimed_at
        for device in filter(is_device, self.pod.requests):
            meant = meant & self.nodes.offering(device) or meant
        control_plane = union(
            blocker.nodes
            for blocker in self.fit.blockers
            if isinstance(blocker, Tainted) and blocker.taint.key in CONTROL_PLANE_TAINTS
        )
        return meant & ~control_plane or meant

    @cached_property
    def pool(self) -> Text:
        """An adjective for the nodes that were meant, if one is needed."""
        if self.meant in {0, self.nodes.all}:
            return ()
        for rules in alternatives(self.pod.spec)[:1]:
            for rule in rules:
                telling = rule.key not in PLATFORM_LABELS and rule.key != NAME_FIELD
                single = rule.operator == "In" and len(rule.values) == 1
                if telling and single and self.nodes.meeting(rule) == self.meant:
                    return (label(rule.key, rule.values[0]),)
        for device in filter(is_device, self.pod.requests):
            if self.nodes.offering(device) == self.meant:
                return (resource(device),)
        return say("eligible")

    def groups(self, within: Mask) -> list["Group"]:
        parts = [within] if within else []
        for blocker in self.fit.blockers:
            halves = (half for part in parts for half in _split(part, blocker.nodes))
            parts = list(filter(None, halves))
        return [Group(self, part) for part in parts]


@dataclass(frozen=True)
class Group:
    survey: Survey
    mask: Mask

    @cached_property
    def blockers(self) -> list[Blocker]:
        return self.survey.fit.blockers_on(self.mask)

    @cached_property
    def members(self) -> list[Node]:
        return list(self.survey.nodes.members(self.mask))

    @property
    def first(self) -> Node:
        return self.survey.nodes.first(self.mask)

    @property
    def size(self) -> int:
        return self.mask.bit_count()

    def domains(self, key: str) -> Iterator[str]:
        """The values of a label that every member has, without a visit to each member."""
        nodes, left = self.survey.nodes, self.mask
        while left:
            yield (value := nodes.first(left).labels[key])
            left &= ~nodes.domains(key)[value]

    def agree(self, singular: str, plural: str) -> str:
        return singular if self.size == 1 else plural

    @property
    def subject(self) -> Text:
        names = listed(
            [node(each.name) for each in islice(self.survey.nodes.members(self.mask), 3)]
        )
        if self.size == 1:
            return names
        if self.mask != (self.survey.meant or self.survey.nodes.all):
            example = node(self.first.name)
            return names if self.size <= 3 else say("{} nodes such as {}", self.size, example)
        quantifier = "both" if self.size == 2 else f"all {self.size:,}"
        shown = say("({})", names) if self.size <= 3 else ()
        return joined([quantifier, self.survey.pool, "nodes", shown])

    @property
    def any_member(self) -> Text:
        if self.mask == self.survey.meant:
            return joined(["any", self.survey.pool, "node"])
        return say("any of the {} nodes otherwise open to it", self.size)


def _split(part: Mask, by: Mask) -> tuple[Mask, Mask]:
    return part & by, part & ~by
