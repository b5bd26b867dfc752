"""What the API server and controllers add to a pod template."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from bot.fit.node_affinity import NAME_FIELD, alternatives, selected
from bot.fit.taint_toleration import untolerated
from bot.model import Snapshot
from bot.model.base import Labels
from bot.model.nodes import CORDON, LIFECYCLE_PREFIX, NOT_READY, UNREACHABLE
from bot.model.pods import Pod
from bot.model.podspec import (
    Container,
    NodeAffinity,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    Requirements,
    SpreadConstraint,
    Toleration,
    requests_of,
)
from bot.model.policies import PriorityClass, RuntimeClass
from bot.model.quantities import Resources
from bot.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from bot.model.storage import Claim, StorageClass
from bot.model.workloads import LimitRange, LimitRangeItem

_EVERY_POD = tuple(
    Toleration(key, "Exists", "", "NoExecute", 300) for key in (NOT_READY, UNREACHABLE)
)
DAEMON_TOLERATIONS = tuple(
    Toleration(key, "Exists", effect="NoSchedule")
    for key in (
        CORDON,
        *(f"{LIFECYCLE_PREFIX}{kind}-pressure" for kind in ("disk", "memory", "pid")),
    )
)


def admitted(spec: PodSpec, snapshot: Snapshot, namespace: str) -> PodSpec:
    """The spec with the defaults that the API server and LimitRanges fill in."""
    ranges = snapshot.all(LimitRange, namespace)
    return _admitted(spec, tuple(limit for one in ranges for limit in one.for_containers))


@lru_cache(maxsize=512)
def _admitted(spec: PodSpec, limits: tuple[LimitRangeItem, ...]) -> PodSpec:

    def filled(container: Container) -> Container:
        requests = container.resources.limits | container.resources.requests
        ceilings = dict(container.resources.limits)
        for limit in limits:
            requests = limit.min | limit.max | limit.default | limit.default_request | requests
            ceilings = limit.max | limit.default | ceilings
        ports = container.ports
        if spec.host_network:
            ports = tuple(replace(port, host_port=port.container_port) for port in ports)
        resources = Requirements(Resources(requests), Resources(ceilings))
        return replace(container, resources=resources, ports=ports)

    spec = replace(spec.with_containers(filled), tolerations=spec.tolerations + _EVERY_POD)
    # A pod's own limit stands in for a request only where no container makes one.
    unasked = {
        key: value for key, value in spec.resources.limits.items() if key not in requests_of(spec)
    }
    own = replace(spec.resources, requests=Resources(unasked | spec.resources.requests))
    return pinned(replace(spec, resources=own), spec.node_name)


def pinned(spec: PodSpec, node_name: str) -> PodSpec:
    if not node_name:
        return spec
    term = NodeSelectorTerm(match_fields=(Requirement(NAME_FIELD, "In", (node_name,)),))
    affinity = replace(spec.affinity, node_affinity=NodeAffinity(NodeSelector((term,))))
    return replace(spec, node_name="", affinity=affinity)


Rule = TypeVar("Rule", PodAffinityTerm, SpreadConstraint)


def without_merged_label_keys(spec: PodSpec) -> PodSpec:
    """The spec without the label values that matchLabelKeys merged into its selectors."""

    def side(rules: PodAffinity) -> PodAffinity:
        preferred = (
            replace(
                preference, pod_affinity_term=_without_merged_keys(preference.pod_affinity_term)
            )
            for preference in rules.preferred
        )
        return PodAffinity(tuple(map(_without_merged_keys, rules.required)), tuple(preferred))

    affinity = replace(
        spec.affinity,
        pod_affinity=side(spec.affinity.pod_affinity),
        pod_anti_affinity=side(spec.affinity.pod_anti_affinity),
    )
    spread = tuple(map(_without_merged_keys, spec.topology_spread_constraints))
    return replace(spec, affinity=affinity, topology_spread_constraints=spread)


def _without_merged_keys(rule: Rule) -> Rule:
    keys = rule.match_label_keys + getattr(rule, "mismatch_label_keys", ())
    if not keys or rule.label_selector is None:
        return rule
    kept = tuple(part for part in rule.label_selector.match_expressions if part.key not in keys)
    return replace(rule, label_selector=replace(rule.label_selector, match_expressions=kept))


def with_classes(spec: PodSpec, snapshot: Snapshot) -> PodSpec:
    """The spec with what admission takes from its PriorityClass and its RuntimeClass."""
    defaults = (found for found in snapshot.all(PriorityClass) if found.global_default)
    named = spec.priority_class_name
    if ranked := snapshot.get(PriorityClass, named) if named else next(defaults, None):
        policy, value = ranked.preemption_policy, ranked.value
        spec = replace(
            spec, priority=value, preemption_policy=policy, priority_class_name=ranked.name
        )
    if runtime := snapshot.get(RuntimeClass, spec.runtime_class_name):
        spec = replace(
            spec,
            overhead=runtime.overhead.pod_fixed,
            node_selector=Labels(spec.node_selector | runtime.scheduling.node_selector),
            tolerations=spec.tolerations + runtime.scheduling.tolerations,
        )
    return spec


def with_default_class(claim: Claim, snapshot: Snapshot) -> Claim:
    defaults = [option.name for option in snapshot.all(StorageClass) if option.is_default]
    if claim.spec.storage_class_name is not None or not defaults:
        return claim
    return replace(claim, spec=replace(claim.spec, storage_class_name=defaults[0]))


def target_of(daemon: Pod) -> str:
    names = (
        rule for rules in alternatives(daemon.spec) for rule in rules if rule.key == NAME_FIELD
    )
    return next((rule.values[0] for rule in names if rule.values), "")


def daemon_specs(spec: PodSpec, snapshot: Snapshot) -> Iterator[tuple[str, PodSpec]]:
    spec, nodes = replace(spec, tolerations=spec.tolerations + DAEMON_TOLERATIONS), snapshot.nodes
    shut = untolerated(spec, nodes)
    for host in nodes.members(selected(spec, nodes) & ~shut):
        yield host.name, pinned(spec, host.name)
