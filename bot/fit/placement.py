"""Schedules pods in a scene, as the scheduler would."""

from collections.abc import Iterator
from itertools import groupby
from random import Random

from bot.fit import volume_binding
from bot.fit.filters import sure_nodes
from bot.fit.inter_pod_affinity import NoCompanion
from bot.fit.pod_topology_spread import Skewed
from bot.fit.scene import Scene
from bot.model.masks import Mask, nth, union
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.podspec import PodSpec, host_ports_of

# Pods that bear on each other are placed one by one, at a cost that grows with the square.
MOST_ONE_BY_ONE = 300

# The seeds that choose nodes by a rule. Any other chooses at random.
_FIRST, _LAST, _ROOMIEST, _TIGHTEST = range(4)


def place(pods: list[Pod], scene: Scene, seed: int = 0) -> list[Pod]:
    """Adds to the scene the pods that fit, and returns the others.

    We do not model scores, so the seed stands for the scheduler's choice among fitting nodes.
    """
    while pods:
        left: list[Pod] = []
        for _, alike in groupby(pods, lambda pod: (pod.spec, pod.labels)):
            left += _place_alike(list(alike), scene, seed)
        # A pod that was placed can let in one that was refused before it.
        if len(left) == len(pods) or all(is_independent(pod.spec) for pod in left):
            return left
        pods = left
    return []


def may_come_to_fit(pod: Pod, scene: Scene) -> bool:
    """Whether it fits, or may once others are placed. Most blockers only grow with each pod."""
    return bool(sure_nodes(pod, scene, despite=(Skewed, NoCompanion)))


def is_independent(spec: PodSpec) -> bool:
    """Whether replicas compete for nothing but room."""
    return not (_rules(spec) or host_ports_of(spec) or spec.volumes)


def choice_matters(spec: PodSpec) -> bool:
    """Whether how many replicas fit can depend on where the first ones go."""
    return _rules(spec) > 1 or bool(spec.affinity.pod_affinity.required or spec.volumes)


def _rules(spec: PodSpec) -> int:
    affinity = spec.affinity
    terms = affinity.pod_affinity.required + affinity.pod_anti_affinity.required
    return len(terms) + sum(each.is_hard for each in spec.topology_spread_constraints)


def _place_alike(pods: list[Pod], scene: Scene, seed: int) -> list[Pod]:
    while pods and (open_nodes := sure_nodes(pods[-1], scene)):
        choices = _choices(pods[-1], open_nodes, scene, seed)
        if is_independent(pods[-1].spec):
            for node in choices:
                most = len(pods) if seed in {_FIRST, _LAST, _TIGHTEST} else 1
                for _ in range(min(most, _room_for(pods[-1], node, scene))):
                    scene.add(pods.pop().bound_to(node.name))
                if not pods:
                    break
        else:
            node = next(choices)
            volume_binding.reserve(pods[-1], node, scene)
            scene.add(pods.pop().bound_to(node.name))
    return pods


def _choices(pod: Pod, open_nodes: Mask, scene: Scene, seed: int) -> Iterator[Node]:
    """One at a time, since the first is often the only one wanted."""
    if seed == _FIRST:
        yield from scene.nodes.members(open_nodes)
        return
    random = Random(seed + len(scene.added) * 1000)
    while open_nodes:
        tier = _tier(pod, open_nodes, scene, seed)
        open_nodes &= ~tier
        while tier:
            chosen = nth(tier, random.randrange(tier.bit_count()) if seed > _TIGHTEST else 0)
            tier &= ~chosen
            yield scene.nodes.first(chosen)


def _tier(pod: Pod, among: Mask, scene: Scene, seed: int) -> Mask:
    """The nodes that come first under the seed's rule, all equally."""

    def with_room_for(replicas: int) -> Mask:
        short = (scene.lacking(each, amount * replicas) for each, amount in pod.requests.items())
        return among & ~union(short)

    if seed not in {_ROOMIEST, _TIGHTEST}:
        return among
    # From any node, move to one with more room (or less) for as long as there is one.
    better = among
    while better:
        room = _room_for(pod, scene.nodes.first(better), scene)
        better = with_room_for(room + 1) if seed == _ROOMIEST else among & ~with_room_for(room)
    return with_room_for(room) & ~with_room_for(room + 1)


def _room_for(pod: Pod, node: Node, scene: Scene) -> int:
    return min(scene.free(node, resource) // amount for resource, amount in pod.requests.items())
