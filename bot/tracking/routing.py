"""Routes each issue's digests to channels."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import lru_cache
from itertools import islice

from bot.diagnosis import Cause, FixOwner, Issue, Severity
from bot.tracking.access import AccessPolicy, Scope, Viewer, channel_reference
from bot.tracking.cluster_view import ClusterView

Schedule = timedelta | str  # an interval, or a cron line

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IssueFilter:
    """Selects issues by what they are. Every part that is given must match."""

    severities: frozenset[Severity] = frozenset()
    causes: frozenset[Cause] = frozenset()
    owner: FixOwner | None = None  # of the first fix

    def covers(self, issue: Issue) -> bool:
        return self.covers_kind(issue.level, issue.cause) and (
            not self.owner or any(fix.owner is self.owner for fix in islice(issue.fixes(), 1))
        )

    def covers_kind(self, severity: str, cause: str) -> bool:
        return severity in (self.severities or [severity]) and cause in (self.causes or [cause])


@dataclass(frozen=True)
class Route:
    channel: str
    schedule: Schedule
    grace: timedelta
    mention: str = ""
    scope: Scope = field(default_factory=Scope, compare=False)
    issues: IssueFilter = field(default_factory=IssueFilter, compare=False)
    mention_severity: Severity = Severity.INFO  # the least for which it mentions
    report: str = field(default="", compare=False)  # the cron line of its weekly report

    @property
    def least_mentioned(self) -> Severity:
        """The mildest severity that the route both takes and mentions for."""
        taken = self.issues.severities or Severity
        mentioned = (one for one in taken if one.rank <= self.mention_severity.rank)
        return max(mentioned, key=lambda one: one.rank, default=Severity.INFO)

    def mention_for(self, issues: Iterable[Issue]) -> str:
        urgent = any(issue.level.rank <= self.mention_severity.rank for issue in issues)
        return self.mention if urgent else ""


@dataclass(frozen=True)
class Router:
    default: Route  # Its channel may be empty. An annotation's route copies the other fields.
    routes: tuple[Route, ...] = ()
    access: AccessPolicy = field(default_factory=AccessPolicy)

    @property
    def all(self) -> tuple[Route, ...]:
        return self.default, *self.routes

    @property
    def schedules(self) -> set[Schedule]:
        return {route.schedule for route in self.all}

    def schedules_of(self, channel: str) -> set[Schedule]:
        routes = [route for route in self.all if route.channel == channel]
        return {route.schedule for route in routes or [self.default]}

    def routes_for(
        self, view: ClusterView, namespace: str, issue: Issue | None = None
    ) -> list[Route]:
        """Returns the matching routes and the annotation's route, or else the default route.

        Without an issue, only the routes that take every issue of the namespace match.
        """
        ref = view.namespace_ref(namespace)
        wanted = [
            route
            for route in self.routes
            if route.scope.covers(ref)
            and (route.issues.covers(issue) if issue else route.issues == IssueFilter())
        ]
        channel = channel_reference(view.annotated_channel(namespace))
        if channel and all(route.channel != channel for route in wanted):
            wanted.append(replace(self.default, channel=channel))
        allowed = [route for route in wanted if self._allows(route, view, namespace)]
        if not allowed and self.default.channel and self._allows(self.default, view, namespace):
            return [self.default]
        return allowed

    def falls_back(self, route: Route, view: ClusterView, issue: Issue) -> bool:
        """Whether the default channel replaces this annotation's route if Slack rejects it."""
        annotated = route not in self.all
        alone = self.routes_for(view, issue.namespace, issue) == [route]
        usable = bool(self.default.channel) and self._allows(self.default, view, issue.namespace)
        return annotated and alone and usable

    def channels_for(self, view: ClusterView) -> set[str]:
        """Returns every channel that gets digests of the cluster."""
        name = view.cluster.name
        routes = [route for route in self.all if route.scope.covers_cluster(name)]
        for namespace in filter(view.annotated_channel, view.snapshot.namespaces):
            routes += self.routes_for(view, namespace)
        viewers = {route.channel: Viewer(frozenset({route.channel})) for route in routes}
        return {key for key, viewer in viewers.items() if key and self.access.admits(viewer, name)}

    def _allows(self, route: Route, view: ClusterView, namespace: str) -> bool:
        if self.access.audience(Viewer(frozenset({route.channel})), view).may_see(namespace):
            return True
        _warn_once(route.channel, namespace)
        return False


@lru_cache(maxsize=10_000)
def _warn_once(channel: str, namespace: str) -> None:
    log.warning(
        "No access rule lets %s see the namespace %s, so its digests leave it out. "
        "Add a rule that names the channel in the same way.",
        channel,
        namespace,
    )
