"""The stand-in's synchronous API: start it, act as a user, and read the messages."""

import time
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from aiohttp import web

from bot.demo.blocks import Json, controls
from bot.demo.delivery import Delivery
from bot.demo.errors import LimitError
from bot.demo.event_loop import BackgroundLoop
from bot.demo.faults import Faults
from bot.demo.page import Page
from bot.demo.polling import DEFAULT_TIMEOUT, wait_for
from bot.demo.webapi import WebApi
from bot.demo.workspace import (
    BOT_USER,
    TEAM,
    YOU,
    Call,
    Grid,
    Interaction,
    Message,
    Modal,
    Workspace,
)

T = TypeVar("T")


class StandInSlack:
    """A Slack workspace on loopback, with one app installed.

        with StandInSlack() as slack:
            ...  # Start the app with slack.api_url, slack.bot_token and slack.app_token.
            answer = slack.command("/pending shop").answer()
            slack.click(answer, "Acknowledge").answer("Acknowledged by")
            assert not slack.refusals

    A channel is given by id, name or #name, and is the first one when left out. A user is any id.
    `clock` times acks, calls, trigger ids and response URLs.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        channels: Iterable[str] = ("alerts", "general"),
        hint: str = "",
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._port = port
        self._loop = BackgroundLoop()
        self._workspace = workspace = Workspace(clock)
        self._delivery = Delivery(workspace)
        self._sockets = self._delivery.sockets
        self.faults = Faults(workspace, self._sockets, self._loop)
        self.team = TEAM
        self.bot_token = workspace.bot_token
        self.app_token = workspace.app_token
        self.signing_secret = workspace.signing_secret
        self.set_hint(hint)
        for name in channels:
            self.add_channel(name)

    def __enter__(self) -> Self:
        self._loop.start()
        try:
            self._loop.run(self._listen())
        except OSError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.run(self._close())
        self._loop.stop()

    @property
    def url(self) -> str:
        """Where the browser page is."""
        return self._workspace.url

    @property
    def api_url(self) -> str:
        return f"{self.url}api/"

    @property
    def refusals(self) -> list[LimitError]:
        """Every time that the app broke one of Slack's limits."""
        return self._workspace.refusals[:]

    @property
    def connections(self) -> list[int]:
        """The working sockets, by numbers that count up from 0 and are never reused."""
        return [connection.number for connection in self._sockets.healthy()]

    def set_hint(self, hint: str) -> None:
        """Show a line of mrkdwn above the page's composer."""
        self._workspace.hint = hint

    def join_grid(self, *other_teams: str, org_wide: bool = False) -> None:
        """Put the workspace in an Enterprise Grid organisation, beside these others."""
        self._workspace.grid = Grid((TEAM, *other_teams), org_wide)

    def add_channel(self, name: str) -> str:
        return self._workspace.add_channel(name).id

    def add_guest(self, user: str) -> None:
        self._workspace.guests.add(user)

    def share_externally(self, channel: str, shared: bool = True) -> None:
        self._workspace.channel(channel).external = shared

    def channel_id(self, channel: str | None = None) -> str:
        return (self._workspace.channel(channel) if channel else self._workspace.channels[0]).id

    def use_http(self, request_url: str) -> None:
        """Deliver commands and clicks as signed requests to this loopback URL from now on."""
        self._delivery.use_http(request_url)

    def command(
        self,
        line: str,
        *,
        channel: str | None = None,
        user: str = YOU,
        team: str = TEAM,
        via: int | None = None,
    ) -> Interaction:
        """Type a slash command, once the app is connected. `via` chooses the connection."""
        where = self._workspace.channel(self.channel_id(channel))
        self._wait_for_app(via)
        return self._loop.run(self._delivery.command(line, where, user, team, via))

    def click(
        self,
        source: Message | Modal,
        label: str,
        *,
        nth: int = 0,
        user: str | None = None,
        team: str = TEAM,
        via: int | None = None,
    ) -> Interaction:
        """Click a button or a menu's option on this version of a message, even a stale one.

        `nth` counts from 0. The user defaults to whoever alone can see the source, or else YOU.
        """
        matches = [control for control in controls(source.blocks) if control.label == label]
        if nth >= len(matches):
            raise LookupError(f"There is no {label!r} number {nth} among {source.labels}")
        owner = source.user if isinstance(source, Modal) else source.visible_to
        self._wait_for_app(via)
        return self._loop.run(
            self._delivery.click(source, matches[nth], user or owner or YOU, team, via)
        )

    def submit(self, modal: Modal, entered: Json, *, via: int | None = None) -> Interaction:
        """Fill in a modal's inputs by their labels, and submit it. A time is in seconds."""
        self._wait_for_app(via)
        return self._loop.run(self._delivery.submit(modal, entered, via))

    def say(
        self,
        text: str,
        *,
        channel: str | None = None,
        user: str = YOU,
        team: str = TEAM,
        thread: Message | None = None,
        attachments: Iterable[Json] = (),
    ) -> Message:
        """Post as a person or another app. With "@pending-bot" in it, the app gets an event."""
        where = self._workspace.channel(self.channel_id(channel))
        message = self._workspace.say(
            where, user, text, thread.ts if thread else None, [*attachments]
        )
        if "@pending-bot" in text:
            self.deliver_mention(message, team=team)
        return message

    def deliver_mention(
        self, message: Message, *, team: str = TEAM, via: int | None = None
    ) -> None:
        """Send the message's event, as Slack does again when it misses the ack."""
        self._wait_for_app(via)
        self._loop.run(self._delivery.announce(message, team, via))

    def shortcut(self, message: Message, *, user: str = YOU, team: str = TEAM) -> Interaction:
        """Choose the app's shortcut in a message's menu."""
        self._wait_for_app(None)
        return self._loop.run(self._delivery.shortcut(message, user, team))

    def replies(self, message: Message) -> list[Message]:
        """What the app has said in the message's thread, for everyone."""
        thread = (message.thread_ts or message.ts, BOT_USER)
        messages = self.messages(message.channel)
        return [reply for reply in messages if (reply.thread_ts, reply.author) == thread]

    def messages(self, channel: str | None = None) -> list[Message]:
        """What everyone in the channel sees, oldest first."""
        wanted = (self.channel_id(channel), None)
        messages = self._workspace.all_messages()
        return [message for message in messages if (message.channel, message.visible_to) == wanted]

    def private_messages(self, user: str = YOU) -> list[Message]:
        """What only this user sees, in any channel, oldest first."""
        return [message for message in self._workspace.all_messages() if message.visible_to == user]

    def current(self, message: Message) -> Message:
        """The message after its edits so far. Raises KeyError if it was deleted."""
        return self._workspace.messages[message.ts]

    def modal(self, user: str = YOU) -> Modal | None:
        return self._workspace.modals.get(user)

    def calls(self, method: str | None = None) -> list[Call]:
        return [call for call in self._workspace.calls[:] if method in (None, call.method)]

    def wait_for(self, predicate: Callable[[], T | None], timeout: float = DEFAULT_TIMEOUT) -> T:
        """Return the predicate's first truthy result, or raise TimeoutError."""
        return wait_for(predicate, timeout, self._describe)

    def _describe(self) -> str:
        shown = [message.readable for message in self._workspace.all_messages()]
        return f"the condition did not hold. Messages: {shown}. Refusals: {self.refusals}"

    def _wait_for_app(self, via: int | None) -> None:
        if via is None and not self._delivery.request_url:
            wait_for(self._sockets.usable, failure=lambda: "the app is not connected")

    async def _listen(self) -> None:
        app = web.Application()
        app.add_routes(WebApi(self._workspace, self._sockets, self.faults).routes())
        app.add_routes(self._sockets.routes())
        app.add_routes(Page(self._workspace, self._delivery).routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._workspace.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/"

    async def _close(self) -> None:
        for site in self._runner.sites:
            await site.stop()
        for connection in self._sockets.connections:
            connection.transport.abort()
        await self._runner.cleanup()
