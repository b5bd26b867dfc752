"""Fixes for taints that the pod does not tolerate."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bot.conventions import CONTROL_PLANE_TAINTS, is_temporary_taint, is_unfit_taint
from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.changes.nodes import AddedTaint
from bot.diagnosis.causes.programs import program_pod, step_for
from bot.diagnosis.causes.taints import UntoleratedTaint
from bot.diagnosis.fixes.candidate import Candidate, Change, Rank, node_edit
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.phrases import node_names, pod_name
from bot.diagnosis.pod_fit import PodFit
from bot.diagnosis.references import meant_taints
from bot.diagnosis.shell import kubectl
from bot.diagnosis.text import listed, node, say, taint
from bot.fit.node_affinity import alternatives
from bot.fit.taint_toleration import Tainted
from bot.model.node_masks import Mask, union
from bot.model.nodes import Taint
from bot.model.podspec import PodSpec, Toleration

_CLOUD_START_UP = "node.cloudprovider.kubernetes.io/uninitialized"


def toleration_for(node_taint: Taint) -> Toleration:
    operator = "Equal" if node_taint.value else "Exists"
    return Toleration(node_taint.key, operator, node_taint.value, node_taint.effect)


def tolerating(taints: Sequence[Taint], rank: Rank) -> Candidate:
    tolerations = tuple(map(toleration_for, taints))
    change = Change(
        say("tolerate {}", listed([taint(found.label) for found in taints])),
        say("The taint reserves those nodes: ask their owner whether this pod belongs there."),
        edit=lambda spec: replace(spec, tolerations=(*spec.tolerations, *tolerations)),
    )
    return Candidate.single(FixKind.TOLERATE, rank, taints[0].label, change)


def admins_advice(node_taint: Taint, words: str) -> Advice:
    summary = say("Your admins say of {}: {}", taint(node_taint.label), words)
    return advice(FixKind.INVESTIGATE, summary, FixOwner.TEAM)


def tolerate(cause: UntoleratedTaint) -> Iterator[Candidate]:
    if cause.is_temporary or cause.is_for_system or cause.is_for_windows or cause.taint_advice:
        return
    if cause.near_miss and meant_taints(cause.snapshot, cause.near_miss):
        return  # That toleration is to be corrected.
    first, *other_effects = cause.blocker.taints
    # A pod that has nodes of its own was not meant for a reserved one.
    has_others = cause.pod_fit.intended & ~_reserved(cause.pod_fit)
    # Nor was one that ran there before the taint came, unless it selects those nodes.
    placed = cause.pod_fit.nodes.named(
        pod.node_name for pod in cause.context.placed if pod.spec == cause.pod.spec
    )
    is_shut_out = placed & cause.blocker.nodes and not any(alternatives(cause.pod.spec))
    usual = (
        Rank.OTHER_POOL
        if cause.reserves_devices or has_others or is_shut_out
        else Rank.MISSING_TOLERATION
    )
    yield tolerating(
        [replace(first, effect="") if other_effects else first],
        Rank.MISSING_TOLERATION if cause.near_miss else usual,
    )


def advise(cause: UntoleratedTaint) -> Iterator[Advice | Candidate]:
    host, about = cause.group.first.name, taint(cause.blocker.taint.label)
    describe = kubectl(cause.snapshot, "describe", "node", host)
    if cause.taint_advice:
        yield admins_advice(cause.blocker.taint, cause.taint_advice)
    elif cause.is_start_up and cause.is_overdue:
        yield from _finish_start_up(cause)
    elif cause.is_start_up:
        summary = say("This should pass by itself, within 15 min of the node joining.")
        yield advice(FixKind.WAIT, summary, FixOwner.ADMIN, describe)
    elif is_unfit_taint(cause.blocker.taint.key):
        summary = say("Mend or replace {}: its events say why it has {}.", node(host), about)
        yield advice(FixKind.REPAIR_NODE, summary, FixOwner.ADMIN, describe)
    elif cause.is_temporary:
        summary = say("Replace {}, unless an autoscaler is doing so.", node(host))
        yield advice(FixKind.ADD_NODES, summary, FixOwner.ADMIN, describe)
    elif cause.blocker.taint.value == "fargate":
        summary = say(
            "Select the pod with a Fargate profile and re-create it, or add a node group."
        )
        yield advice(FixKind.ADD_NODES, summary, FixOwner.ADMIN)
    elif cause.reserves_devices and cause.group.mask == cause.pod_fit.intended:
        summary = say("Add an ordinary node: these are kept for pods that use their devices.")
        yield advice(FixKind.ADD_NODES, summary, FixOwner.ADMIN)
    elif cause.is_for_system and _selects_control_plane(cause.pod.spec):
        summary = say(
            "It selects the control plane. If it is one of the cluster's own components, bring "
            "its manifest or chart up to date, and if not, take that out of its selector."
        )
        yield advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM)
    elif cause.blocker.taint.key in CONTROL_PLANE_TAINTS and len(cause.pod_fit.nodes) == 1:
        change = Change(
            say("take the taint {} off {}, the cluster's only node", about, node(host)),
            say("Workloads then compete with the control plane for that machine."),
            edits=(node_edit(cause.group.first, cause.blocker.taints),),
        )
        yield Candidate.single(FixKind.REMOVE_TAINT, Rank.MISSING_TOLERATION, host, change)
    elif cause.is_for_system:
        summary = say("Add a worker node: ordinary pods do not belong there.")
        yield advice(FixKind.ADD_NODES, summary, FixOwner.ADMIN)


def remove_added_taint(added: AddedTaint) -> Iterator[Advice | Candidate]:
    if added.must_stay_on:
        summary = say("Add a node for it that is without the taint {}.", taint(added.taint.label))
        yield advice(FixKind.ADD_NODES, summary, FixOwner.ADMIN)
        return
    change = Change(
        say(
            "take the taint {} off {}, if whoever set it agrees",
            taint(added.taint.label),
            node_names(added.nodes),
        ),
        say("It may have been set to empty those nodes, or to keep them for something."),
        edits=tuple(node_edit(host, [added.taint]) for host in added.nodes),
    )
    yield Candidate.single(FixKind.REMOVE_TAINT, Rank.RESTORE_NODE, added.taint.label, change)


def _finish_start_up(cause: UntoleratedTaint) -> Iterator[Advice]:
    snapshot, host, agent = cause.snapshot, cause.group.first.name, cause.agent
    about = taint(cause.blocker.taint.label)
    if cause.blocker.taint.key == _CLOUD_START_UP:
        summary = say("Get the cloud controller manager running: it takes that taint off.")
        if found := program_pod(snapshot, lambda words: "cloud-controller" in words):
            yield step_for(snapshot, found, cause.pod.namespace)
        else:
            yield advice(FixKind.REPAIR_NODE, summary, FixOwner.ADMIN)
        return
    if agent is None:
        summary = say(
            "Find the agent that should take the taint {} off, and get it running on {}.",
            about,
            node(host),
        )
        listing = ("get", "pods", "-A", "--field-selector", f"spec.nodeName={host}")
        yield advice(FixKind.REPAIR_NODE, summary, FixOwner.ADMIN, kubectl(snapshot, *listing))
        return
    summary = say(
        "Find why {}, which is ready, has not had the taint taken off: read its log, and its "
        "operator's if it has one."
        if agent.ready
        else "Get {} running: the taint stays on until it is ready.",
        pod_name(agent, cause.pod.namespace),
    )
    verb = ("logs",) if agent.ready else ("describe", "pod")
    look = kubectl(snapshot, "-n", agent.namespace, *verb, agent.name)
    yield advice(FixKind.REPAIR_NODE, summary, FixOwner.ADMIN, look)
    if agent.ready:
        removal = f"{cause.blocker.taint.key}:{cause.blocker.taint.effect}-"
        yield advice(
            FixKind.REMOVE_TAINT,
            say("Take the taint off {} by hand, once you know that its agent works.", node(host)),
            FixOwner.ADMIN,
            kubectl(snapshot, "taint", "node", host, removal),
            risk=say("Pods that start without the agent may have no network or volumes."),
        )


def _reserved(pod_fit: PodFit) -> Mask:
    return union(
        blocker.nodes
        for blocker in pod_fit.fit.blockers
        if type(blocker) is Tainted and not is_temporary_taint(blocker.taint.key)
    )


def _selects_control_plane(spec: PodSpec) -> bool:
    rules = (rule for rules in alternatives(spec) for rule in rules)
    return any(rule.key in CONTROL_PLANE_TAINTS and not rule.accepts(None) for rule in rules)
