"""Fixes that undo a rollout, or let it go on."""

from collections.abc import Iterator
from functools import partial

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.changes.rollouts import StalledRollout
from bot.diagnosis.causes.deadlocks import OwnVolumeDeadlock, held_by_old_pods
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Candidate, Change, Rank
from bot.diagnosis.issue import Cause, FixKind, FixOwner, Tier
from bot.diagnosis.pod_fit import PodFit
from bot.diagnosis.shell import kubectl, patch_json
from bot.diagnosis.text import counted, name, say
from bot.model.edits import Edit
from bot.model.policies import PodDisruptionBudget
from bot.model.workloads import Deployment, rolling_budget


def roll_back(context: WorkloadContext, rollout: StalledRollout) -> Iterator[Candidate | Advice]:
    revision = rollout.previous
    target = f"revision {revision.number}" if revision.number else "the last revision that ran"
    change = Change(
        say("resume it and roll back to {}" if rollout.is_paused else "roll back to {}", target),
        say(
            "Its pods are not ready, so that may undo a repair and restore nothing."
            if rollout.was_failing
            else "That also undoes whatever else has changed since."
        ),
        roll_back_to=revision,
        is_modelled=bool(revision.number and revision.pod) and not rollout.is_paused,
    )
    if rollout.was_failing:
        rank = Rank.OUTAGE
    elif rollout.is_to_blame and not rollout.is_mostly_done:
        rank = Rank.ROLL_BACK
    else:
        rank = Rank.ABANDON_ROLLOUT
    if context.workload.kind != "Rollout":
        yield Candidate.single(FixKind.ROLL_BACK, rank, "", change)
        return
    # What `kubectl argo rollouts abort` does, for those without the plugin.
    abort = "rollouts.argoproj.io", context.workload.name, "--subresource=status", "--type=merge"
    yield advice(
        FixKind.ROLL_BACK,
        say("Abort the Rollout, which goes back to {}.", target),
        FixOwner.TEAM,
        kubectl(
            context.snapshot,
            "-n",
            context.namespace,
            "patch",
            *abort,
            "-p",
            patch_json({"status": {"abort": True}}),
        ),
        risk=say("It stays degraded until its template is mended."),
        tier={Rank.ROLL_BACK: Tier.RESTORE, Rank.OUTAGE: Tier.DRASTIC}.get(rank, Tier.CONCEDE),
    )


def stop_old_pod_first(deadlock: OwnVolumeDeadlock) -> Iterator[Candidate]:
    change = Change(
        say(
            "switch the strategy to {}, which stops the old pod first (a short outage)",
            name("Recreate"),
        ),
        say("It is down until the new pod is ready, now and at every rollout."),
        edits=(
            Edit(
                deadlock.deployment,
                {("spec", "strategy"): {"type": "Recreate", "rollingUpdate": None}},
            ),
        ),
        is_modelled=False,
    )
    yield Candidate.single(FixKind.UNBLOCK_ROLLOUT, Rank.DEADLOCK, "", change)


def unblock_rollout(pod_fit: PodFit) -> Iterator[Candidate]:
    """A higher maxUnavailable, for a rollout that waits on what its old pods hold."""
    context = pod_fit.context
    deployment = context.controller
    if not isinstance(deployment, Deployment) or deployment.spec.strategy.type == "Recreate":
        return
    (_, allowed), wanted = rolling_budget(deployment), deployment.desired
    if not context.placed or allowed >= wanted:
        return
    held = held_by_old_pods(pod_fit)
    gentle = range(allowed + 1, _spare_replicas(context, wanted) + 1)
    harsh = range(max(allowed + 1, gentle.stop), wanted + 1)

    def step(among: range, index: int) -> Change:
        serving = wanted - among[index]
        edit = Edit(
            deployment, {("spec", "strategy", "rollingUpdate", "maxUnavailable"): among[index]}
        )
        setting = name(f"maxUnavailable: {among[index]}")
        if not serving:
            return Change(
                say(
                    "let the rollout stop the old pods first ({}), at the cost of an outage",
                    setting,
                ),
                say("The workload is down until its new pods are ready."),
                edits=(edit,),
            )
        breaks = among is harsh and any(_budgets(context))
        return Change(
            say("let the rollout stop old pods first ({})", setting),
            say(
                "Only {} of {} may be serving meanwhile{}.",
                serving,
                counted(wanted, "replica"),
                ", which its PodDisruptionBudget may not allow" if breaks else "",
            ),
            edits=(edit,),
        )

    # No node that is added can end a wait for a claim, and a port would need one at every rollout.
    is_only_way = wanted == 1 and held in {Cause.HOST_PORT, Cause.VOLUME}
    for among, rank in (
        (gentle, Rank.DEADLOCK if held else Rank.STOP_OLD_PODS),
        (harsh, Rank.DEADLOCK if is_only_way else Rank.OUTAGE),
    ):
        if among:
            yield Candidate(FixKind.UNBLOCK_ROLLOUT, rank, "", partial(step, among), len(among))


def _spare_replicas(context: WorkloadContext, wanted: int) -> int:
    """How many replicas may be missing while half serve and every disruption budget holds."""
    healthy = len(context.ready)
    spares = (
        budget.spare(healthy, wanted) + max(0, wanted - healthy) for budget in _budgets(context)
    )
    return min([wanted // 2, *spares])


def _budgets(context: WorkloadContext) -> Iterator[PodDisruptionBudget]:
    budgets = context.snapshot.all(PodDisruptionBudget, context.namespace)
    return (budget for budget in budgets if budget.covers(context.placed[0].labels))
