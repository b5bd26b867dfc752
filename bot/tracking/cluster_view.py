"""A cluster's snapshot at one time, together with the health of its watches."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Protocol

from bot.diagnosis import Issue, Policy, Workload, diagnose
from bot.model import KINDS, Snapshot
from bot.model.workloads import Namespace
from bot.tracking.records import IssueKey

Issues = Mapping[IssueKey, Issue]  # worst first


class Health(Protocol):
    @property
    def synced(self) -> bool: ...
    @property
    def stale(self) -> bool: ...
    @property
    def last_heard(self) -> datetime | None: ...
    @property
    def forbidden(self) -> frozenset[str]: ...


class ClusterSource(Protocol):
    """Both methods answer from memory."""

    def snapshot(self) -> Snapshot: ...
    def health(self) -> Health: ...


class NamespaceRef(NamedTuple):
    """A namespace, as routes and access rules match it."""

    cluster_name: str
    namespace: str
    labels: Mapping[str, str]


@dataclass(frozen=True)
class Cluster:
    key: str
    name: str
    source: ClusterSource
    policy: Policy = field(default_factory=Policy)

    def view(self, now: datetime) -> "ClusterView":
        health = self.source.health()  # Read first, so that it is never newer than the snapshot.
        return ClusterView(self, health, self.source.snapshot(), now)


@dataclass(frozen=True)
class ClusterView:
    cluster: Cluster
    health: Health
    snapshot: Snapshot
    now: datetime

    @property
    def current(self) -> bool:
        return self.health.synced and not self.health.stale

    @property
    def has_pods(self) -> bool:
        return "Pod" in self.snapshot.known

    @cached_property
    def unread(self) -> frozenset[str]:
        """The kinds that the bot needs and could not read."""
        return frozenset(name for name in KINDS if not KINDS[name].optional) - self.snapshot.known

    def watches(self, namespace: str) -> bool:
        scope = self.snapshot.scope
        return self.has_pods and (scope is None or namespace in scope)

    def issues(
        self,
        namespaces: Collection[str] | None = None,
        wanted: Callable[[str, Workload], bool] = lambda _namespace, _workload: True,
    ) -> Issues:
        if not self.has_pods:
            return {}
        found = diagnose(self.snapshot, self.now, self.cluster.policy, namespaces, wanted)
        key = self.cluster.key
        return {IssueKey(key, issue.namespace, *issue.workload): issue for issue in found}

    def namespace_ref(self, namespace: str) -> NamespaceRef:
        found = self.snapshot.get(Namespace, namespace)
        return NamespaceRef(self.cluster.name, namespace, found.labels if found else {})

    def annotated_channel(self, namespace: str) -> str:
        found = self.snapshot.get(Namespace, namespace)
        return found.metadata.annotations.channel if found else ""
