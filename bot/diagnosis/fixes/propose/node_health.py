"""Fixes for cordoned and unhealthy nodes."""

from collections.abc import Iterator

from bot.diagnosis.advice import Advice
from bot.diagnosis.causes.node_health import (
    CordonedNode,
    UnhealthyNode,
    cordon_reason,
    is_left_behind,
    is_long_standing,
    repair_node,
)
from bot.diagnosis.fixes.candidate import Candidate, Change, Rank, node_edit
from bot.diagnosis.fixes.propose.node_selectors import select_successor
from bot.diagnosis.issue import FixKind
from bot.diagnosis.text import counted, listed, node, say
from bot.model.nodes import CORDON
from bot.simulate.pools import replacements, retired_nodes


def repair(cause: UnhealthyNode) -> Iterator[Advice]:
    yield repair_node(cause.snapshot, cause.pod, cause.group.first.name, cause.blocker.taint.key)


def uncordon(cause: CordonedNode) -> Iterator[Candidate]:
    nodes, selector = cause.pod_fit.nodes, cause.pod.spec.node_selector
    for key, old, new in replacements(cause.snapshot):
        if selector.get(key) == old:
            yield select_successor(key, old, new)
    members = nodes.members(cause.group.mask & ~retired_nodes(cause.snapshot))
    hosts = [host for host in members if not cordon_reason(cause.context, host)]
    left = [host for host in hosts if is_left_behind(cause.context, host)]
    names = [host.name for host in left or hosts]

    def step(index: int) -> Change:
        chosen = names[: index + 1]
        which = listed([*map(node, chosen)]) if index < 3 else counted(len(chosen), "node")
        return Change(
            say("uncordon {}, if no one is working on {}", which, "them" if index else "it"),
            say("A cordon may be someone's drain or upgrade: ask before you lift it."),
            edits=tuple(map(node_edit, (left or hosts)[: index + 1])),
        )

    is_old = cause.group.mask != cause.pod_fit.intended and is_long_standing(
        cause.context, cause.group.first, CORDON
    )
    if names:
        rank = Rank.OLD_CORDON if is_old else Rank.RESTORE_NODE
        rank = rank if left else Rank.OTHERS_CORDON
        yield Candidate(FixKind.UNCORDON, rank, names[0], step, len(names))
