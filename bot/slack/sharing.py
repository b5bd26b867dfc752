"""Posts an answer in a channel, where it is then kept up to date as a digest is."""

import secrets
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from bot.slack.client import ErrorKind, PostedMessage, SlackClient, SlackError
from bot.slack.digest_builder import DigestBuilder
from bot.slack.views.answer import Answer, public_answer_view
from bot.slack.views.blocks import BUDGET, Renderer
from bot.slack.views.digest import digest_view
from bot.tracking.access import Viewer
from bot.tracking.lifecycle import episode_for
from bot.tracking.records import Backlog, Changes, Entry, Post, Reason
from bot.tracking.state_cache import StateCache

_MOST_ENTRIES = 20  # More never have room.


@dataclass(frozen=True)
class AnswerSharer:
    builder: DigestBuilder
    cache: StateCache
    slack: SlackClient

    def share(
        self, answer: Answer, viewer: Viewer, *, thread: str = "", response_url: str = ""
    ) -> None:
        state, user, channel_id = self.cache.state, viewer.user or "", viewer.channel_id
        episodes = [
            episode_for(state, item.key, item.issue, answer.now) if item.issue else item.episode
            for item in answer.items
        ]
        ids = [episode.id for episode in episodes if episode]
        begun = [episode for episode in episodes if episode and episode.id not in state.episodes]
        post = None
        renderer: Renderer = partial(public_answer_view, answer, shared_by="" if thread else user)
        if ids:
            post = Post(
                secrets.token_hex(7),
                answer.items[0].key.cluster,
                min(viewer.channel),  # A name sorts before an id.
                answer.now,
                tuple(Entry((id_,), Reason.NEW) for id_ in ids),
                min(len(ids), _MOST_ENTRIES),
                channel_id=channel_id,
                asked_by=user,
                thread=thread,
                for_outsiders=viewer.in_public.is_outsider,
                backlog=Backlog.of(answer.backlog),
                query=str(answer.query),
                notes=(*answer.notes, *answer.hints, *answer.footnotes),
            )
            renderer = partial(digest_view, self.builder.build(post, unrecorded=begun))
            # Recorded first, so that its buttons work even if Slack's reply is lost.
            post = replace(post, shown=renderer(BUDGET).shown)
            self.cache.stage_and_sync(Changes(put=[post, *begun]))
        if (sent := self.post(renderer, channel_id, thread, response_url)) and post:
            self.cache.stage_and_sync(Changes(put=[replace(post, ts=sent.ts, shown=sent.shown)]))

    def post(
        self, renderer: Renderer, channel_id: str, thread: str, response_url: str
    ) -> PostedMessage | None:
        """Where the bot is no member it uses the URL, and cannot edit the message."""
        try:
            return self.slack.post_answer(channel_id, renderer, thread)
        except SlackError as error:
            if error.kind is not ErrorKind.CHANNEL or not response_url:
                raise
        self.slack.respond(response_url, renderer, public=True)
        return None
