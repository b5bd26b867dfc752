"""Remedies that leave the pod as it is, and change how many pods or nodes there are."""

from collections.abc import Iterator

from bot.diagnosis.blockers.group import Group
from bot.diagnosis.case import Case
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.fixes.replicas import current_pod, of_another_revision
from bot.diagnosis.fixes.rollouts import rolling_budget
from bot.diagnosis.issue import FixKind
from bot.diagnosis.text import counted, name, node, say
from bot.model.memo import remembered
from bot.model.workloads import Deployment, HorizontalPodAutoscaler


def add_nodes(group: Group) -> Iterator[Remedy]:
    survey = group.survey
    case = survey.case
    nodes = case.snapshot.nodes
    existing = group.mask & nodes.all
    if case.maker.kind == "DaemonSet" or not existing:
        return
    for resource in sorted(survey.pod.requests, key=lambda each: each == "pods"):
        sizes = nodes.by_size(resource)
        existing &= ~sizes.below(survey.pod.requests[resource])
    if not existing:
        return
    model = nodes.largest(existing, "memory")

    def step(index: int) -> Change:
        return Change(
            say("add {} like {}", counted(index + 1, "node"), node(model.name)),
            say("Nodes cost money, and other waiting pods may take the room first."),
            new_nodes=(model,) * (index + 1),
        )

    most = max(len(case.unscheduled), case.controller.desired if case.controller else 0)
    yield Remedy(FixKind.ADD_NODES, Rank.MORE_ROOM, "", step, most)


def fewer_replicas(case: Case) -> Iterator[Remedy]:
    controller, kept = case.controller, len(case.placed)
    if not controller or controller.spec.replicas is None or not 0 < kept < controller.desired:
        return
    unread = "HorizontalPodAutoscaler" not in case.snapshot.known and not case.snapshot.taken_at
    autoscaled = unread or any(
        (each.spec.scale_target_ref.kind, each.spec.scale_target_ref.name) in case.lineage
        for each in case.snapshot.all(HorizontalPodAutoscaler, case.namespace)
    )
    current = current_pod(case)
    mid_rollout = any(of_another_revision(pod, current) for pod in case.placed + case.unscheduled)
    # A StatefulSet gives up its highest ordinals, whether they are the stuck ones or not.
    wrong_ones_go = controller.kind == "StatefulSet" and {pod.name for pod in case.placed} != {
        f"{controller.name}-{ordinal}" for ordinal in range(kept)
    }
    if not (autoscaled or mid_rollout or wrong_ones_go):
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
        yield Remedy.single(FixKind.FEWER_REPLICAS, rank, "", change)


def unblock_rollout(case: Case) -> Iterator[Remedy]:
    """A rollout that may stop no old pod waits for ever on the room that they hold."""
    deployment = case.controller
    if not isinstance(deployment, Deployment) or deployment.spec.strategy.type == "Recreate":
        return
    _, allowed = rolling_budget(deployment)
    if not case.placed or allowed >= deployment.desired:
        return

    def step(index: int) -> Change:
        spared = allowed + 1 + index
        risk = (
            say("The workload is down until its new pods are ready.")
            if spared >= deployment.desired
            else say(
                "Only {} of {} may be serving meanwhile.",
                deployment.desired - spared,
                counted(deployment.desired, "replica"),
            )
        )
        phrase = say("let the rollout stop old pods first ({})", name(f"maxUnavailable: {spared}"))
        return Change(phrase, risk, max_unavailable=spared)

    yield Remedy(FixKind.UNBLOCK_ROLLOUT, Rank.UNBLOCK, "", step, deployment.desired - allowed)


@remembered
def is_mid_rollout(case: Case) -> bool:
    current = current_pod(case)
    return any(of_another_revision(pod, current) for pod in case.placed)
