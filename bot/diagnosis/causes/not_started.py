"""A pod that has a node, and has not started."""

import re
from dataclasses import replace
from datetime import datetime

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.deadlocks import volume_deadlock
from bot.diagnosis.causes.finding import Finding
from bot.diagnosis.causes.kubelet_refusals import kubelet_refusals, refused_by_kubelet
from bot.diagnosis.causes.lost_nodes import bound_to_dead_node, volume_on_down_node
from bot.diagnosis.causes.node_health import repair_node
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.issue import Cause, FixKind, FixOwner
from bot.diagnosis.owners import controller_of
from bot.diagnosis.phrases import quote
from bot.diagnosis.shell import kubectl
from bot.diagnosis.text import Text, counted, joined, name, node, say
from bot.diagnosis.unit_slips import tiny_memory_limit
from bot.model.base import find_condition
from bot.model.events import Event
from bot.model.nodes import DISK_PRESSURE
from bot.model.pods import ContainerStatus, Pod, StateDetail

_CHECK_NAME = "Check the image's name and tag, and the pod's imagePullSecrets."
_IMAGE_REASONS = {
    "ErrImagePull",
    "ErrImageNeverPull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
    "RegistryUnavailable",
}
# What is said, what it means, and what to do. The first match wins.
_PULL_ERRORS = (
    ("invalidimagename", "its name is malformed", "Correct the image's name."),
    (
        "errimageneverpull",
        "it is not on the node, and imagePullPolicy is Never",
        "Load it onto the node, or change that policy.",
    ),
    (
        "toomanyrequests|rate limit|429 too many",
        "the registry is limiting the rate of pulls",
        "Wait, or pull with credentials or through a mirror.",
    ),
    (
        "no match for platform|no matching manifest",
        "it is not built for this node's platform",
        "Build it for that platform, or select nodes of the one that it has.",
    ),
    ("repository does not exist", "it does not exist, or needs credentials", _CHECK_NAME),
    (
        "unauthorized|denied|forbidden|basic auth",
        "the registry refuses the node's credentials",
        "Check the pod's imagePullSecrets, and that they may read this image.",
    ),
    (
        "not found|manifest unknown",
        "the registry has no such image or tag",
        "Correct the name or tag, or push the image.",
    ),
    (
        "x509|certificate",
        "the node does not trust the registry's certificate",
        "Ask a cluster admin to have the nodes trust it.",
    ),
    (
        "no such host|timeout|connection refused|registryunavailable",
        "the node cannot reach the registry",
        "Check the registry's name, that it is up, and the node's network.",
    ),
)
_CREATE_REASONS = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
_MISSING = re.compile(r'\b(secret|configmap)s? "([^"]{1,253})" not found', re.IGNORECASE)
_MISSING_KEY = re.compile(r"couldn't find key (\S{1,253}) in (Secret|ConfigMap) \S{1,63}?/(\S+)")
_VOLUME_EVENTS = {"FailedMount", "FailedAttachVolume", "FailedMapVolume"}
_NETWORK_EVENTS = {"FailedCreatePodSandBox", "NetworkNotReady"}


def not_started(context: WorkloadContext, pod: Pod) -> Finding:
    found = (
        bound_to_dead_node(context, pod)
        or _about_to_be_refused(context, pod)
        or _from_containers(context, pod)
        or _from_events(context, pod)
    )
    is_vague = found is None or found.cause is Cause.SANDBOX or _is_refused_by_runtime(pod)
    if is_vague and (slip := tiny_memory_limit(pod.spec)):
        text = say("Nothing can start within the pod's memory limit. {}", slip.text)
        return Finding(
            Cause.CONFIGURATION, text, evidence=(slip,), notes=(found.text,) if found else ()
        )
    if found and found.cause is Cause.VOLUME:
        found = replace(found, subjects=pod.claim_names)
    return found or _starting(context, pod)


def bound_since(pod: Pod) -> datetime:
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    return (scheduled.last_transition_time if scheduled else None) or pod.created


def _about_to_be_refused(context: WorkloadContext, pod: Pod) -> Finding | None:
    owner = controller_of(context.snapshot, pod.namespace, context.owner_chain[0])
    failed = kubelet_refusals(context.snapshot, owner) if owner else []
    return refused_by_kubelet(context.snapshot, owner, failed[-1]) if owner and failed else None


def _is_refused_by_runtime(pod: Pod) -> bool:
    statuses = pod.status.init_container_statuses + pod.status.container_statuses
    details = [
        detail.reason
        for status in statuses
        for detail in (status.state.waiting, status.state.terminated, status.last_state.terminated)
        if detail
    ]
    return not {"CreateContainerError", "RunContainerError", "StartError", "OOMKilled"}.isdisjoint(
        details
    )


def _starting(context: WorkloadContext, pod: Pod) -> Finding:
    host, since = node(pod.node_name), bound_since(pod)
    if context.is_overdue(since):
        text = say(
            "The pod has been on {} for {} without starting, and no error is reported.",
            host,
            context.age(since),
        )
        summary = say("That is too long: see the pod's events, and the kubelet's log on {}.", host)
        return Finding(Cause.IN_PROGRESS, text, [_describe(context, pod, summary, FixOwner.ADMIN)])
    summary = say("If it takes over 15 min, see the pod's events.")
    return Finding(
        Cause.IN_PROGRESS,
        say("The pod is starting on {}, and no error is reported.", host),
        [_describe(context, pod, summary, FixOwner.TEAM)],
    )


def _from_containers(context: WorkloadContext, pod: Pod) -> Finding | None:
    inits = pod.status.init_container_statuses
    for status in inits + pod.status.container_statuses:
        waiting = status.state.waiting or StateDetail()
        if waiting.reason in _IMAGE_REASONS:
            return _image(context, pod, status, waiting)
        if waiting.reason in _CREATE_REASONS:
            return _missing_reference(context, waiting.message) or Finding(
                Cause.CONFIGURATION,
                say(
                    "The container {} cannot be created: {}",
                    name(status.name),
                    quote(waiting.message or waiting.reason, context.snapshot, 300),
                ),
                [_describe(context, pod, say("Correct that container's settings."), FixOwner.TEAM)],
            )
    for status in inits:
        ended = status.state.terminated or status.last_state.terminated
        crashing = status.state.waiting and status.state.waiting.reason == "CrashLoopBackOff"
        if crashing or (ended and ended.exit_code):
            return _init_failure(context, pod, status, ended)
    sidecars = {init.name for init in pod.spec.init_containers if init.is_sidecar}
    for status in inits:
        if status.state.running and status.name not in sidecars:
            since = bound_since(pod)
            late = f" after {context.age(since)}, so it may wait for something that is not coming"
            text = say(
                "The init container {} is still running{}.",
                name(status.name),
                late if context.is_overdue(since) else "",
            )
            return Finding(Cause.IN_PROGRESS, text, [_logs(context, pod, status)])
    return None


def _image(
    context: WorkloadContext, pod: Pod, status: ContainerStatus, waiting: StateDetail
) -> Finding:
    image = next(
        (container.image for container in pod.spec.all_containers if container.name == status.name),
        "",
    )
    failures = [event.text for event in context.events(pod) if event.reason == "Failed"]
    latest = [failure for failure in failures if image in failure][-1:]
    said = " ".join([waiting.reason, waiting.message, *latest]).replace(image, "").lower()
    cannot = say("The image {} cannot be pulled", name(image))
    if "no space left on device" in said:
        text = say("{}: the disk of {} is full.", cannot, node(pod.node_name))
        repair = repair_node(context.snapshot, pod, pod.node_name, DISK_PRESSURE)
        return Finding(Cause.NODE_TROUBLE, text, [repair])
    for pattern, why, step in _PULL_ERRORS:
        if re.search(pattern, said):
            fix = _describe(context, pod, say(step), FixOwner.TEAM)
            return Finding(Cause.IMAGE, say("{}: {}.", cannot, why), [fix], subjects=[image])
    # The kubelet wraps the runtime's error, so the reason comes last.
    reasons = [failure.rpartition(": ")[2].rstrip(".") for failure in latest if ": " in failure]
    quoted = [quote(reason, context.snapshot, 200) for reason in reasons]
    text = say("{}.", joined([cannot, *quoted], ": "))
    return Finding(
        Cause.IMAGE,
        text,
        [_describe(context, pod, say(_CHECK_NAME), FixOwner.TEAM)],
        subjects=[image],
    )


def _init_failure(
    context: WorkloadContext, pod: Pod, status: ContainerStatus, ended: StateDetail | None
) -> Finding:
    facts = [
        "out of memory" if ended and ended.reason == "OOMKilled" else "",
        f"exit code {ended.exit_code}" if ended else "",
        counted(status.restart_count, "restart"),
    ]
    text = say(
        "The init container {} fails ({}), so the app never starts.",
        name(status.name),
        joined(facts, ", "),
    )
    return Finding(Cause.INIT_CONTAINER, text, [_logs(context, pod, status)])


def _from_events(context: WorkloadContext, pod: Pod) -> Finding | None:
    open_failures: list[Event] = []
    for event in context.events(pod):
        if event.reason == "Pulling":  # volumes and the network come before the image
            open_failures.clear()
        elif event.reason == "SuccessfulAttachVolume":
            open_failures = [
                failure for failure in open_failures if failure.reason != "FailedAttachVolume"
            ]
        elif event.reason in _VOLUME_EVENTS | _NETWORK_EVENTS:
            open_failures.append(event)
    # The kubelet's "timed out waiting" only repeats that something else has failed.
    relevant = [failure for failure in open_failures if not failure.text.startswith("Unable to")]
    if not open_failures:
        return None
    event = (relevant or open_failures)[-1]
    said, host = quote(event.text, context.snapshot, 300), node(pod.node_name)
    if event.reason in _NETWORK_EVENTS:
        summary = say("Check the network plugin on {}, and that it has free IP addresses.", host)
        text = say("{} cannot set up the pod's network sandbox: {}", host, said)
        return Finding(Cause.SANDBOX, text, [_describe(context, pod, summary, FixOwner.ADMIN)])
    if "Multi-Attach" in event.text:
        if held := volume_on_down_node(context, pod) or volume_deadlock(context, pod):
            return held
        text = say("Its volume is still attached to another node, so not to {}: {}", host, said)
        if "used by" in event.text:
            summary = say(
                "Let the pod that uses the volume there finish, or stop it if it can be spared. "
                "To share the volume, both must run on one node."
            )
            return Finding(Cause.VOLUME, text, [_describe(context, pod, summary, FixOwner.TEAM)])
        summary = say(
            "If it is not let go within six minutes, find the node that still has it: that "
            "node is down, or cannot unmount it."
        )
        listing = kubectl(context.snapshot, "get", "volumeattachments")
        return Finding(
            Cause.VOLUME, text, [advice(FixKind.INVESTIGATE, summary, FixOwner.ADMIN, listing)]
        )
    verb = "attached to" if event.reason == "FailedAttachVolume" else "mounted on"
    return _missing_reference(context, event.text) or Finding(
        Cause.VOLUME,
        say("A volume cannot be {} {}: {}", verb, host, said),
        [_describe(context, pod, say("Check the volume and its storage driver."), FixOwner.ADMIN)],
    )


def _missing_reference(context: WorkloadContext, message: str) -> Finding | None:
    if match := _MISSING.search(message):
        kind = "Secret" if match[1].lower() == "secret" else "ConfigMap"
        text = say("The pod needs the {} {}, which does not exist.", kind, name(match[2]))
        summary = say("Create it in {}, or correct its name in the pod.", name(context.namespace))
    elif match := _MISSING_KEY.search(message):
        text = say("The {} {} has no key {}.", match[2], name(match[3]), name(match[1]))
        summary = say("Add the key, or correct its name in the pod.")
    else:
        return None
    return Finding(
        Cause.CONFIGURATION, text, [advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM)]
    )


def _describe(context: WorkloadContext, pod: Pod, summary: Text, owner: FixOwner) -> Advice:
    words = ("-n", pod.namespace, "describe", "pod", pod.name)
    return advice(FixKind.INVESTIGATE, summary, owner, kubectl(context.snapshot, *words))


def _logs(context: WorkloadContext, pod: Pod, status: ContainerStatus) -> Advice:
    words = ("-n", pod.namespace, "logs", pod.name, "-c", status.name)
    summary = say("Read the log of {}.", name(status.name))
    return advice(FixKind.INVESTIGATE, summary, FixOwner.TEAM, kubectl(context.snapshot, *words))
