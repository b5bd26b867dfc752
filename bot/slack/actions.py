"""Handles clicks on buttons and menus, which Slack calls block actions."""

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
from bot.slack.views.blocks import Renderer, simple
from bot.slack.views.details import MODAL_BUDGET, details_view
from bot.slack.views.digest import digest_view
from bot.slack.views.entries import IssueItem, NameFormat, changed_meanwhile
from bot.slack.views.health import stale_warning
from bot.slack.views.markup import mention
from bot.slack.visible_clusters import VisibleClusters
from bot.tracking import acks
from bot.tracking.access import Viewer
from bot.tracking.lifecycle import acknowledge
from bot.tracking.records import Ack, Changes, IssueKey, State, Token
from bot.tracking.state_cache import StateCache
from bot.tracking.store import StoreError

_GONE = "That is not stuck any more, or may not be seen here. /pending shows what is."
_NOT_SHARED = "The access rules let you see that, but not this channel, so I did not share it."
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
            case Action.ACKNOWLEDGE | Action.SNOOZE | Action.UNDO:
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
        self.cache.sync_unless_failing()  # Another replica may have posted or changed the entry.
        state, now = self.cache.state, self.clusters.clock()
        items = self._find(click, state)
        held = {item.key: item.ack for item in items if item.ack}
        as_shown = click.ref.seen in ("", acks.latest_click(held.values()))
        if click.action == Action.UNDO:
            changes = acks.undo(held.values(), click.user, now) if as_shown else Changes()
        else:
            changes = acks.add(self._wanted(click, items, now), held, may_extend=as_shown)
        try:
            if not self.cache.commit(changes, based_on=state):
                as_shown, items = False, self._find(click, self.cache.state)
        except StoreError as error:
            log.error("A click was not saved. %s", error)
            raise UserError(
                "I could not save that, so it did not take effect. Try again in a moment."
            ) from error
        log.info("Took a click", extra={"action": click.action, "user": click.user})
        saved = f"Saved for {NameFormat().names(items)}. See `/pending acked`."
        self._redraw(click, saved if changes.put else "")
        if as_shown and changes.put:
            return
        undos = [undo for item in items if (undo := self.cache.state.undos.get(item.key))]
        self.slack.tell(click.sender, simple(changed_meanwhile(items, undos, now)))

    def _wanted(self, click: Click, items: Sequence[IssueItem], now: datetime) -> list[Ack]:
        snooze = click.action == Action.SNOOZE
        lasting = _snooze_length(click.option) if snooze else self.ack_lifetime
        given = (
            acknowledge(subject, item.key, click.user, now, lasting)
            for item in items
            if (subject := item.issue or item.episode)
        )
        return [msgspec.structs.replace(ack, snooze=snooze) for ack in given]

    def _redraw(self, click: Click, otherwise: str, shared: str = "") -> None:
        """Updates the clicked message. If that is not possible, replies in private."""
        ref, state = click.ref, self.cache.state
        respond = partial(self.slack.respond, click.sender.response_url)
        if post := state.posts.get(ref.post):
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
        if click.ref.post and click.ref.post not in self.cache.state.posts:
            self.cache.sync_unless_failing()
        if not (stuck := [item for item in self._find(click, self.cache.state) if item.issue]):
            self._redraw(click, _GONE)
            return
        view = self.clusters.view(stuck[0].key.cluster)
        renderer: Renderer = partial(details_view, stuck, view.now, stale_warning(view))
        try:
            self.slack.open_modal(click.trigger_id, "Details", renderer(MODAL_BUDGET))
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
            raise UserError(_NOT_SHARED)
        asked = self.commands.parse(click.ref.query, viewer)
        if overview := self.commands.overview(asked, public):
            renderer = overview.renderer(origin=f"Shared by {mention(click.user)}")
            return partial(self.sharer.post, renderer, channel_id, thread, url), _SHARED
        own = self.answers.build(asked, viewer)
        answer = self.answers.build(
            own.query if own.understood else own.query.about(own.found), public
        )
        if answer.found != own.found or (own.items and not answer.items):
            raise UserError(_NOT_SHARED)
        outcome = _SHARED
        if hidden := len(own.items) - len(answer.items):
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


def _snooze_length(option: str) -> timedelta:
    longest = int(max(SNOOZES.values()).total_seconds())
    if not (option.isdecimal() and 0 < int(option) <= longest):
        raise UserError("I do not know that length of snooze. Run the command again.")
    return timedelta(seconds=int(option))
