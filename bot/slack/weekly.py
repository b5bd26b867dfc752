"""Posts the reports that routes ask for."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from cronsim import CronSim

from bot.slack.client import ErrorKind, SlackClient
from bot.slack.overviews import OverviewBuilder
from bot.slack.query import Query, Topic
from bot.slack.rate_limit import RateLimiter
from bot.tracking.access import Viewer
from bot.tracking.records import Changes, Token, short_hash
from bot.tracking.routing import Route, Router
from bot.tracking.state_cache import StateCache

_PATIENCE = timedelta(hours=6)  # for Slack or a leader; well within the day that a token is kept


@dataclass(frozen=True)
class WeeklyReporter:
    """What is due follows from the clock and stored tokens, so a restart loses no report."""

    overviews: OverviewBuilder
    cache: StateCache
    router: Router
    zone: ZoneInfo
    slack: SlackClient
    limiter: RateLimiter

    def post_due(self, now: datetime) -> None:
        """Only the leader calls it."""
        for route in self.router.all if self.overviews.history.synced_once.is_set() else ():
            if route.report and route.channel and self._is_due(route, now) and self._post(route):
                self.cache.stage_and_sync(Changes(put=[Token.new(_subject(route), now)]))

    def _is_due(self, route: Route, now: datetime) -> bool:
        last = self.cache.state.tokens.get(_subject(route))
        since = max(last.at, now - _PATIENCE) if last else now - _PATIENCE
        time = next(CronSim(route.report, since.astimezone(self.zone)), None)
        return time is not None and time <= now

    def _post(self, route: Route) -> bool:
        """Returns False if it should be tried again."""
        channel, viewer = route.channel, Viewer(frozenset({route.channel}))
        if not self.limiter.allows(channel):
            return False
        report = self.overviews.report(Query(topic=Topic.REPORT), viewer, route)
        post = partial(self.slack.post, channel, partial(report.view, []))
        return self.limiter.call(channel, channel, post) is not ErrorKind.TRANSIENT


def _subject(route: Route) -> str:
    """Names a report by what it covers, which stays the same when the routes are reordered."""
    scope, issues = route.scope, route.issues
    parts = scope.clusters, scope.namespaces, scope.labels.items(), issues.severities, issues.causes
    covered = short_hash(*(",".join(sorted(map(str, part))) for part in parts))
    return f"report {route.channel} {route.report} {covered}"
