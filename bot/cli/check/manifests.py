"""Sorts the documents of some files into workloads, other objects, and what cannot be read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from bot.check import Forecast, Manifest, Outlook, ScaledObject
from bot.cli.check import custom_kinds
from bot.cli.check.custom_kinds import Document, dig, group_of
from bot.cluster.files import read_documents
from bot.diagnosis.issue import Workload
from bot.diagnosis.text import name, say
from bot.model import KINDS, KubeObject, UserError
from bot.model.pods import Pod
from bot.model.workloads import Controller, Deployment, HorizontalPodAutoscaler, rolling_budget

_APPLIED_OPTIONAL_KINDS = {
    "CSIDriver",
    "DeviceClass",
    "DeviceTaintRule",
    "PriorityClass",
    "ResourceClaim",
    "ResourceClaimTemplate",
    "RuntimeClass",
    "ServiceAccount",
}


class WorkloadDocument(NamedTuple):
    manifest: Manifest
    template: Document  # the whole of it, as it was written


@dataclass
class Manifests:
    documents: list[Document]
    workloads: list[WorkloadDocument] = field(default_factory=list)
    objects: list[KubeObject] = field(default_factory=list)
    unreadable: list[Forecast] = field(default_factory=list)
    skipped_kinds: list[str] = field(default_factory=list)

    def as_unknown(self, why: str) -> list[Forecast]:
        return self.unreadable + [
            Forecast(one.namespace, one.workload, 0, Outlook.UNKNOWN, say("{}", why))
            for one, _ in self.workloads
        ]


def read_manifests(files: Sequence[str], default_namespace: Callable[[], str]) -> Manifests:
    documents = read_documents(files)
    for document in documents:
        _require_known_kind(document)
    namespace = default_namespace()
    placed = [_with_metadata(document, namespace) for document in documents]
    # Of two that name the same object, the later one is what remains.
    unique = {(d["kind"], group_of(d), *_key(d), _position(d, n)): d for n, d in enumerate(placed)}
    found = Manifests(list(unique.values()))
    for document in found.documents:
        if _is_read(document):
            _add(found, document)
        elif (group_of(document), document["kind"]) == ("keda.sh", "ScaledObject"):
            found.objects.append(_scaled_object(document))
        elif _is_custom(document):
            _add_custom(found, document)
    found.skipped_kinds = sorted(set(found.skipped_kinds))
    return found


def template_of(document: Document) -> Document:
    if document["kind"] == "Pod":
        return document
    return (
        dig(document, "spec", "jobTemplate", "spec", "template")
        or dig(document, "spec", "template")
        or {}
    )


def _add(
    found: Manifests, document: Document, custom: Workload | None = None, part: str = ""
) -> None:
    made = to_object(document, custom.kind if custom else document["kind"])
    if isinstance(made, Controller) and made.desired < 0:
        raise UserError(f"{made.name} asks for {made.desired} pods: give 0 or more.")
    if isinstance(made, Deployment):
        _require_budget(made)
    if isinstance(made, Pod | Controller):
        _require_valid_pod(made, dig(document, "spec", "selector", "matchLabels"))
        found.workloads.append(
            WorkloadDocument(Manifest(made, custom, part), template_of(document))
        )
    else:
        found.objects.append(made)


def _add_custom(found: Manifests, document: Document) -> None:
    namespace, own_name = _key(document)
    workload = Workload(document["kind"], own_name)
    if parts := custom_kinds.as_built_in(document, found.documents):
        for part, stand_in in parts.items():
            _add(found, stand_in, workload, part if len(parts) > 1 else "")
    elif custom_kinds.may_make_pods(document):
        text = say("I cannot tell which pods this {} will make.", name(workload.kind))
        found.unreadable.append(Forecast(namespace, workload, 0, Outlook.UNKNOWN, text))
    else:
        found.skipped_kinds.append(document["kind"])


def _scaled_object(document: Document) -> ScaledObject:
    target, notes = (
        dig(document, "spec", "scaleTargetRef"),
        dig(document, "metadata", "annotations"),
    )
    least = dig(notes, "autoscaling.keda.sh/paused-replicas")
    if str(least).isdecimal():
        least = int(least)
    elif str(dig(notes, "autoscaling.keda.sh/paused")).lower() != "true":
        least = dig(document, "spec", "minReplicaCount")
    spec = {
        "scaleTargetRef": {
            "kind": dig(target, "kind") or "Deployment",
            "name": dig(target, "name"),
        },
        "minReplicas": least or 0,
    }
    made = to_object(document | {"kind": "HorizontalPodAutoscaler", "spec": spec}, "ScaledObject")
    assert isinstance(made, HorizontalPodAutoscaler)
    return ScaledObject(metadata=made.metadata, spec=made.spec)


def _key(document: Document) -> tuple[str, str]:
    return str(document["metadata"]["namespace"]), str(document["metadata"]["name"] or "")


def _position(document: Document, number: int) -> int:
    """Tells apart objects that get their names from the API server."""
    return (
        number if document["metadata"]["name"] == document["metadata"].get("generateName") else -1
    )


def _is_read(document: Document) -> bool:
    kind = KINDS.get(document["kind"])
    is_applied = kind and (not kind.optional or kind.name in _APPLIED_OPTIONAL_KINDS)
    return bool(kind and is_applied and group_of(document) in {kind.group, ""})


def _require_known_kind(document: Document) -> None:
    """A misspelt workload must not pass as something that makes no pods."""
    of_workloads = group_of(document) in {"apps", "batch", "extensions"}
    if of_workloads and not _is_read(document) and document["kind"] != "Ingress":
        raise UserError(
            f"{document['apiVersion']} has no kind {document['kind']}: correct kind or apiVersion."
        )


def _require_valid_pod(made: Pod | Controller, selector: object) -> None:
    """A dry run refuses these too, but a dump has none."""
    if not (template := made if isinstance(made, Pod) else made.template):
        return
    for container in template.spec.all_containers:
        for key, asked in (
            *container.resources.requests.items(),
            *container.resources.limits.items(),
        ):
            if asked < 0:
                raise UserError(f"{made.name} asks for less than no {key}: give 0 or more.")
    labels = template.labels if isinstance(template, Pod) else template.metadata.labels
    if isinstance(selector, dict) and any(labels.get(key) != selector[key] for key in selector):
        raise UserError(f"The selector of {made.name} does not match its template's labels.")


def _require_budget(deployment: Deployment) -> None:
    try:
        rolling_budget(deployment)
    except ValueError:
        raise UserError(
            f"In {deployment.name}, maxSurge and maxUnavailable take a number or a percentage."
        ) from None


def _is_custom(document: Document) -> bool:
    group = group_of(document)
    is_built_in = group in {"", "policy", "autoscaling"} or group.endswith(".k8s.io")
    return not is_built_in or (not group and "containers" in str(document.get("spec")))


def _with_metadata(document: Document, namespace: str) -> Document:
    given = document.get("metadata")
    metadata: dict[str, Any] = dict(given) if isinstance(given, dict) else {}
    metadata["name"] = metadata.get("name") or metadata.get("generateName")
    is_cluster_wide = _is_read(document) and not KINDS[document["kind"]].namespaced
    metadata["namespace"] = "" if is_cluster_wide else metadata.get("namespace") or namespace
    metadata.pop("ownerReferences", None)
    return {**document, "metadata": metadata, "status": None}


def to_object(document: Document, shown_kind: str) -> KubeObject:
    own_name = document["metadata"]["name"]
    if not own_name:
        raise UserError(f"A {shown_kind} has no name: add metadata.name.")
    try:
        return KINDS[document["kind"]].convert(document)
    except msgspec.ValidationError as error:
        raise UserError(f"{shown_kind} {own_name} is malformed: {error}. Correct it.") from error
