"""Puts one pod of each workload through the API server's real admission."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import to_builtins

from bot.check import DryRun
from bot.cli.check.custom_kinds import Document, dig
from bot.cli.check.manifests import Manifests, WorkloadDocument
from bot.model import Snapshot
from bot.model.pods import Pod
from bot.model.workloads import LimitRange, Namespace

if TYPE_CHECKING:
    from bot.cluster.connection import Connection

_AT_ONCE = 8
_CLASS_FIELDS = {"PriorityClass": "priorityClassName", "RuntimeClass": "runtimeClassName"}


def with_dry_runs(
    workloads: list[WorkloadDocument],
    given: Manifests,
    live: Snapshot,
    connection: "Connection",
    note: Callable[[str], None],
) -> list[WorkloadDocument]:
    from bot.cluster.dry_run import dry_run_pod

    usable = set()
    for namespace in sorted({workload.manifest.namespace for workload in workloads}):
        if why_not := _obstacle(namespace, given, live, connection):
            note(f"No server-side dry run in {namespace}: {why_not}.")
        else:
            usable.add(namespace)
    coming = {
        (d["kind"], d["metadata"]["namespace"], d["metadata"]["name"]) for d in given.documents
    }

    def tried(workload: WorkloadDocument) -> WorkloadDocument:
        namespace = workload.manifest.namespace
        if namespace not in usable or not dig(workload.template, "spec", "containers"):
            return workload
        pod = _pod_of(workload)
        spec, answer = pod["spec"], dry_run_pod(connection, pod, namespace)
        # What the manifests bring with them does not exist yet, so the pod goes without it.
        needed = [(kind, "", field) for kind, field in _CLASS_FIELDS.items()]
        needed += [
            ("ServiceAccount", namespace, key) for key in ("serviceAccountName", "serviceAccount")
        ]
        absent = [key for kind, where, key in needed if (kind, where, spec.get(key)) in coming]
        if isinstance(answer, str) and absent and "found" in answer:
            pod["spec"] = {key: value for key, value in spec.items() if key not in absent}
            answer = dry_run_pod(connection, pod, namespace)
        result = (
            DryRun(answer) if isinstance(answer, Pod) else DryRun(None, answer) if answer else None
        )
        return workload._replace(manifest=replace(workload.manifest, dry_run=result))

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(tried, workloads))


def _obstacle(namespace: str, given: Manifests, live: Snapshot, connection: "Connection") -> str:
    if "Namespace" in live.known and not live.get(Namespace, namespace):
        return "the namespace does not exist yet"
    for made in given.objects:
        if isinstance(made, Namespace) and made.name == namespace:
            current = live.get(Namespace, namespace)
            if not current or not made.labels.items() <= current.labels.items():
                return "the manifests change the namespace's labels"
        elif isinstance(made, LimitRange) and made.namespace == namespace:
            limits = live.get(LimitRange, made.name, namespace)
            if not limits or _effective(limits) != _effective(made):
                return "the manifests change a LimitRange"
    return "" if connection.allowed("create", "", "pods", namespace) else "you may not create pods"


def _effective(limit_range: LimitRange) -> list[object]:
    """Its rules with the defaults that the API server derives."""
    return [
        (
            item.type,
            item.min,
            item.max,
            item.max | item.default,
            item.min | item.max | item.default | item.default_request,
        )
        for item in limit_range.spec.limits or ()
    ]


def _pod_of(workload: WorkloadDocument) -> Document:
    """A pod as its controller would send it."""
    made, template = workload.manifest.object, to_builtins(workload.template)
    kind, name = workload.manifest.owner
    metadata = {key: dig(template, "metadata", key) for key in ("labels", "annotations")}
    metadata["generateName"] = f"{name[:50].rstrip('.-')}-"
    spec = dict(template["spec"])
    if not isinstance(made, Pod):
        # A policy may forbid bare pods, or exempt a DaemonSet's.
        maker = {"Deployment": "ReplicaSet", "CronJob": "Job"}.get(made.kind, made.kind)
        version = {"Job": "batch/v1", "ReplicationController": "v1"}.get(maker, "apps/v1")
        owner = {
            "apiVersion": version,
            "kind": maker,
            "name": name,
            "uid": "dry-run",
            "controller": True,
        }
        metadata["ownerReferences"] = [owner]
        own = [claim.name for claim in made.spec.volume_claim_templates]
        spec["volumes"] = [v for v in spec.get("volumes") or () if dig(v, "name") not in own] + [
            {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}-0"}}
            for claim in own
        ]
    if kind == "Service":  # Knative names a lone container itself.
        spec["containers"] = [{"name": "user-container"} | found for found in spec["containers"]]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
