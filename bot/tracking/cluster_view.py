"""A cluster's snapshot at one time, together with the health of its watches."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Protocol

from bot.diagnosis import Issue, Policy
from bot.diagnosis.find_issues import Outline, outlines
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
    def silence(self) -> timedelta: ...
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

    def outlines(self, namespaces: Collection[str] | None = None) -> Iterator[Outline]:
        return outlines(
            self.snapshot, self.now, self.cluster.policy, namespaces if self.has_pods else ()
        )

    def issues(
        self, namespaces: Collection[str] | None = None, pause: Callable[[], object] = lambda: None
    ) -> Issues:
        """`pause` is called before each workload is diagnosed."""
        found = []
        for outline in self.outlines(namespaces):
            pause()
            found.append(outline.completed())
        return {self.key_of(issue): issue for issue in sorted(found, key=lambda one: one.position)}

    def key_of(self, issue: Issue) -> IssueKey:
        return IssueKey(self.cluster.key, issue.namespace, *issue.workload)

    def namespace_ref(self, namespace: str) -> NamespaceRef:
        found = self.snapshot.get(Namespace, namespace)
        return NamespaceRef(self.cluster.name, namespace, found.labels if found else {})

    def annotated_channel(self, namespace: str) -> str:
        found = self.snapshot.get(Namespace, namespace)
        return found.metadata.annotations.channel if found else ""
