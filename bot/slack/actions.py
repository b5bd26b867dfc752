"""Handles clicks on buttons and menus, which Slack calls block actions."""

import json
import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial

import msgspec

from bot.diagnosis.text import counted
from bot.model import UserError
from bot.slack.answer_builder import AnswerBuilder
from bot.slack.client import Sender, SlackClient, SlackError
from bot.slack.commands import CommandHandler
from bot.slack.controls import SNOOZES, Action, ControlRef
from bot.slack.digest_builder import DigestBuilder
from bot.slack.sharing import AnswerSharer
from bot.slack.views.answer import public_answer_view
from bot.slack.views.blocks import Renderer, label, simple
from bot.slack.views.details import MODAL_BUDGET, details_view
from bot.slack.views.digest import digest_view
from bot.slack.views.entries import IssueItem, NameFormat, changed_meanwhile
from bot.slack.views.health import stale_warning
from bot.slack.views.markup import mention
from bot.slack.views.note_form import NoteForm, note_form_view
from bot.slack.visible_clusters import VisibleClusters
from bot.tracking import acks
from bot.tracking.access import Viewer
from bot.tracking.digests import is_exposed
from bot.tracking.lifecycle import acknowledge
from bot.tracking.records import Ack, Changes, IssueKey, Note, State, Token, Undo
from bot.tracking.state_cache import StateCache
from bot.tracking.store import StoreError

_GONE = "That is not stuck any more, or may not be seen here. /pending shows what is."
_NOT_SHARED = "The access rules let you see that, but not this channel, so I did not share it."
_EXTERNAL = "Another organisation is in this channel, which no rule names, so I did not share it."
_SHARED = "📣 Shared with the channel"
_UNCONFIRMED = "📣 Shared, but Slack did not confirm it. If it is not in the channel, ask again."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Click:
    action: str
    ref: ControlRef
    option: str
    sender: Sender
    viewer: Viewer
    message_ts: str
    private: bool  # whether only the user sees the message that was clicked
    trigger_id: str
    origin: dict[str, object]  # what a form has to carry, since its submission names no message
    form: NoteForm | None = None

    @property
    def user(self) -> str:
        return self.sender.user

    @property
    def share(self) -> str:
        """The subject of the token that says that this private answer was shared."""
        return f"share {self.user} {self.message_ts} {self.ref.query}"


@dataclass(frozen=True)
class ActionHandler:
    clusters: VisibleClusters
    commands: CommandHandler
    answers: AnswerBuilder
    digests: DigestBuilder
    sharer: AnswerSharer
    cache: StateCache
    slack: SlackClient
    ack_lifetime: timedelta
    # Each replica has its own token for a post, or one's late write could hide another's.
    _replica: str = field(default_factory=lambda: secrets.token_hex(4))

    def handle(self, click: Click) -> None:
        match click.action.partition("-")[0]:
            case Action.NOTE | Action.SNOOZE if Action.NOTE in (click.action, click.option):
                self._open_form(click)
            case Action.ACKNOWLEDGE | Action.SNOOZE | Action.UNDO | Action.SUBMIT:
                self._save_ack(click)
            case Action.DETAILS:
                self._open_details(click)
            case Action.SHARE:
                self._share(click)
            case Action.CHOOSE:
                answer = self.commands.reply(click.ref.query, click.viewer)
                if click.private:
                    self.slack.respond(click.sender.response_url, answer, replace=True)
                else:
                    self.slack.tell(click.sender, answer)
            case Action.REFRESH | Action.MORE | Action.BACK:
                self._redraw(click, _GONE)
            case _:
                raise UserError("I do not know this button. Run the command again.")

    def _save_ack(self, click: Click) -> None:
        now = self.clusters.clock()
        self.cache.sync_unless_failing()  # Another replica may have posted or changed the entry.
        state = self.cache.state
        recent = acks.just_changed([*state.acks.values(), *state.undos.values()], click.user, now)
        # An Undo can slide under the finger from anywhere, even from the next entry.
        if click.action == Action.UNDO and recent:
            return
        items = self._find(click, state)
        held = {item.key: item.ack for item in items if item.ack}
        as_shown = click.ref.seen in ("", acks.latest_click(held.values()))
        if _is_repeat(click, [item for item in items if item.key in recent]):
            return
        if click.action == Action.UNDO:
            changes = acks.undo(held.values(), click.user, now) if as_shown else Changes()
        elif click.form and as_shown:
            changes = acks.revise(self._wanted(click, items, now), held)
        else:
            changes = acks.add(self._wanted(click, items, now), held, may_extend=as_shown)
        changed = {record.issue for record in changes.put if isinstance(record, Ack | Undo)}
        if not self._commit(changes, state):
            # The click that came between may be the first half of the user's own double click.
            as_shown, state = False, self.cache.state
            items = self._find(click, state)
            changed = acks.just_changed([*(state.undos | state.acks).values()], click.user, now)
        log.info("Took a click", extra={"action": click.action, "user": click.user})
        saved = f"Saved for {NameFormat().names(items)}. See `/pending acked`."
        try:
            self._redraw(click, saved if changed else "")
        finally:
            left = [item for item in items if item.key not in changed]
            if left and not (as_shown and changed):
                notice = changed_meanwhile(left, self.cache.state.undos, now)
                self.slack.tell(click.sender, simple(notice))

    def _commit(self, changes: Changes, based_on: State) -> bool:
        try:
            return self.cache.commit(changes, based_on)
        except StoreError as error:
            log.error("A click was not saved. %s", error)
            raise UserError(
                "I could not save that, so it did not take effect. Try again in a moment."
            ) from error

    def _wanted(self, click: Click, items: Sequence[IssueItem], now: datetime) -> list[Ack]:
        text, until = click.form or ("", None)
        if click.action == Action.SNOOZE:
            until = now + _snooze_length(click.option)
        lasting, note = until - now if until else self.ack_lifetime, Note(click.user, text)
        given = (
            acknowledge(subject, item.key, click.user, now, lasting)
            for item in items
            if (subject := item.issue or item.episode)
        )
        return [
            msgspec.structs.replace(ack, snooze=bool(until), note=note if text else None)
            for ack in given
        ]

    def _open_form(self, click: Click) -> None:
        items = self._find(click, self._state_with(click.ref))
        seen = acks.latest_click([item.ack for item in items if item.ack])
        metadata = click.origin | {"value": click.ref._replace(seen=seen).encode()}
        view = note_form_view(items, json.dumps(metadata, ensure_ascii=False))
        try:
            self.slack.open_modal(click.trigger_id, view)
        except SlackError as error:
            raise UserError(f"Slack did not open the form ({error.code}). Try again.") from error
        if click.action == Action.SNOOZE:  # Or the menu keeps the choice, and ignores it next time.
            self._redraw(click, "")

    def _state_with(self, ref: ControlRef) -> State:
        """A modal cannot wait for the store, unless another replica has only just posted."""
        if ref.post and ref.post not in self.cache.state.posts:
            self.cache.sync_unless_failing()
        return self.cache.state

    def _redraw(self, click: Click, otherwise: str, shared: str = "") -> None:
        """Updates the clicked message. If that is not possible, replies in private."""
        ref, state = click.ref, self.cache.state
        respond = partial(self.slack.respond, click.sender.response_url)
        if (post := state.posts.get(ref.post)) and not is_exposed(state, post):
            try:
                respond(partial(digest_view, self.digests.build(post)), replace=True, public=True)
            finally:  # The leader then edits it last, whichever of us Slack heard first.
                token = Token.new(f"{post.id} {self._replica}", self.clusters.clock())
                self.cache.stage(Changes(put=[token]))
        elif ref.query and click.private:
            shared = shared or (_SHARED if click.share in state.tokens else "")
            respond(self.commands.reply(ref.query, click.viewer, ref, shared), replace=True)
        elif ref.query:
            public = click.viewer.in_public
            asked = self.commands.parse(ref.query, public)
            if overview := self.commands.overview(asked, public):
                respond(overview.renderer(), replace=True, public=True)
            else:
                answer = self.answers.build(asked, public)
                respond(partial(public_answer_view, answer), replace=True, public=True)
        elif otherwise:
            self.slack.tell(click.sender, simple(otherwise))

    def _open_details(self, click: Click) -> None:
        items = self._find(click, self._state_with(click.ref))
        if not (stuck := [item for item in items if item.issue]):
            self._redraw(click, _GONE)
            return
        view = self.clusters.view(stuck[0].key.cluster)
        renderer: Renderer = partial(details_view, stuck, view.now, stale_warning(view))
        try:
            modal = {"title": label("Details"), "blocks": renderer(MODAL_BUDGET).blocks}
            self.slack.open_modal(click.trigger_id, modal)
        except SlackError:  # A modal has to open within 3 s of the click, and a reply need not.
            self.slack.tell(click.sender, renderer)

    def _share(self, click: Click) -> None:
        now, (post, outcome) = self.clusters.clock(), self._for_the_channel(click)
        if self.cache.claim(click.share, now):
            try:
                post()
            except SlackError as error:
                if not error.may_have_succeeded:
                    self.cache.stage_and_sync(Changes(drop=[Token.new(click.share, now)]))
                    raise UserError(f"Slack did not take it ({error.code}). Try again.") from error
                outcome = _UNCONFIRMED
        self._redraw(click, "", outcome)

    def _for_the_channel(self, click: Click) -> tuple[Callable[[], object], str]:
        """Rebuilds the answer for the channel, which may see less. Returns what posts it."""
        viewer, public, (_, channel_id, thread, url) = (
            click.viewer,
            click.viewer.in_public,
            click.sender,
        )
        if not self.clusters.known_to(public):
            raise UserError(_EXTERNAL if public.external else _NOT_SHARED)
        asked = self.commands.parse(click.ref.query, viewer)
        if overview := self.commands.overview(asked, public):
            renderer = overview.renderer(origin=f"Shared by {mention(click.user)}")
            return partial(self.sharer.post, renderer, channel_id, thread, url), _SHARED
        own = self.answers.build(asked, viewer)
        answer = self.answers.build(
            own.query if own.understood else own.query.about(own.found), public
        )
        if answer.found != own.found or (own.count and not answer.count):
            raise UserError(_NOT_SHARED)
        outcome = _SHARED
        if hidden := own.count - answer.count:
            outcome += f", without {counted(hidden, 'workload')} that it may not see"
        answer = replace(answer, hints=())
        return partial(self.sharer.share, answer, viewer, thread=thread, response_url=url), outcome

    def _find(self, click: Click, state: State) -> list[IssueItem]:
        """Returns the open issues that the control refers to and that the user may see."""
        ref = click.ref
        keys: list[IssueKey] = []
        if ref.issue:
            keys = [key for key in {*state.open_episodes, *state.acks} if key.id == ref.issue]
        elif post := state.posts.get(ref.post):
            ids = (id_ for entry in post.entries[ref.start : ref.stop] for id_ in entry.episodes)
            keys = [episode.issue for episode in state.episodes_of(ids) if not episode.fate]
        else:
            raise UserError("I have no record of this digest. /pending shows what is stuck.")
        items: list[IssueItem] = []
        views = self.clusters.views(click.viewer)
        if ref.issue and not keys:  # An issue with no stored record is in the command's answer.
            answer = self.answers.build(self.commands.parse(ref.query, click.viewer), click.viewer)
            keys = [item.key for item in answer.items if item.key.id == ref.issue]
        for view, audience in views:
            own = [
                k for k in keys if k.cluster == view.cluster.key and audience.may_see(k.namespace)
            ]
            issues = view.issues({key.namespace for key in own})
            items += [self.answers.item_for(key, view, audience, issues, state) for key in own]
        if items:
            return items
        if not all(view.current for view, _ in views):
            raise UserError("I cannot see the cluster just now, so I did nothing. Try again soon.")
        raise UserError(_GONE)


def _is_repeat(click: Click, just_changed: Sequence[IssueItem]) -> bool:
    """Another length of snooze, or a form, is no slip of the finger."""
    if click.action != Action.SNOOZE:
        return bool(just_changed) and not click.form
    snoozes = (item.ack for item in just_changed if item.ack and item.ack.snooze)
    return any(ack.until - ack.at == _snooze_length(click.option) for ack in snoozes)


def _snooze_length(option: str) -> timedelta:
    longest = int(max(SNOOZES.values()).total_seconds())
    if not (option.isdecimal() and 0 < int(option) <= longest):
        raise UserError("I do not know that length of snooze. Run the command again.")
    return timedelta(seconds=int(option))
