"""Delivers commands, clicks and events to the app, over Socket Mode or as signed HTTP requests."""

import asyncio
import hmac
import json
import logging
import secrets
import time
from dataclasses import replace
from urllib.parse import urlencode, urlsplit

import aiohttp

from bot.demo import payloads
from bot.demo.blocks import Control, Json
from bot.demo.errors import LimitError
from bot.demo.socketmode import SocketMode
from bot.demo.workspace import BOT_USER, Channel, Interaction, Message, Modal, Workspace

LOOPBACK = ("127.0.0.1", "localhost", "::1")
SHORTCUT = "explain"
logger = logging.getLogger(__name__)


class Delivery:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._requests: set[asyncio.Task[None]] = set()
        self.sockets = SocketMode(workspace, self._on_ack)
        self.request_url: str | None = None

    def use_http(self, request_url: str) -> None:
        if urlsplit(request_url).hostname not in LOOPBACK:
            raise ValueError(f"The request URL must be on this machine, not {request_url}")
        self.request_url = request_url

    async def command(
        self, line: str, channel: Channel, user: str, team: str, via: int | None = None
    ) -> Interaction:
        interaction = Interaction(user, team, channel, None, self._workspace.clock())
        await self._send(interaction, payloads.command(self._workspace, interaction, line), via)
        return interaction

    async def click(
        self,
        source: Message | Modal,
        control: Control,
        user: str,
        team: str,
        via: int | None = None,
    ) -> Interaction:
        channel = self._workspace.channel(source.channel) if isinstance(source, Message) else None
        interaction = Interaction(user, team, channel, source, self._workspace.clock())
        await self._send(interaction, payloads.click(self._workspace, interaction, control), via)
        return interaction

    async def submit(self, modal: Modal, entered: Json, via: int | None = None) -> Interaction:
        workspace, user = self._workspace, modal.user
        interaction = Interaction(
            user, workspace.teams[user], None, modal, workspace.clock(), is_submission=True
        )
        await self._send(interaction, payloads.submission(workspace, interaction, entered), via)
        return interaction

    async def shortcut(self, source: Message, user: str, team: str) -> Interaction:
        workspace = self._workspace
        interaction = Interaction(
            user, team, workspace.channel(source.channel), source, workspace.clock()
        )
        await self._send(interaction, payloads.shortcut(workspace, interaction, SHORTCUT), None)
        return interaction

    async def announce(self, message: Message, team: str, via: int | None = None) -> None:
        """Send the event for a message that mentions the app, if the app may have it."""
        workspace = self._workspace
        allowed = (
            workspace.channel(message.channel).has_bot and "app_mentions:read" in workspace.scopes
        )
        if allowed and f"<@{BOT_USER}>" in message.text:
            workspace.teams[message.author] = team
            payload = payloads.mention(workspace, message, team)
            await self._deliver(secrets.token_hex(12), "events_api", payload, via)

    async def _send(self, interaction: Interaction, payload: Json, via: int | None) -> None:
        self._workspace.interactions[interaction.id] = interaction
        self._workspace.teams[interaction.user] = interaction.team
        kind = "interactive" if interaction.source else "slash_commands"
        await self._deliver(interaction.id, kind, payload, via)

    async def _deliver(self, id_: str, kind: str, payload: Json, via: int | None) -> None:
        if self.request_url:
            form = urlencode({"payload": json.dumps(payload)} if kind == "interactive" else payload)
            body = json.dumps(payload) if kind == "events_api" else form
            request = asyncio.create_task(self._post(self.request_url, id_, body))
            # The event loop holds its tasks only weakly.
            self._requests.add(request)
            request.add_done_callback(self._requests.discard)
        else:
            envelope = {
                "envelope_id": id_,
                "type": kind,
                "accepts_response_payload": kind == "slash_commands"
                or payload["type"] == "view_submission",
                "payload": payload,
            }
            await self.sockets.send(envelope, via)

    async def _post(self, url: str, interaction_id: str, form: str) -> None:
        timestamp = str(int(time.time()))
        secret = self._workspace.signing_secret.encode()
        signature = hmac.new(secret, f"v0:{timestamp}:{form}".encode(), "sha256").hexdigest()
        headers = {
            "Content-Type": f"application/{'json' if form[0] == '{' else 'x-www-form-urlencoded'}",
            "X-Slack-Request-Timestamp": timestamp,
            "X-Slack-Signature": f"v0={signature}",
        }
        try:
            async with aiohttp.request(
                "POST", url, data=form, headers=headers, allow_redirects=False
            ) as response:
                text = await response.text()
        except aiohttp.ClientError as error:
            logger.warning("The app at %s did not answer: %s", url, error)
            return
        if response.status != 200:
            logger.warning("The app at %s answered %s", url, response.status)
        elif text and response.content_type == "application/json":
            self._on_ack(interaction_id, json.loads(text))
        else:
            self._on_ack(interaction_id, {"text": text})

    def _on_ack(self, interaction_id: str, body: Json) -> None:
        workspace = self._workspace
        interaction = workspace.interactions.get(interaction_id)
        if interaction is None or interaction.ack_seconds is not None:
            return
        # Slack shows what the ack of a command holds, and ignores that of a click.
        if interaction.source is None and (body.get("text") or body.get("blocks")):
            try:
                workspace.reply(interaction, body)
            except LimitError as error:
                workspace.refusals.append(error)
        if interaction.is_submission and isinstance(modal := interaction.source, Modal):
            if body.get("response_action") == "errors":
                workspace.modals[modal.user] = replace(modal, errors=body["errors"])
            else:
                workspace.modals.pop(modal.user, None)
        interaction.ack_seconds = workspace.clock() - interaction.started
