"""The stand-in's state: channels, messages, modals and interactions.

The server's thread writes and the caller's thread reads. So messages and modals are immutable,
and a collection is copied before it is walked.
"""

import html
import itertools
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bot.demo import limits
from bot.demo.blocks import Json, controls, readable, with_ids
from bot.demo.errors import LimitError, SlackError
from bot.demo.polling import DEFAULT_TIMEOUT, wait_for

YOU = "U0YOU"
TEAM = "T0DEMO"
ORGANISATION = "E0DEMO"
APP = "A0DEMO"
BOT = "B0DEMO"
BOT_USER = "U0BOT"


@dataclass(frozen=True)
class Grid:
    """The Enterprise Grid organisation that the workspace belongs to."""

    teams: tuple[str, ...]  # its workspaces
    org_wide: bool  # whether the app is installed in all of them


@dataclass
class Channel:
    id: str
    name: str
    has_bot: bool = True
    external: bool = False  # shared with another organisation


@dataclass(frozen=True)
class Message:
    """One version of a message. `text` is the notification's text when there are blocks."""

    channel: str
    ts: str
    text: str
    blocks: list[Json]
    visible_to: str | None = None
    thread_ts: str | None = None
    metadata: Json | None = None
    edits: int = 0
    author: str = BOT_USER
    attachments: list[Json] = field(default_factory=list)

    @property
    def readable(self) -> str:
        return readable(self.blocks or [{"type": "mrkdwn", "text": self.text}])

    @property
    def labels(self) -> list[str]:
        return [control.label for control in controls(self.blocks)]

    def as_json(self) -> Json:
        optional: Json = {
            "blocks": self.blocks,
            "thread_ts": self.thread_ts,
            "metadata": self.metadata,
        }
        optional |= {"attachments": self.attachments, "bot_id": BOT * (self.author == BOT_USER)}
        known = {"type": "message", "user": self.author, "ts": self.ts}
        return known | {"text": self.text} | {key: part for key, part in optional.items() if part}


@dataclass(frozen=True)
class Modal:
    user: str
    view: Json
    errors: Json = field(default_factory=dict)  # the app's, by block id, after a submission

    @property
    def blocks(self) -> list[Json]:
        return list(self.view["blocks"])

    @property
    def readable(self) -> str:
        return readable([self.view["title"], *self.blocks])

    @property
    def labels(self) -> list[str]:
        return [control.label for control in controls(self.blocks)]


@dataclass(frozen=True)
class Call:
    """A request from the app. Posts to a response URL have the method "response_url"."""

    method: str
    arguments: Json
    at: float
    error: str | None = None


@dataclass
class Interaction:
    """A command, click, shortcut or submission, and what came of it. Its id is its trigger id."""

    user: str
    team: str
    channel: Channel | None
    source: Message | Modal | None
    started: float
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    ack_seconds: float | None = None
    answers: list[Message] = field(default_factory=list)
    responses: int = 0
    triggered: bool = False
    is_submission: bool = False

    def ack(self, timeout: float = DEFAULT_TIMEOUT) -> float:
        """Wait for the app's ack, and return the seconds that it took."""
        wait_for(lambda: self.ack_seconds is not None, timeout, lambda: "there is no ack")
        return self.ack_seconds or 0.0

    def answer(self, containing: str = "", timeout: float = DEFAULT_TIMEOUT) -> Message:
        """Wait for a message with these words, sent in the ack or to the response URL."""
        return wait_for(
            lambda: next((msg for msg in self.answers[::-1] if containing in msg.readable), None),
            timeout,
            lambda: f"no answer has {containing!r}: {[answer.readable for answer in self.answers]}",
        )


class Workspace:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.url = ""
        self.bot_token = f"xoxb-{secrets.token_hex(12)}"
        self.app_token = f"xapp-{secrets.token_hex(12)}"
        self.signing_secret = secrets.token_hex(16)
        self.scopes = ["commands", "chat:write", "app_mentions:read", "users:read"]
        self.message_size = limits.MESSAGE_SIZE
        self.grid: Grid | None = None
        self.edit_window = float("inf")  # seconds
        self.posted_at: dict[str, float] = {}
        self.hint = ""
        self.teams: dict[str, str] = {}  # of each user who has been seen
        self.guests: set[str] = set()
        self.channels: list[Channel] = []
        self.messages: dict[str, Message] = {}
        self.earlier: dict[str, list[Message]] = {}  # what the page may still be showing
        self.modals: dict[str, Modal] = {}
        self.interactions: dict[str, Interaction] = {}
        self.calls: list[Call] = []
        self.refusals: list[LimitError] = []
        self._serial = itertools.count(1)

    def add_channel(self, name: str) -> Channel:
        channel = Channel(f"C{len(self.channels) + 1:08}", name.removeprefix("#"))
        self.channels.append(channel)
        return channel

    def channel(self, reference: str) -> Channel:
        for channel in self.channels:
            if reference in (channel.id, channel.name, f"#{channel.name}"):
                return channel
        raise SlackError("channel_not_found", reference)

    def all_messages(self) -> list[Message]:
        return list(self.messages.values())

    def stamp(self) -> str:
        return f"{int(time.time())}.{next(self._serial):06}"

    def content(self, body: Json) -> tuple[str, list[Json]]:
        """The text and blocks of a message that keeps to the limits."""
        text, blocks = str(body.get("text") or ""), body.get("blocks") or []
        limits.check_message(text, blocks, self.message_size)
        return text[: limits.POSTED_TEXT], with_ids(blocks)

    def post(self, channel: Channel, body: Json, visible_to: str | None = None) -> Message:
        text, blocks = self.content(body)
        thread_ts, metadata = body.get("thread_ts"), body.get("metadata")
        message = Message(channel.id, self.stamp(), text, blocks, visible_to, thread_ts, metadata)
        self.messages[message.ts] = message
        self.posted_at[message.ts] = self.clock()
        return message

    def say(
        self,
        channel: Channel,
        author: str,
        text: str,
        thread_ts: str | None,
        attachments: list[Json],
    ) -> Message:
        """Post as a person or another app. Slack escapes their text and links their mentions."""
        text = html.escape(text, quote=False).replace("@pending-bot", f"<@{BOT_USER}>")
        message = Message(channel.id, self.stamp(), text, [], None, thread_ts)
        self.messages[message.ts] = replace(message, author=author, attachments=attachments)
        return self.messages[message.ts]

    def edit(self, old: Message, body: Json) -> Message:
        text, blocks = self.content(body)
        limits.check_renewed_ids(old.blocks, blocks)
        metadata = body.get("metadata", old.metadata)
        new = replace(old, text=text, blocks=blocks, metadata=metadata, edits=old.edits + 1)
        self.earlier[old.ts] = [*self.earlier.get(old.ts, [])[-4:], old]
        self.messages[new.ts] = new
        return new

    def reply(self, interaction: Interaction, body: Json) -> None:
        """Answer with a new message, which is private unless the app says otherwise."""
        if interaction.channel is None:
            raise SlackError("channel_not_found")
        reader = None if body.get("response_type") == "in_channel" else interaction.user
        interaction.answers.append(self.post(interaction.channel, body, reader))
