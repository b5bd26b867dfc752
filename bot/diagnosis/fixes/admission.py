"""What the API server does to a new pod, as far as that can be foreseen."""

from collections import Counter
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from bot.diagnosis.case import Case
from bot.model.base import Labels
from bot.model.pods import Pod, PodStatus
from bot.model.podspec import PodAffinity, PodAffinityTerm, PodSpec, SpreadConstraint, requests_of
from bot.model.quantities import UNIT, total
from bot.model.workloads import ResourceQuota

Rule = TypeVar("Rule", PodAffinityTerm, SpreadConstraint)

REVISION_LABELS = {"pod-template-hash", "controller-revision-hash"}


def reborn(pod: Pod, spec: PodSpec) -> Pod:
    """The pod that a changed template would make in this one's place."""
    labels = Labels(pod.labels | dict.fromkeys(REVISION_LABELS & pod.labels.keys(), "next"))
    fresh = replace(pod, labels=labels, node_name="", status=PodStatus())
    return fresh.with_spec(unfolded(spec))


def unfolded(spec: PodSpec) -> PodSpec:
    """Takes out the old pod's label values that matchLabelKeys put into its selectors."""

    def side(rules: PodAffinity) -> PodAffinity:
        preferred = (
            replace(each, pod_affinity_term=_unfolded(each.pod_affinity_term))
            for each in rules.preferred
        )
        return PodAffinity(tuple(map(_unfolded, rules.required)), tuple(preferred))

    affinity = replace(
        spec.affinity,
        pod_affinity=side(spec.affinity.pod_affinity),
        pod_anti_affinity=side(spec.affinity.pod_anti_affinity),
    )
    spread = tuple(map(_unfolded, spec.topology_spread_constraints))
    return replace(spec, affinity=affinity, topology_spread_constraints=spread)


def made_from(spec: PodSpec, template: PodSpec) -> bool:
    """Whether a pod is of this template, give or take what admission adds."""
    spec = unfolded(spec)
    containers = {each.name: each for each in spec.all_containers}
    ours, theirs = template.affinity, spec.affinity
    return (
        template.node_selector.items() <= spec.node_selector.items()
        and set(template.tolerations) <= set(spec.tolerations)
        and set(template.topology_spread_constraints) <= set(spec.topology_spread_constraints)
        and set(ours.pod_affinity.required) <= set(theirs.pod_affinity.required)
        and set(ours.pod_anti_affinity.required) <= set(theirs.pod_anti_affinity.required)
        and all(
            each.name in containers
            and each.resources.requests.items() <= containers[each.name].resources.requests.items()
            for each in template.all_containers
        )
    )


@lru_cache(maxsize=64)
def quota_usage(spec: PodSpec) -> Counter[str]:
    """A pod's cost under each name that a quota can use. It is shared, so never change it."""
    usage = Counter({"count/pods": UNIT})
    for resource, amount in requests_of(spec).items():
        usage[resource] = usage[f"requests.{resource}"] = amount
    for resource, amount in total(each.resources.limits for each in spec.containers).items():
        usage[f"limits.{resource}"] = amount
    return usage


def quota_allows(case: Case, used_since: Counter[str], spec: PodSpec) -> bool:
    """A quota with scopes is taken to apply, so a proof errs on the safe side."""
    return all(
        quota.status.used.get(name, 0) + used_since[name] + cost <= quota.status.hard[name]
        for quota in case.snapshot.all(ResourceQuota, case.namespace)
        for name, cost in quota_usage(spec).items()
        if name in quota.status.hard
    )


def _unfolded(rule: Rule) -> Rule:
    keys = rule.match_label_keys + getattr(rule, "mismatch_label_keys", ())
    if not keys or rule.label_selector is None:
        return rule
    kept = tuple(each for each in rule.label_selector.match_expressions if each.key not in keys)
    return replace(rule, label_selector=replace(rule.label_selector, match_expressions=kept))
