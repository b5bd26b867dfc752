"""Tries changes on a scene."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from itertools import groupby

from msgspec.structs import replace

from bot.diagnosis.blockers.group import Survey
from bot.diagnosis.case import Case
from bot.diagnosis.fixes.change import Change
from bot.diagnosis.fixes.rollouts import Rollout
from bot.diagnosis.fixes.scaling import is_mid_rollout
from bot.fit import Scene
from bot.fit.placement import choice_matters, may_come_to_fit, place
from bot.model import Snapshot
from bot.model.base import Labels
from bot.model.masks import union
from bot.model.memo import remembered
from bot.model.nodes import CORDON, HOSTNAME, Node
from bot.model.nodetable import NodeTable
from bot.model.pods import Pod
from bot.model.podspec import PodSpec

Trial = Callable[[Sequence[Change]], Survey | None]

# How many of the scheduler's and controllers' possible choices are tried, where they can matter.
_FEWEST_ORDERS, _MOST_ORDERS = 4, 16
_PLACEMENTS = 160  # in all orders together, so that a big workload gets fewer


def combined_edit(changes: Sequence[Change]) -> Callable[[PodSpec], PodSpec] | None:
    edits = [change.edit for change in changes if change.edit]
    return (lambda spec: reduce(lambda so_far, edit: edit(so_far), edits, spec)) if edits else None


def trials(case: Case) -> Trial:
    """For one search, many of whose plans make the same changes to the nodes."""
    return partial(_left_stuck, case, cache(partial(_staged, case)))


def _left_stuck(
    case: Case, staged: Callable[..., Scene], changes: Sequence[Change]
) -> Survey | None:
    """A pod that the changes leave without a node, or None when they place them all."""
    if any(change.replicas is not None for change in changes):
        return None  # offered only where it removes exactly the pods that have no node
    edit = combined_edit(changes)
    max_unavailable = max((change.max_unavailable or 0 for change in changes), default=0) or None
    opened = tuple(name for change in changes for name in change.uncordon)
    models = tuple(model for change in changes for model in change.new_nodes)
    stage = staged(opened, models)
    for seed in range(_orders(case, changes)):
        scene = stage.copy()
        if left := Rollout(case, scene, seed, edit, max_unavailable).play():
            return Survey(case, left[0], scene)
    return None


def _orders(case: Case, changes: Sequence[Change]) -> int:
    specs = {pod.spec for pod in case.unscheduled}
    pods = max(len(case.pods), case.controller.desired if case.controller else 0)
    rolls = case.maker.kind in {"Deployment", "StatefulSet"}
    old_pods_run = bool(case.placed) or any(change.needs_admin for change in changes)
    edited = any(change.edit for change in changes)
    replaces_pods = rolls and old_pods_run and (edited or is_mid_rollout(case))
    if pods > 1 and (replaces_pods or len(specs) > 1 or any(map(choice_matters, specs))):
        return max(_FEWEST_ORDERS, min(_MOST_ORDERS, _PLACEMENTS // pods))
    return 1


def _staged(case: Case, opened: tuple[str, ...], models: tuple[Node, ...]) -> Scene:
    """New room is not ours alone: DaemonSets follow a new node, and others await a cordoned one."""
    snapshot, first = case.snapshot, case.unscheduled[0]
    scene = case.scene_for(first, _changed_nodes(snapshot.nodes, opened, models))
    for model, new in zip(models, scene.nodes.nodes[len(snapshot.nodes) :], strict=True):
        scene.modelled_on[new.name] = model.name
        for pod in snapshot.pods_on(model.name):
            if pod.owner and pod.owner.kind == "DaemonSet":
                scene.add(replace(pod, name=f"{pod.name} on {new.name}", node_name=new.name))
    if opened:
        ours = {pod.key for pod in case.unscheduled}
        rivals = [
            pod
            for pod in _hopefuls(snapshot, frozenset(models))
            if pod.key not in ours and pod.key not in scene.added
            if pod.spec.priority >= first.spec.priority
        ]
        place(rivals, scene)
    return scene


@remembered
def _hopefuls(snapshot: Snapshot, models: frozenset[Node]) -> list[Pod]:
    """Of all the pods that wait, the few that may fit were every cordon lifted."""
    nodes = snapshot.nodes
    closed = nodes.cordoned | union(on for taint, on in nodes.taints.items() if taint.key == CORDON)
    opened = (node.name for node in nodes.members(closed))
    scene = Scene(snapshot, nodes=_changed_nodes(nodes, opened, models))
    waiting = (pod for pod in snapshot.unscheduled_pods() if not pod.spec.scheduling_gates)
    runs = (list(alike) for _, alike in groupby(waiting, lambda pod: (pod.spec, pod.labels)))
    return [pod for alike in runs if may_come_to_fit(alike[-1], scene) for pod in alike]


def _changed_nodes(nodes: NodeTable, opened: Iterable[str], models: Iterable[Node]) -> NodeTable:
    copies = [_copy(model, f"new node {number}") for number, model in enumerate(models)]
    return nodes.changed([_uncordoned(each) for each in map(nodes.get, opened) if each] + copies)


def _uncordoned(node: Node) -> Node:
    taints = tuple(taint for taint in node.spec.taints if taint.key != CORDON)
    return replace(node, spec=replace(node.spec, unschedulable=False, taints=taints))


def _copy(model: Node, name: str) -> Node:
    labels = Labels(model.labels | {HOSTNAME: name})
    return replace(model, metadata=replace(model.metadata, name=name, labels=labels))
