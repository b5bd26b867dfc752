"""The operator, Helm release or GitOps tool that would undo a change made by hand."""

import shlex
from typing import NamedTuple

from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.owners import CONTROLLERS
from bot.diagnosis.revisions import Revision
from bot.diagnosis.text import Text, name, say
from bot.model.base import Object


class _Manager(NamedTuple):
    tool: str
    release: str
    pause: tuple[str, ...] = ()  # the command that stops it from syncing

    @property
    def clause(self) -> Text:
        return say("{} manages it{}", self.tool, self.release and say(" ({})", name(self.release)))


def has_operator(context: WorkloadContext) -> bool:
    """Whether something other than Kubernetes' own controllers makes the pods or their owner."""
    return context.workload.kind not in CONTROLLERS and not context.is_ownerless


def source_note(context: WorkloadContext) -> Text:
    if context.from_manifest:
        return say("Make this change in the manifest.")
    if has_operator(context):
        kind, owner = context.workload
        return say(
            "The {} {} owns these pods, so change its spec, whose fields may differ.",
            kind,
            name(owner),
        )
    return managed_note(context.controller)


def managed_note(edited: Object | None) -> Text:
    if manager := _manager_of(edited):
        return say(
            "{}, so make the change in its source too, or it will be undone.", manager.clause
        )
    return ()


def rollback_note(context: WorkloadContext, revision: Revision) -> Text:
    """How a rollback is done in the tool that manages the workload."""
    manager = _manager_of(context.controller)
    if manager is None or has_operator(context):
        return source_note(context)
    if manager.tool != "Helm":
        pause = name(shlex.join(manager.pause))
        return say(
            "{}, and undoes a rollback by hand when it next syncs: revert that change in Git.{}",
            manager.clause,
            say(" If that must wait, pause it first: {}.", pause) if manager.pause else (),
        )
    helm, release = ("helm", "-n", context.namespace), manager.release or "RELEASE"
    if not revision.is_just_before:
        return say(
            "{}, and the release before this one may be broken too: find the last good one with "
            "{}, and give its number to {}.",
            manager.clause,
            name(shlex.join([*helm, "history", release])),
            name("helm rollback"),
        )
    return say(
        "{}: {} goes back to the previous release, with all that it holds. Mend the values "
        "before the next upgrade.",
        manager.clause,
        name(shlex.join([*helm, "rollback", release])),
    )


def _manager_of(managed: Object | None) -> _Manager | None:
    if managed is None:
        return None
    labels, annotations = managed.labels, managed.metadata.annotations
    for group, kind in (("kustomize", "kustomization"), ("helm", "helmrelease")):
        if flux := labels.get(f"{group}.toolkit.fluxcd.io/name"):
            home = labels.get(f"{group}.toolkit.fluxcd.io/namespace", "flux-system")
            return _Manager("Flux", flux, ("flux", "-n", home, "suspend", kind, flux))
    tracked = annotations.argo_tracking_id.partition(":")[0]
    if application := tracked or labels.get("argocd.argoproj.io/instance"):
        # An application outside Argo CD's own namespace is tracked as namespace_name.
        pause = ("argocd", "app", "set", application.replace("_", "/"), "--sync-policy", "none")
        return _Manager("Argo CD", application, pause)
    by_helm = labels.get("app.kubernetes.io/managed-by", "").lower() == "helm"
    return (
        _Manager("Helm", annotations.helm_release) if annotations.helm_release or by_helm else None
    )
