"""Which pods a manifest adds, and which it replaces."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from bot.check import expected_pods
from bot.check.manifest import Manifest
from bot.diagnosis.owners import controller_of, pods_by_workload
from bot.diagnosis.revisions import REVISION_LABELS
from bot.diagnosis.spelling import meant_by
from bot.model import Snapshot, UserError
from bot.model.base import Labels, OwnerReference
from bot.model.pods import Pod, PodStatus
from bot.model.podspec import DEFAULT_SCHEDULER, PodSpec
from bot.model.policies import MutatingWebhookConfiguration, PriorityClass, RuntimeClass
from bot.model.queues import QUEUE_NAME
from bot.model.workloads import Controller, Namespace
from bot.simulate.controllers import Rollout
from bot.simulate.pod_defaults import (
    admitted,
    pinned,
    target_of,
    with_classes,
    without_merged_label_keys,
)

_POD_SECURITY = "pod-security.kubernetes.io/enforce"


class Proposal(NamedTuple):
    manifest: Manifest
    wanted: int
    new: list[Pod]
    replaced: list[Pod]  # those of its pods that have a node, and that will go
    kept: list[Pod]
    unscheduled: list[Pod]  # those that wait now, in whose place the new ones come
    unchecked: tuple[str, ...]

    @property
    def rollout(self) -> Rollout:
        made = self.manifest.object
        return Rollout(made if isinstance(made, Controller) else None, self.new, self.replaced)


def propose(manifest: Manifest, live: Snapshot, applied: Snapshot, now: datetime) -> Proposal:
    """`applied` is the cluster with the manifests' objects, but without their pods."""
    made = manifest.object
    if isinstance(made, Pod):
        old = [pod for pod in [live.pods_by_namespace.get(made.namespace, {}).get(made.key)] if pod]
        spec, labels = _admitted(manifest, replace(made.spec, node_name=made.node_name), applied)
        # Named as its own family, so that its labels group it with no other pod.
        alone = replace(made, node_name="", owner=None, status=PodStatus(), generate_name=made.name)
        wanted, kept, is_unsure = [replace(alone, labels=labels).with_spec(spec)], [], False
        new = wanted
    else:
        if made.template is None or not made.template.spec.containers:
            raise UserError(f"{made.kind} {made.name} has no containers: add its template.")
        pods = pods_by_workload(live, made.namespace).get(manifest.owner, [])
        old = [pod for pod in pods if not pod.deleted]
        kept = _kept(manifest, made, old, live)
        spec, labels = _admitted(manifest, made.template.spec, applied)
        owner = OwnerReference(*manifest.workload, controller=True)
        wanted = expected_pods.pods_of(
            made, spec, _with_hash(made, labels, kept), owner, applied, now
        )
        kept, new = _matched(made, kept, wanted)
        if manifest.is_changed is not False and _keeps_waiting_pods(made):
            new = _with_lingering(made, new, [pod for pod in old if not pod.node_name])
        is_unsure = bool(kept) and manifest.is_changed is None
    unchecked = [*_absent_namespace(made.namespace, live, applied)]
    unchecked += _unchecked(manifest, new[0], applied) if new else []
    if new and live.taken_at and "ResourceQuota" not in live.known:
        unchecked.append("quotas, of which the dump has none")
    unchecked += ["whether a change to env or args starts a rollout"] * is_unsure
    foreseen = [expected_pods.without_unforeseen_volumes(pod, live, applied) for pod in new]
    unchecked += ["where its new volumes will be made"] * (foreseen != new)
    staying = {pod.key for pod in kept}
    replaced = [pod for pod in old if pod.node_name and pod.key not in staying]
    waiting = [pod for pod in old if not pod.node_name]
    return Proposal(manifest, len(wanted), foreseen, replaced, kept, waiting, tuple(unchecked))


def _admitted(manifest: Manifest, spec: PodSpec, applied: Snapshot) -> tuple[PodSpec, Labels]:
    made = manifest.object
    labels = (
        made.labels if isinstance(made, Pod) else made.template and made.template.metadata.labels
    )
    if manifest.dry_run and (pod := manifest.dry_run.pod):
        given = pinned(without_merged_label_keys(pod.spec), pod.node_name)
        # A class that comes with the manifests was left out of the dry run.
        classes = {
            field: getattr(spec, field)
            for field in ("priority_class_name", "runtime_class_name")
            if getattr(spec, field) not in {"", getattr(given, field)}
        }
        given = replace(
            given, **classes, unknown_fields=given.unknown_fields or spec.unknown_fields
        )
        return with_classes(given, applied) if classes else given, pod.labels
    spec = with_classes(admitted(spec, applied, made.namespace), applied)
    return spec, labels or Labels()


def _kept(manifest: Manifest, made: Controller, old: list[Pod], live: Snapshot) -> list[Pod]:
    """The running pods that the controller leaves alone, as far as their template goes."""
    running = [pod for pod in old if pod.node_name]
    current = controller_of(live, made.namespace, manifest.owner)
    is_same = manifest.is_changed is False or (
        manifest.is_changed is None
        and bool(made.template and current and made.template.is_applied_in(current.template))
    )
    if not running or made.kind == "CronJob" or manifest.part:
        return []
    strategy = made.spec.update_strategy
    if _never_rolls(made):
        return running
    if is_same:
        newest = max(old, key=lambda pod: pod.created)
        return [pod for pod in running if pod.owner == newest.owner]
    partition = strategy.rolling_update.partition if strategy.rolling_update else 0
    held = {f"{made.name}-{ordinal}" for ordinal in range(min(partition, made.desired))}
    return [pod for pod in running if pod.name in held]


def _never_rolls(made: Controller) -> bool:
    is_plain = made.kind in {"ReplicaSet", "ReplicationController"}
    return is_plain or made.spec.paused or made.spec.update_strategy.type == "OnDelete"


def _keeps_waiting_pods(made: Controller) -> bool:
    """A StatefulSet that starts its pods in order rolls only once each of them is ready."""
    in_order = made.kind == "StatefulSet" and made.spec.pod_management_policy == "OrderedReady"
    return in_order or _never_rolls(made)


def _with_lingering(made: Controller, new: list[Pod], waiting: list[Pod]) -> list[Pod]:
    """The new pods, with the old ones that wait in the places that they hold."""
    if made.kind not in {"StatefulSet", "DaemonSet"}:
        return (waiting + new[len(waiting) :])[: len(new)]
    place_of = target_of if made.kind == "DaemonSet" else lambda pod: pod.name
    lingering = {place_of(pod): pod for pod in waiting}
    return [lingering.get(place_of(pod), pod) for pod in new]


def _with_hash(made: Controller, labels: Labels, kept: list[Pod]) -> Labels:
    if kept:
        return Labels(labels | {k: v for k, v in kept[0].labels.items() if k in REVISION_LABELS})
    key = "pod-template-hash" if made.kind == "Deployment" else "controller-revision-hash"
    has_hash = made.kind in {"Deployment", "StatefulSet", "DaemonSet"}
    return Labels(labels | {key: "new"}) if has_hash else labels


def _matched(made: Controller, kept: list[Pod], wanted: list[Pod]) -> tuple[list[Pod], list[Pod]]:
    """The pods that stay, without any that are scaled away, and those that are still needed."""
    if made.kind not in {"DaemonSet", "StatefulSet"}:
        return kept[: len(wanted)], wanted[len(kept) :]
    is_daemon = made.kind == "DaemonSet"
    by_name = {f"{made.name} on {pod.node_name}" if is_daemon else pod.name: pod for pod in kept}
    staying = [by_name[pod.name] for pod in wanted if pod.name in by_name]
    return staying, [pod for pod in wanted if pod.name not in by_name]


def _absent_namespace(namespace: str, live: Snapshot, applied: Snapshot) -> Iterator[str]:
    """It is no certain failure, since the pipeline may create it first, as Helm can."""
    exists = namespace in live.namespaces or applied.get(Namespace, namespace)
    if "Namespace" in live.known and not exists:
        meant = meant_by(namespace, live.namespaces)
        hint = f", though {meant[0]} does" if meant else ""
        yield f"the namespace {namespace} (it does not exist{hint})"


def _unchecked(manifest: Manifest, pod: Pod, applied: Snapshot) -> Iterator[str]:
    spec, dry_run = pod.spec, manifest.dry_run
    if dry_run is None:
        namespace = applied.get(Namespace, pod.namespace)
        level = namespace.labels.get(_POD_SECURITY) if namespace else None
        yield f"Pod Security ({level})" if level else "Pod Security"
        yield "admission webhooks"
        for type_, named in (
            (PriorityClass, spec.priority_class_name),
            (RuntimeClass, spec.runtime_class_name),
        ):
            if named and type_.__name__ not in applied.known and not applied.get(type_, named):
                yield f"its {type_.__name__}"
        for kind in ("LimitRange", "ResourceQuota"):
            if kind not in applied.known:
                yield f"{kind}s"
    elif dry_run.pod is None and (
        applied.all(MutatingWebhookConfiguration)
        or "MutatingWebhookConfiguration" in applied.unread
    ):
        yield "what webhooks add to it"
    if QUEUE_NAME in manifest.object.labels or QUEUE_NAME in pod.labels:
        yield "its Kueue queue"
    elif spec.scheduling_gates:
        yield "its scheduling gates"
    if spec.scheduler_name != DEFAULT_SCHEDULER:
        yield "the rules of its own scheduler"
