"""A copy of the cluster that manifests are applied to."""

from collections.abc import Iterable, Sequence
from dataclasses import replace as with_fields

from msgspec.structs import replace

from bot.check import expected_pods
from bot.check.manifest import Manifest, ScaledObject
from bot.check.pod_changes import Proposal
from bot.diagnosis.owners import controller_of
from bot.fit import SnapshotOverlay
from bot.model import KINDS, KubeObject, Snapshot, Store, UserError
from bot.model.base import Metadata, Object
from bot.model.pods import Pod
from bot.model.policies import SYSTEM_PRIORITIES, PriorityClass
from bot.model.quantities import total
from bot.model.storage import Claim
from bot.model.workloads import (
    Controller,
    HorizontalPodAutoscaler,
    LimitRange,
    Namespace,
    QuotaStatus,
    ResourceQuota,
)
from bot.simulate.pod_defaults import with_default_class
from bot.simulate.quotas import quota_usage

MOST_REPLICAS = 10_000
_REQUIRED_KINDS = frozenset(name for name, kind in KINDS.items() if not kind.optional)


class AppliedCluster:
    def __init__(self, live: Snapshot, manifests: Sequence[KubeObject | Manifest]) -> None:
        self.live = live
        self._store = Store.of(live)
        # A recording holds no object of a kind that the cluster had none of.
        self._known = live.known | _REQUIRED_KINDS if live.taken_at else live.known
        given = [Manifest(m) if isinstance(m, Pod | Controller) else m for m in manifests]
        others = [made for made in given if isinstance(made, Object)]
        for name, value in SYSTEM_PRIORITIES.items():  # The API server makes these itself.
            self._add(PriorityClass(metadata=Metadata(name), value=value))
        for made in others:
            if not isinstance(made, Claim | ScaledObject):
                self._add(made)
        self._least_replicas = {
            (hpa.namespace, hpa.spec.scale_target_ref.kind, hpa.spec.scale_target_ref.name): hpa
            for hpa in (
                *self._current().everywhere(HorizontalPodAutoscaler),
                *(made for made in others if isinstance(made, ScaledObject)),
            )
        }
        self.workloads = [self._scaled(made) for made in given if isinstance(made, Manifest)]
        claims = [made for made in others if isinstance(made, Claim)]
        for workload in self.workloads:
            if isinstance(workload.object, Controller):
                claims += expected_pods.claims_of(workload.object)
                if not workload.custom:
                    self._store.put(workload.object)
        without_claims = self._current()
        for claim in claims:
            if not live.get(Claim, claim.name, claim.namespace):
                self._store.put(with_default_class(claim, without_claims))
        self.snapshot = self._current()

    def with_pods(self, proposals: Iterable[Proposal]) -> Snapshot:
        """The cluster in which the new pods wait, in place of any that waited before."""
        for proposal in proposals:
            for pod in proposal.unscheduled:
                self._store.remove(KINDS["Pod"], pod.key)
            replaced = {pod.key for pod in proposal.replaced}
            for pod in proposal.new:
                if pod.key not in replaced:
                    self._store.put(pod)
        return self._current()

    def after(self, overlay: SnapshotOverlay, undone: list[Proposal]) -> Snapshot:
        """The cluster as a simulation left it, but with some workloads back at their start."""
        store = Store.of(overlay.as_snapshot())
        for proposal in undone:
            rolls = proposal.manifest.owner.kind == "Deployment"
            for pod in proposal.replaced:  # Others' old pods make way first.
                store.put(pod) if rolls else store.remove(KINDS["Pod"], pod.key)
            for pod in proposal.new:
                store.put(pod)
        return store.snapshot(self._known, None, self.live.taken_at, self.live.unread)

    def _current(self) -> Snapshot:
        return self._store.snapshot(self._known, None, self.live.taken_at, self.live.unread)

    def _add(self, made: Object) -> None:
        if isinstance(made, ResourceQuota):
            pods = self.live.pods_in(made.namespace)
            used = total(quota_usage(pod.spec) for pod in pods if made.covers(pod.spec))
            self._store.put(replace(made, status=QuotaStatus(made.spec.hard, used)))
        elif isinstance(made, Namespace) and (live := self.live.get(Namespace, made.name)):
            labels = type(made.labels)(live.labels | made.labels)
            self._store.put(replace(live, metadata=replace(live.metadata, labels=labels)))
        elif isinstance(made, LimitRange | HorizontalPodAutoscaler) or not self.live.get(
            type(made), made.name, made.namespace
        ):
            self._store.put(made)

    def _scaled(self, manifest: Manifest) -> Manifest:
        """The manifest with the replicas that it has once an autoscaler has acted."""
        made = manifest.object
        if isinstance(made, Pod):
            return manifest
        if made.kind not in {"DaemonSet", "Job", "CronJob"}:
            live = controller_of(self.live, made.namespace, manifest.owner)
            hpa = self._least_replicas.get((made.namespace, *manifest.owner))
            replicas = live.desired if live and made.spec.replicas is None else made.desired
            # `replicas: 0` switches a HorizontalPodAutoscaler off.
            if hpa and (made.spec.replicas != 0 or isinstance(hpa, ScaledObject)):
                replicas = max(replicas, hpa.spec.min_replicas)
            made = replace(made, spec=replace(made.spec, replicas=replicas))
        if made.desired > MOST_REPLICAS:
            raise UserError(
                f"{made.name} asks for more than {MOST_REPLICAS:,} pods, "
                "which is the most that can be checked."
            )
        return with_fields(manifest, object=made)
