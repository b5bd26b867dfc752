"""Edits digests and shared answers as their issues change."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import msgspec

from bot.slack.client import ErrorKind, SlackClient
from bot.slack.digest_builder import DigestBuilder
from bot.slack.rate_limit import RateLimiter
from bot.slack.views.blocks import BUDGET, Message
from bot.slack.views.digest import Digest, digest_view
from bot.tracking import digests
from bot.tracking.cluster_view import ClusterView, Issues
from bot.tracking.records import Changes, Post, Token
from bot.tracking.state_cache import StateCache

_LAST_CLICK = timedelta(minutes=1)  # how late a click's redraw may land on a finished post


class _Sent(NamedTuple):
    at: datetime
    message: Message
    # A click redraws the post too, on any replica, and then leaves a new token for it. So this
    # record holds only while the tokens are the same.
    tokens: frozenset[Token] = frozenset()


@dataclass
class DigestUpdater:
    builder: DigestBuilder
    cache: StateCache
    slack: SlackClient
    limiter: RateLimiter
    _sent: dict[str, _Sent] = field(default_factory=dict)  # by post
    _uneditable: set[str] = field(default_factory=set)

    def remember(self, digest: Digest) -> None:
        self._sent[digest.post.id] = _Sent(digest.now, digest_view(digest, BUDGET))

    def forget(self) -> None:
        self._sent = {}

    def update(self, view: ClusterView, issues: Issues) -> set[str]:
        """Edits the longest unedited first. Returns the channels that lost a digest to deletion."""
        posts = self.cache.state.posts
        self._sent = sent = {id_: self._sent[id_] for id_ in self._sent.keys() & posts.keys()}
        ours = [post for post in posts.values() if post.cluster == view.cluster.key]
        ours.sort(key=lambda post: sent[post.id].at if post.id in sent else post.at)
        return {post.channel for post in ours if not self._edit(post, view, issues)}

    def _edit(self, post: Post, view: ClusterView, issues: Issues) -> bool:
        """Returns False if the message was deleted, and its issues have to be posted again."""
        if not self.limiter.allows(post.id):
            return True
        state = self.cache.state
        if digests.is_exposed(state, post):
            self.cache.stage(Changes(drop=[post]))
            return True
        if (trimmed := digests.without_repeats(state, post)) != post:
            self.cache.stage(Changes(put=[post := trimmed]))
        digest = self.builder.build(post, (view, issues))
        tokens = frozenset(state.tokens[key] for key in state.tokens if key.startswith(post.id))
        sent = _Sent(view.now, digest_view(digest, BUDGET), tokens)
        shown = msgspec.structs.replace(post, resolved=digests.resolved_entries(state, post))
        last = self._sent.get(post.id)
        if not post.ts or post.ts in self._uneditable:
            last = None
        elif not last or (last.message, last.tokens) != (sent.message, sent.tokens):
            self._sent.pop(post.id, None)  # An edit that fails may have landed all the same.
            edit = partial(
                self.slack.update, post.channel_id, post.ts, partial(digest_view, digest)
            )
            failure = self.limiter.call(post.id, post.channel, edit)
            if failure is ErrorKind.DELETED:
                self.cache.stage_and_sync(digests.forget_deleted(state, post))
                return not digests.open_episodes(state, post)
            if failure is ErrorKind.UNEDITABLE:
                self._uneditable.add(post.ts)
            elif failure:
                if failure is not ErrorKind.TRANSIENT:
                    self.limiter.postpone(post.id)
                return True
            last = self._sent[post.id] = sent
        if post.ts in self._uneditable and shown.resolved > post.resolved:
            quiet = replace(digest, post=msgspec.structs.replace(post, mention=""))
            send = partial(self.slack.post, post.channel_id, partial(digest_view, quiet))
            posted = self.limiter.call(post.id, post.channel, send)
            if isinstance(posted, ErrorKind):
                self.limiter.postpone(post.id)
                return True
            shown = msgspec.structs.replace(shown, ts=posted.ts)
        finished = digest.superseded or not digests.open_episodes(state, post)
        if finished and (not last or view.now - last.at >= _LAST_CLICK):
            self.cache.stage(Changes(drop=[post]))
        elif shown != post:
            self.cache.stage_and_sync(Changes(put=[shown]))
        return True
