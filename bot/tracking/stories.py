"""Keeps with an episode what a post-mortem needs, within bounds. Pure: time is passed in."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from bot.diagnosis import Audience, Issue, incidents_among
from bot.diagnosis.text import Role, Span, Text, joined, plain
from bot.tracking.records import Ack, Episode, Quote, Response, Spans, State

T = TypeVar("T")

_ROLES: dict[str, Role] = {role: role for role in Role}
_LONGEST_QUOTE = 400
_MOST_NAMESPACES = 10
_MOST_CAUSES = 3
_MOST_RESPONSES = 5


def incident_ids(issues: Iterable[Issue]) -> dict[str, str]:
    """By the key of their root."""
    return {incident.root.key: incident.id for incident in incidents_among(issues)}


def brought_up_to_date(
    episode: Episode,
    issue: Issue | None,
    state: State,
    incidents: Mapping[str, str],
    now: datetime,
) -> Episode:
    """A cause is quoted once, since its numbers and ages change at every pass."""
    story, cause = episode.story, episode.cause or ""
    if issue and cause in ("", issue.cause) and [cause] != [q.subject for q in story.causes[-1:]]:
        quote = _quote(now, cause, _cause_and_changes(issue), issue.namespace)
        story = replace(story, causes=_bounded((*story.causes, quote), _MOST_CAUSES))
    if issue and issue.root and issue.root.key in incidents and not story.incident:
        id_ = incidents[issue.root.key]
        story = replace(story, incident=_quote(now, id_, issue.root.headline, issue.namespace))
    if issue and issue.known_as not in (episode.issue.name, story.known_as):
        story = replace(story, known_as=issue.known_as)
    last = story.responses[-1] if story.responses else None
    new = [*_responses_after(last, state.acks.get(episode.issue))]
    if last and (undo := state.undos.get(episode.issue)) and undo.at > last.at:
        new = sorted([*new, Response(undo.at, undo.user, is_undo=True)], key=lambda one: one.at)
    if new:
        story = replace(story, responses=_bounded((*story.responses, *new), _MOST_RESPONSES))
    return episode if story is episode.story else replace(episode, story=story)


def words_of(quote: Quote, audience: Audience) -> Text:
    is_open = quote.fuller and all(map(audience.may_see, quote.namespaces))
    spans = quote.fuller if is_open else quote.spans
    pairs = ((Role.TEXT, span) if isinstance(span, str) else span for span in spans)
    return audience.text(tuple(Span(_ROLES.get(role, Role.NAME), text) for role, text in pairs))


def first_sentence(text: Text) -> Text:
    for index, span in enumerate(text):
        if span.role is Role.TEXT and ". " in span.text:
            return (
                *text[:index],
                dataclasses.replace(span, text=span.text.partition(". ")[0] + "."),
            )
    return text


def _cause_and_changes(issue: Issue) -> Text:
    """A long explanation is cut to its first sentence, so that what changed has room."""

    def with_changes(cause: Text) -> Text:
        changes = (change.text for change in issue.changed)
        return joined([cause, *(text for text in changes if plain(text) not in plain(cause))])

    whole = with_changes(issue.explanation)
    if len(plain(whole)) <= _LONGEST_QUOTE:
        return whole
    return with_changes(first_sentence(issue.explanation))


def _responses_after(last: Response | None, ack: Ack | None) -> Iterator[Response]:
    """The oldest first. Two clicks can fall between two passes."""
    if not ack:
        return
    own_note = ack.note.text if ack.note and ack.note.user == ack.user else ""
    response = Response(ack.at, ack.user, ack.until if ack.snooze else None, own_note)
    if not last or (response != last and response.at >= last.at):
        yield from _responses_after(last, ack.replaced)
        yield response


def _bounded(items: tuple[T, ...], most: int) -> tuple[T, ...]:
    """Keeps the first and the latest."""
    return items[:1] + items[1:][1 - most :]


def _quote(now: datetime, subject: str, text: Text, namespace: str) -> Quote:
    """Who will read it is not known yet, so it is worded for two readers."""
    asked = set()

    def sees_all(other: str) -> bool:
        asked.add(other)
        return True

    fuller = _stored(Audience(sees_all).text(text))
    own = _stored(Audience(namespace.__eq__).text(text))
    if fuller == own or len(asked) > _MOST_NAMESPACES:
        return Quote(now, subject, own)
    return Quote(now, subject, own, tuple(sorted(asked)), fuller)


def _stored(text: Text) -> Spans:
    spans: list[str | tuple[str, str]] = []
    room = _LONGEST_QUOTE
    for span in text:
        words = span.text if len(span.text) <= room else f"{span.text[:room]}…"
        if span.role is not Role.TEXT:
            spans.append((str(span.role), words))
        elif spans and isinstance(spans[-1], str):
            spans[-1] += words
        else:
            spans.append(words)
        if (room := room - len(span.text)) < 0:
            break
    return tuple(spans)
