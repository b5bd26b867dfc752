"""What the leader says unasked: digests, their edits, and notices of blindness."""

import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from functools import partial

from bot.slack.delivery import Delivery, Sent, SlackError, Trouble
from bot.slack.desk import Desk
from bot.slack.metrics import DIGESTS
from bot.slack.pacing import EVERY_TARGET, Pace
from bot.slack.views.blocks import BUDGET, Message, View, simple
from bot.slack.views.digest import digest_view
from bot.slack.views.sight import blind_notice, seeing_notice
from bot.tracking import digests, waits
from bot.tracking.lifecycle import advance
from bot.tracking.records import Changes, IssueKey, Notice, Post
from bot.tracking.routing import Route, Schedule
from bot.tracking.sight import Issues, Sight

_REMEDIES = {
    Trouble.CHANNEL: "Check the channel's name or id, and type /invite @pending-bot in it.",
    Trouble.CREDENTIALS: "Check SLACK_BOT_TOKEN, and that the app has the scope chat:write.",
    Trouble.PASSING: "I will try again.",
}

log = logging.getLogger(__name__)


class Publisher:
    """For one thread. It never sleeps: what Slack cannot take now waits for a later pass."""

    def __init__(self, desk: Desk, delivery: Delivery) -> None:
        self._desk = desk
        self._ledger = desk.ledger
        self._delivery = delivery
        self._started = desk.clock()
        self._posting = Pace(per_minute=120)
        self._editing = Pace(per_minute=40)  # Slack promises 50.
        self._showing: dict[str, tuple[datetime, Message]] = {}  # by post, as last edited
        self._waits: dict[str, waits.Waits] = {}  # by cluster

    def publish(self, sight: Sight, issues: Issues, due: Collection[Schedule]) -> set[Schedule]:
        """One pass over one cluster. Returns the schedules whose digests are still owed."""
        desk, cluster = self._desk, sight.cluster.key
        self._waits[cluster] = waits.followed(
            self._waits.get(cluster, {}), issues, sight.now, desk.patience.resolve
        )
        issues = waits.dated(issues, self._waits[cluster])
        self._ledger.note(advance(self._ledger.state, sight, issues, desk.patience))
        self._tell_of_blindness(sight)
        owed = set(due)
        if sight.current:
            routed = self._by_route(sight, issues, due).items()
            owed = {
                route.schedule for route, its in routed if not self._post(route, sight, its, issues)
            }
        if sight.health.synced:
            for post in self._longest_unedited(sight):
                if not self._revise(post, sight, issues):
                    owed |= desk.router.schedules_of(post.channel)
        watched = [cluster.key for cluster in desk.clusters]
        self._ledger.note(digests.prune(self._ledger.state, watched, sight.now))
        return owed

    def _by_route(
        self, sight: Sight, issues: Issues, due: Collection[Schedule]
    ) -> dict[Route, list[IssueKey]]:
        namespaces = {key.namespace for key in issues} if due else set()
        routes = {each: self._desk.router.routes_for(sight, each) for each in namespaces}
        routed: dict[Route, list[IssueKey]] = {}
        for key in issues:
            for route in routes.get(key.namespace, ()):
                if route.schedule in due:
                    routed.setdefault(route, []).append(key)
        return routed

    def _post(self, route: Route, sight: Sight, keys: list[IssueKey], issues: Issues) -> bool:
        """False if it should be tried again before its schedule next comes round."""
        routed = {key: issues[key] for key in keys}
        draft = digests.draft(self._ledger.state, route, routed, self._desk.patience, sight.now)
        if not draft:
            return True
        digest = self._desk.digest(draft.post, sight, issues, draft.episodes)
        sent = self._send(route.channel, partial(digest_view, digest))
        if sent is Trouble.CHANNEL:
            router = self._desk.router
            unheard = [key for key in keys if router.falls_back(route, sight, key.namespace)]
            return self._post(router.default, sight, unheard, issues)
        if isinstance(sent, Trouble):
            return sent is not Trouble.PASSING
        self._record(draft.sent(*sent))
        post = self._ledger.state.posts[draft.post.id]
        self._showing[post.id] = sight.now, digest_view(replace(digest, post=post), BUDGET)
        DIGESTS.inc()
        log.info("Posted a digest", extra={"channel": route.channel, "issues": len(draft.episodes)})
        return True

    def _longest_unedited(self, sight: Sight) -> list[Post]:
        posts, showing = self._ledger.state.posts, self._showing
        self._showing = {each: showing[each] for each in showing.keys() & posts.keys()}
        ours = [post for post in posts.values() if post.cluster == sight.cluster.key]
        return sorted(ours, key=lambda it: showing[it.id][0] if it.id in showing else it.at)

    def _revise(self, post: Post, sight: Sight, issues: Issues) -> bool:
        """False if the message is gone, and what it said has to be posted anew."""
        if not self._editing.allows(self._desk.clock(), post.id):
            return True
        state = self._ledger.state
        superseded = digests.is_superseded(state, post)
        digest = replace(self._desk.digest(post, sight, issues), superseded=superseded)
        message = digest_view(digest, BUDGET)
        if post.id not in self._showing or self._showing[post.id][1] != message:
            try:
                self._delivery.update(post.channel_id, post.ts, partial(digest_view, digest))
                self._editing.succeeded(self._desk.clock(), post.id)
            except SlackError as error:
                if error.trouble is Trouble.DELETED:
                    self._record(digests.unsay(state, post))
                    return not digests.open_episodes(state, post)
                self._complain(error, post.channel, self._editing, post.id)
                if error.trouble is Trouble.PASSING:
                    return True
            self._showing[post.id] = sight.now, message
        if superseded or not digests.open_episodes(state, post):
            self._ledger.note(Changes(drop=[post]))
        return True

    def _tell_of_blindness(self, sight: Sight) -> None:
        key, delay = sight.cluster.key, self._desk.patience.blind
        told = {each for each in self._ledger.state.notices if each.cluster == key}
        if sight.current:
            for notice in told:
                if self._send(notice.channel, simple(seeing_notice(sight))) is not Trouble.PASSING:
                    self._record(Changes(drop=[notice]))
        elif sight.now - (sight.health.last_heard or self._started) >= delay:
            for notice in {Notice(key, it) for it in self._desk.router.channels_for(sight)} - told:
                # A channel that refuses is recorded too, or it would be tried at every pass.
                if self._send(notice.channel, simple(blind_notice(sight))) is not Trouble.PASSING:
                    self._record(Changes(put=[notice]))

    def _send(self, channel: str, view: View) -> Sent | Trouble:
        if not self._posting.allows(self._desk.clock(), channel):
            return Trouble.PASSING
        try:
            sent = self._delivery.post(channel, view)
        except SlackError as error:
            self._complain(error, channel, self._posting, channel)
            return error.trouble
        self._posting.succeeded(self._desk.clock(), channel)
        return sent

    def _complain(self, error: SlackError, channel: str, pace: Pace, target: str) -> None:
        log.warning("In %s, %s. %s", channel, error, _REMEDIES.get(error.trouble, ""))
        if error.trouble is Trouble.PASSING:
            paused = EVERY_TARGET if error.befalls_every_call else target
            pace.back_off(self._desk.clock(), error.retry_after, paused)

    def _record(self, changes: Changes) -> None:
        """At once, so that a restart repeats nothing."""
        self._ledger.note(changes)
        self._ledger.sync_unless_failing()
