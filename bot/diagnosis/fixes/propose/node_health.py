"""Fixes for cordoned and unhealthy nodes."""

import re
from collections.abc import Iterator
from datetime import timedelta

from bot.diagnosis.advice import Advice
from bot.diagnosis.autoscaling.node_groups import CLOUD_GROUP_LABELS
from bot.diagnosis.causes.node_health import (
    CordonedNode,
    UnhealthyNode,
    cordon_reason,
    is_left_behind,
    is_long_standing,
    repair_node,
)
from bot.diagnosis.fixes.candidate import Candidate, Change, NodeEdit, Rank
from bot.diagnosis.fixes.propose.node_selectors import select_successor
from bot.diagnosis.issue import FixKind
from bot.diagnosis.pod_fit import PLATFORM_LABELS
from bot.diagnosis.text import counted, listed, node, say
from bot.model.base import EPOCH
from bot.model.node_masks import Mask
from bot.model.nodes import CORDON, SPOT_LABELS

_GENERATIONS = {"v", "blue", "green", "old", "new"}
_MACHINE_LABELS = (*PLATFORM_LABELS, *SPOT_LABELS)


def repair(cause: UnhealthyNode) -> Iterator[Advice]:
    yield repair_node(cause.snapshot, cause.pod, cause.group.first.name, cause.blocker.taint.key)


def uncordon(cause: CordonedNode) -> Iterator[Candidate]:
    hosts = [host for host in cause.group.members if not cordon_reason(cause.context, host)]
    left = [host for host in hosts if is_left_behind(cause.context, host)]
    names = [host.name for host in left or hosts]

    def step(index: int) -> Change:
        chosen = names[: index + 1]
        which = listed([*map(node, chosen)]) if index < 3 else counted(len(chosen), "node")
        return Change(
            say("uncordon {}, if no one is working on {}", which, "them" if index else "it"),
            say("A cordon may be someone's drain or upgrade: ask before you lift it."),
            node_edits=tuple(map(NodeEdit, chosen)),
        )

    is_old = cause.group.mask != cause.pod_fit.intended and is_long_standing(
        cause.context, cause.group.first, CORDON
    )
    moves = [select_successor(*one) for one in _successors(cause)]
    yield from moves
    if names:
        rank = Rank.OLD_CORDON if is_old or moves else Rank.RESTORE_NODE
        rank = rank if left else Rank.OTHERS_CORDON
        yield Candidate(FixKind.UNCORDON, rank, names[0], step, len(names))


def _successors(cause: CordonedNode) -> Iterator[tuple[str, str, str]]:
    """A wholly cordoned node group that the pod selects, and its like, made in the day before."""
    nodes, selector = cause.pod_fit.nodes, cause.pod.spec.node_selector
    recently = cause.pod.created - timedelta(days=1)

    def is_new(members: Mask) -> bool:
        made = (host.metadata.creation_timestamp or EPOCH for host in nodes.members(members))
        return min(made) > recently

    def machines(members: Mask) -> list[tuple[str, ...]]:
        return [nodes.domains_among(key, members) for key in _MACHINE_LABELS]

    for key in filter(selector.__contains__, CLOUD_GROUP_LABELS):
        groups, old = nodes.domains(key), selector[key]
        if old not in groups or groups[old] & ~nodes.cordoned or is_new(groups[old]):
            continue
        for new, members in sorted(groups.items()):
            is_alike = _stem(new) == _stem(old) and machines(members) == machines(groups[old])
            if is_alike and is_new(members):
                yield key, old, new


def _stem(group_name: str) -> list[str]:
    """The words of a name, without those that tell its generations apart."""
    return [word for word in re.findall("[a-z]+", group_name.lower()) if word not in _GENERATIONS]
