"""Nodes that are cordoned, sick or lost."""

from collections.abc import Iterator
from datetime import datetime

from bot.diagnosis.blockers.reading import Reading
from bot.diagnosis.case import Case
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.issue import Cause, Fix, FixKind, Owner, Root
from bot.diagnosis.phrases import advice, command, label
from bot.diagnosis.taint_kinds import node_state
from bot.diagnosis.text import Text, counted, listed, node, say, taint
from bot.fit.node_unschedulable import Cordoned
from bot.fit.taint_toleration import Unhealthy
from bot.model import Snapshot
from bot.model.base import find_condition
from bot.model.memo import remembered
from bot.model.nodes import CORDON, LIFECYCLE_PREFIX, NOT_READY, UNREACHABLE, ZONE, Node

# For each lifecycle taint, the condition behind it and where to look.
_TROUBLES = {
    "not-ready": ("Ready", "check its kubelet, container runtime and network plugin"),
    "unreachable": ("Ready", "check whether it is on, and can reach the API server"),
    "memory-pressure": ("MemoryPressure", "find the pods that use more memory than they request"),
    "disk-pressure": ("DiskPressure", "free its disk of old images, logs and scratch files"),
    "pid-pressure": ("PIDPressure", "find the pod that leaks processes"),
    "network-unavailable": ("NetworkUnavailable", "check its network plugin and routes"),
}
_UNKNOWN_TROUBLE = ("", "see its conditions and events")


def loss_of(host: Node) -> str | None:
    """The taint key of a node that is down."""
    ready = find_condition(host.status.conditions, "Ready")
    by_condition = {"Unknown": UNREACHABLE, "False": NOT_READY}.get(ready.status if ready else "")
    keys = (each.key for each in host.spec.taints if each.key in {UNREACHABLE, NOT_READY})
    return by_condition or next(keys, None)


def trouble_of(case: Case, host: Node, key: str) -> Text:
    """As in "unreachable (`node.kubernetes.io/unreachable`, for 5 min)"."""
    since = _since(host, key)
    lasting = f", for {case.age(since)}" if since else ""
    return say("{} ({}{})", node_state(key), taint(key), lasting)


def look_into(snapshot: Snapshot, host: str, key: str) -> Fix:
    _, where = _TROUBLES.get(key.removeprefix(LIFECYCLE_PREFIX), _UNKNOWN_TROUBLE)
    return advice(
        say("Mend {}: {}.", node(host), where),
        Owner.ADMIN,
        command(snapshot, "kubectl", "describe", "node", host),
    )


@remembered
def lost_nodes(snapshot: Snapshot) -> Root:
    nodes = snapshot.nodes
    lost = [each.name for each in nodes.nodes if loss_of(each)]
    mask = nodes.named(lost)
    for zone, members in nodes.domains(ZONE).items():
        if members == mask and len(lost) > 1:
            return Root("lost-nodes", say("Every node in {} is down.", label(ZONE, zone)))
    verb = "is" if len(lost) == 1 else "are"
    return Root("lost-nodes", say("{} {} down.", listed([*map(node, lost)]), verb))


class Sick(Reading[Unhealthy]):
    cause = Cause.NODE_TROUBLE

    @property
    def distance(self) -> float:
        return 1.5

    def predicate(self) -> Text:
        key = self.blocker.taint.key
        # Of several nodes, the time is that of the one that fell ill last.
        dated = [each for each in self.group.members if _since(each, key)] or [self.group.first]
        latest = max(dated, key=lambda each: _since(each, key) or self.case.now)
        return say("{} {}", self.group.agree("is", "are"), trouble_of(self.case, latest, key))

    def advice(self) -> Iterator[Fix]:
        yield look_into(self.snapshot, self.group.first.name, self.blocker.taint.key)

    def root(self) -> Root | None:
        lost = self.blocker.taint.key in {UNREACHABLE, NOT_READY}
        return lost_nodes(self.snapshot) if lost else None


class Closed(Reading[Cordoned]):
    cause = Cause.NODE_TROUBLE

    @property
    def distance(self) -> float:
        return 1.5

    def predicate(self) -> Text:
        since = _since(self.group.first, CORDON) if self.group.size == 1 else None
        lasting = f", for {self.case.age(since)}" if since else ""
        are = self.group.agree("is", "are")
        return say("{} cordoned, so closed to new pods ({}{})", are, taint(CORDON), lasting)

    def remedies(self) -> Iterator[Remedy]:
        names = [each.name for each in self.group.members]

        def step(index: int) -> Change:
            chosen = tuple(names[: index + 1])
            which = listed([*map(node, chosen)]) if index < 3 else counted(len(chosen), "node")
            risk = say("A cordon may be someone's drain or upgrade: ask before you lift it.")
            return Change(say("uncordon {}", which), risk, uncordon=chosen)

        yield Remedy(FixKind.UNCORDON, Rank.UNBLOCK, names[0], step, len(names))

    def root(self) -> Root:
        group = self.group
        headline = say(
            "{} {} cordoned.",
            listed([node(each.name) for each in group.members]),
            group.agree("is", "are"),
        )
        return Root(f"cordoned:{group.first.name}:{group.size}", headline)


def _since(host: Node, key: str) -> datetime | None:
    type_, _ = _TROUBLES.get(key.removeprefix(LIFECYCLE_PREFIX), _UNKNOWN_TROUBLE)
    condition = find_condition(host.status.conditions, type_)
    healthy = "True" if type_ == "Ready" else "False"
    if condition and condition.status != healthy and condition.last_transition_time:
        return condition.last_transition_time
    added = (each.time_added for each in host.spec.taints if each.key == key and each.time_added)
    return min(added, default=None)
