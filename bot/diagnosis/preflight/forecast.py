"""Applies manifests to a copy of the cluster, one workload after another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from msgspec.structs import replace

from bot.diagnosis.blockers.group import Survey
from bot.diagnosis.case import Case, Finding
from bot.diagnosis.fixes.admission import quota_usage
from bot.diagnosis.fixes.rollouts import Rollout
from bot.diagnosis.issue import Cause, Fix, Workload
from bot.diagnosis.owners import controller_of, pods_by_workload
from bot.diagnosis.policy import Policy
from bot.diagnosis.preflight import imagined
from bot.diagnosis.situations.no_fit import no_fit
from bot.diagnosis.situations.waiting import no_nodes
from bot.diagnosis.text import Text, amount, listed, name, resource, say
from bot.fit.placement import MOST_ONE_BY_ONE, is_independent
from bot.model import KINDS, Slim, Snapshot, Store, UserError
from bot.model.base import Key, OwnerReference
from bot.model.pods import Pod, PodStatus
from bot.model.podspec import DEFAULT_SCHEDULER, Volume
from bot.model.storage import Claim
from bot.model.workloads import Controller, QuotaSpec, ResourceQuota

MOST_REPLICAS = 10_000
UNFORESEEN = (
    "Not foreseen: admission webhooks and policies (an injected sidecar asks for room too), "
    "the scheduler's own configuration, autoscalers, image pulls, and pods that come meanwhile."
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
    rehearsal = _Rehearsal(snapshot, now, policy)
    workloads = [each for each in manifests if isinstance(each, Pod | Controller)]
    rehearsal.prepare(
        [each for each in manifests if not isinstance(each, Pod | Controller)], workloads
    )
    forecasts = [rehearsal.apply(each) for each in workloads]
    # One may have been waiting, by its affinity, for another further down.
    return [
        rehearsal.apply(each) if forecast.outlook is Outlook.STUCK else forecast
        for each, forecast in zip(workloads, forecasts, strict=True)
    ]


class _Rehearsal:
    def __init__(self, live: Snapshot, now: datetime, policy: Policy) -> None:
        self._live, self._now, self._policy = live, now, policy
        self._store = Store(live.everything())
        # A recording holds no object of a kind that the cluster had none of.
        self._known = frozenset(KINDS) if live.taken_at else live.known
        self._unforeseen_claims: set[Key] = set()

    def prepare(self, others: list[Slim], workloads: list[Pod | Controller]) -> None:
        controllers = [each for each in workloads if isinstance(each, Controller)]
        for controller in controllers:
            if controller.desired > MOST_REPLICAS:
                raise UserError(
                    f"{controller.name} asks for more than {MOST_REPLICAS:,} pods, "
                    "which is the most that can be checked."
                )
        for each in others:
            if not isinstance(each, Pod | Claim) and not self._live.get(
                type(each), each.name, each.namespace
            ):
                self._store.put(each)
        claims = [each for each in others if isinstance(each, Claim)]
        claims += (claim for each in controllers for claim in imagined.claims_of(each))
        snapshot = self._snapshot()
        for claim in claims:
            if not snapshot.get(Claim, claim.name, claim.namespace):
                claim = imagined.with_default_class(claim, snapshot)
                self._store.put(claim)
                if imagined.is_left_to_controllers(claim, snapshot):
                    self._unforeseen_claims.add(claim.key)

    def apply(self, manifest: Pod | Controller) -> Forecast:
        before = self._snapshot()
        if isinstance(manifest, Pod):
            workload, wanted, unchanged = (
                Workload("Pod", manifest.name),
                [self._bare(manifest)],
                False,
            )
            old = [pod for pod in before.pods_in(manifest.namespace) if pod.key == manifest.key]
        else:
            workload = Workload(manifest.kind, manifest.name)
            wanted, unchanged = self._imagine(manifest, before)
            old = pods_by_workload(before, manifest.namespace).get(workload, [])
        running = [pod for pod in old if pod.node_name and not pod.deleted]
        # A Deployment's old pods stay until its rollout retires them. Others' make way first.
        kept = running if unchanged or workload.kind == "Deployment" else []
        new = [*map(self._without_new_volumes, _beyond(wanted, running) if unchanged else wanted)]
        self._swap([pod for pod in old if pod not in kept], new)
        case = Case(
            self._snapshot(),
            self._now,
            self._policy,
            manifest.namespace,
            (workload,),
            foreseen=True,
        )
        outlook, finding = self._outcome(case, [] if unchanged else running)
        if outlook is not Outlook.FITS:
            self._swap(new, old)
        caveats = tuple(self._caveats(wanted[0], unchanged)) if wanted else ()
        return Forecast(
            case.namespace,
            workload,
            len(wanted),
            outlook,
            finding.text,
            (*finding.fixes(),),
            caveats,
        )

    def _bare(self, pod: Pod) -> Pod:
        spec = imagined.admitted(
            replace(pod.spec, node_name=pod.node_name), self._live, pod.namespace
        )
        # Without labels that name a family, the pod is a workload of its own.
        return replace(
            pod.with_spec(spec),
            node_name="",
            owner=None,
            status=PodStatus(),
            generate_name=pod.name,
        )

    def _imagine(self, controller: Controller, before: Snapshot) -> tuple[list[Pod], bool]:
        """All the pods that it wants, and whether the live ones are already of its template."""
        template = controller.template
        if template is None or not template.spec.containers:
            raise UserError(
                f"{controller.kind} {controller.name} has no containers: add its template."
            )
        workload = Workload(controller.kind, controller.name)
        live = controller_of(self._live, controller.namespace, workload)
        if live and controller.spec.replicas is None:  # left to an autoscaler
            controller = replace(
                controller, spec=replace(controller.spec, replicas=live.spec.replicas)
            )
        self._store.put(controller)
        owner = OwnerReference(*workload, controller=True)
        unchanged = bool(live and live.template == template and controller.kind != "CronJob")
        running = pods_by_workload(before, controller.namespace).get(workload, [])
        if unchanged and running:
            owner = max(running, key=lambda pod: pod.created).owner or owner
        return imagined.pods_of(controller, template, owner, before, self._now), unchanged

    def _outcome(self, case: Case, replaced: list[Pod]) -> tuple[Outlook, Finding]:
        pods = case.unscheduled
        if not pods:
            return Outlook.FITS, Finding(Cause.IN_PROGRESS, say("It needs no new pod."))
        if over := _over_quota(case, pods, replaced):
            return Outlook.STUCK, Finding(Cause.NOT_CREATED, over)
        if not case.snapshot.nodes:
            return Outlook.STUCK, no_nodes()
        if (
            len(pods) > MOST_ONE_BY_ONE
            and case.workload.kind != "DaemonSet"
            and not is_independent(pods[0].spec)
        ):
            text = say("I check at most {} pods that have rules or volumes.", MOST_ONE_BY_ONE)
            return Outlook.UNKNOWN, Finding(Cause.UNKNOWN, text)
        scene = case.scene_for(pods[0])
        if left := Rollout(case, scene, seed=0, edit=None).play():
            return _refused(Survey(case, left[0], scene))
        self._swap(
            pods + [pod for pod in case.placed if pod.key in scene.removed], [*scene.added.values()]
        )
        return Outlook.FITS, Finding(Cause.IN_PROGRESS, say("It would be scheduled now."))

    def _without_new_volumes(self, pod: Pod) -> Pod:
        volumes = tuple(each for each in pod.spec.volumes if not self._is_unforeseen(each, pod))
        return pod.with_spec(replace(pod.spec, volumes=volumes))

    def _is_unforeseen(self, volume: Volume, pod: Pod) -> bool:
        source = volume.persistent_volume_claim
        key = pod.namespace, source.claim_name if source else ""
        return volume.ephemeral is not None or key in self._unforeseen_claims

    def _caveats(self, pod: Pod, unchanged: bool) -> Iterator[str]:
        spec = pod.spec
        if unchanged:
            yield "Its images, labels and scheduling fields are as live, so no rollout is counted."
        if any(self._is_unforeseen(each, pod) for each in spec.volumes):
            yield "Its new volumes are taken to be made, within reach of any node."
        if spec.priority_class_name:
            yield "Its priority may let it evict other pods, which is not counted."
        if spec.runtime_class_name:
            yield "Its RuntimeClass may add overhead, a selector or tolerations."
        if spec.scheduling_gates:
            yield "It waits until its scheduling gates are lifted."
        if spec.scheduler_name != DEFAULT_SCHEDULER:
            yield "It names another scheduler, which may have rules of its own."

    def _swap(self, out: list[Pod], in_: list[Pod]) -> None:
        for pod in out:
            self._store.remove(KINDS["Pod"], pod.key)
        for pod in in_:
            self._store.put(pod)

    def _snapshot(self) -> Snapshot:
        return self._store.snapshot(self._known, None, self._live.taken_at)


def _beyond(wanted: list[Pod], running: list[Pod]) -> list[Pod]:
    """The wanted pods that the running ones do not stand for already."""
    owner = wanted[0].owner if wanted else None
    if owner and owner.kind == "DaemonSet":
        served = {f"{owner.name}-{pod.node_name}" for pod in running}
        return [pod for pod in wanted if pod.name not in served]
    names = {pod.name for pod in running}
    return [pod for pod in wanted if pod.name not in names][: max(0, len(wanted) - len(running))]


def _refused(survey: Survey) -> tuple[Outlook, Finding]:
    if not survey.fit.open_nodes:
        return Outlook.STUCK, no_fit(survey, trusted=True)
    if unchecked := survey.fit.unchecked:
        return Outlook.UNKNOWN, Finding(
            Cause.UNKNOWN, say("I could not check {}.", listed(unchecked))
        )
    text = say("The namespace's quota leaves no room for the extra pods of a rollout.")
    return Outlook.STUCK, Finding(Cause.NOT_CREATED, text)


def _over_quota(case: Case, new: list[Pod], replaced: list[Pod]) -> Text:
    growth = sum((quota_usage(pod.spec) for pod in new), Counter[str]())
    growth -= sum((quota_usage(pod.spec) for pod in replaced), Counter[str]())
    for quota in case.snapshot.all(ResourceQuota, case.namespace):
        for key, allowed in quota.status.hard.items() if quota.spec == QuotaSpec() else ():
            needed, unit = quota.status.used.get(key, 0) + growth[key], key.rpartition(".")[2]
            if growth[key] and needed > allowed:
                return say(
                    "Its pods would not be created: the quota {} allows {} of {}, and the "
                    "namespace would need {}.",
                    name(quota.name),
                    amount(unit, allowed),
                    resource(key),
                    amount(unit, needed),
                )
    return ()
