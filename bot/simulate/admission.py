"""What the API server refuses a pod for, apart from a quota that is used up."""

from collections.abc import Iterator
from typing import NamedTuple

from bot.model.pods import Pod
from bot.model.podspec import Container
from bot.model.policies import SYSTEM_PRIORITIES, PriorityClass, RuntimeClass, ServiceAccount
from bot.model.snapshot import Snapshot
from bot.model.workloads import LimitRange, ResourceQuota

# A quota on one of these obliges every container to state it.
_MUST_BE_STATED = {
    f"{side}{key}" for side in ("", "requests.", "limits.") for key in ("cpu", "memory")
}


class Missing(NamedTuple):
    kind: str
    name: str


class OverLimit(NamedTuple):
    container: Container
    resource: str


class OutOfRange(NamedTuple):
    container: Container
    resource: str
    limit_range: LimitRange
    position: int  # among its limits
    side: str  # "min" or "max"
    bound: int
    asked: int


class Unstated(NamedTuple):
    container: Container
    quota: ResourceQuota
    key: str


Violation = Missing | OverLimit | OutOfRange | Unstated


def violations(snapshot: Snapshot, pod: Pod) -> Iterator[Violation]:
    for type_, wanted in (
        (PriorityClass, pod.spec.priority_class_name),
        (RuntimeClass, pod.spec.runtime_class_name),
    ):
        is_built_in = wanted in SYSTEM_PRIORITIES
        if (
            wanted
            and type_.__name__ in snapshot.known
            and not is_built_in
            and not snapshot.get(type_, wanted)
        ):
            yield Missing(type_.__name__, wanted)
    # Every namespace has this one, so without it the others were not read either.
    if snapshot.get(ServiceAccount, "default", pod.namespace):
        account = pod.spec.service_account_name or "default"
        if not snapshot.get(ServiceAccount, account, pod.namespace):
            yield Missing("ServiceAccount", account)
    quotas = [one for one in snapshot.all(ResourceQuota, pod.namespace) if one.covers(pod.spec)]
    for container in pod.spec.all_containers:
        asked = container.resources
        over = (key for key, limit in asked.limits.items() if asked.requests.get(key, 0) > limit)
        yield from (OverLimit(container, key) for key in over)
        for limit_range in snapshot.all(LimitRange, pod.namespace):
            yield from _out_of_range(limit_range, container)
        for quota in quotas:
            for key in sorted(quota.hard.keys() & _MUST_BE_STATED):
                side, _, resource = key.rpartition(".")
                if resource not in (asked.limits if side == "limits" else asked.requests):
                    yield Unstated(container, quota, key)


def _out_of_range(limit_range: LimitRange, container: Container) -> Iterator[OutOfRange]:
    requests, limits = container.resources.requests, container.resources.limits
    for position, bounds in enumerate(limit_range.spec.limits or ()):
        if bounds.type != "Container":
            continue
        for key, least in bounds.min.items():
            if (asked := requests.get(key, 0)) < least:
                yield OutOfRange(container, key, limit_range, position, "min", least, asked)
        for key, most in bounds.max.items():
            if (asked := max(requests.get(key, 0), limits.get(key, 0))) > most:
                yield OutOfRange(container, key, limit_range, position, "max", most, asked)
