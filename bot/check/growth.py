"""Whether an autoscaler has room for the nodes that pods would need, counted over all of them."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import structs

from bot.check.forecast import Outlook
from bot.diagnosis.causes.autoscalers.possible_groups import selected_groups
from bot.diagnosis.fixes.propose.room import room_for
from bot.diagnosis.pod_fit import PodFit
from bot.diagnosis.text import Text, name, say
from bot.model.pods import is_node_bound
from bot.simulate.controllers import Rollout
from bot.simulate.growth import growth_for
from bot.simulate.node_groups import scaling_groups
from bot.simulate.templates import NodeTemplate, templates_for

_NEEDS_NODE = "It needs a new node, which the pool {} may make."
_CONTESTED = (
    "It needs a new node. The pool {} has room to grow for it, but not also for the pods that are "
    "Pending already."
)
_UNKNOWN_NODES = (
    "It needs a new node. The group {} may make one, but is at zero, so nothing shows whether its "
    "nodes would suit."
)


class NewNode(NamedTuple):
    pool: str
    outlook: Outlook
    explanation: Text


class Autoscalers:
    def __init__(self) -> None:
        self._pods: list[Rollout] = []

    def node_for(self, pod_fit: PodFit, pods: int) -> NewNode | None:
        """Finds a pool with room for this many such pods, and sets that room aside."""
        snapshot, pod = pod_fit.overlay.snapshot, pod_fit.pod
        own = Rollout(None, [structs.replace(pod, name=f"{pod.name}-{n}") for n in range(pods)])
        for pool in dict.fromkeys(
            one.pool
            for one in templates_for(pod_fit, scaling_groups(snapshot))
            if _is_automatic(one)
        ):
            if self._is_within_limits(pod_fit, own, pool, ()):
                is_free = self._is_within_limits(pod_fit, own, pool, _pending_before(pod_fit))
                self._pods.append(own)
                outlook, words = (
                    (Outlook.NEEDS_NODE, _NEEDS_NODE) if is_free else (Outlook.MAY, _CONTESTED)
                )
                return NewNode(pool, outlook, say(words, name(pool)))
        if is_node_bound(pod) or not pod_fit.can_use_new_node:
            return None
        empty = [one for one in scaling_groups(snapshot) if one.may_grow and not one.status.size]
        if named := [one.name for one in selected_groups(pod_fit) if one in empty]:
            return NewNode(named[0], Outlook.NEEDS_NODE, say(_NEEDS_NODE, name(named[0])))
        return (
            NewNode(empty[0].name, Outlook.MAY, say(_UNKNOWN_NODES, name(empty[0].name)))
            if empty
            else None
        )

    def _is_within_limits(
        self, pod_fit: PodFit, own: Rollout, pool: str, others: Sequence[Rollout]
    ) -> bool:
        """Whether the pool may make the nodes for these pods, and for the others that suit it."""
        snapshot, rollouts = pod_fit.overlay.snapshot, [own, *self._pods, *others]
        growth = growth_for(
            pod_fit.overlay, rollouts, scaling_groups(snapshot), (), lambda one: one.pool == pool
        )
        return 0 not in growth.stalls and not room_for(snapshot, growth.nodes)


def _is_automatic(template: NodeTemplate) -> bool:
    return bool(template.node_pool or template.group) and not template.is_moved


def _pending_before(pod_fit: PodFit) -> list[Rollout]:
    pods = pod_fit.context.snapshot.unscheduled_pods()
    waiting = (pod for pod in pods if pod.refusal and not pod.spec.scheduling_gates)
    return [Rollout(None, waiting=[*alike]) for _, alike in groupby(waiting, lambda pod: pod.spec)]
