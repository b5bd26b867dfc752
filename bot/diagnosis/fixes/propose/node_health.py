"""Fixes for cordoned and unhealthy nodes."""

from collections.abc import Iterator

from bot.diagnosis.advice import Advice
from bot.diagnosis.causes.node_health import (
    CordonedNode,
    UnhealthyNode,
    is_long_standing,
    repair_node,
)
from bot.diagnosis.fixes.candidate import Candidate, Change, NodeEdit, Rank
from bot.diagnosis.issue import FixKind
from bot.diagnosis.text import counted, listed, node, say
from bot.model.nodes import CORDON


def repair(cause: UnhealthyNode) -> Iterator[Advice]:
    yield repair_node(cause.snapshot, cause.pod, cause.group.first.name, cause.blocker.taint.key)


def uncordon(cause: CordonedNode) -> Iterator[Candidate]:
    names = [host.name for host in cause.group.members]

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
    rank = Rank.OLD_CORDON if is_old else Rank.RESTORE_NODE
    yield Candidate(FixKind.UNCORDON, rank, names[0], step, len(names))
