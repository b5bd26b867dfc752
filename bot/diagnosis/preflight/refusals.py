"""Why the API server would not create a manifest's pods."""

from collections import Counter
from collections.abc import Iterator

from bot.diagnosis.case import Case
from bot.diagnosis.fixes.admission import quota_usage
from bot.diagnosis.text import Text, amount, measure, name, resource, say
from bot.model.pods import Pod
from bot.model.podspec import Container
from bot.model.workloads import LimitRange, ResourceQuota

# A quota on one of these obliges every container to state it.
_MUST_BE_STATED = {
    f"{side}{each}" for side in ("", "requests.", "limits.") for each in ("cpu", "memory")
}


def refusal(case: Case, replaced: list[Pod]) -> Text:
    quotas = [each for each in case.snapshot.all(ResourceQuota, case.namespace) if each.is_unscoped]
    reasons = [
        reason
        for container in case.unscheduled[0].spec.all_containers
        for reason in (*_out_of_range(case, container), *_unstated(quotas, container))
    ]
    reasons += _over_quota(quotas, case.unscheduled, replaced)
    return say("Its pods would not be created: {}.", reasons[0]) if reasons else ()


def _out_of_range(case: Case, container: Container) -> Iterator[Text]:
    asked, subject = container.resources, say("the container {}", name(container.name))
    for each, limit in asked.limits.items():
        if asked.requests.get(each, 0) > limit:
            more = measure(each, asked.requests[each])
            yield say("{} asks for {}, over its limit of {}", subject, more, amount(each, limit))
    for limit_range in case.snapshot.all(LimitRange, case.namespace):
        rule = say("the LimitRange {}", name(limit_range.name))
        for bounds in limit_range.for_containers:
            for each, least in bounds.min.items():
                if asked.requests.get(each, 0) < least:
                    yield say(
                        "{} wants {} to ask for at least {}", rule, subject, measure(each, least)
                    )
            for each, most in bounds.max.items():
                if max(asked.requests.get(each, 0), asked.limits.get(each, 0)) > most:
                    yield say("{} allows {} at most {}", rule, subject, measure(each, most))


def _unstated(quotas: list[ResourceQuota], container: Container) -> Iterator[Text]:
    for quota in quotas:
        for key in sorted(quota.status.hard.keys() & _MUST_BE_STATED):
            side, _, each = key.rpartition(".")
            stated = (
                container.resources.limits if side == "limits" else container.resources.requests
            )
            if each not in stated:
                yield say(
                    "the quota {} demands that the container {} state {}",
                    name(quota.name),
                    name(container.name),
                    resource(key),
                )


def _over_quota(quotas: list[ResourceQuota], new: list[Pod], replaced: list[Pod]) -> Iterator[Text]:
    growth = sum((quota_usage(pod.spec) for pod in new), Counter[str]())
    growth -= sum((quota_usage(pod.spec) for pod in replaced), Counter[str]())
    for quota in quotas:
        for key, allowed in quota.status.hard.items():
            needed, unit = quota.status.used.get(key, 0) + growth[key], key.rpartition(".")[2]
            if growth[key] and needed > allowed:
                yield say(
                    "the quota {} allows {} of {}, and the namespace would need {}",
                    name(quota.name),
                    amount(unit, allowed),
                    resource(key),
                    amount(unit, needed),
                )
