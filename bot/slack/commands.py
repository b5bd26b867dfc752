"""Answers /pending, a mention and the message shortcut. A new topic is parsed in `query`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bot.model import UserError
from bot.names import Names
from bot.slack import query
from bot.slack.answer_builder import AnswerBuilder
from bot.slack.client import ErrorKind, Sender, SlackClient, SlackError
from bot.slack.controls import ControlRef
from bot.slack.drains import drain_overview
from bot.slack.overviews import OverviewBuilder
from bot.slack.query import Query, Topic
from bot.slack.sharing import AnswerSharer
from bot.slack.views.answer import HELP, answer_view
from bot.slack.views.blocks import Renderer, simple
from bot.slack.views.markup import plain
from bot.slack.views.overviews import Overview
from bot.tracking.access import Viewer
from bot.tracking.report import split_period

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
        return query.parse(text, self.answers.clusters.names(viewer))

    def reply(
        self, text: str, viewer: Viewer, page: ControlRef | None = None, shared: str = ""
    ) -> Renderer:
        """Returns the private answer. `shared` says what became of its Share button."""
        try:
            asked = self.parse(text, viewer)
        except UserError as error:
            return simple(f"{plain(str(error))}\n\n{HELP}")
        if asked.topic is Topic.HELP:
            return simple(HELP)
        if overview := self.overview(asked, viewer):
            return overview.renderer(shareable=not shared, origin=shared)
        return partial(answer_view, self.answers.outline(asked, viewer), page=page, shared=shared)

    def answer_mention(self, text: str, viewer: Viewer, sender: Sender, thread: str) -> None:
        """Answers in the thread with what the channel may see, or else in private."""
        text = _PEOPLE.sub(" ", text)
        if _THANKS.fullmatch(" ".join(query.words_of(text))):
            return
        try:
            if self._answer_in_thread(text, viewer, thread):
                return
        except SlackError as error:
            if error.kind is not ErrorKind.CHANNEL:
                raise
            sender = sender._replace(thread="")  # It is locked, or the channel has none.
        self.slack.tell(sender, self.reply(text, viewer))

    def _answer_in_thread(self, text: str, viewer: Viewer, thread: str) -> bool:
        if not self.answers.clusters.known_to(public := viewer.in_public):
            return False
        asked = self.parse(text, public)
        if not _is_a_request(asked, self.answers.clusters.names(public)):
            return False
        if asked.topic is Topic.HELP:
            self.slack.post_answer(viewer.channel_id, simple(HELP), thread)
        elif overview := self.overview(asked, public):
            self.slack.post_answer(viewer.channel_id, overview.renderer(), thread)
        else:
            self.sharer.share(self.answers.build(asked, public), viewer, thread=thread)
        return True

    def explain_message(self, message: dict[str, Any], viewer: Viewer) -> Renderer:
        """Returns the private answer about the stuck workloads that someone's message names."""
        parts = [message.get(key) for key in ("attachments", "blocks")]
        texts = dict.fromkeys([str(message.get("text") or ""), *_texts(parts)])
        text = _PEOPLE.sub(" ", "\n".join(texts)[:_LONGEST_MESSAGE])
        asked = Query(
            tuple(dict.fromkeys(query.words_of(text))), pasted=query.scheduler_message(text)
        )
        return partial(answer_view, self.answers.outline(asked, viewer, quoted=True))

    def overview(self, asked: Query, viewer: Viewer) -> Overview | None:
        match asked.topic:
            case Topic.DRAIN:
                return drain_overview(self.answers.clusters, asked, viewer)
            case Topic.CAPACITY:
                return self.overviews.capacity(asked, viewer)
            case Topic.REPORT:
                return self.overviews.report(asked, viewer)
            case Topic.HISTORY:
                return self.overviews.timelines(asked, viewer)
        return None


def _is_a_request(asked: Query, names: Names) -> bool:
    """A mention may only speak of the bot. A sentence needs a name, and no name may be unknown."""
    if asked.pasted or asked.topic is Topic.DRAIN:  # A drain of unknown nodes is refused.
        return True
    if asked.topic in {Topic.CAPACITY, Topic.HELP}:
        return not asked.sentence
    words: Sequence[str] = asked.words
    if asked.topic in {Topic.REPORT, Topic.HISTORY}:
        if not asked.sentence:  # It may name what was deleted, and is refused if that is unknown.
            return True
        _, words = split_period(words, names)
    lookup = names.resolve(words, asked.namespaces, sentence=asked.sentence)
    is_known = all(word.is_ambiguous for word in lookup.unresolved)
    return is_known and not (lookup.sentence and lookup.everything)


def _texts(node: object) -> Iterator[str]:
    """Yields the words of blocks and attachments, however they are nested."""
    if isinstance(node, list):
        for child in node:
            yield from _texts(child)
    elif isinstance(node, dict) and node.get("type") != "actions":
        for key, child in node.items():
            yield from [child] if isinstance(child, str) and key in _TEXT_FIELDS else _texts(child)
