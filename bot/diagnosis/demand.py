"""The nodes that all waiting workloads need together, so that each is told the same numbers."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from fractions import Fraction
from functools import partial
from math import ceil
from typing import NamedTuple

from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.issue import Workload
from bot.diagnosis.owners import owner_chain
from bot.diagnosis.policy import Policy
from bot.diagnosis.revisions import current_pod
from bot.diagnosis.rollout import most_simulated, orders_of, rollout_of
from bot.diagnosis.unit_slips import unit_slips
from bot.fit.overlay import SnapshotOverlay
from bot.model.base import EPOCH
from bot.model.memo import memoized
from bot.model.node_pools import NodePool
from bot.model.pods import Pod, is_node_bound
from bot.model.snapshot import Snapshot
from bot.simulate.controllers import Rollout
from bot.simulate.feasibility import Feasibility
from bot.simulate.growth import estimated_growth, growth_for
from bot.simulate.node_groups import ScalingGroup, last_report, scaling_groups
from bot.simulate.node_pools import nodes_of, size_of
from bot.simulate.scheduler import does_work
from bot.simulate.templates import NodeTemplate, templates_for

log = logging.getLogger(__name__)

_OUTSIZE = 8  # times its pool's largest node; such a request sets no number for others
_MOST_REPLAYED = 300  # pods
_MOST_SIMULATED = 40  # workloads
_MOST_NODES_AFRESH = 100
_KEPT_FOR = timedelta(minutes=5)


class Demand(NamedTuple):
    nodes: list[NodeTemplate]
    is_replayed: bool = False


def live_groups(context: WorkloadContext) -> list[ScalingGroup]:
    """None once the autoscaler has stopped reporting, since they may have changed."""
    is_silent = context.is_overdue(last_report(context.snapshot))
    return [] if is_silent else scaling_groups(context.snapshot)


@memoized
def demand_of(context: WorkloadContext) -> Demand | None:
    """The new nodes of the pools that this workload's wait has to do with. None if none helps."""
    if not context.unscheduled:
        return None
    if found := shared_demands(context).get((context.namespace, context.workload)):
        return found
    overlay, rollout = (
        context.overlay_for(context.unscheduled[0]),
        rollout_of(context, current_pod(context)),
    )
    return beside_others(context, own_demand(overlay, rollout, live_groups(context)))


def shared_demands(context: WorkloadContext) -> dict[tuple[str, Workload], Demand]:
    """A large cluster's are kept for some minutes, while the same pods wait for the same nodes."""
    if context.from_manifest:
        return {}
    snapshot, groups, rules = (
        context.snapshot,
        live_groups(context),
        context.policy.scheduler_labels,
    )
    key = _what_waits(snapshot), groups, rules, (context.now - EPOCH) // _KEPT_FOR
    found: dict[tuple[str, Workload], Demand]
    memo = snapshot.nodes.memo if len(snapshot.nodes) > _MOST_NODES_AFRESH else snapshot.memo
    kept_key, found = memo.get(shared_demands, (None, {}))
    if kept_key != key:
        try:
            found = _shared(SnapshotOverlay(snapshot, rules), groups)
        except Exception:  # one odd workload must not cost the others their own counts
            log.exception("Could not count the nodes for all waiting workloads")
            found = {}
        memo[shared_demands] = key, found
    return found


def beside_others(context: WorkloadContext, own: Demand | None) -> Demand | None:
    """A limit is set and not added to, so it covers the others too: no fix may undo another."""
    pools = {one.pool for one in own.nodes if one.node_pool or one.group} if own else set()
    if not (own and pools):
        return own
    return own._replace(nodes=[*own.nodes, *shared_nodes(context, pools)])


def shared_nodes(context: WorkloadContext, pools: set[str]) -> list[NodeTemplate]:
    demands = {id(one): one for one in shared_demands(context).values()}.values()
    return [one for demand in demands for one in demand.nodes if one.pool in pools]


def own_demand(
    overlay: SnapshotOverlay,
    rollout: Rollout,
    groups: Sequence[ScalingGroup],
    may_add: Callable[[NodeTemplate], bool] = lambda _: True,
) -> Demand | None:
    """Of a workload that is too large to simulate, a sample is, and its nodes are multiplied."""
    pods, most = rollout.pods, most_simulated(rollout)
    share = Fraction(len(pods), most) if len(pods) > most else 1
    if share > 1:
        rollout = Rollout(None, waiting=[pods[int(n * share)] for n in range(most)])
    growth = growth_for(
        overlay, [rollout], groups, () if share > 1 else orders_of([rollout]), may_add
    )
    if growth.stalls or not growth.nodes:
        return None
    nodes = [one for one, n in Counter(growth.nodes).items() for _ in range(ceil(n * share))]
    return Demand(nodes, growth.is_replayed)


@memoized
def _what_waits(snapshot: Snapshot) -> object:
    pods = [(pod.key, pod.spec) for pod in snapshot.unscheduled_pods() if pod.refusal]
    return pods, [*snapshot.all(NodePool)]


def _shared(
    overlay: SnapshotOverlay, groups: Sequence[ScalingGroup]
) -> dict[tuple[str, Workload], Demand]:
    is_usual, waiting = partial(_is_usual, overlay.snapshot), []
    for context, rollout in _waiting(overlay.snapshot):
        asked = Feasibility(rollout.pods[0], overlay)
        template = next(filter(is_usual, templates_for(asked, groups)), None)
        if template or asked.fit.open_nodes:  # Its later pods may need nodes.
            waiting.append((context.key, rollout, template))
    if not waiting:
        return {}
    # As in the scheduler's queue, and then the largest first, which packs best.
    keys, rollouts, templates = zip(
        *sorted(waiting, key=lambda one: _urgency(one[1].pods[0])), strict=True
    )
    if len(rollouts) > _MOST_SIMULATED:
        growth = estimated_growth(overlay.snapshot, rollouts, templates)
    else:
        overlay.hold_room_from(rollouts[-1].pods[0])
        is_small = sum(len(one.pods) for one in rollouts) <= _MOST_REPLAYED or len(rollouts) == 1
        orders = orders_of(rollouts) if is_small else ()
        growth = growth_for(overlay, rollouts, groups, orders, is_usual)
    # A workload that needs nodes in two pools ties their plans together.
    tied: dict[str, frozenset[str]] = {}
    for pools in growth.pools.values():
        together = frozenset(pools).union(*(tied.get(pool, ()) for pool in pools))
        tied |= dict.fromkeys(together, together)
    demands = {
        pools: Demand([one for one in growth.nodes if one.pool in pools], growth.is_replayed)
        for pools in tied.values()
    }
    return {keys[n]: demands[tied[min(pools)]] for n, pools in growth.pools.items() if pools}


def _waiting(snapshot: Snapshot) -> Iterator[tuple[WorkloadContext, Rollout]]:
    """Those that nodes should be added for: not a placeholder, nor a request in the wrong unit."""
    chains: dict[tuple[str, Workload], tuple[Workload, ...]] = {}
    for pod in snapshot.unscheduled_pods():
        is_held = pod.spec.scheduling_gates or pod.status.nominated_node_name or not pod.refusal
        if not (is_held or is_node_bound(pod)) and does_work(pod):
            owners = owner_chain(snapshot, pod)
            chains[pod.namespace, owners[-1]] = min(
                owners, chains.get((pod.namespace, owners[-1]), owners)
            )
    for (namespace, _), owners in chains.items():
        context = WorkloadContext(snapshot, EPOCH, Policy(), namespace, owners)
        model = current_pod(context)
        rollout = rollout_of(context, model)
        if 0 < len(rollout.pods) <= most_simulated(rollout) and not any(
            unit_slips(snapshot, model.spec)
        ):
            yield context, rollout


def _urgency(pod: Pod) -> tuple[int, ...]:
    return -pod.spec.priority, -pod.requests.get("cpu", 0), -pod.requests.get("memory", 0)


def _is_usual(snapshot: Snapshot, template: NodeTemplate) -> bool:
    own = nodes_of(snapshot, template.node_pool) if template.node_pool else 0
    return not own or all(
        size_of(template.node, key) <= _OUTSIZE * size_of(snapshot.nodes.largest(own, key), key)
        for key in ("cpu", "memory")
    )
