"""Fixes that change how many pods or nodes there are."""

from collections.abc import Iterator

from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Candidate, Change, Rank
from bot.diagnosis.issue import FixKind
from bot.diagnosis.pod_fit import NodeGroup
from bot.diagnosis.revisions import current_pod, of_another_revision
from bot.diagnosis.text import counted, node, say
from bot.model.nodes import HOSTNAME
from bot.model.workloads import HorizontalPodAutoscaler


def add_nodes(group: NodeGroup) -> Iterator[Candidate]:
    pod_fit = group.pod_fit
    context = pod_fit.context
    nodes = context.snapshot.nodes
    existing = group.mask & nodes.all
    if context.template_owner.kind == "DaemonSet" or not existing:
        return
    for resource in sorted(pod_fit.pod.requests, key=lambda key: key == "pods"):
        sizes = nodes.by_size(resource)
        existing &= ~sizes.below(pod_fit.pod.requests[resource])
    if not existing:
        return
    model = nodes.largest(existing, "memory")

    def step(index: int) -> Change:
        return Change(
            say("add {} like {}", counted(index + 1, "node"), node(model.name)),
            say("Nodes cost money, and other waiting pods may take the room first."),
            new_nodes=(model,) * (index + 1),
        )

    most = max(len(context.unscheduled), context.controller.desired if context.controller else 0)
    # Pods that must be spread may need nodes in several zones, each a candidate of its own.
    spec = pod_fit.pod.spec
    keys = {rule.topology_key for rule in spec.topology_spread_constraints if rule.is_hard}
    domain = " ".join(model.labels.get(key, "") for key in sorted(keys - {HOSTNAME}))
    yield Candidate(FixKind.ADD_NODES, Rank.MORE_ROOM, domain, step, most)


def fewer_replicas(context: WorkloadContext) -> Iterator[Candidate]:
    controller, kept = context.controller, len(context.placed)
    if not controller or controller.spec.replicas is None or not 0 < kept < controller.desired:
        return
    unread = (
        "HorizontalPodAutoscaler" not in context.snapshot.known and not context.snapshot.taken_at
    )
    autoscaled = unread or any(
        (hpa.spec.scale_target_ref.kind, hpa.spec.scale_target_ref.name) in context.owner_chain
        for hpa in context.snapshot.all(HorizontalPodAutoscaler, context.namespace)
    )
    current = current_pod(context)
    mid_rollout = any(
        of_another_revision(pod, current) for pod in context.placed + context.unscheduled
    )
    # A StatefulSet gives up its highest ordinals, whether they are the stuck ones or not.
    wrong_ones_go = controller.kind == "StatefulSet" and {pod.name for pod in context.placed} != {
        f"{controller.name}-{ordinal}" for ordinal in range(kept)
    }
    deletes_claims = (
        controller.spec.persistent_volume_claim_retention_policy.when_scaled == "Delete"
    )
    if not (autoscaled or mid_rollout or wrong_ones_go or deletes_claims):
        stateful = controller.kind == "StatefulSet"
        quorum = (
            " A database may lose its quorum, or the data of those members." if stateful else ""
        )
        change = Change(
            say("run {} in place of {}", counted(kept, "replica"), controller.desired),
            say("That gives up the capacity that the stuck pods were meant to add.{}", quorum),
            replicas=kept,
        )
        rank = Rank.FEWER_MEMBERS if quorum else Rank.FEWER_REPLICAS
        yield Candidate.single(FixKind.FEWER_REPLICAS, rank, "", change)
