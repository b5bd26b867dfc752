"""Answers /pending, a mention and the message shortcut. A new topic is parsed in `query`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from bot.model import UserError
from bot.slack import query
from bot.slack.answer_builder import AnswerBuilder
from bot.slack.client import ErrorKind, SlackClient, SlackError
from bot.slack.controls import ControlRef
from bot.slack.drains import drain_reply
from bot.slack.overviews import OverviewBuilder
from bot.slack.query import Query, Topic
from bot.slack.sharing import AnswerSharer
from bot.slack.views.answer import HELP, answer_view
from bot.slack.views.blocks import Renderer, simple
from bot.slack.views.markup import plain
from bot.tracking.access import Viewer

_PEOPLE = re.compile(r"<[@!][^<>]*>")
_THANKS = re.compile("((ok|great|many) )?(thanks|thank you|thx)( a lot)?")
_TEXT_FIELDS = {"text", "title", "pretext", "fallback", "footer", "value"}
_LONGEST_MESSAGE = 20_000


@dataclass(frozen=True)
class CommandHandler:
    answers: AnswerBuilder
    overviews: OverviewBuilder
    sharer: AnswerSharer
    slack: SlackClient

    def parse(self, text: str, viewer: Viewer) -> Query:
        return query.parse(text, partial(self.answers.clusters.has_namespace, viewer))

    def reply(
        self, text: str, viewer: Viewer, page: ControlRef | None = None, shared: str = ""
    ) -> Renderer:
        """Returns the private answer."""
        try:
            asked = self.parse(text, viewer)
        except UserError as error:
            return simple(f"{plain(str(error))}\n\n{HELP}")
        return self._overview(asked, viewer) or partial(
            answer_view, self.answers.outline(asked, viewer), page=page, shared=shared
        )

    def answer_mention(self, text: str, viewer: Viewer, thread: str) -> None:
        """Answers in the thread, with what the channel may see."""
        text, public = _PEOPLE.sub(" ", text), viewer.in_public
        if _THANKS.fullmatch(" ".join(query.words_of(text))):
            return
        if not self.answers.clusters.known_to(public):
            raise UserError(
                "No access rule shows this channel anything. Slack gives me no channel's name with "
                "a mention, so a rule needs its id. /pending shows what you yourself may see."
            )
        asked = self.parse(text, public)
        try:
            if overview := self._overview(asked, public):
                self.slack.post_answer(viewer.channel_id, overview, thread)
            else:
                self.sharer.share(self.answers.build(asked, public), viewer, thread=thread)
        except SlackError as error:
            if error.kind is not ErrorKind.CHANNEL:
                raise
            # The thread is locked, or the channel has none.
            self.slack.post_privately(
                viewer.channel_id, viewer.user or "", self.reply(text, viewer), ""
            )

    def explain_message(self, message: dict[str, Any], viewer: Viewer) -> Renderer:
        """Returns the private answer about the stuck workloads that someone's message names."""
        parts = [message.get(key) for key in ("attachments", "blocks")]
        texts = dict.fromkeys([str(message.get("text") or ""), *_texts(parts)])
        text = _PEOPLE.sub(" ", "\n".join(texts)[:_LONGEST_MESSAGE])
        asked = Query(
            tuple(dict.fromkeys(query.words_of(text))), pasted=query.scheduler_message(text)
        )
        return partial(answer_view, self.answers.outline(asked, viewer, quoted=True))

    def _overview(self, asked: Query, viewer: Viewer) -> Renderer | None:
        if asked.without:
            return drain_reply(self.answers.clusters, asked, viewer)
        match asked.topic:
            case Topic.HELP:
                return simple(HELP)
            case Topic.CAPACITY:
                return self.overviews.capacity(asked, viewer)
            case Topic.REPORT:
                return self.overviews.report(asked, viewer)
        return None


def _texts(node: object) -> Iterator[str]:
    """Yields the words of blocks and attachments, however they are nested."""
    if isinstance(node, list):
        for child in node:
            yield from _texts(child)
    elif isinstance(node, dict) and node.get("type") != "actions":
        for key, child in node.items():
            yield from [child] if isinstance(child, str) and key in _TEXT_FIELDS else _texts(child)
