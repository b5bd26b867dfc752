"""Mirrors plugins/podtopologyspread/filtering.go, 1.34."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bot.fit.blocker import Blocker, Evidence, Findings
from bot.fit.node_affinity import selected
from bot.fit.overlay import SnapshotOverlay
from bot.fit.scheduler_version import predates_1_24
from bot.fit.taint_toleration import untolerated
from bot.model.node_masks import Mask, union
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.podspec import SpreadConstraint
from bot.model.selectors import LabelSelector
from bot.parser import ReasonClass


@dataclass(frozen=True, eq=False)
class NoSpreadLabel(Blocker):
    constraint: SpreadConstraint

    kind = ReasonClass.TOPOLOGY_SPREAD

    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {"topology_key": self.constraint.topology_key, "missing_label": True}


@dataclass(frozen=True, eq=False)
class MaxSkewExceeded(Blocker):
    constraint: SpreadConstraint
    counts: Mapping[str, int]  # matching pods, in the domains that have any
    domains: tuple[str, ...]  # every domain that counts
    fewest: int

    kind = ReasonClass.TOPOLOGY_SPREAD

    def evidence(self, node: Node) -> Iterator[Evidence]:
        domain = node.labels[self.constraint.topology_key]
        yield {
            "topology_key": self.constraint.topology_key,
            "domain": domain,
            "pods": self.counts[domain],
            "fewest": self.fewest,
            "max_skew": self.constraint.max_skew,
        }


def check(pod: Pod, overlay: SnapshotOverlay) -> Findings:
    nodes = overlay.nodes
    constraints = [rule for rule in pod.spec.topology_spread_constraints if rule.is_hard]
    unlabelled = [nodes.all & ~nodes.labelled(rule.topology_key) for rule in constraints]
    for constraint, without_label in zip(constraints, unlabelled, strict=True):
        yield NoSpreadLabel(without_label, constraint)
        counted = nodes.all & ~union(unlabelled)
        if constraint.node_affinity_policy == "Honor":
            counted &= selected(pod.spec, nodes)
        if constraint.node_taints_policy == "Honor":
            counted &= ~untolerated(pod.spec, nodes)
        if constraint.label_selector is not None:
            selector = constraint.label_selector.narrowed(pod.labels, constraint.match_label_keys)
            if selector != LabelSelector():  # the scheduler counts no pod for an empty one
                yield _skewed(pod, constraint, selector, counted, overlay)


def _skewed(
    pod: Pod,
    constraint: SpreadConstraint,
    selector: LabelSelector,
    counted: Mask,
    overlay: SnapshotOverlay,
) -> MaxSkewExceeded:
    """With 2 pods in zone a and 1 in b, another in a makes a skew of 2 + 1 - 1 = 2."""
    nodes, key = overlay.nodes, constraint.topology_key
    domains = nodes.domains_among(key, counted)
    if counted != nodes.all and predates_1_24(overlay.snapshot):
        # Before 1.24, all pods of a domain were counted if any of its nodes was eligible.
        counted = union(map(nodes.domains(key).__getitem__, domains))
    peers = (
        peer
        for peer in overlay.matching(frozenset([pod.namespace]), selector)
        if not peer.deleted and nodes.bit(peer.node_name) & counted
    )
    counts = {domain: len(pods) for domain, pods in overlay.by_domain(peers, key).items()}
    all_in_use = len(counts) == len(domains) >= (constraint.min_domains or 1)
    fewest = min(counts.values()) if all_in_use else 0
    most_allowed = fewest + constraint.max_skew - selector.matches(pod.labels)
    crowded = union(nodes.domains(key)[value] for value in counts if counts[value] > most_allowed)
    return MaxSkewExceeded(crowded, constraint, counts, domains, fewest)
