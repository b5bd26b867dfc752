"""Fixes for cordoned and unhealthy nodes."""

from collections.abc import Iterator
from datetime import timedelta

from bot.diagnosis.advice import Advice
from bot.diagnosis.autoscaling.node_groups import CLOUD_GROUP_LABELS
from bot.diagnosis.causes.node_health import (
    CordonedNode,
    UnhealthyNode,
    is_long_standing,
    is_rebooting,
    problems_of,
    repair_node,
)
from bot.diagnosis.fixes.candidate import Candidate, Change, NodeEdit, Rank
from bot.diagnosis.fixes.propose.node_selectors import select_successor
from bot.diagnosis.issue import FixKind
from bot.diagnosis.text import counted, listed, node, say
from bot.model.base import EPOCH
from bot.model.nodes import CORDON


def repair(cause: UnhealthyNode) -> Iterator[Advice]:
    yield repair_node(cause.snapshot, cause.pod, cause.group.first.name, cause.blocker.taint.key)


def uncordon(cause: CordonedNode) -> Iterator[Candidate]:
    members = cause.group.members
    names = [host.name for host in members if not (problems_of(host) or is_rebooting(host))]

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
        yield Candidate(FixKind.UNCORDON, rank, names[0], step, len(names))


def _successors(cause: CordonedNode) -> Iterator[tuple[str, str, str]]:
    """A wholly cordoned node group that the pod selects, and one made in the day before."""
    nodes, selector = cause.pod_fit.nodes, cause.pod.spec.node_selector
    recently = cause.pod.created - timedelta(days=1)
    for key in filter(selector.__contains__, CLOUD_GROUP_LABELS):
        groups = nodes.domains(key)
        new = {
            value
            for value, members in groups.items()
            if all(
                (host.metadata.creation_timestamp or EPOCH) > recently
                for host in nodes.members(members)
            )
        }
        if selector[key] not in new and not groups.get(selector[key], 0) & ~nodes.cordoned:
            yield from ((key, selector[key], value) for value in sorted(new))
