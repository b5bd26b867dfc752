"""Simulates scheduling: binds pods to feasible nodes in a snapshot overlay."""

from collections.abc import Iterator
from itertools import groupby
from random import Random

from bot.fit import dynamic_resources, volume_binding
from bot.fit.filters import feasible_nodes
from bot.fit.overlay import SnapshotOverlay
from bot.model.node_masks import Mask, nth, union
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.podspec import PodSpec, host_ports_of

# Pods that constrain each other are placed one by one, at a cost that grows with the square.
MAX_INTERDEPENDENT_PODS = 300

# The orders that choose nodes by a rule. Of the later ones, every third is like the default
# scheduler's, and the rest choose at random.
EMPTIEST, _LEAST_FREE, FIRST, _LAST, _MOST_FREE = range(5)
_MOST_SCORED = 6  # The real scheduler too scores only a sample of a large cluster.


def place(
    pods: list[Pod], overlay: SnapshotOverlay, order: int = FIRST, closed: Mask = 0
) -> list[Pod]:
    """Adds to the overlay the pods that fit, and returns the others.

    We do not model scores, so the order stands for the scheduler's choice among fitting nodes.
    """
    while pods:
        left: list[Pod] = []
        for _, alike in groupby(pods, lambda pod: (pod.spec, pod.labels)):
            left += _place_replicas(list(alike), overlay, order, closed)
        # A pod that was placed can let in one that was refused before it.
        if len(left) == len(pods) or all(is_independent(pod.spec) for pod in left):
            return left
        pods = left
    return []


def is_independent(spec: PodSpec) -> bool:
    """Whether replicas affect each other only through their resource requests."""
    return not (_rules(spec) or host_ports_of(spec) or spec.volumes or spec.resource_claims)


def depends_on_node_choice(spec: PodSpec) -> bool:
    """Whether how many replicas fit can depend on where the first ones go."""
    claims = spec.volumes or spec.resource_claims
    return _rules(spec) > 1 or bool(spec.affinity.pod_affinity.required or claims)


def _rules(spec: PodSpec) -> int:
    affinity = spec.affinity
    terms = affinity.pod_affinity.required + affinity.pod_anti_affinity.required
    return len(terms) + sum(constraint.is_hard for constraint in spec.topology_spread_constraints)


def _place_replicas(
    pods: list[Pod], overlay: SnapshotOverlay, order: int, closed: Mask
) -> list[Pod]:
    while pods and (open_nodes := feasible_nodes(pods[-1], overlay) & ~closed):
        choices = _choices(pods[-1], open_nodes, overlay, order)
        uses_devices = dynamic_resources.uses_devices(pods[-1], overlay.snapshot)
        if is_independent(pods[-1].spec) and not uses_devices:
            for node in choices:
                most = len(pods) if order in {FIRST, _LAST, _LEAST_FREE} else 1
                for _ in range(min(most, _replicas_fitting(pods[-1], node, overlay))):
                    overlay.add(pods.pop().bound_to(node.name))
                if not pods:
                    break
        else:
            node = next(choices)
            bind(pods.pop(), node, overlay)
    return pods


def bind(pod: Pod, node: Node, overlay: SnapshotOverlay) -> None:
    """Adds a pod to a node on which it fits, with its volumes and devices."""
    volume_binding.reserve(pod, node, overlay)
    if dynamic_resources.uses_devices(pod, overlay.snapshot):
        dynamic_resources.reserve(pod, node, overlay)
    overlay.add(pod.bound_to(node.name))


def _choices(pod: Pod, open_nodes: Mask, overlay: SnapshotOverlay, order: int) -> Iterator[Node]:
    """Yields feasible nodes in the order's order, lazily, since one is often enough."""
    if order == FIRST:
        yield from overlay.nodes.members(open_nodes)
        return
    random = Random(order + len(overlay.added) * 1000)
    if order == EMPTIEST or (order > _MOST_FREE and order % 3 == 0):
        yield _emptiest(pod, open_nodes, overlay, random)
        return
    while open_nodes:
        tier = _best_nodes(pod, open_nodes, overlay, order)
        open_nodes &= ~tier
        while tier:
            chosen = nth(tier, random.randrange(tier.bit_count()) if order > _MOST_FREE else 0)
            tier &= ~chosen
            yield overlay.nodes.first(chosen)


def _emptiest(pod: Pod, among: Mask, overlay: SnapshotOverlay, random: Random) -> Node:
    def emptiness(node: Node) -> float:
        return sum(
            (overlay.free(node, key) - pod.requests.get(key, 0)) / size
            for key in ("cpu", "memory")
            if (size := node.allocatable.get(key))
        )

    picks = random.sample(range(among.bit_count()), min(among.bit_count(), _MOST_SCORED))
    return max((overlay.nodes.first(nth(among, pick)) for pick in picks), key=emptiness)


def _best_nodes(pod: Pod, among: Mask, overlay: SnapshotOverlay, order: int) -> Mask:
    """Returns the nodes that tie for first place under the order's rule."""

    def with_room_for(replicas: int) -> Mask:
        short = (overlay.lacking(name, amount * replicas) for name, amount in pod.requests.items())
        return among & ~union(short)

    if order not in {_MOST_FREE, _LEAST_FREE} or with_room_for(1) != among:
        return among  # A resource that a DeviceClass provides is not among a node's own.
    # From any node, move to one with more room (or less) for as long as there is one.
    better = among
    while better:
        room = _replicas_fitting(pod, overlay.nodes.first(better), overlay)
        better = with_room_for(room + 1) if order == _MOST_FREE else among & ~with_room_for(room)
    return with_room_for(room) & ~with_room_for(room + 1)


def _replicas_fitting(pod: Pod, node: Node, overlay: SnapshotOverlay) -> int:
    return min(overlay.free(node, resource) // amount for resource, amount in pod.requests.items())
