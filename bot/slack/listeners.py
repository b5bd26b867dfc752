"""Bolt's listeners. Each acks at once, and leaves the work to a pool of threads."""

import json
import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import Any

from slack_bolt import Ack, App
from slack_bolt.authorization import AuthorizeResult

from bot.model import UserError
from bot.slack.actions import ActionHandler, Click
from bot.slack.client import Sender, SlackClient, SlackError
from bot.slack.commands import CommandHandler
from bot.slack.controls import Action, ControlRef
from bot.slack.in_flight import InFlight
from bot.slack.membership import Membership
from bot.slack.metrics import ANSWER_SECONDS
from bot.slack.views.blocks import simple
from bot.slack.views.markup import plain
from bot.slack.views.note_form import NoteForm
from bot.tracking.access import Viewer, channel_reference
from bot.tracking.records import Changes, ExternalChannel, Record
from bot.tracking.routing import Router
from bot.tracking.state_cache import StateCache

Body = dict[str, Any]

_ANY = re.compile("")
# What Slack gives as the name of a conversation whose name it withholds.
_NAMELESS = {"", "privategroup", "directmessage"}

log = logging.getLogger(__name__)


class Listeners:
    def __init__(
        self,
        commands: CommandHandler,
        actions: ActionHandler,
        cache: StateCache,
        router: Router,
        slack: SlackClient,
        identity: Body,
        clock: Callable[[], datetime],
        in_flight: InFlight,
    ) -> None:
        self._in_flight = in_flight
        self._clock = clock
        self._commands = commands
        self._actions = actions
        self._cache = cache
        self._router = router
        self._slack = slack
        self._membership = Membership(slack, identity)
        # Separate pools, so that clicks waiting for a slow store never hold up a command.
        self._command_pool = ThreadPoolExecutor(16, "command")
        self._click_pool = ThreadPoolExecutor(16, "click")
        installation = AuthorizeResult(
            enterprise_id=identity.get("enterprise_id"), team_id=identity.get("team_id")
        )
        # Bolt would warn that it ignores the token, which the client holds already.
        bolt_log = logging.getLogger("slack_bolt")
        bolt_log.setLevel(logging.ERROR)
        self.app = App(
            name="pending-bot",
            logger=bolt_log,
            client=slack.web_client,
            authorize=lambda: installation,
            process_before_response=True,  # Acking is cheaper than a thread switch.
            request_verification_enabled=False,  # The HTTP endpoint does it before any parsing.
        )
        self.app.command(_ANY)(self._on_command)  # A workspace may give it another name.
        self.app.action(_ANY)(self._on_click)
        self.app.view(Action.SUBMIT.value)(self._on_submit)
        self.app.message_shortcut(_ANY)(self._on_shortcut)
        self.app.event("app_mention")(self._on_mention)

    def finish(self) -> None:
        """Waits for the commands and clicks that were acked."""
        self._command_pool.shutdown()
        self._click_pool.shutdown()

    def _on_command(self, ack: Ack, body: Body) -> None:
        ack()
        sender = Sender(body["user_id"], body["channel_id"], "", body["response_url"])
        work = partial(self._command, body, sender, time.monotonic())
        self._command_pool.submit(self._guarded, work, body, sender)

    def _on_click(self, ack: Ack, body: Body) -> None:
        ack()
        sender = _sender_of(body)
        self._click_pool.submit(self._guarded, partial(self._click, body, sender), body, sender)

    def _on_submit(self, ack: Ack, body: Body) -> None:
        """Goes on as a click on the message from which the form was opened."""
        form = NoteForm.of(body["view"])
        if errors := form.errors(self._clock()):
            ack(response_action="errors", errors=errors)
            return
        ack()
        origin = json.loads(body["view"]["private_metadata"])
        click = (
            body | origin | {"actions": [{"action_id": Action.SUBMIT, "value": origin["value"]}]}
        )
        sender = _sender_of(click)
        self._click_pool.submit(
            self._guarded, partial(self._click, click, sender, form), body, sender
        )

    def _on_shortcut(self, ack: Ack, body: Body) -> None:
        ack()
        sender = _sender_of(body)
        work = partial(self._shortcut, body, sender)
        self._command_pool.submit(self._guarded, work, body, sender)

    def _on_mention(self, body: Body) -> None:
        if body["event"].get("user") and not body["event"].get("bot_id"):  # Bots could loop.
            self._click_pool.submit(self._claim_mention, body)  # It waits for the store too.

    def _command(self, body: Body, sender: Sender, arrived: float) -> None:
        viewer = self._viewer(sender, body.get("channel_name", ""))
        self._slack.tell(sender, self._commands.reply(body.get("text") or "", viewer))
        ANSWER_SECONDS.observe(time.monotonic() - arrived)

    def _click(self, body: Body, sender: Sender, form: NoteForm | None = None) -> None:
        action, container = body["actions"][0], body.get("container", {})
        click = Click(
            action=action["action_id"],
            ref=ControlRef.decode(action.get("value") or action["block_id"]),
            option=(action.get("selected_option") or {}).get("value", ""),
            sender=sender,
            viewer=self._viewer(sender, (body.get("channel") or {}).get("name", "")),
            message_ts=container.get("message_ts", ""),
            private=bool(container.get("is_ephemeral")),
            trigger_id=body.get("trigger_id", ""),
            origin={
                key: body[key] for key in ("container", "channel", "response_url") if key in body
            },
            form=form,
        )
        self._actions.handle(click)

    def _shortcut(self, body: Body, sender: Sender) -> None:
        viewer = self._viewer(sender, body["channel"].get("name", ""))
        self._slack.tell(sender, self._commands.explain_message(body.get("message") or {}, viewer))

    def _claim_mention(self, body: Body) -> None:
        """A retry, an edit and another replica all get the same message."""
        event = body["event"]
        sender = Sender(event["user"], event["channel"], event.get("thread_ts", ""))
        if self._cache.claim(f"mention {sender.channel_id} {event['ts']}", self._clock()):
            self._guarded(partial(self._mention, body, sender), body, sender)

    def _mention(self, body: Body, sender: Sender) -> None:
        viewer = self._viewer(sender)
        if not (self._membership.knows_guests or self._router.access.rules):
            self._require_digests(viewer)
        text, thread = body["event"]["text"], sender.thread or body["event"]["ts"]
        self._commands.answer_mention(text, viewer, sender, thread)

    def _note_if_external(self, body: Body, channel_id: str, is_member: bool) -> None:
        """Only an event says so outright. A command and a member's click say nothing of it."""
        clicked = body["actions"][0]["action_id"] if "actions" in body else ""
        external = None
        if "event" in body:
            external = bool(body.get("is_ext_shared_channel"))
        elif clicked and not is_member:
            external = True
        elif clicked in (Action.SHARE, Action.REFRESH):
            external = self._membership.is_external(channel_id)
        if channel_id and external not in (None, channel_id in self._cache.state.external_channels):
            record: list[Record] = [ExternalChannel(channel_id)]
            self._cache.stage_and_sync(Changes(put=record) if external else Changes(drop=record))

    def _require_digests(self, viewer: Viewer) -> None:
        """A workspace can keep its guests from commands, but not from mentions."""
        views = (cluster.view(self._clock()) for cluster in self._actions.clusters.all)
        if not any(viewer.channel & self._router.channels_for(view) for view in views):
            raise UserError(
                "I cannot tell guests from members, so I answer a mention only where I post "
                "digests. Use /pending, or ask an admin to run pending-bot doctor."
            )

    def _guarded(self, work: Callable[[], None], body: Body, sender: Sender) -> None:
        """Runs the work, and reports any error to the user."""
        try:
            is_member = self._membership.admits(body)
            self._note_if_external(body, sender.channel_id, is_member)
            if not is_member:
                raise UserError("I only answer members of the organisation that I am installed in.")
            with self._in_flight.counting():
                work()
            return
        except SlackError as error:
            log.warning("An answer was not delivered: %s.", error)
            return
        except UserError as error:
            apology = plain(str(error))
        except Exception:
            log.exception("A command or a click failed")
            apology = "Something went wrong on my side. My log has the details."
        try:
            self._slack.tell(sender, simple(f"⚠️ {apology}"))
        except SlackError as error:
            log.warning("An answer was not delivered: %s.", error)

    def _viewer(self, sender: Sender, channel_name: str = "") -> Viewer:
        names = [] if channel_name in _NAMELESS else [channel_reference(f"#{channel_name}")]
        # If Slack withholds the name, take it from a digest that was posted in the channel.
        state, channel_id = self._cache.state, sender.channel_id
        posted = [post.channel for post in state.posts.values() if post.channel_id == channel_id]
        return Viewer(
            frozenset([channel_id, *(names or [*posted, *state.aliases(channel_id)])]),
            sender.user,
            self._membership.is_guest(sender.user),
            channel_id in state.external_channels,
        )


def _sender_of(body: Body) -> Sender:
    """Of a click or a shortcut. A thread's first message is in the channel too."""
    container, message = body.get("container", {}), body.get("message") or {}
    thread = container.get("thread_ts") or message.get("thread_ts", "")
    if thread == container.get("message_ts", message.get("ts")):
        thread = ""
    channel_id = (body.get("channel") or {}).get("id", "")
    return Sender(body["user"]["id"], channel_id, thread, body.get("response_url", ""))
