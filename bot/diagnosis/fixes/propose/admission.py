"""Fixes for pods that admission refuses."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import starmap

import msgspec

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.deadlocks import OwnWebhookDeadlock
from bot.diagnosis.causes.not_created import ExceededQuota
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.phrases import namespace_name
from bot.diagnosis.pod_defaults import admitted
from bot.diagnosis.quotas import quota_usage
from bot.diagnosis.shell import kubectl, patch_json
from bot.diagnosis.text import Role, Span, Text, joined, listed, name, resource, say
from bot.model.policies import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from bot.model.quantities import UNIT, exact_quantity, parse_quantity
from bot.model.selectors import Requirement
from bot.model.workloads import ResourceQuota

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


def raise_quota(context: WorkloadContext, exceeded: ExceededQuota) -> Iterator[Advice]:
    kubectl_here = partial(kubectl, context.snapshot, "-n", context.namespace)
    if not (needed := _needed(context, exceeded)):
        summary = say(
            "The quota {} has room now, and the controller will try again.", name(exceeded.name)
        )
        yield advice(
            FixKind.WAIT, summary, FixOwner.TEAM, kubectl_here("describe", "quota", exceeded.name)
        )
        return
    if "count/pods" in needed:
        yield from _delete_finished_pods(context, exceeded)
    # Admission names only the first quota that refuses a pod.
    spec = context.template and admitted(context.template, context.snapshot, context.namespace)
    raised = {exceeded.name: needed} | {
        quota.name: more
        for quota in context.snapshot.all(ResourceQuota, context.namespace)
        if quota.name != exceeded.name and spec and quota.covers(spec)
        if (more := _needed(context, ExceededQuota(quota.name, {}, {}, {})))
    }
    yield advice(
        FixKind.RAISE_QUOTA,
        say("Raise {}.", joined(starmap(_raised_to, raised.items()), ", and ")),
        FixOwner.ADMIN,
        *(
            kubectl_here("patch", "quota", quota, "-p", patch_json({"spec": {"hard": hard}}))
            for quota, hard in raised.items()
        ),
        risk=say(
            "The pods then need room on the nodes too. After many refusals their controller can "
            "take a quarter of an hour to try again."
        ),
        edits=context.snapshot.get(ResourceQuota, exceeded.name, context.namespace),
    )


def _raised_to(quota: str, hard: dict[str, str]) -> Text:
    amounts = [say("{} of {}", Span(Role.AMOUNT, hard[key]), resource(key)) for key in hard]
    return say("the quota {} to {}", name(quota), listed(amounts, len(amounts)))


def _delete_finished_pods(context: WorkloadContext, exceeded: ExceededQuota) -> Iterator[Advice]:
    """Unlike `pods`, `count/pods` includes those that have finished, which a snapshot does not."""
    snapshot, used = context.snapshot, parse_quantity(exceeded.used.get("count/pods", "0"))
    if used > UNIT * sum(1 for _ in snapshot.pods_in(context.namespace)):
        finished = "--field-selector=status.phase!=Running,status.phase!=Pending"
        yield advice(
            FixKind.FREE_HOLDER,
            say(
                "Delete finished pods that are no longer needed: {} counts them.",
                name("count/pods"),
            ),
            FixOwner.TEAM,
            kubectl(snapshot, "-n", context.namespace, "get", "pods", finished),
            risk=say("Their logs go with them."),
        )


def exempt_from_webhook(context: WorkloadContext, deadlock: OwnWebhookDeadlock) -> Iterator[Advice]:
    snapshot, commands = context.snapshot, []
    exclusion = Requirement(_NAMESPACE_NAME, "NotIn", (context.namespace,))
    configurations: list[MutatingWebhookConfiguration | ValidatingWebhookConfiguration] = [
        *snapshot.all(MutatingWebhookConfiguration),
        *snapshot.all(ValidatingWebhookConfiguration),
    ]
    for configuration in configurations:
        for webhook in configuration.webhooks or ():
            if webhook.name == deadlock.webhook:
                # A patch replaces the whole list, so it carries what is there.
                rules = (*webhook.namespace_selector.match_expressions, exclusion)
                selector = {"matchExpressions": msgspec.to_builtins(rules)}
                patch = patch_json(
                    {"webhooks": [{"name": webhook.name, "namespaceSelector": selector}]}
                )
                kind = type(configuration).__name__.lower()
                commands.append(kubectl(snapshot, "patch", kind, configuration.name, "-p", patch))
    yield advice(
        FixKind.EXEMPT_FROM_WEBHOOK,
        say(
            "Exempt the namespace {} from the webhook {}, in its {}.",
            namespace_name(context.namespace),
            name(deadlock.webhook),
            name("namespaceSelector"),
        ),
        FixOwner.ADMIN,
        *commands,
        risk=say("No pod of that namespace is then checked or changed by the webhook."),
    )


def _needed(context: WorkloadContext, exceeded: ExceededQuota) -> dict[str, str]:
    """The limits that must rise for every replica to be made, with what each must rise to."""
    cost, used, hard = (
        {key: parse_quantity(text) for key, text in amounts.items()} for amounts in exceeded[1:]
    )
    if quota := context.snapshot.get(ResourceQuota, exceeded.name, context.namespace):
        used, hard = used | quota.status.used, hard | quota.status.hard
    # Admission names only what the next pod would exceed, and later ones may exceed more.
    if context.template:
        cost = quota_usage(
            admitted(context.template, context.snapshot, context.namespace)
        ) | Counter(cost)
    controller, pods = context.controller, [pod for pod in context.pods if not pod.deleted]
    wanted = controller.desired if controller else len(pods) + 1
    needed = {}
    for key in cost.keys() & hard.keys():
        total = used.get(key, 0) + cost[key] * max(1, wanted - len(pods))
        if any(quota_usage(pod.spec)[key] not in {0, cost[key]} for pod in pods):
            # A rollout of larger pods needs room for the last new one beside the last old one.
            own = [quota_usage(pod.spec)[key] for pod in pods]
            total = max(total, used.get(key, 0) - sum(own) + min(own) + cost[key] * wanted)
        if total > hard[key]:
            needed[key] = exact_quantity(key.rpartition(".")[2], total)
    return dict(sorted(needed.items()))
