"""Counts the claims and other objects of some manifests against their namespaces' quotas."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from bot.diagnosis.text import Text, amount, name, resource, say
from bot.model import KubeObject, Snapshot
from bot.model.quantities import UNIT, total
from bot.model.storage import Claim, StorageClass
from bot.model.workloads import LimitRange, ResourceQuota

_CLAIMS = "persistentvolumeclaims"


class ObjectQuotas:
    def __init__(self, live: Snapshot, given: list[KubeObject]) -> None:
        self._live = live
        self._quotas: dict[str, dict[str, ResourceQuota]] = {}
        for made in (*live.everywhere(ResourceQuota), *given):
            if isinstance(made, ResourceQuota):
                self._quotas.setdefault(made.namespace, {})[made.name] = made
        ranges = (*live.everywhere(LimitRange), *given)
        self._ranges = {one.key: one for one in ranges if isinstance(one, LimitRange)}
        classes = (*given, *live.all(StorageClass))
        defaults = (one.name for one in classes if isinstance(one, StorageClass) and one.is_default)
        self._default_class = next(defaults, "")
        self._charged = Counter[tuple[str, str]]()  # by namespace and key

    def charge_object(self, namespace: str, group: str, plural: str) -> Text:
        """Charges for a new object, or says which quota would refuse it."""
        made = _counted("replicasets.apps") if plural == "deployments" else {}
        return self._charge(namespace, _counted(f"{plural}.{group}".rstrip(".")) | made)

    def charge_claim(self, claim: Claim) -> Text:
        """Like charge_object. A claim that exists is charged for what it grows by."""
        if current := self._live.get(Claim, claim.name, claim.namespace):
            growth = _storage(current.class_name, {"requests.storage": claim.size - current.size})
            return self._charge(claim.namespace, growth)
        return self._out_of_range(claim) or self._charge(claim.namespace, self._usage(claim))

    def _out_of_range(self, claim: Claim) -> Text:
        for (namespace, own), limit_range in self._ranges.items():
            for limit in limit_range.spec.limits or () if namespace == claim.namespace else ():
                least, most = limit.min.get("storage", 0), limit.max.get("storage", claim.size)
                if limit.type == "PersistentVolumeClaim" and not least <= claim.size <= most:
                    end, bound = ("least", least) if claim.size < least else ("most", most)
                    size = amount("storage", bound)
                    return say("the LimitRange {} wants at {} {} in a claim", name(own), end, size)
        return ()

    def _usage(self, claim: Claim) -> dict[str, int]:
        is_unset = claim.spec.storage_class_name is None and not claim.class_name
        class_name = self._default_class if is_unset else claim.class_name
        amounts = {"requests.storage": claim.size, _CLAIMS: UNIT}
        return _counted(_CLAIMS) | _storage(class_name, amounts)

    def _charge(self, namespace: str, usage: Mapping[str, int]) -> Text:
        for quota, key, allowed in self._limits(namespace, usage):
            needed = self._used(quota, key) + self._charged[namespace, key] + usage[key]
            if usage[key] > 0 and needed > allowed:
                unit = key.rpartition(".")[2]
                return say(
                    "the quota {} allows {} of {}, and the namespace would need {}",
                    name(quota.name),
                    amount(unit, allowed),
                    resource(key),
                    amount(unit, needed),
                )
        self._charged.update({(namespace, key): max(0, more) for key, more in usage.items()})
        return ()

    def _limits(
        self, namespace: str, keys: Iterable[str]
    ) -> Iterator[tuple[ResourceQuota, str, int]]:
        for quota in self._quotas.get(namespace, {}).values():
            hard = quota.spec.hard or quota.status.hard
            if not (quota.spec.scopes or quota.spec.scope_selector):  # Those are for pods.
                yield from ((quota, key, hard[key]) for key in keys if key in hard)

    def _used(self, quota: ResourceQuota, key: str) -> int:
        current = self._live.get(ResourceQuota, quota.name, quota.namespace)
        if current and key in current.status.used:
            return current.status.used[key]
        return total(map(self._usage, self._live.all(Claim, quota.namespace))).get(key, 0)


def _counted(resource_name: str) -> dict[str, int]:
    """A few of the core kinds are also counted under their bare plural."""
    return dict.fromkeys((f"count/{resource_name}", resource_name), UNIT)


def _storage(class_name: str, amounts: dict[str, int]) -> dict[str, int]:
    prefix = f"{class_name}.storageclass.storage.k8s.io/"
    return amounts | {prefix + key: value for key, value in amounts.items()}
