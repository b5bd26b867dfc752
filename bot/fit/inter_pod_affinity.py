"""Mirrors plugins/interpodaffinity/filtering.go, 1.34."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from bot.fit.blocker import Blocker, Evidence, Findings, Unchecked, pod_evidence
from bot.fit.scene import Scene
from bot.model import Snapshot
from bot.model.base import Labels
from bot.model.masks import Mask, union
from bot.model.memo import remembered
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.podspec import PodAffinityTerm
from bot.model.selectors import LabelSelector
from bot.model.workloads import Namespace
from bot.parser import ReasonClass


@dataclass(frozen=True, eq=False)
class NoCompanion(Blocker):
    term: PodAffinityTerm
    companions: list[Pod]  # wherever they are

    kind = ReasonClass.POD_AFFINITY

    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {"topology_key": self.term.topology_key, "matching_pods": len(self.companions)}


@dataclass(frozen=True, eq=False)
class KeepsAway(Blocker):
    """The pod's own anti-affinity."""

    topology_key: str
    others: Mapping[str, list[Pod]]  # by domain

    kind = ReasonClass.POD_ANTI_AFFINITY

    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {
            "topology_key": self.topology_key,
            "pod": pod_evidence(self.others[node.labels[self.topology_key]][0]),
            "rule_of": "another pod" if isinstance(self, KeptAway) else "this pod",
        }


class KeptAway(KeepsAway):
    """Other pods' anti-affinity."""


def check(pod: Pod, scene: Scene) -> Findings:
    near, apart = pod.spec.affinity.pod_affinity, pod.spec.affinity.pod_anti_affinity
    if "Namespace" not in scene.snapshot.known and any(
        term.namespace_selector not in {None, LabelSelector()}
        for term in near.required + apart.required
    ):
        yield Unchecked("the namespaces that its affinity selects")
    if near.required:
        yield from _companions(pod, near.required, scene)
    for term in apart.required:
        others = scene.by_domain(picked_by(term, pod, scene), term.topology_key)
        yield KeepsAway(_within(others, term.topology_key, scene), term.topology_key, others)
    for key, objectors in _objectors(pod, scene).items():
        others = scene.by_domain(objectors, key)
        yield KeptAway(_within(others, key, scene), key, others)


def picks(term: PodAffinityTerm, owner: Pod, snapshot: Snapshot, pod: Pod) -> bool:
    selector = selector_of(term, owner)
    return (
        selector is not None
        and pod.namespace in namespaces_of(snapshot, term, owner.namespace)
        and selector.matches(pod.labels)
    )


def picked_by(term: PodAffinityTerm, owner: Pod, scene: Scene) -> list[Pod]:
    selector = selector_of(term, owner)
    namespaces = namespaces_of(scene.snapshot, term, owner.namespace)
    return [] if selector is None else scene.matching(namespaces, selector)


def selector_of(term: PodAffinityTerm, owner: Pod) -> LabelSelector | None:
    if term.label_selector is None:
        return None
    return term.label_selector.narrowed(
        owner.labels, term.match_label_keys, term.mismatch_label_keys
    )


def namespaces_of(snapshot: Snapshot, term: PodAffinityTerm, own: str) -> frozenset[str]:
    if term.namespace_selector is None:
        return frozenset(term.namespaces or [own])
    return _selected_namespaces(snapshot, term.namespace_selector).union(term.namespaces)


@remembered
def _selected_namespaces(snapshot: Snapshot, selector: LabelSelector) -> frozenset[str]:
    labels = {namespace.name: namespace.labels for namespace in snapshot.all(Namespace)}
    return frozenset(
        name for name in snapshot.namespaces if selector.matches(labels.get(name, Labels()))
    )


def _companions(pod: Pod, terms: tuple[PodAffinityTerm, ...], scene: Scene) -> Findings:
    """Only a pod that matches every term counts, for any of them."""

    def counts(other: Pod) -> bool:
        return all(picks(term, pod, scene.snapshot, other) for term in terms)

    companions = list(filter(counts, picked_by(terms[0], pod, scene)))
    domains = [scene.by_domain(companions, term.topology_key) for term in terms]
    # The first of a group that wants to be together could otherwise never start.
    first_of_its_kind = not any(domains) and counts(pod)
    for term, inhabited in zip(terms, domains, strict=True):
        key = term.topology_key
        allowed = scene.nodes.labelled(key) if first_of_its_kind else _within(inhabited, key, scene)
        yield NoCompanion(scene.nodes.all & ~allowed, term, companions)


def _objectors(pod: Pod, scene: Scene) -> dict[str, list[Pod]]:
    """The pods whose anti-affinity picks this one, by topology key."""
    rules = [
        (term, holder)
        for term, holder in _rules_against(scene.snapshot, pod.namespace, pod.labels)
        if holder.key not in scene.removed
    ]
    rules += (
        (term, added)
        for added in scene.added.values()
        for term in added.spec.affinity.pod_anti_affinity.required
    )
    picks_pod = partial(picks, snapshot=scene.snapshot, pod=pod)
    found: dict[str, list[Pod]] = {}
    for term, holder in rules:
        if picks_pod(term, holder):
            found.setdefault(term.topology_key, []).append(holder)
    return found


@remembered
def _rules_against(
    snapshot: Snapshot, namespace: str, labels: Labels
) -> list[tuple[PodAffinityTerm, Pod]]:
    """The rules that pick such a pod, before their holders' own labels narrow them."""
    return [
        (term, holder)
        for own, term in _rules_reaching(snapshot, namespace)
        if term.label_selector is not None and term.label_selector.matches(labels)
        for holder in snapshot.pods_by_anti_affinity[own, term].values()
    ]


@remembered
def _rules_reaching(snapshot: Snapshot, namespace: str) -> list[tuple[str, PodAffinityTerm]]:
    return [
        (own, term)
        for own, term in snapshot.pods_by_anti_affinity
        if namespace in namespaces_of(snapshot, term, own)
    ]


def _within(domains: Mapping[str, object], key: str, scene: Scene) -> Mask:
    return union(scene.nodes.domains(key)[domain] for domain in domains)
