"""Which functions propose fixes for which cause."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bot.diagnosis.advice import Advice
from bot.diagnosis.causes.autoscalers.cluster_autoscaler import (
    NoSuitableGroup,
)
from bot.diagnosis.causes.autoscalers.empty_groups import EmptyGroups, TaintedEmptyGroups
from bot.diagnosis.causes.autoscalers.karpenter import (
    KarpenterSaid,
    PoolRefusal,
    UnknownLabel,
    UnsupportedClaims,
)
from bot.diagnosis.causes.autoscalers.node_claims import FailedLaunch
from bot.diagnosis.causes.autoscalers.stopped_groups import StoppedGroup
from bot.diagnosis.causes.blockers import Explainers, nearest_first
from bot.diagnosis.causes.changes.nodes import AddedTaint, LostLabel
from bot.diagnosis.causes.changes.rollouts import StalledRollout
from bot.diagnosis.causes.deadlocks import OwnVolumeDeadlock, OwnWebhookDeadlock
from bot.diagnosis.causes.device_plugins import AbsentPlugin
from bot.diagnosis.causes.devices import (
    AllocatedElsewhere,
    MissingDevices,
    UnusableDeviceClaim,
)
from bot.diagnosis.causes.finding import Finding
from bot.diagnosis.causes.held_devices import HeldDevices
from bot.diagnosis.causes.held_room import HeldRoom
from bot.diagnosis.causes.host_ports import HostPortConflict
from bot.diagnosis.causes.node_health import CordonedNode, UnhealthyNode
from bot.diagnosis.causes.node_selectors import SchedulerLabelRule, UnmatchedSelector
from bot.diagnosis.causes.not_created import ExceededQuota
from bot.diagnosis.causes.pod_affinity import (
    OtherPodsAntiAffinity,
    OwnAntiAffinity,
    UnmetPodAffinity,
)
from bot.diagnosis.causes.resources import InsufficientResources
from bot.diagnosis.causes.starting.steps import SpecCorrection
from bot.diagnosis.causes.taints import UntoleratedTaint
from bot.diagnosis.causes.topology_spread import MissingSpreadLabel, SpreadSkew
from bot.diagnosis.causes.volumes import (
    AttachLimitReached,
    NoVolumeToBind,
    ReadWriteOncePodConflict,
    StorageFull,
    StrandedClaim,
    UnusableClaim,
    VolumeNodeConflict,
)
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Candidate, Rank
from bot.diagnosis.fixes.propose import (
    admission,
    device_plugins,
    devices,
    holders,
    host_ports,
    node_groups,
    node_health,
    node_pools,
    node_selectors,
    pod_affinity,
    resources,
    rollouts,
    slips,
    taints,
    topology_spread,
    volumes,
)
from bot.diagnosis.pod_fit import PodFit
from bot.diagnosis.unit_slips import UnitSlip
from bot.simulate.feasibility import is_about_zone

_MOST_GROUPS = 4
_CANDIDATES: dict[type, Callable[[Any], Iterator[Candidate]]] = {
    CordonedNode: node_health.uncordon,
    UntoleratedTaint: taints.tolerate,
    UnmatchedSelector: node_selectors.change_selector,
    HostPortConflict: host_ports.drop_host_port,
    InsufficientResources: resources.request_less,
    MissingSpreadLabel: topology_spread.drop_spread,
    SpreadSkew: topology_spread.relax_spread,
    UnmetPodAffinity: pod_affinity.relax_affinity,
    OwnAntiAffinity: pod_affinity.relax_anti_affinity,
    OtherPodsAntiAffinity: pod_affinity.relax_anti_affinity,
}
_PROPOSALS: dict[type, Callable[[Any], Iterator[Advice | Candidate]]] = {
    UnhealthyNode: node_health.repair,
    UntoleratedTaint: taints.advise,
    UnmatchedSelector: node_selectors.provide_node,
    SchedulerLabelRule: node_selectors.provide_label,
    InsufficientResources: resources.advise,
    MissingSpreadLabel: topology_spread.label_nodes,
    UnmetPodAffinity: pod_affinity.start_other_pod,
    OtherPodsAntiAffinity: pod_affinity.ask_other_owner,
    UnusableClaim: volumes.repair_claim,
    VolumeNodeConflict: volumes.provide_node,
    NoVolumeToBind: volumes.provide_volume,
    ReadWriteOncePodConflict: volumes.stop_other_pod,
    AttachLimitReached: volumes.free_attachments,
    StorageFull: volumes.provide_storage,
    UnusableDeviceClaim: devices.repair_claim,
    AllocatedElsewhere: devices.release_claim,
    MissingDevices: devices.provide_devices,
    HeldDevices: devices.free_devices,
    SpreadSkew: topology_spread.add_domain,
    HostPortConflict: host_ports.change_port,
    OwnAntiAffinity: pod_affinity.add_domain,
    OwnVolumeDeadlock: rollouts.stop_old_pod_first,
    LostLabel: node_selectors.restore_label,
    AddedTaint: taints.remove_added_taint,
    HeldRoom: holders.free_holder,
    PoolRefusal: node_pools.unblock_pool,
    UnknownLabel: node_pools.provide_label,
    UnsupportedClaims: node_pools.provide_static_pool,
    NoSuitableGroup: node_groups.add_group,
    SpecCorrection: slips.correct_spec,
    UnitSlip: resources.correct_unit,
}
_PROPOSALS_IN_CONTEXT: dict[
    type, Callable[[WorkloadContext, Any], Iterator[Advice | Candidate]]
] = {
    StalledRollout: rollouts.roll_back,
    FailedLaunch: node_pools.retry_launch,
    KarpenterSaid: node_pools.follow_events,
    StoppedGroup: node_groups.unblock_group,
    EmptyGroups: node_groups.tag_template,
    TaintedEmptyGroups: node_groups.tolerate_group,
    AbsentPlugin: device_plugins.start_plugin,
    ExceededQuota: admission.await_retry,
    OwnWebhookDeadlock: admission.exempt_from_webhook,
    StrandedClaim: volumes.give_up_volume,
}


def proposals_for(context: WorkloadContext, finding: Finding) -> Iterator[Advice | Candidate]:
    """What may help, apart from the candidates that the search finds for each blocker."""
    yield from finding.advice
    facts = (*finding.evidence, *(finding.no_fit.lead if finding.no_fit else ()))
    # A way around Karpenter comes after what can be done on the nodes that there are.
    for fact in sorted(facts, key=lambda fact: isinstance(fact, UnsupportedClaims)):
        if propose := _PROPOSALS.get(type(fact)):
            yield from propose(fact)
        elif propose_in_context := _PROPOSALS_IN_CONTEXT.get(type(fact)):
            yield from propose_in_context(context, fact)


def candidates_for(pod_fit: PodFit) -> Iterator[Candidate]:
    """Candidates for the first blocker of each of the nearest groups of nodes."""
    meant = nearest_first(pod_fit.groups(pod_fit.intended))[:_MOST_GROUPS]
    others = nearest_first(pod_fit.groups(pod_fit.nodes.all & ~pod_fit.intended))[:2]
    for position, (_, explainers) in enumerate(meant + others):
        for candidate in _candidates_on(explainers):
            # While the nodes that lead are merely full, a reserved pool is a last resort.
            if position and candidate.rank is Rank.MISSING_TOLERATION:
                candidate = replace(candidate, rank=Rank.OTHER_POOL)
            yield candidate


def _candidates_on(explainers: Explainers) -> Iterator[Candidate]:
    if not explainers:
        return
    candidates = [list(_CANDIDATES.get(type(cause), lambda _: ())(cause)) for cause in explainers]
    if all(
        own or cause.solved_by_new_node for own, cause in zip(candidates, explainers, strict=True)
    ):
        # The rule that selects nodes comes first: only then is it known which nodes matter.
        order = sorted(range(len(explainers)), key=lambda index: not explainers[index].blocker.aims)
        yield from candidates[order[0]]
        # Without a rule on zones, a new node would do.
        for index in order[1:]:
            yield from candidates[index] if is_about_zone(explainers[index].blocker) else ()
