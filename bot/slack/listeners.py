"""Bolt's listeners. Each acks at once, and leaves the work to a pool of threads."""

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
from bot.slack.client import SlackClient, SlackError
from bot.slack.commands import CommandHandler
from bot.slack.controls import ControlRef
from bot.slack.in_flight import InFlight
from bot.slack.membership import Membership
from bot.slack.metrics import ANSWER_SECONDS
from bot.slack.views.blocks import Renderer, simple
from bot.slack.views.markup import plain
from bot.tracking.access import Viewer, channel_reference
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
        self.app.message_shortcut(_ANY)(self._on_shortcut)
        self.app.event("app_mention")(self._on_mention)

    def finish(self) -> None:
        """Waits for the commands and clicks that were acked."""
        self._command_pool.shutdown()
        self._click_pool.shutdown()

    def _on_command(self, ack: Ack, body: Body) -> None:
        ack()
        work = partial(self._command, body, time.monotonic())
        self._command_pool.submit(self._guarded, work, body)

    def _on_click(self, ack: Ack, body: Body) -> None:
        ack()
        self._click_pool.submit(self._guarded, partial(self._click, body), body)

    def _on_shortcut(self, ack: Ack, body: Body) -> None:
        ack()
        self._command_pool.submit(self._guarded, partial(self._shortcut, body), body)

    def _on_mention(self, body: Body) -> None:
        if body["event"].get("user") and not body["event"].get("bot_id"):  # Bots could loop.
            self._click_pool.submit(self._mention, body)  # It waits for the store, as clicks do.

    def _command(self, body: Body, arrived: float) -> None:
        viewer = self._viewer(body["user_id"], body["channel_id"], body.get("channel_name", ""))
        answer = self._commands.reply(body.get("text") or "", viewer)
        self._slack.respond(body["response_url"], answer)
        ANSWER_SECONDS.observe(time.monotonic() - arrived)

    def _click(self, body: Body) -> None:
        action, user, channel = body["actions"][0], body["user"]["id"], body.get("channel") or {}
        click = Click(
            action=action["action_id"],
            ref=ControlRef.decode(action.get("value") or action["block_id"]),
            option=(action.get("selected_option") or {}).get("value", ""),
            user=user,
            viewer=self._viewer(user, channel.get("id", ""), channel.get("name", "")),
            message_ts=body.get("container", {}).get("message_ts", ""),
            private=bool(body.get("container", {}).get("is_ephemeral")),
            response_url=body["response_url"],
            trigger_id=body.get("trigger_id", ""),
        )
        self._actions.handle(click)

    def _shortcut(self, body: Body) -> None:
        channel = body["channel"]
        viewer = self._viewer(body["user"]["id"], channel["id"], channel.get("name", ""))
        answer = self._commands.explain_message(body.get("message") or {}, viewer)
        self._slack.respond(body["response_url"], answer)

    def _mention(self, body: Body) -> None:
        event = body["event"]
        user, channel, thread = event["user"], event["channel"], event.get("thread_ts", "")
        # A retry, an edit and another replica all get the same message.
        if self._cache.claim(f"mention {channel} {event['ts']}", self._clock()):
            viewer = self._viewer(user, channel, "")
            self._guarded(
                partial(
                    self._commands.answer_mention, event["text"], viewer, thread or event["ts"]
                ),
                body,
                lambda apology: self._slack.post_privately(channel, user, apology, thread),
            )

    def _guarded(
        self, work: Callable[[], None], body: Body, tell: Callable[[Renderer], None] | None = None
    ) -> None:
        """Runs the work, and reports any error to the user."""
        try:
            self._membership.require(body)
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
            (tell or partial(self._slack.respond, body["response_url"]))(simple(f"⚠️ {apology}"))
        except SlackError as error:
            log.warning("An answer was not delivered: %s.", error)

    def _viewer(self, user: str, channel_id: str, channel_name: str) -> Viewer:
        names = [] if channel_name in _NAMELESS else [channel_reference(f"#{channel_name}")]
        # If Slack withholds the name, take it from a digest that was posted in the channel.
        state = self._cache.state
        posted = [post.channel for post in state.posts.values() if post.channel_id == channel_id]
        names = names or [*posted, *state.aliases(channel_id)]
        return Viewer(frozenset([channel_id, *names]), user)
