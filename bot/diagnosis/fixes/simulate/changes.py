"""Simulates a set of changes, in several orders of events."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import groupby

from msgspec.structs import replace

from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Change, NodeEdit, combined_edit
from bot.diagnosis.fixes.simulate.rollout import Rollout
from bot.diagnosis.pod_fit import PodFit
from bot.diagnosis.revisions import is_mid_rollout
from bot.fit import SnapshotOverlay
from bot.fit.node_affinity import selected
from bot.fit.placement import (
    MAX_INTERDEPENDENT_PODS,
    depends_on_node_choice,
    is_independent,
    may_become_feasible,
    place,
)
from bot.model import Snapshot
from bot.model.base import Labels
from bot.model.memo import memoized
from bot.model.node_masks import union
from bot.model.nodes import CORDON, HOSTNAME, Node, Taint
from bot.model.nodetable import NodeTable
from bot.model.pods import Pod

Simulation = Callable[[Sequence[Change]], PodFit | None]

# How many of the scheduler's and controllers' possible choices are tried, where they can matter.
_FEWEST_ORDERS, _MOST_ORDERS = 4, 16
_MOST_REPLICAS = 2000
_PLACEMENTS = 160  # in all orders together, so that a big workload gets fewer


def simulation_for(context: WorkloadContext) -> Simulation:
    """A simulator for one search, which reuses the overlays that its plans share."""
    return partial(_left_stuck, context, cache(partial(_overlay_with_nodes, context)))


def _left_stuck(
    context: WorkloadContext, overlay_for: Callable[..., SnapshotOverlay], changes: Sequence[Change]
) -> PodFit | None:
    """A pod that the changes leave without a node, or None when they place them all."""
    if any(change.replicas is not None for change in changes):
        return None  # offered only where it removes exactly the pods that have no node
    edit = combined_edit(changes)
    max_unavailable = max((change.max_unavailable or 0 for change in changes), default=0) or None
    node_edits = tuple(edit for change in changes for edit in change.node_edits)
    target = revision.pod if (revision := changes[0].roll_back_to) else None
    models = tuple(model for change in changes for model in change.new_nodes)
    start = overlay_for(node_edits, models)
    for seed in range(_orders(context, changes)):
        overlay = start.copy()
        if left := Rollout(context, overlay, seed, edit, max_unavailable, target).play():
            return PodFit(context, left[0], overlay)
    return None


def _orders(context: WorkloadContext, changes: Sequence[Change]) -> int:
    specs = {pod.spec for pod in context.unscheduled}
    pods = max(len(context.pods), context.controller.desired if context.controller else 0)
    rolls = context.template_owner.kind in {"Deployment", "StatefulSet"}
    old_pods_run = bool(context.placed) or any(change.needs_admin for change in changes)
    edited = any(change.edit or change.roll_back_to for change in changes)
    replaces_pods = rolls and old_pods_run and (edited or is_mid_rollout(context))
    if pods > 1 and (replaces_pods or len(specs) > 1 or any(map(depends_on_node_choice, specs))):
        return max(_FEWEST_ORDERS, min(_MOST_ORDERS, _PLACEMENTS // pods))
    return 1


def _overlay_with_nodes(
    context: WorkloadContext, edits: tuple[NodeEdit, ...], models: tuple[Node, ...]
) -> SnapshotOverlay:
    """An overlay with nodes added or edited, and with the pods that would get there first."""
    snapshot, first = context.snapshot, context.unscheduled[0]
    overlay = context.overlay_for(first, _changed_nodes(snapshot.nodes, edits, models))
    for model, new in zip(models, overlay.nodes.nodes[len(snapshot.nodes) :], strict=True):
        overlay.modelled_on[new.name] = model.name
        for pod in snapshot.pods_on(model.name):
            if pod.owner and pod.owner.kind == "DaemonSet":
                overlay.add(replace(pod, name=f"{pod.name} on {new.name}", node_name=new.name))
    if edits:
        others = frozenset(edit for edit in edits if not edit.is_uncordon)
        ours = {pod.key for pod in context.unscheduled}
        competing = [
            pod
            for pod in _waiting_for_nodes(snapshot, others, frozenset(models))
            if pod.key not in ours and pod.key not in overlay.added
            if pod.spec.priority >= first.spec.priority
        ]
        place(competing, overlay)
    return overlay


@memoized
def _waiting_for_nodes(
    snapshot: Snapshot, edits: frozenset[NodeEdit], models: frozenset[Node]
) -> list[Pod]:
    """The waiting pods that may take the changed nodes, if every cordon were lifted too."""
    nodes = snapshot.nodes
    closed = nodes.cordoned | union(on for taint, on in nodes.taints.items() if taint.key == CORDON)
    opened = [*edits, *(NodeEdit(node.name) for node in nodes.members(closed))]
    overlay = SnapshotOverlay(snapshot, nodes=_changed_nodes(nodes, opened, models))
    changed = overlay.nodes.named(edit.name for edit in opened) | overlay.nodes.all & ~nodes.all
    waiting = (pod for pod in snapshot.unscheduled_pods() if not pod.spec.scheduling_gates)
    runs = (list(alike) for _, alike in groupby(waiting, lambda pod: (pod.spec, pod.labels)))
    return [
        pod
        for alike in runs
        if selected(alike[-1].spec, overlay.nodes) & changed
        if may_become_feasible(alike[-1], overlay)
        for pod in alike
    ]


def _changed_nodes(
    nodes: NodeTable, edits: Iterable[NodeEdit], models: Iterable[Node]
) -> NodeTable:
    edited: dict[str, Node] = {}
    for edit in edits:
        if node := edited.get(edit.name) or nodes.get(edit.name):
            edited[edit.name] = _edited(node, edit)
    copies = [_copy(model, f"new node {number}") for number, model in enumerate(models)]
    return nodes.changed([*edited.values(), *copies])


def _edited(node: Node, edit: NodeEdit) -> Node:
    if edit.set_label:
        labels = Labels(node.labels | dict([edit.set_label]))
        return replace(node, metadata=replace(node.metadata, labels=labels))
    gone = edit.remove_taint or Taint(CORDON, effect="NoSchedule")
    taints = tuple(
        taint for taint in node.spec.taints if (taint.key, taint.effect) != (gone.key, gone.effect)
    )
    closed = node.spec.unschedulable and not edit.is_uncordon
    return replace(node, spec=replace(node.spec, unschedulable=closed, taints=taints))


def _copy(model: Node, name: str) -> Node:
    labels = Labels(model.labels | {HOSTNAME: name})
    return replace(model, metadata=replace(model.metadata, name=name, labels=labels))


def is_too_large_to_simulate(context: WorkloadContext) -> bool:
    """Whether a simulation would have too many pods to place."""
    wanted = max(len(context.pods), context.controller.desired if context.controller else 0)
    in_turn = context.template_owner.kind != "Deployment" and is_mid_rollout(context)
    one_by_one = in_turn or not is_independent(context.unscheduled[0].spec)
    return wanted > (MAX_INTERDEPENDENT_PODS if one_by_one else _MOST_REPLICAS)
