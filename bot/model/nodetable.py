"""Sets of nodes as bit masks, so that a rule is checked on 5,000 nodes in a few operations."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import accumulate
from operator import or_

from bot.model.memo import Memo, remembered
from bot.model.nodes import Node, Taint
from bot.model.selectors import NodeSelector, NodeSelectorTerm, Requirement

Mask = int


def union(masks: Iterable[Mask]) -> Mask:
    return reduce(or_, masks, 0)


def nth(mask: Mask, skipped: int) -> Mask:
    """One of the mask's nodes, counting from the last."""
    ends = range(1, mask.bit_length())
    return 1 << bisect_left(ends, True, key=lambda end: (mask >> end).bit_count() <= skipped)


class Ranking:
    """Nodes by some amount that each has, such as free memory."""

    def __init__(self, amounts: Iterable[int]) -> None:
        having: dict[int, Mask] = {}
        for index, amount in enumerate(amounts):
            having[amount] = having.get(amount, 0) | 1 << index
        self._amounts = sorted(having)
        self._below = list(accumulate(map(having.__getitem__, self._amounts), or_, initial=0))

    def below(self, amount: int) -> Mask:
        return self._below[bisect_left(self._amounts, amount)]

    def top(self, among: Mask) -> Mask:
        """Those of the nodes that have the most."""
        covering = bisect_left(self._below, True, key=lambda below: not among & ~below)
        return among & ~self._below[covering - 1]


class NodeTable:
    """The nodes in a fixed order: the nth bit of a mask stands for the nth node."""

    def __init__(self, nodes: Iterable[Node], base: "NodeTable | None" = None) -> None:
        """A base has the same first nodes, by name and labels, and lends its indexes."""
        self.nodes = tuple(nodes)
        self.all: Mask = (1 << len(self.nodes)) - 1
        self._base = base
        own = {node.name: index for index, node in self._beyond_base()}
        self.index: dict[str, int] = base.index | own if base else own
        self.memo: Memo = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def changed(self, nodes: Sequence[Node]) -> "NodeTable":
        """With these nodes in place of their namesakes, or at the end."""
        if not nodes:
            return self
        merged, relabelled = list(self.nodes), False
        for name, node in {node.name: node for node in nodes}.items():
            if (index := self.index.get(name)) is None:
                merged.append(node)
            else:
                relabelled |= node.labels != merged[index].labels
                merged[index] = node
        return NodeTable(merged, None if relabelled else self)

    def get(self, name: str) -> Node | None:
        index = self.index.get(name)
        return None if index is None else self.nodes[index]

    def bit(self, name: str) -> Mask:
        index = self.index.get(name)
        return 0 if index is None else 1 << index

    def named(self, names: Iterable[str]) -> Mask:
        return union(map(self.bit, names))

    def members(self, mask: Mask) -> Iterator[Node]:
        digits = f"{mask:b}"[::-1]
        index = digits.find("1")
        while index >= 0:
            yield self.nodes[index]
            index = digits.find("1", index + 1)

    def first(self, mask: Mask) -> Node:
        return self.nodes[(mask & -mask).bit_length() - 1]

    @remembered
    def by_size(self, resource: str) -> Ranking:
        return Ranking(self.sizes(resource))

    @remembered
    def sizes(self, resource: str) -> list[int]:
        """How much each node can give to pods in all."""
        return [node.allocatable.get(resource, 0) for node in self.nodes]

    def largest(self, among: Mask, resource: str) -> Node:
        return self.first(self.by_size(resource).top(among))

    def offering(self, resource: str) -> Mask:
        return self.all & ~self.by_size(resource).below(1)

    @remembered
    def domains(self, label: str) -> Mapping[str, Mask]:
        """The nodes with each value of a label."""
        found = dict(self._base.domains(label)) if self._base else {}
        for index, node in self._beyond_base():
            if (value := node.labels.get(label)) is not None:
                found[value] = found.get(value, 0) | 1 << index
        return found

    @remembered
    def domains_among(self, label: str, among: Mask) -> tuple[str, ...]:
        """The values that a label has on some nodes."""
        return tuple(value for value, mask in self.domains(label).items() if mask & among)

    @remembered
    def labelled(self, label: str) -> Mask:
        if self._base:
            own = (1 << index for index, node in self._beyond_base() if label in node.labels)
            return self._base.labelled(label) | union(own)
        return union(self.domains(label).values())

    def meeting(self, requirement: Requirement) -> Mask:
        domains = self.domains(requirement.key)
        listed = union(domains.get(value, 0) for value in requirement.values)
        match requirement.operator:
            case "In":
                return listed
            case "NotIn":
                return self.all & ~listed
            case "Exists":
                return self.labelled(requirement.key)
            case "DoesNotExist":
                return self.all & ~self.labelled(requirement.key)
        return union(mask for value, mask in domains.items() if requirement.accepts(value))

    def meeting_all(self, requirements: Iterable[Requirement]) -> Mask:
        return self.all & ~union(~self.meeting(requirement) for requirement in requirements)

    def meeting_field(self, requirement: Requirement) -> Mask:
        """The name is the only field that a node can be selected by."""
        listed = self.named(requirement.values)
        return listed if requirement.operator == "In" else self.all & ~listed

    def matching_term(self, term: NodeSelectorTerm) -> Mask:
        if not term.match_expressions and not term.match_fields:
            return 0
        wrong_name = union(~self.meeting_field(field) for field in term.match_fields)
        return self.meeting_all(term.match_expressions) & ~wrong_name

    def matching(self, selector: NodeSelector | None) -> Mask:
        return self.all if selector is None else union(map(self.matching_term, selector.terms))

    @cached_property
    def taints(self) -> Mapping[Taint, Mask]:
        """The nodes with each taint that keeps pods off."""
        found: dict[Taint, Mask] = {}
        for index, node in enumerate(self.nodes):
            for taint in node.spec.taints:
                if taint.effect in {"NoSchedule", "NoExecute"}:
                    timeless = Taint(taint.key, taint.value, taint.effect)
                    found[timeless] = found.get(timeless, 0) | 1 << index
        return found

    @cached_property
    def cordoned(self) -> Mask:
        return self.named(node.name for node in self.nodes if node.spec.unschedulable)

    @cached_property
    def label_keys(self) -> frozenset[str]:
        return frozenset().union(*(node.labels for node in self.nodes))

    def _beyond_base(self) -> Iterator[tuple[int, Node]]:
        start = len(self._base) if self._base else 0
        return enumerate(self.nodes[start:], start)
