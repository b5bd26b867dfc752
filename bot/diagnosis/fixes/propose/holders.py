"""Fixes that free what another workload holds."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.held_room import HeldRoom
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.holders import is_idle, pods_of
from bot.diagnosis.issue import FixKind, FixOwner, Holder, Tier
from bot.diagnosis.phrases import pod_name
from bot.diagnosis.shell import kubectl
from bot.diagnosis.text import Text, amount, measure, per_reader, resource, say
from bot.fit.filters import feasible_nodes
from bot.model.pods import Pod
from bot.model.policies import HIGHEST_USER_PRIORITY

_SHUTDOWN_SLACK = timedelta(minutes=2)


def free_holder(held: HeldRoom) -> Iterator[Advice]:
    """Names the holder to ask, an idle one for choice, if its going would let the pod in."""
    for holder in sorted(held.largest, key=lambda holder: not is_idle(holder)):
        pods = pods_of(held.context.snapshot, holder, held.nodes)
        if holder.namespace == "kube-system" or pods[0].spec.priority > HIGHEST_USER_PRIORITY:
            continue
        if not _would_free_enough(held, pods):
            continue
        overlay = held.shortage.pod_fit.overlay.copy()
        for pod in pods:
            overlay.remove(pod)
        if not feasible_nodes(held.shortage.pod, overlay):
            continue
        if held.is_leaving(holder):
            yield _await_shutdown(held.context, pods[0])
        else:
            summary = per_reader(partial(_request, held, holder))
            yield advice(FixKind.FREE_HOLDER, summary, FixOwner.TEAM)
        return


def _request(held: HeldRoom, holder: Holder, may_see: Callable[[str], bool]) -> Text:
    if not may_see(holder.namespace):
        return say(
            "Ask a cluster admin whether other namespaces can free some {}.",
            resource(held.resource),
        )
    share = measure(held.resource, holder.amount)
    if is_idle(holder):
        used = amount(held.resource, holder.used or 0)
        return say(
            "Ask the owner of {} to request less: it uses {} of its {}.",
            held.name_of(holder),
            used,
            share,
        )
    return say(
        "Ask the owner of {} to free some {} there.", held.name_of(holder), resource(held.resource)
    )


def _await_shutdown(context: WorkloadContext, pod: Pod) -> Advice:
    shown = pod_name(pod, context.namespace)
    if not context.is_overdue(pod.deadline, _SHUTDOWN_SLACK):
        return advice(
            FixKind.WAIT, say("Wait for {} to stop, which frees the room.", shown), FixOwner.TEAM
        )
    summary = say("Find why {} has not stopped: a finalizer, or its node's kubelet.", shown)
    describe = kubectl(context.snapshot, "-n", pod.namespace, "describe", "pod", pod.name)
    return advice(FixKind.FREE_HOLDER, summary, FixOwner.ADMIN, describe, tier=Tier.RESTORE)


def _would_free_enough(held: HeldRoom, pods: list[Pod]) -> bool:
    """Whether some node would then have enough of the resource, which is quicker than a fit."""
    shortage, freed = held.shortage, Counter[str]()
    for pod in pods:
        freed[pod.node_name] += pod.requests.get(held.resource, 0)
    most_free = shortage.free(
        shortage.pod_fit.overlay.roomiest(held.nodes, held.resource), held.resource
    )
    return most_free + max(freed.values()) >= shortage.pod.requests[held.resource]
