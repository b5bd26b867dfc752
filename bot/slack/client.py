"""Calls Slack's Web API and response URLs, and classifies their errors."""

import json
import re
import secrets
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from http.client import HTTPException
from typing import Any, NamedTuple, TypeVar

import tenacity
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.webhook import WebhookClient

from bot.slack.controls import with_extra
from bot.slack.metrics import SLACK_ERRORS
from bot.slack.views.blocks import BUDGET, CHART, Block, Message, Renderer, label, size

T = TypeVar("T")

_TIMEOUT_SECONDS = 10
_RESPONSE_URL_USES = 5
_NO_PREVIEWS: dict[str, Any] = {"unfurl_links": False, "unfurl_media": False}


class ErrorKind(Enum):
    TRANSIENT = auto()
    TOO_BIG = auto()
    DELETED = auto()
    UNEDITABLE = auto()
    CHANNEL = auto()
    CREDENTIALS = auto()
    OTHER = auto()


_CODES = {
    ErrorKind.TRANSIENT: "rate_?limited|service_unavailable|(internal|fatal)_error"
    "|request_timeout|no_response|update_failed|message_limit_exceeded"
    "|external_channel_migrating|team_added_to_org|org_login_required",
    ErrorKind.TOO_BIG: "invalid_blocks.*|msg_.*too_long|view_too_large",
    ErrorKind.DELETED: "message_not_found",
    ErrorKind.UNEDITABLE: "edit_window_closed|cant_update_message|block_mismatch",
    ErrorKind.CHANNEL: "not_in_channel|channel_not_found|is_archived|is_inactive"
    "|cannot_reply_to_message|restricted_action.*|ekm_access_denied|no_permission|team_not_found"
    "|team_access_not_granted|posting_to_channel_denied",
    ErrorKind.CREDENTIALS: "invalid_auth|not_authed|token_(revoked|expired)|account_inactive"
    "|missing_scope|not_allowed_token_type",
}
_UNCERTAIN = "no_response|request_timeout|(internal|fatal)_error"


class SlackError(Exception):
    def __init__(self, method: str, code: str, status: int = 200, retry_after: float = 0) -> None:
        super().__init__(f"{method} failed with {code}")
        self.code = code
        self.retry_after = retry_after
        usual = ErrorKind.TRANSIENT if status == 429 or status >= 500 else ErrorKind.OTHER
        self.kind = next((kind for kind in _CODES if re.fullmatch(_CODES[kind], code)), usual)
        self.may_have_succeeded = bool(re.fullmatch(_UNCERTAIN, code))
        self.affects_every_call = status == 429 or code == "no_response" or retry_after > 0


class PostedMessage(NamedTuple):
    channel_id: str
    ts: str
    shown: int


class Sender(NamedTuple):
    """Who gave a command, clicked or mentioned the bot, and where."""

    user: str
    channel_id: str
    thread: str = ""
    response_url: str = ""


class SlackClient:
    """Every method raises a SlackError when it fails."""

    def __init__(self, token: str, api_url: str) -> None:
        self._tls = ssl.create_default_context()  # Making one for each call costs 20 ms.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # It refuses many proxies' CAs.
        # The client's own retries would silently post twice when a response is lost.
        self.web_client = WebClient(token, api_url, _TIMEOUT_SECONDS, self._tls, retry_handlers=[])
        self.scopes: frozenset[str] | None = None  # the bot token's, as Slack last listed them

    def call(self, method: str, token: str | None = None, **arguments: Any) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {token}"} if token else None
        with _counting_failures(method):
            response = self.web_client.api_call(method, json=arguments or None, headers=headers)
        if not token and (listed := _header(response.headers, "x-oauth-scopes")):
            self.scopes = frozenset(map(str.strip, listed.split(",")))
        return dict(response.data) if isinstance(response.data, dict) else {}

    def call_with_form(self, method: str, **arguments: str) -> dict[str, Any]:
        """Calls a method that only reads. Most of those ignore a JSON body."""
        with _counting_failures(method):
            response = self.web_client.api_call(method, params=arguments)
        return dict(response.data) if isinstance(response.data, dict) else {}

    def post(self, channel: str, renderer: Renderer) -> PostedMessage:
        return _send_shrinking(renderer, partial(self._post, channel, ""))

    def post_answer(self, channel: str, renderer: Renderer, thread: str = "") -> PostedMessage:
        """Like post, but retries whatever cannot have succeeded, since a user is waiting."""
        return _send_shrinking(renderer, partial(_retrying(once=True), self._post, channel, thread))

    def tell(self, sender: Sender, renderer: Renderer) -> None:
        """Answers in private. A response URL cannot reach a thread, but needs no membership."""
        user, channel, thread, url = sender
        if thread or not url:
            where = {"channel": channel, "user": user} | ({"thread_ts": thread} if thread else {})
            call = partial(self.call, "chat.postEphemeral", None, **where)
            try:
                _send_shrinking(renderer, lambda message: call(**_body(message)))
                return
            except SlackError:
                if not url:
                    raise
        try:
            self.respond(url, renderer)
        except SlackError as error:
            if error.code != "expired_url":  # A form can stay open for longer than that lasts.
                raise
            self.tell(sender._replace(response_url=""), renderer)

    def _post(self, channel: str, thread: str, message: Message) -> PostedMessage:
        options = _NO_PREVIEWS | ({"thread_ts": thread} if thread else {})
        sent = self.call("chat.postMessage", channel=channel, **_body(message), **options)
        return PostedMessage(sent["channel"], sent["ts"], message.shown)

    def update(self, channel_id: str, ts: str, renderer: Renderer) -> None:
        call = partial(self.call, "chat.update", channel=channel_id, ts=ts)
        _send_shrinking(renderer, lambda message: call(**_body(message)))

    def open_modal(self, trigger_id: str, view: Block) -> None:
        frame = {"type": "modal", "close": label("Close")}
        self.call("views.open", trigger_id=trigger_id, view=frame | view)

    def respond(
        self, url: str, renderer: Renderer, *, replace: bool = False, public: bool = False
    ) -> None:
        """Answers a command or a click. Retries transient errors, unless it could post twice."""
        webhook = WebhookClient(url, _TIMEOUT_SECONDS, self._tls, retry_handlers=[])
        options = {
            "replace_original": replace,
            "response_type": "in_channel" if public else "ephemeral",
            **_NO_PREVIEWS,
        }

        def send(message: Message) -> None:
            with _counting_failures("response_url"):
                response = webhook.send_dict(_body(message) | options)
                code = _error_in(response.body)
                if code or response.status_code != 200:
                    wait = _retry_after(response.headers)
                    raise SlackError("response_url", code or "refused", response.status_code, wait)

        retrying = _retrying(once=public and not replace)
        _send_shrinking(renderer, lambda message: retrying(send, message))


def _retrying(once: bool) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(partial(_is_transient, once=once)),
        stop=tenacity.stop_after_attempt(_RESPONSE_URL_USES - 1),
        wait=_pause,
        reraise=True,
    )


def backoff(failures: int, first: float = 1, longest: float = 30) -> float:
    """Returns the seconds to wait after so many failures in a row. They double each time."""
    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    state.attempt_number = failures
    return tenacity.wait_exponential(first, longest)(state)


def _body(message: Message) -> dict[str, Any]:
    """Returns the payload with fresh block ids, or Slack's clients would keep a menu's choice."""
    revision = secrets.token_hex(3)
    blocks = [
        block | {"block_id": with_extra(block["block_id"], revision)}
        if "block_id" in block
        else block
        for block in message.blocks
    ]
    return message._replace(blocks=blocks).payload


@contextmanager
def _counting_failures(method: str) -> Iterator[None]:
    """Counts a failed call, and raises it as a SlackError."""
    try:
        yield
    except (SlackError, SlackClientError, OSError, HTTPException) as cause:
        error = _as_slack_error(method, cause)
        SLACK_ERRORS.labels(method, error.code).inc()
        raise error from None


def _send_shrinking(renderer: Renderer, send: Callable[[Message], T]) -> T:
    """Halves the message while Slack finds it too big, and at last sends its heading alone."""
    message = renderer(BUDGET)
    for _ in range(3):
        try:
            return send(message)
        except SlackError as error:
            # Where a chart is not supported, the error is not documented.
            charted = any(block["type"] == CHART for block in message.blocks)
            refused = error.kind is ErrorKind.OTHER or error.code == "refused"
            if error.kind is not ErrorKind.TOO_BIG and not (charted and refused):
                raise
        message = renderer(BUDGET - 1 if charted else size(message.blocks) // 2)
    return send(Message(f"{message.text}\nSlack refused the rest. Try `/pending namespace`.", []))


def _as_slack_error(method: str, cause: Exception) -> SlackError:
    if not isinstance(cause, SlackApiError):
        return cause if isinstance(cause, SlackError) else SlackError(method, "no_response")
    response = cause.response
    if isinstance(response, dict):  # The body was not JSON, as from a proxy.
        return SlackError(method, "no_response", retry_after=_retry_after(response["headers"]))
    code = str(response.get("error") or "")
    code = code if re.fullmatch(r"\w{1,60}", code) else "no_response"
    return SlackError(method, code, response.status_code, _retry_after(response.headers))


def _error_in(body: str) -> str:
    """A response URL answers with JSON, or with a bare word."""
    try:
        code = str(json.loads(body).get("error", ""))
    except (ValueError, AttributeError):
        code = body.strip()
    return code if code != "ok" and re.fullmatch(r"\w{1,60}", code) else ""


def _header(headers: Mapping[str, Any], name: str) -> str:
    return next((str(value) for key, value in headers.items() if key.lower() == name), "")


def _retry_after(headers: Mapping[str, Any]) -> float:
    seconds = _header(headers, "retry-after")
    return int(seconds) if seconds.isdecimal() else 0


def _is_transient(error: BaseException, once: bool) -> bool:
    if not isinstance(error, SlackError) or (once and error.may_have_succeeded):
        return False
    return error.kind is ErrorKind.TRANSIENT


def _pause(attempt: tenacity.RetryCallState) -> float:
    error = attempt.outcome.exception() if attempt.outcome else None
    asked = error.retry_after if isinstance(error, SlackError) else 0
    return min(asked, 60) or backoff(attempt.attempt_number, first=0.5, longest=1.5)
