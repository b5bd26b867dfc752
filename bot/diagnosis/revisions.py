"""A workload's revisions: which pods belong to which, and how it rolls between them."""

from datetime import datetime
from math import ceil, floor
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from bot.diagnosis.context import WorkloadContext
from bot.model.base import Labels
from bot.model.memo import memoized
from bot.model.pods import Pod, PodStatus
from bot.model.podspec import PodAffinity, PodAffinityTerm, PodSpec, SpreadConstraint
from bot.model.policies import pods_of_share
from bot.model.workloads import Controller, ReplicaSet, RollingUpdate

Rule = TypeVar("Rule", PodAffinityTerm, SpreadConstraint)

REVISION_LABELS = {"pod-template-hash", "controller-revision-hash"}


class Revision(NamedTuple):
    """A template that a workload has had."""

    number: int  # 0 where the revisions cannot be read, and one is known only by its pods
    name: str
    created: datetime | None
    template: PodSpec
    pod: Pod | None = None  # what it would make in the place of a pod that has no node


def recreated_pod(pod: Pod, spec: PodSpec) -> Pod:
    """The pod that a changed template would make in this one's place."""
    labels = Labels(pod.labels | dict.fromkeys(REVISION_LABELS & pod.labels.keys(), "next"))
    fresh = replace(pod, labels=labels, node_name="", status=PodStatus())
    return fresh.with_spec(without_merged_label_keys(spec))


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


def made_from(spec: PodSpec, template: PodSpec) -> bool:
    """Whether a pod is of this template, give or take what admission adds."""
    spec = without_merged_label_keys(spec)
    containers = {container.name: container for container in spec.all_containers}
    ours, theirs = template.affinity, spec.affinity
    return (
        template.node_selector.items() <= spec.node_selector.items()
        and set(template.tolerations) <= set(spec.tolerations)
        and set(template.topology_spread_constraints) <= set(spec.topology_spread_constraints)
        and set(ours.pod_affinity.required) <= set(theirs.pod_affinity.required)
        and set(ours.pod_anti_affinity.required) <= set(theirs.pod_anti_affinity.required)
        and all(
            container.name in containers
            and container.resources.requests.items()
            <= containers[container.name].resources.requests.items()
            for container in template.all_containers
        )
    )


def _without_merged_keys(rule: Rule) -> Rule:
    keys = rule.match_label_keys + getattr(rule, "mismatch_label_keys", ())
    if not keys or rule.label_selector is None:
        return rule
    kept = tuple(part for part in rule.label_selector.match_expressions if part.key not in keys)
    return replace(rule, label_selector=replace(rule.label_selector, match_expressions=kept))


@memoized
def current_pod(context: WorkloadContext) -> Pod:
    """The stuck pod of the latest revision. An older revision can have the younger pod."""
    template = context.template

    def recency(pod: Pod) -> tuple[bool, object, object]:
        owner = pod.owner and context.snapshot.get(ReplicaSet, pod.owner.name, pod.namespace)
        revised = (owner and owner.metadata.creation_timestamp) or pod.created
        return template is None or made_from(pod.spec, template), revised, pod.created

    first, *others = {pod.owner: pod for pod in context.unscheduled or context.stuck}.values()
    return max(first, *others, key=recency) if others else first


def of_another_revision(pod: Pod, current: Pod) -> bool:
    return pod.owner != current.owner or any(
        pod.labels[key] != current.labels[key]
        for key in REVISION_LABELS
        if key in pod.labels and key in current.labels
    )


@memoized
def is_mid_rollout(context: WorkloadContext) -> bool:
    current = current_pod(context)
    return any(of_another_revision(pod, current) for pod in context.placed)


def rolling_budget(deployment: Controller) -> tuple[int, int]:
    """How many pods a rollout may add, and how many it may do without."""
    rolling = deployment.spec.strategy.rolling_update or RollingUpdate()
    surge = pods_of_share(rolling.max_surge, deployment.desired, ceil)
    unavailable = pods_of_share(rolling.max_unavailable, deployment.desired, floor)
    return surge, unavailable if surge or unavailable else 1


def rolls_by_itself(controller: Controller) -> bool:
    return controller.spec.update_strategy.type == "RollingUpdate"


def serving_pods(context: WorkloadContext) -> list[Pod]:
    """The ready pods of revisions other than the stuck pod's."""
    current = current_pod(context)
    return [pod for pod in context.ready if of_another_revision(pod, current)]
