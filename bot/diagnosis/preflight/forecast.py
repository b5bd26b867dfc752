"""Whether each workload of some manifests would be scheduled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from bot.diagnosis.blockers.group import Survey
from bot.diagnosis.case import Case, Finding
from bot.diagnosis.fixes.choose import is_beyond_proof
from bot.diagnosis.fixes.rollouts import Rollout
from bot.diagnosis.issue import Cause, Fix, Workload
from bot.diagnosis.policy import Policy
from bot.diagnosis.preflight import imagined
from bot.diagnosis.preflight.refusals import refusal
from bot.diagnosis.preflight.rehearsal import Proposal, Rehearsal, running
from bot.diagnosis.situations.no_fit import no_fit
from bot.diagnosis.situations.waiting import no_nodes
from bot.diagnosis.text import Text, joined, listed, say
from bot.model import Slim, Snapshot, UserError
from bot.model.pods import Pod
from bot.model.storage import Claim
from bot.model.workloads import Controller

MOST_REPLICAS = 10_000
UNFORESEEN = (
    "Not foreseen: admission webhooks (an injected sidecar asks for room too), Pod Security, the "
    "scheduler's own configuration, autoscalers, image pulls, and pods that come meanwhile."
)


class Outlook(StrEnum):
    FITS = "fits"
    STUCK = "stuck"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Forecast:
    namespace: str
    workload: Workload
    pods: int
    outlook: Outlook
    explanation: Text
    fixes: tuple[Fix, ...] = ()
    caveats: tuple[str, ...] = ()


def foresee(
    snapshot: Snapshot, manifests: Sequence[Slim], now: datetime, policy: Policy
) -> list[Forecast]:
    """In the manifests' order. A workload that fits takes up room that the next cannot have."""
    rehearsal = Rehearsal(snapshot, now)
    workloads: list[Pod | Controller] = []
    claims: list[Claim] = []
    for each in manifests:
        if isinstance(each, Controller) and each.desired > MOST_REPLICAS:
            raise UserError(
                f"{each.name} asks for more than {MOST_REPLICAS:,} pods, "
                "which is the most that can be checked."
            )
        if isinstance(each, Pod | Controller):
            workloads.append(each)
            claims += imagined.claims_of(each) if isinstance(each, Controller) else ()
        elif isinstance(each, Claim):
            claims.append(each)
        else:
            rehearsal.add(each)
    rehearsal.add_claims(claims)
    forecasts = [_forecast(rehearsal, each, now, policy) for each in workloads]
    # One may have been waiting, by its affinity, for another further down.
    return [
        _forecast(rehearsal, each, now, policy) if forecast.outlook is Outlook.STUCK else forecast
        for each, forecast in zip(workloads, forecasts, strict=True)
    ]


def _forecast(
    rehearsal: Rehearsal, manifest: Pod | Controller, now: datetime, policy: Policy
) -> Forecast:
    proposal = workload, wanted, old, serving = rehearsal.propose(manifest)
    new = [*map(rehearsal.without_new_volumes, _still_needed(proposal))]
    # A Deployment's old pods stay until its rollout retires them. Others' make way first.
    staying = {pod.key for pod in (running(old) if workload.kind == "Deployment" else serving)}
    gone = [pod for pod in old if pod.key not in staying]
    rehearsal.swap(gone, new)
    case = Case(rehearsal.snapshot(), now, policy, manifest.namespace, (workload,), foreseen=True)
    kept = {pod.key for pod in serving}
    replaced = [pod for pod in old if pod.key not in kept]
    outlook, finding = _outcome(case, rehearsal, replaced) if new else _calm(proposal)
    if outlook is Outlook.FITS:
        rehearsal.charge(case.namespace, replaced, new)
    else:
        rehearsal.swap(new, gone)
    caveats = tuple(rehearsal.caveats(proposal)) if wanted else ()
    fixes = tuple(finding.fixes())
    return Forecast(case.namespace, workload, len(wanted), outlook, finding.text, fixes, caveats)


def _still_needed(proposal: Proposal) -> list[Pod]:
    workload, wanted, _, serving = proposal
    if workload.kind == "DaemonSet":
        served = {f"{workload.name}-{pod.node_name}" for pod in serving}
        return [pod for pod in wanted if pod.name not in served]
    names = {pod.name for pod in serving}
    return [pod for pod in wanted if pod.name not in names][: max(0, len(wanted) - len(serving))]


def _calm(proposal: Proposal) -> tuple[Outlook, Finding]:
    aimless = proposal.workload.kind == "DaemonSet" and not proposal.wanted
    text = (
        "It matches no node, so it would make no pod." if aimless else "I see no new pod to place."
    )
    return Outlook.FITS, Finding(Cause.IN_PROGRESS, say(text))


def _outcome(case: Case, rehearsal: Rehearsal, replaced: list[Pod]) -> tuple[Outlook, Finding]:
    if refused := refusal(case, replaced):
        return Outlook.STUCK, Finding(Cause.NOT_CREATED, refused)
    if not case.snapshot.nodes:
        return Outlook.STUCK, no_nodes()
    if case.workload.kind != "DaemonSet" and is_beyond_proof(case):
        return Outlook.UNKNOWN, Finding(Cause.UNKNOWN, say("It has more pods than I can check."))
    scene = case.scene_for(case.unscheduled[0])
    if left := Rollout(case, scene, seed=0, edit=None).play():
        return _left_over(Survey(case, left[0], scene))
    retired = [pod for pod in case.placed if pod.key in scene.removed]
    rehearsal.swap(case.unscheduled + retired, [*scene.added.values()])
    return Outlook.FITS, Finding(Cause.IN_PROGRESS, say("It would be scheduled now."))


def _left_over(survey: Survey) -> tuple[Outlook, Finding]:
    if unchecked := survey.fit.open_nodes and survey.fit.unchecked:
        return Outlook.UNKNOWN, Finding(
            Cause.UNKNOWN, say("I could not check {}.", listed(unchecked))
        )
    if survey.fit.open_nodes:
        text = say("The namespace's quota leaves no room for the extra pods of a rollout.")
        return Outlook.STUCK, Finding(Cause.NOT_CREATED, text)
    finding, new = no_fit(survey, trusted=True), survey.case.unscheduled
    placed = sum(pod.owner == new[0].owner for pod in survey.scene.added.values())
    partly = say("There is room for {} of its {} new pods. After that:", placed, len(new))
    return Outlook.STUCK, replace(finding, text=joined([partly if placed else (), finding.text]))
