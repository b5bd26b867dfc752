"""The pods that a controller would make, judged by those that it has made."""

from msgspec.structs import replace

from bot.diagnosis.case import Case
from bot.diagnosis.fixes.admission import REVISION_LABELS, made_from
from bot.model.memo import remembered
from bot.model.pods import Pod
from bot.model.podspec import ClaimSource, Volume
from bot.model.storage import Claim, StorageClass
from bot.model.workloads import ReplicaSet


@remembered
def current_pod(case: Case) -> Pod:
    """The stuck pod of the latest revision. An older revision can have the younger pod."""
    template = case.template

    def recency(pod: Pod) -> tuple[bool, object, object]:
        owner = pod.owner and case.snapshot.get(ReplicaSet, pod.owner.name, pod.namespace)
        revised = (owner and owner.metadata.creation_timestamp) or pod.created
        return template is None or made_from(pod.spec, template), revised, pod.created

    first, *others = {pod.owner: pod for pod in case.unscheduled}.values()
    return max(first, *others, key=recency) if others else first


def of_another_revision(pod: Pod, current: Pod) -> bool:
    return pod.owner != current.owner or any(
        pod.labels[key] != current.labels[key]
        for key in REVISION_LABELS
        if key in pod.labels and key in current.labels
    )


def in_place_of(case: Case, pod: Pod, model: Pod) -> Pod:
    """A pod like the model that keeps what is this one's own: its name, claims or node."""
    own = _claim_templates(case)
    volumes = [each for each in model.spec.volumes if each.name not in own]
    volumes += (each for each in pod.spec.volumes if each.name in own)
    spec = replace(model.spec, volumes=tuple(volumes))
    if case.maker.kind == "DaemonSet":
        pinned = replace(spec.affinity, node_affinity=pod.spec.affinity.node_affinity)
        spec = replace(spec, affinity=pinned)
    return replace(model, name=pod.name).with_spec(spec)


def unborn(case: Case, model: Pod) -> list[Pod]:
    """The replicas that wait for a quota, or for a StatefulSet's stuck pod to run."""
    controller = case.controller
    if not controller or controller.kind in {"DaemonSet", "CronJob"}:
        return []
    taken = {pod.name for pod in case.placed + case.unscheduled}
    names = (f"{controller.name}-{ordinal}" for ordinal in range(controller.desired))
    free = [name for name in names if name not in taken]
    return [_named(case, model, name) for name in free[: max(0, controller.desired - len(taken))]]


def _named(case: Case, model: Pod, name: str) -> Pod:
    """A new claim is left out if its volume will be made, and else blocks the pod as missing."""
    own = _claim_templates(case)
    volumes = [each for each in model.spec.volumes if each.name not in own]
    for template in own:
        claim = f"{template}-{name}"
        retained = case.snapshot.get(Claim, claim, case.namespace)
        if retained or not _is_provisioned(case, f"{template}-{model.name}"):
            volumes.append(Volume(template, ClaimSource(claim)))
    return replace(model, name=name).with_spec(replace(model.spec, volumes=tuple(volumes)))


def _is_provisioned(case: Case, claim_name: str) -> bool:
    claim = case.snapshot.get(Claim, claim_name, case.namespace)
    storage_class = claim and case.snapshot.get(StorageClass, claim.class_name)
    return bool(storage_class and storage_class.provisions)


def _claim_templates(case: Case) -> list[str]:
    templates = case.controller.spec.volume_claim_templates if case.controller else ()
    return [each.name for each in templates]
