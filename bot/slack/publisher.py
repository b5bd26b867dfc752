"""Posts the digests that are due."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from bot.slack.client import ErrorKind, SlackClient, SlackError
from bot.slack.digest_builder import DigestBuilder
from bot.slack.metrics import DIGESTS
from bot.slack.rate_limit import RateLimiter
from bot.slack.views.digest import Digest, digest_view
from bot.tracking import digests
from bot.tracking.cluster_view import ClusterView, Issues
from bot.tracking.lifecycle import Delays
from bot.tracking.records import IssueKey
from bot.tracking.routing import Route, Router, Schedule
from bot.tracking.state_cache import StateCache

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DigestPublisher:
    builder: DigestBuilder
    cache: StateCache
    router: Router
    delays: Delays
    slack: SlackClient
    limiter: RateLimiter
    on_posted: Callable[[Digest], None]
    # Slack's error for each digest that it did not take, by cluster and route, until its next try.
    undelivered: dict[tuple[str, Route], str] = field(default_factory=dict)

    def publish(
        self, view: ClusterView, issues: Issues, due: Collection[Schedule]
    ) -> set[Schedule]:
        """Returns the schedules whose digests Slack could not take yet."""
        routed: dict[Route, list[IssueKey]] = {}
        for key, issue in issues.items() if due else ():
            for route in self.router.routes_for(view, key.namespace, issue):
                if route.schedule in due:
                    routed.setdefault(route, []).append(key)
        # Names go first, since the response tells whether a route by id is to the same channel.
        # A channel hears of an issue once, so routes that mention go next, the strictest first.
        ordered = sorted(
            routed,
            key=lambda route: (
                route.channel[0] != "#",
                not route.mention_for(issues[key] for key in routed[route]),
                route.mention_severity.rank,
            ),
        )
        for cluster, route in self.undelivered.copy():
            if cluster == view.cluster.key and route.schedule in due and route not in routed:
                del self.undelivered[cluster, route]
        unsent = [route for route in ordered if not self._post(route, view, routed[route], issues)]
        return {route.schedule for route in unsent}

    def _post(self, route: Route, view: ClusterView, keys: list[IssueKey], issues: Issues) -> bool:
        """Returns False if the post should be retried before its schedule is next due."""
        routed, channel = {key: issues[key] for key in keys}, route.channel
        if not (draft := digests.draft(self.cache.state, route, routed, self.delays, view.now)):
            self.undelivered.pop((view.cluster.key, route), None)
            return True
        digest = self.builder.build(draft.post, (view, issues), draft.episodes)
        post = partial(self.slack.post, channel, partial(digest_view, digest))
        sent = self.limiter.call(channel, channel, post)
        if isinstance(sent, ErrorKind):
            self.undelivered[view.cluster.key, route] = self.limiter.last_error
        else:
            self.undelivered.pop((view.cluster.key, route), None)
        if sent is ErrorKind.CHANNEL:
            unsent = [key for key in keys if self.router.falls_back(route, view, issues[key])]
            return not unsent or self._post(self.router.default, view, unsent, issues)
        if isinstance(sent, ErrorKind):
            return sent is not ErrorKind.TRANSIENT
        if (learned := self.cache.state.with_channel_id(channel, sent.channel_id)).put:
            self.cache.stage(learned)
            if not digests.draft(self.cache.state, route, routed, self.delays, view.now):
                with suppress(SlackError):  # The channel has had all of it, under its id.
                    self.slack.call("chat.delete", channel=sent.channel_id, ts=sent.ts)
                return True
        self.cache.stage_and_sync(draft.sent(*sent))
        self.on_posted(replace(digest, post=self.cache.state.posts[draft.post.id]))
        DIGESTS.inc()
        log.info("Posted a digest", extra={"channel": channel, "issues": len(draft.episodes)})
        return True
