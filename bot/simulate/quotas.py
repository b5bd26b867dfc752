"""What a pod costs against its namespace's ResourceQuotas."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from bot.model.base import Key
from bot.model.pods import Pod
from bot.model.podspec import PodSpec, requests_of
from bot.model.quantities import UNIT, largest, total
from bot.model.snapshot import Snapshot
from bot.model.workloads import ResourceQuota


@lru_cache(maxsize=64)
def quota_usage(spec: PodSpec) -> Counter[str]:
    """A pod's cost under each name that a quota can use. The result is shared: never change it."""
    usage = Counter({"count/pods": UNIT})
    for resource, amount in requests_of(spec).items():
        usage[resource] = usage[f"requests.{resource}"] = amount
    lasting = (*spec.containers, *(init for init in spec.init_containers if init.is_sidecar))
    ceilings = [init.resources.limits for init in spec.init_containers]
    ceilings.append(total(container.resources.limits for container in lasting))
    for resource, amount in (largest(ceilings) | spec.resources.limits).items():
        usage[f"limits.{resource}"] = amount
    return usage


class Quotas:
    """What the quotas have left, as pods come and go."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._charged = defaultdict[Key, Counter[str]](Counter)
        self.raised: dict[Key, dict[str, int]] = {}  # the limits that `raise_for` has set

    def admit(self, pods: Sequence[Pod]) -> list[Pod]:
        """Charges for the pods up to the first that is refused, and returns them."""
        for number, pod in enumerate(pods):
            if self.exceeded_by([pod]):
                return [*pods[:number]]
            for quota in self._covering(pod):
                self._charged[quota.key].update(quota_usage(pod.spec))
        return [*pods]

    def release(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            for quota in self._covering(pod):
                self._charged[quota.key].subtract(quota_usage(pod.spec))

    def exceeded_by(self, replicas: Sequence[Pod]) -> dict[Key, dict[str, int]]:
        """The limits that are too low for these replicas, with what each would have to be."""
        found: dict[Key, dict[str, int]] = {}
        for quota in self._covering(replicas[0]):
            hard = {**quota.hard, **self.raised.get(quota.key, {})}
            for key, cost in quota_usage(replicas[0].spec).items():
                used = quota.status.used.get(key, 0) + self._charged[quota.key][key]
                if key in hard and (needed := used + cost * len(replicas)) > hard[key]:
                    found.setdefault(quota.key, {})[key] = needed
        return found

    def raise_for(self, replicas: Sequence[Pod]) -> None:
        for quota, limits in self.exceeded_by(replicas).items():
            self.raised.setdefault(quota, {}).update(limits)

    def _covering(self, pod: Pod) -> Iterator[ResourceQuota]:
        return (
            one for one in self._snapshot.all(ResourceQuota, pod.namespace) if one.covers(pod.spec)
        )
