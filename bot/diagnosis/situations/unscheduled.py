"""A pod without a node. There are two witnesses: the scheduler, and the fit model."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from bot.diagnosis.blockers.group import Survey
from bot.diagnosis.case import Case, Finding
from bot.diagnosis.fixes.choose import MOST_FIXES
from bot.diagnosis.issue import Cause, Hold, Owner
from bot.diagnosis.phrases import advice, quote, requirements
from bot.diagnosis.situations import waiting
from bot.diagnosis.situations.autoscaler import with_autoscaler
from bot.diagnosis.situations.no_fit import nearest_nodes, no_fit
from bot.diagnosis.situations.provisioning import awaiting_volume
from bot.diagnosis.text import Text, joined, listed, measure, name, node, say
from bot.diagnosis.verdicts import describe_verdict, meaning, telling_first
from bot.fit.claims import claims_of
from bot.fit.node_affinity import alternatives
from bot.model import Snapshot
from bot.model.base import LONG_AGO
from bot.model.pods import Pod
from bot.model.podspec import DEFAULT_SCHEDULER
from bot.parser import Reason, ReasonClass, Variant, Verdict, parse, parse_scale_up

# A running scheduler has its say on a new pod within this time.
_SCHEDULERS_PATIENCE = timedelta(minutes=1)
_UNMODELLED = {
    Variant.SCHEDULER_ENFORCED,
    Variant.NO_STORAGE_CAPACITY,
    Variant.BIND_TIMEOUT,
    Variant.DISK_IN_USE,
}
_TAINTS = {ReasonClass.UNTOLERATED_TAINT, ReasonClass.NODE_UNSCHEDULABLE}
_PLAIN_TO_SEE = {ReasonClass.NO_NODES, ReasonClass.SCHEDULING_GATED}
_CLAIM_STATES = {Variant.CLAIM_MISSING, Variant.CLAIM_UNBOUND, Variant.EPHEMERAL_CLAIM}
_AFFINITIES = {ReasonClass.POD_AFFINITY, ReasonClass.POD_ANTI_AFFINITY}


def unscheduled(case: Case, pod: Pod) -> Finding:
    message = schedulers_word(case, pod)
    survey = Survey(case, pod, case.scene_for(pod))
    finding = waiting.gated(pod) or waiting.preempting(case, pod)
    if finding is None:
        finding = with_autoscaler(case, pod, _weighed(survey, message))
    return replace(
        finding,
        scheduler_said=quote(message, case.snapshot),
        nearest_nodes=partial(nearest_nodes, survey) if case.snapshot.scope is None else None,
    )


def schedulers_word(case: Case, pod: Pod) -> str:
    """The condition holds the whole text, where an event may be cut short."""
    if pod.refusal and pod.refusal.message:
        return pod.refusal.message
    said = [event.text for event in case.events(pod) if event.reason == "FailedScheduling"]
    return next((text for text in reversed(said) if not parse_scale_up(text)), "")


def from_verdict(snapshot: Snapshot, message: str, *remarks: Text) -> Finding:
    verdict = parse(message)
    reasons = telling_first(verdict)
    if not reasons:
        text = say("The scheduler found no node for it, and gave no reason.")
        return Finding(Cause.UNKNOWN, joined([text, *remarks]))
    sense = meaning(reasons[0])
    foreign = [each.raw for each in reasons if each.kind is ReasonClass.OTHER]
    quoted = say("It says: “{}”.", quote("; ".join(foreign), snapshot, 300)) if foreign else ()
    steps = dict.fromkeys((each.cause, each.next_step) for each in map(meaning, reasons))
    admins = {Cause.NODE_TROUBLE, Cause.NO_NODES, Cause.SCHEDULER_RULE, Cause.UNKNOWN}
    return Finding(
        sense.cause,
        joined([describe_verdict(verdict), quoted, *remarks]),
        [
            advice(say("{}", step), Owner.ADMIN if cause in admins else Owner.TEAM)
            for cause, step in [*steps][:MOST_FIXES]
        ],
        hold=Hold.QUEUED if sense.cause is Cause.QUEUED else None,
    )


def _weighed(survey: Survey, message: str) -> Finding:
    snapshot, verdict = survey.case.snapshot, parse(message)
    placeable = survey.fit.open_nodes or not (message or snapshot.sees_all_nodes_and_pods)
    if placeable and (awaiting := awaiting_volume(survey)):
        return awaiting
    if not message:
        return _without_verdict(survey)
    if any(each.kind is ReasonClass.NO_NODES for each in verdict.reasons) and not survey.nodes:
        return from_verdict(snapshot, message)
    if not snapshot.sees_all_nodes_and_pods:
        return from_verdict(snapshot, message, _demands(survey, verdict), _blind_spot(snapshot))
    if not survey.nodes:
        return waiting.no_nodes()
    if unexplained := [each for each in verdict.reasons if not _is_explained(each, survey)]:
        return from_verdict(
            snapshot, message, _demands(survey, verdict), _dissent(survey, unexplained)
        )
    if not survey.fit.open_nodes:
        finding = no_fit(survey, trusted=True)
        return replace(finding, text=joined([finding.text, _unchecked(survey)]))
    if not survey.fit.unchecked and _is_outdated(verdict, survey):
        return waiting.about_to_be_scheduled(survey)
    return from_verdict(snapshot, message, _dissent(survey, list(verdict.reasons)))


def _without_verdict(survey: Survey) -> Finding:
    case, pod = survey.case, survey.pod
    if pod.spec.scheduler_name != DEFAULT_SCHEDULER:
        return waiting.other_scheduler(case, pod)
    overdue = pod.created != LONG_AGO and case.now - pod.created > _SCHEDULERS_PATIENCE
    if case.snapshot.sees_all_nodes_and_pods and not survey.fit.open_nodes:
        if not survey.nodes:
            return waiting.no_nodes()
        finding = no_fit(survey, trusted=not overdue)
        silent = say("The scheduler has said nothing, and may not be running.") if overdue else ()
        return replace(finding, text=joined([finding.text, _unchecked(survey), silent]))
    return waiting.silent_scheduler(case, pod) if overdue else waiting.just_created()


def _is_explained(reason: Reason, survey: Survey) -> bool:
    """Whether the model accounts for one of the scheduler's reasons."""
    found = {blocker.kind for blocker in survey.fit.blockers}
    if reason.variant is Variant.PINNED or reason.kind in _PLAIN_TO_SEE:
        return True
    if reason.kind is ReasonClass.NODE_LABEL or reason.variant is Variant.SCHEDULER_ENFORCED:
        return ReasonClass.NODE_LABEL in found
    if reason.kind in {ReasonClass.OTHER, ReasonClass.DEVICE_CLAIM}:
        return False
    if reason.variant in _UNMODELLED:
        return False
    kin = next((each for each in (_TAINTS, _AFFINITIES) if reason.kind in each), {reason.kind})
    if kin & found:
        return True
    # The default scheduler's rules are the model's, so there the verdict is merely old.
    return survey.pod.spec.scheduler_name == DEFAULT_SCHEDULER and not survey.fit.unchecked


def _is_outdated(verdict: Verdict, survey: Survey) -> bool:
    """Whether a node that fits now is one that the verdict cannot have been about."""
    if any(each.kind in _PLAIN_TO_SEE or each.variant in _CLAIM_STATES for each in verdict.reasons):
        return True
    if survey.pod.spec.scheduler_name != DEFAULT_SCHEDULER:
        return False  # others count nodes in ways of their own
    tainted = sum(each.node_count for each in verdict.reasons if each.kind in _TAINTS)
    blocked = survey.nodes.all & ~survey.fit.open_nodes
    return 0 < verdict.total_nodes < len(survey.nodes) or tainted > blocked.bit_count()


def _dissent(survey: Survey, reasons: list[Reason]) -> Text:
    if any(each.kind is ReasonClass.DEVICE_CLAIM for each in reasons):
        claims = [each.resource_claim_name or each.name for each in survey.pod.spec.resource_claims]
        named = say(" ({})", listed([*map(name, claims)])) if claims else ()
        return say("That is the scheduler's word: I could not check its device claims{}.", named)
    if any(each.variant is Variant.CLAIM_MISSING for each in reasons):
        return ()
    if survey.fit.unchecked:
        return _unchecked(survey)
    if any(meaning(each).cause in {Cause.SCHEDULER_RULE, Cause.QUEUED} for each in reasons):
        return ()
    if any(each.variant in _UNMODELLED for each in reasons):
        return say("That is the scheduler's word, which I could not check.")
    if not survey.fit.open_nodes:
        return say(
            "That is the scheduler's word, and my own check disagrees on why: {}",
            no_fit(survey, trusted=False).text,
        )
    host = node(survey.nodes.first(survey.fit.open_nodes).name)
    standard = all(each.kind is not ReasonClass.OTHER for each in reasons)
    if standard and survey.pod.spec.scheduler_name == DEFAULT_SCHEDULER:
        return say(
            "That was the scheduler's last word. I now find room on {}, so it has yet to look "
            "again, or knows something that I cannot see.",
            host,
        )
    return say(
        "That is the scheduler's word. My own check disagrees and finds room on {}, so the "
        "scheduler may have a rule that I cannot see.",
        host,
    )


def _demands(survey: Survey, verdict: Verdict) -> Text:
    """What the pod itself can add: the scheduler names neither amounts, labels nor claims."""
    pod, reasons = survey.pod, verdict.reasons
    short = [each.resource for each in reasons if each.resource and each.resource != "pods"]
    needs = [measure(each, pod.requests[each]) for each in short if each in pod.requests]
    rules = alternatives(pod.spec)
    if len(rules) == 1 and rules[0] and any(meaning(it).cause is Cause.SELECTOR for it in reasons):
        needs.append(say("a node {}", requirements(rules[0])))
    waits = [
        say("The claim {} waits for the StorageClass {}.", name(each.name), name(each.class_name))
        for each in claims_of(pod, survey.case.snapshot)
        if not each.bound and each.class_name
        if any(reason.variant is Variant.CLAIM_UNBOUND for reason in reasons)
    ]
    return joined([say("The pod asks for {}.", listed(needs)) if needs else (), *waits])


def _unchecked(survey: Survey) -> Text:
    unchecked = survey.fit.unchecked
    return say("I could not check {}.", listed(unchecked)) if unchecked else ()


def _blind_spot(snapshot: Snapshot) -> Text:
    missing = "nodes" if "Node" not in snapshot.known else "other namespaces' pods"
    return say(
        "That is the scheduler's word alone: I cannot read {}, so I cannot name taints, "
        "say what is free, or prove a fix.",
        missing,
    )
