"""The kubectl lines that bring changes about on each kind of workload."""

from collections.abc import Iterator, Sequence

from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Change, NodeEdit, combined_edit
from bot.diagnosis.fixes.patch import Patch, nested, patch_between
from bot.diagnosis.issue import Workload
from bot.diagnosis.owners import controller_of
from bot.diagnosis.phrases import kubectl, patch_json
from bot.diagnosis.revisions import rolls_by_itself, without_merged_label_keys
from bot.diagnosis.text import Text, joined, say
from bot.model.podspec import PodSpec

# A Job gets these from the API server, which refuses a new Job that brings them along.
_JOB_LABELS = [
    prefix + label
    for prefix in ("", "batch.kubernetes.io/")
    for label in ("controller-uid", "job-name")
]
_TEMPLATE = ("template", "spec")


def spec_change(context: WorkloadContext, changes: Sequence[Change]) -> Patch:
    """What changes in the spec of the object that makes the pods."""
    patch: Patch = {}
    if edit := combined_edit(changes):
        template = context.template or context.stuck[-1].spec
        path = {"Pod": (), "CronJob": ("jobTemplate", "spec", *_TEMPLATE)}
        patch |= nested(
            patch_between(template, edit(template)),
            *path.get(context.template_owner.kind, _TEMPLATE),
        )
    for change in changes:
        if change.replicas is not None:
            patch["replicas"] = change.replicas
        if change.max_unavailable is not None:
            patch["strategy"] = {"rollingUpdate": {"maxUnavailable": change.max_unavailable}}
        if change.recreate:
            patch["strategy"] = {"type": "Recreate", "rollingUpdate": None}
    return patch


def side_effects(context: WorkloadContext, changes: Sequence[Change]) -> Text:
    if context.from_manifest or not any(change.edit for change in changes):
        return ()
    if context.template_owner.kind in {"Job", "CronJob"}:
        remade = say("A Job cannot be edited, so it is deleted and made anew, and starts over.")
        runs = len({pod.owner for pod in context.stuck})
        backlog = say("All {} stuck runs then start at once: delete the stale ones instead.", runs)
        return joined([remade, backlog if runs > 1 else ()])
    if context.is_ownerless and spec_change(context, changes).keys() != {"tolerations"}:
        return say("A pod cannot be edited, so it is deleted and made anew.")
    if context.controller and context.controller.spec.paused:
        return say("It is paused, so nothing changes until its rollout is resumed.")
    return say("Its running pods are replaced.") if context.placed and context.controller else ()


class Commands:
    def __init__(self, context: WorkloadContext, changes: Sequence[Change]) -> None:
        self._context = context
        self._changes = changes
        self._edit = combined_edit(changes)

    def for_nodes(self) -> Iterator[Text]:
        """The commands for nodes, and for whatever else belongs to the whole cluster."""
        for name, value in filter(None, (change.new_priority_class for change in self._changes)):
            yield kubectl(
                self._context.snapshot, "create", "priorityclass", name, f"--value={value}"
            )
        alike: dict[tuple[str, ...], list[str]] = {}
        for edit in (edit for change in self._changes for edit in change.node_edits):
            alike.setdefault(_node_words(edit), []).append(edit.name)
        for (verb, *arguments), names in alike.items():
            words = (*verb.split(), *names, *arguments)
            yield kubectl(self._context.snapshot, *words)

    def for_workload(self) -> Iterator[Text]:
        context, patch = self._context, spec_change(self._context, self._changes)
        kind, name = context.template_owner.kind.lower(), context.template_owner.name
        if revision := self._changes[0].roll_back_to:
            target = [f"--to-revision={revision.number}"] if revision.number else []
            if context.controller and context.controller.spec.paused:
                yield self._kubectl("rollout", "resume", f"{kind}/{name}")  # or undo refuses
            yield self._kubectl("rollout", "undo", f"{kind}/{name}", *target)
            yield from self._stuck_pods_that_stay()
        if not patch:
            return
        if patch.keys() == {"replicas"}:
            yield self._kubectl("scale", kind, name, f"--replicas={patch['replicas']}")
        elif context.is_ownerless:
            yield from self._bare_pods()
        elif kind in {"job", "cronjob"}:
            if kind == "cronjob":
                yield self._patch(kind, name, patch)
            yield from self._jobs()
        else:
            yield from self._controller(patch)

    def _controller(self, patch: Patch) -> Iterator[Text]:
        context = self._context
        controller, kind = context.controller, context.template_owner.kind
        rolls = controller is None or rolls_by_itself(controller)
        unset = controller and not controller.spec.update_strategy.rolling_update
        if kind == "StatefulSet" and rolls and unset:
            # Left unset, the controller remakes a deleted pod from the old template.
            patch = patch | {"updateStrategy": {"rollingUpdate": {"partition": 0}}}
        yield self._patch(kind.lower(), context.template_owner.name, patch)
        yield from self._stuck_pods_that_stay()

    def _stuck_pods_that_stay(self) -> Iterator[Text]:
        """Deletes the stuck pods, unless their controller replaces them for a new template."""
        controller, kind = self._context.controller, self._context.template_owner.kind
        rolls = controller is None or rolls_by_itself(controller)
        if kind != "Deployment" and not (kind == "DaemonSet" and rolls) and self._context.stuck:
            yield self._delete_stuck_pods()

    def _jobs(self) -> Iterator[Text]:
        context = self._context
        by_job = {pod.owner.name: pod.spec for pod in context.stuck if pod.owner}
        if not by_job and context.template:  # admission has refused all of its pods
            by_job = {context.owner_chain[0].name: context.template}
        for name, spec in by_job.items():
            job = controller_of(context.snapshot, context.namespace, Workload("Job", name))
            template = job.template.spec if job and job.template else spec
            patch = nested(self._patch_for(template), *_TEMPLATE)
            if not (job and job.spec.manual_selector):
                patch["selector"] = None
                patch["template"]["metadata"] = {"labels": dict.fromkeys(_JOB_LABELS)}
            yield self._remake("job", name, patch)
        if context.stuck:
            yield self._delete_stuck_pods()

    def _bare_pods(self) -> Iterator[Text]:
        for pod in self._context.stuck:
            patch = self._patch_for(pod.spec)
            # Tolerations are the one thing here that may be added to a pod in place.
            if patch.keys() == {"tolerations"}:
                yield self._patch("pod", pod.name, patch)
            elif patch and self._edit:
                # The API server refuses a new pod whose matchLabelKeys are folded in already.
                patch = patch_between(pod.spec, without_merged_label_keys(self._edit(pod.spec)))
                yield self._remake("pod", pod.name, patch)

    def _patch_for(self, spec: PodSpec) -> Patch:
        return patch_between(spec, self._edit(spec)) if self._edit else {}

    def _patch(self, kind: str, name: str, patch: Patch) -> Text:
        return self._kubectl("patch", kind, name, "-p", _json(patch))

    def _remake(self, kind: str, name: str, patch: Patch) -> Text:
        steps = (
            ("get", kind, name, "-o", "json"),
            ("patch", "--local", "-f", "-", "-o", "json", "-p", _json(patch)),
            ("replace", "--force", "-f", "-"),
        )
        return joined((self._kubectl(*step) for step in steps), " | ")

    def _delete_stuck_pods(self) -> Text:
        names = [pod.name for pod in self._context.stuck]
        return self._kubectl("delete", "pod", *names, "--ignore-not-found", "--wait=false")

    def _kubectl(self, *words: str) -> Text:
        return kubectl(self._context.snapshot, "-n", self._context.namespace, *words)


def _node_words(edit: NodeEdit) -> tuple[str, ...]:
    """The verb of the edit's command, then the words that follow the nodes' names."""
    if edit.set_label:
        return "label node", "=".join(edit.set_label), "--overwrite"
    if edit.remove_taint:
        return "taint node", f"{edit.remove_taint.label}:{edit.remove_taint.effect}-"
    return ("uncordon",)


def _json(spec_patch: Patch) -> str:
    return patch_json({"spec": spec_patch})
