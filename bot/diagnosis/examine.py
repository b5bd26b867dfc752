"""Snapshot in, issues out."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
from typing import TypeVar

from bot.diagnosis.case import Case, Finding
from bot.diagnosis.issue import Cause, Hold, Issue, StuckPod, Workload
from bot.diagnosis.owners import controller_of, lineage, owners_from
from bot.diagnosis.phrases import pod_names, quote
from bot.diagnosis.policy import Policy
from bot.diagnosis.situations.partition import is_irreplaceable, loss_under, stuck_terminating
from bot.diagnosis.situations.startup import not_started
from bot.diagnosis.situations.uncreated import Shortfall, shortfalls
from bot.diagnosis.situations.unscheduled import from_verdict, schedulers_word, unscheduled
from bot.diagnosis.text import Role, Text, joined, say
from bot.model import Snapshot
from bot.model.base import LONG_AGO, find_condition
from bot.model.pods import Pod
from bot.model.workloads import Namespace

T = TypeVar("T")

log = logging.getLogger(__name__)

_MOST_EXAMINED = 12  # differing pods of one workload
_MOST_TOLD = 3  # causes of one issue
_CALM = {Cause.IN_PROGRESS, Cause.QUEUED}


def diagnose(
    snapshot: Snapshot,
    now: datetime,
    policy: Policy = Policy(),  # noqa: B008 (it is immutable)
    namespaces: Collection[str] | None = None,
) -> list[Issue]:
    """Everything that is stuck, however briefly, the worst first."""
    issues = [
        issue
        for namespace in sorted(snapshot.namespaces if namespaces is None else set(namespaces))
        for issue in _issues_in(snapshot, now, policy, namespace)
    ]
    return sorted(issues, key=lambda issue: issue.position)


def _issues_in(
    snapshot: Snapshot, now: datetime, policy: Policy, namespace: str
) -> Iterator[Issue]:
    lineages: dict[Workload, tuple[Workload, ...]] = {}
    missing: dict[Workload, list[Shortfall]] = {}
    for pod in snapshot.unsettled_pods.get(namespace, {}).values():
        if not pod.deleted or loss_under(snapshot, pod):
            owners = lineage(snapshot, pod)
            lineages[owners[-1]] = min(owners, lineages.get(owners[-1], owners))
    for shortfall in shortfalls(snapshot, namespace):
        owners = owners_from(snapshot, namespace, shortfall.owner)
        lineages.setdefault(owners[-1], owners)
        missing.setdefault(owners[-1], []).append(shortfall)
    for workload, owners in lineages.items():
        case = Case(snapshot, now, policy, namespace, owners)
        if issue := _issue_of(case, missing.get(workload, [])):
            yield issue


def _issue_of(case: Case, missing: list[Shortfall]) -> Issue | None:
    stuck = [
        pod for pod in case.pods if (is_irreplaceable(case, pod) if pod.deleted else pod.pending)
    ]
    if not stuck and not missing:
        return None
    found = [(pods, _examined(case, pods[0])) for pods in _alike(case, stuck)]
    found += [([], each.finding) for each in missing]
    nearest = next((each.nearest_nodes for _, each in found if each.nearest_nodes), None)
    # An alarm leads, so that a pod that is merely starting hides none.
    found.sort(key=lambda pair: pair[1].cause in _CALM or pair[1].hold is not None)
    lead = found[0][1]
    pods = sorted(
        (StuckPod(pod.name, _since(case, pod)) for pod in stuck), key=lambda pod: pod.since
    )
    times = [pod.since for pod in pods] + [_known(case, each.since) for each in missing]
    priority = max(
        (pod.spec.priority for pod in stuck), default=case.template.priority if case.template else 0
    )
    return Issue(
        namespace=case.namespace,
        workload=case.workload,
        pods=tuple(pods),
        stuck=len(stuck) + sum(each.missing for each in missing),
        running=sum(not pod.pending and not loss_under(case.snapshot, pod) for pod in case.placed),
        since=min(times),
        priority=priority,
        cause=lead.cause,
        explanation=_explanation(case, found),
        scheduler_said=lead.scheduler_said,
        root=lead.root,
        hold=_exemption(case, stuck, priority) or lead.hold,
        fixes=lambda: _guarded(case, lead.fixes),
        nearest_nodes=lambda most: list(_guarded(case, partial(nearest, most))) if nearest else [],
    )


def _alike(case: Case, stuck: list[Pod]) -> list[list[Pod]]:
    """Pods that must be stuck for the same reason are examined once."""
    groups: dict[object, list[Pod]] = {}
    for pod in stuck:
        states = pod.status.init_container_statuses + pod.status.container_statuses
        reasons = tuple(each.state.waiting and each.state.waiting.reason for each in states)
        happened = frozenset(event.reason for event in case.events(pod) if pod.node_name)
        lost = bool(loss_under(case.snapshot, pod))
        key = pod.spec, bool(pod.node_name), bool(pod.deleted), lost, reasons, happened
        groups.setdefault((key, pod.status.nominated_node_name), []).append(pod)
    # Those that the scheduler refused come first, in case there are more than are examined.
    return sorted(groups.values(), key=lambda pods: bool(pods[0].node_name))[:_MOST_EXAMINED]


def _examined(case: Case, pod: Pod) -> Finding:
    if not pod.spec.containers:  # all that could be kept of a pod that would not decode
        return _fallback(case, pod, say("I could not read all of this pod."))
    try:
        if pod.deleted and (loss := loss_under(case.snapshot, pod)):
            return stuck_terminating(case, pod, loss)
        return not_started(case, pod) if pod.node_name else unscheduled(case, pod)
    except Exception:  # one odd object must not cost everyone their answer
        log.exception("Could not diagnose %s/%s", pod.namespace, pod.name)
        return _fallback(case, pod, say("My own check of this pod failed."))


def _fallback(case: Case, pod: Pod, apology: Text) -> Finding:
    if not (message := schedulers_word(case, pod)):
        return Finding(Cause.UNKNOWN, apology)
    finding = from_verdict(case.snapshot, message, apology)
    return replace(finding, scheduler_said=quote(message, case.snapshot))


def _guarded(case: Case, produce: Callable[[], Iterator[T] | list[T]]) -> Iterator[T]:
    try:
        yield from produce()
    except Exception:  # the cause has been told, and stands without this
        log.exception("Could not finish diagnosing %s/%s", case.namespace, case.workload.name)


def _explanation(case: Case, found: list[tuple[list[Pod], Finding]]) -> Text:
    """The leading cause, then the others that really differ from it."""
    distinct: dict[object, tuple[list[Pod], Finding]] = {}
    for pods, finding in found:
        highlights = (span for span in finding.text if span.role in {Role.RESOURCE, Role.TAINT})
        key = finding.cause, frozenset(highlights), bool(pods and pods[0].node_name)
        earlier, first = distinct.get(key, ([], finding))
        distinct[key] = earlier + pods, first
    (_, lead), *others = list(distinct.values())[:_MOST_TOLD]
    return joined(
        [lead.text]
        + [
            say("As for {}: {}", pod_names(pods, case.namespace), each.text) if pods else each.text
            for pods, each in others
            if each.cause is not Cause.IN_PROGRESS
        ]
    )


def _since(case: Case, pod: Pod) -> datetime:
    """A pod that has just been given a node starts a new wait."""
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    bound_at = scheduled.last_transition_time if scheduled and pod.node_name else None
    return _known(case, pod.deleted or bound_at or pod.created)


def _known(case: Case, moment: datetime) -> datetime:
    return case.now if moment == LONG_AGO else moment


def _exemption(case: Case, stuck: list[Pod], priority: int) -> Hold | None:
    snapshot, namespace = case.snapshot, case.namespace
    above = [controller_of(snapshot, namespace, owner) for owner in case.lineage]
    if (
        (stuck and all(pod.ignored for pod in stuck))
        or any(
            each.metadata.annotations.ignored
            for each in (*above, snapshot.get(Namespace, namespace))
            if each
        )
        or any(fnmatchcase(namespace, glob) for glob in case.policy.excluded_namespaces)
    ):
        return Hold.IGNORED
    return Hold.PLACEHOLDER if priority < 0 else None
