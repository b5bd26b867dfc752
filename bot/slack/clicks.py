"""What each button does."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from bot.model import UserError
from bot.slack import query
from bot.slack.controls import SNOOZES, Action, Ref
from bot.slack.delivery import Delivery, SlackError
from bot.slack.desk import Desk, item_for
from bot.slack.views.answer import answer_view
from bot.slack.views.blocks import View, simple
from bot.slack.views.details import MODAL_BUDGET, details_view
from bot.slack.views.digest import digest_view
from bot.slack.views.entries import Item, Naming
from bot.slack.views.sight import doubt
from bot.tracking.access import Reader
from bot.tracking.lifecycle import acknowledge
from bot.tracking.records import Changes, IssueKey
from bot.tracking.sight import Sight
from bot.tracking.store import StoreError

_GONE = "That is not stuck any more, or may not be seen here. /pending shows what is."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Click:
    action: str
    ref: Ref
    option: str
    user: str
    reader: Reader
    private: bool  # whether only the user sees the message that was clicked
    response_url: str
    trigger_id: str


@dataclass(frozen=True)
class Clicks:
    desk: Desk
    delivery: Delivery

    def handle(self, click: Click) -> None:
        match click.action:
            case Action.ACKNOWLEDGE | Action.SNOOZE | Action.UNDO:
                self._change(click)
            case Action.DETAILS:
                self._open_details(click)
            case Action.SHARE:
                self._share(click)
            case Action.REFRESH | Action.MORE | Action.BACK:
                self._redraw(click, simple(_GONE))
            case _:
                raise UserError("I do not know this button. Run the command again.")

    def _change(self, click: Click) -> None:
        ledger = self.desk.ledger
        ledger.sync_unless_failing()  # Another replica may have posted or changed the entry.
        sight, items = self._find(click)
        if click.action == Action.UNDO:
            # Of a group, only the click that its entry shows: others' snoozes stand.
            acks = [ack for it in items if (ack := ledger.state.acks.get(it.key))]
            latest = max((ack.at for ack in acks), default=None)
            changes = Changes(drop=[ack for ack in acks if ack.at == latest])
        else:
            snooze = click.action == Action.SNOOZE
            lasting = _snooze_length(click.option) if snooze else self.desk.patience.ack
            changes = Changes()
            for item in items:
                # Acknowledging a group must not cut short the snooze of one of its members.
                if (subject := item.issue or item.episode) and (snooze or not item.ack):
                    ack = acknowledge(subject, item.key, click.user, sight.now, lasting)
                    changes.put.append(replace(ack, snooze=snooze))
        try:
            ledger.commit(changes)
        except StoreError as error:
            log.error("A click was not saved. %s", error)
            raise UserError(
                "I could not save that, so it did not take effect. Try again in a moment."
            ) from error
        log.info("Saved a click", extra={"action": click.action, "user": click.user})
        self._redraw(click, simple(f"Saved for {Naming().names(items)}. See `/pending acked`."))

    def _redraw(self, click: Click, otherwise: View) -> None:
        """Brings the clicked message up to date or, if it cannot be, replies in private."""
        ref, desk = click.ref, self.desk
        post = desk.ledger.state.posts.get(ref.post)
        cluster = next((it for it in desk.clusters if post and it.key == post.cluster), None)
        view: View | None = None
        if post and cluster:
            sight = cluster.look(desk.clock())
            view = partial(digest_view, desk.digest(post, sight, sight.issues()))
        elif ref.query and click.private:
            answer = desk.answer(query.parse(ref.query), click.reader)
            view = partial(answer_view, answer, start=ref.start)
        elif ref.query:
            answer = desk.answer(query.parse(ref.query), click.reader.in_public)
            view = partial(answer_view, answer, start=ref.start, shared_by="")
        public = bool(view) and not click.private
        self.delivery.respond(
            click.response_url, view or otherwise, replace=bool(view), public=public
        )

    def _open_details(self, click: Click) -> None:
        if click.ref.post and click.ref.post not in self.desk.ledger.state.posts:
            self.desk.ledger.sync_unless_failing()
        sight, items = self._find(click)
        if not (stuck := [item for item in items if item.issue]):
            raise UserError("None of its pods is stuck just now, so there is nothing to explain.")
        view = partial(details_view, stuck, sight.now, doubt(sight))
        try:
            self.delivery.open_modal(click.trigger_id, "Details", view(MODAL_BUDGET))
        except SlackError:  # A modal has to open within 3 s of the click, and a reply need not.
            self.delivery.respond(click.response_url, view)

    def _share(self, click: Click) -> None:
        """Draws the answer anew for the channel, which may see less than the user."""
        asked, public = query.parse(click.ref.query), click.reader.in_public
        refusal = UserError("This channel may not see that, so I did not share it.")
        if not any(self.desk.router.access.admits(public, it.name) for it in self.desk.clusters):
            raise refusal
        answer = self.desk.answer(asked, public)
        if answer.found != self.desk.answer(asked, click.reader).found:
            raise refusal
        view = partial(answer_view, answer, start=click.ref.start, shared_by=click.user)
        self.delivery.respond(click.response_url, view, public=True)

    def _find(self, click: Click) -> tuple[Sight, list[Item]]:
        """The open issues that the control is about and that the user may see."""
        state, ref = self.desk.ledger.state, click.ref
        keys: list[IssueKey] = []
        if ref.issue:
            keys = [key for key in {*state.open_episodes, *state.acks} if key.id == ref.issue]
        elif post := state.posts.get(ref.post):
            ids = (each for entry in post.entries[ref.start : ref.stop] for each in entry.episodes)
            keys = [each.issue for each in state.episodes_of(ids) if not each.fate]
        else:
            raise UserError("I have no record of this digest. /pending shows what is stuck.")
        # An issue that is on no record yet is looked for where the answer looked.
        asked = {each.namespace for each in query.parse(ref.query).targets}
        views = self.desk.views(click.reader)
        for sight, audience in views:
            issues = sight.issues({key.namespace for key in keys} or asked or None)
            items = [
                item_for(key, sight, audience, issues, state)
                for key in keys or [key for key in issues if key.id == ref.issue]
                if key.cluster == sight.cluster.key and audience.may_see(key.namespace)
            ]
            if items:
                return sight, items
        if not all(sight.current for sight, _ in views):
            raise UserError("I cannot see the cluster just now, so I did nothing. Try again soon.")
        raise UserError(_GONE)


def _snooze_length(option: str) -> timedelta:
    longest = int(max(SNOOZES.values()).total_seconds())
    if not (option.isdecimal() and 0 < int(option) <= longest):
        raise UserError("I do not know that length of snooze. Run the command again.")
    return timedelta(seconds=int(option))
