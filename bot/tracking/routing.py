"""Which channels hear of which namespaces."""

import logging
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import lru_cache

from bot.tracking.access import Access, Reader, Scope, channel_reference
from bot.tracking.sight import Sight

Schedule = timedelta | str  # an interval, or a cron line

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Route:
    channel: str
    schedule: Schedule
    grace: timedelta
    mention: str = ""
    scope: Scope = field(default_factory=Scope, compare=False)


@dataclass(frozen=True)
class Router:
    default: Route  # Its channel may be empty. An annotation's channel borrows the rest of it.
    routes: tuple[Route, ...] = ()
    access: Access = field(default_factory=Access)

    @property
    def schedules(self) -> set[Schedule]:
        return {route.schedule for route in (self.default, *self.routes)}

    def schedules_of(self, channel: str) -> set[Schedule]:
        routes = [each for each in (self.default, *self.routes) if each.channel == channel]
        return {route.schedule for route in routes or [self.default]}

    def routes_for(self, sight: Sight, namespace: str) -> list[Route]:
        """Each route that matches and the annotation's, or failing those, the default."""
        wanted = [route for route in self.routes if route.scope.covers(sight.place(namespace))]
        channel = channel_reference(sight.annotated_channel(namespace))
        if channel and all(route.channel != channel for route in wanted):
            wanted.append(replace(self.default, channel=channel))
        allowed = [route for route in wanted if self._allows(route, sight, namespace)]
        if not allowed and self.default.channel and self._allows(self.default, sight, namespace):
            return [self.default]
        return allowed

    def falls_back(self, route: Route, sight: Sight, namespace: str) -> bool:
        """Whether the default channel stands in, should this be an annotation's that refuses."""
        annotated = route not in (self.default, *self.routes)
        alone = self.routes_for(sight, namespace) == [route]
        usable = bool(self.default.channel) and self._allows(self.default, sight, namespace)
        return annotated and alone and usable

    def channels_for(self, sight: Sight) -> set[str]:
        """Every channel that counts on hearing of the cluster."""
        name = sight.cluster.name
        routes = [each for each in (self.default, *self.routes) if each.scope.covers_cluster(name)]
        for namespace in filter(sight.annotated_channel, sight.snapshot.namespaces):
            routes += self.routes_for(sight, namespace)
        channels = {route.channel for route in routes if route.channel}
        return {each for each in channels if self.access.admits(Reader(frozenset({each})), name)}

    def _allows(self, route: Route, sight: Sight, namespace: str) -> bool:
        if self.access.audience(Reader(frozenset({route.channel})), sight).may_see(namespace):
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
