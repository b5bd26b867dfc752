"""The PodDisruptionBudgets that would stall a drain."""

from collections.abc import Iterator
from typing import NamedTuple

from bot.diagnosis.text import Text, counted, name, say
from bot.model import Snapshot
from bot.model.base import Key
from bot.model.pods import Pod
from bot.model.policies import PodDisruptionBudget


class StallingBudget(NamedTuple):
    namespace: str
    name: str
    is_certain: bool  # If not, it depends on the order of the evictions.
    explanation: Text


def stalling_budgets(
    snapshot: Snapshot, evicted: list[Pod], unplaced: list[set[Key]]
) -> Iterator[StallingBudget]:
    """`unplaced` holds, for each order of events, the pods whose replacements find no node."""
    by_namespace: dict[str, list[Pod]] = {}
    for pod in evicted:
        if not pod.pending:  # A Pending pod is evicted whatever its budget says.
            by_namespace.setdefault(pod.namespace, []).append(pod)
    for namespace, pods in sorted(by_namespace.items()):
        budgets = snapshot.all(PodDisruptionBudget, namespace)
        covered = {budget: [pod for pod in pods if budget.covers(pod.labels)] for budget in budgets}
        seen: dict[Key, str] = {}
        for budget, own in covered.items():
            if twin := next((seen[pod.key] for pod in own if pod.key in seen), None):
                text = say(
                    "It covers the same pods as {}, and such pods cannot be evicted.", name(twin)
                )
                yield StallingBudget(*budget.key, True, text)
            elif own and (stall := _stall(snapshot, budget, own, unplaced)):
                yield StallingBudget(*budget.key, *stall)
            seen |= dict.fromkeys((pod.key for pod in own), budget.name)


def _stall(
    snapshot: Snapshot, budget: PodDisruptionBudget, leaving: list[Pod], unplaced: list[set[Key]]
) -> tuple[bool, Text] | None:
    pods = [
        p for p in snapshot.pods_in(budget.namespace) if not p.deleted and budget.covers(p.labels)
    ]
    spare, ready = (
        budget.spare(sum(p.ready for p in pods), len(pods)),
        [p for p in leaving if p.ready],
    )
    if spare <= 0:
        is_stalled = ready or (
            spare < 0 and budget.spec.unhealthy_pod_eviction_policy != "AlwaysAllow"
        )
        text = say(
            "It allows no disruption now, and covers {} there.", counted(len(leaving), "pod")
        )
        return (True, text) if is_stalled else None
    # Each pod that does not come back uses up one disruption for good.
    lost = [sum(pod.key in keys or not pod.owner for pod in ready) for keys in unplaced]
    if len(ready) <= spare or max(lost) < spare:
        return None
    text = say(
        "It allows {} at a time, and {} of its {} there would not come back.",
        counted(spare, "disruption"),
        max(lost),
        counted(len(ready), "pod"),
    )
    return min(lost) > spare, text
