"""Passes Socket Mode's envelopes to Bolt.

The SDK's clients are not used: one busy-loops for a minute after a disconnect, and the other never
notices a silent socket and has no backoff.
"""

import json
import logging
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import websocket
from slack_bolt import App, BoltRequest

from bot.slack.client import ErrorKind, SlackClient, SlackError, backoff
from bot.slack.metrics import SLACK_ERRORS

_LONGEST_PAUSE = 15
_STEADY_SECONDS = 2  # A connection that lasted this long is replaced without a pause.
_OVERLAP_SECONDS = 15  # Slack closes a socket about ten seconds after its warning.
_REFRESHES = {"warning", "refresh_requested"}
# Reasons for a disconnect that a quick retry would not mend.
_REFUSALS = {
    "too_many_websockets": "The app has ten sockets open. Stop the other copies that use its token",
    "link_disabled": "Socket Mode is off. Turn it on in the app's settings, or use HTTP mode",
}

log = logging.getLogger(__name__)


class SocketMode:
    def __init__(self, app: App, slack: SlackClient, app_token: str, silence: float) -> None:
        self._app = app
        self._slack = slack
        self._app_token = app_token
        self._silence = silence
        self._greeted: set[websocket.WebSocket] = set()  # two of them during a refresh
        self._stopping = threading.Event()

    @property
    def connected(self) -> bool:
        return bool(self._greeted)

    def new_url(self) -> str:
        return str(self._slack.call("apps.connections.open", self._app_token)["url"])

    def run(self, url: str | None = None) -> None:
        """Stays connected until it is stopped."""
        pause, failures = 0.0, 0
        while not self._stopping.wait(pause):
            started, least_pause, reason = time.monotonic(), 0.0, None
            try:
                reason = self._use(url or self.new_url())
            except SlackError as error:
                least_pause = error.retry_after
                remedy = " Check SLACK_APP_TOKEN." if error.kind is ErrorKind.CREDENTIALS else ""
                log.warning("Cannot connect to Slack: %s.%s", error, remedy)
            except Exception as error:  # If this thread ended, no command would arrive any more.
                self._report(error)
            url, failures = None, failures + 1
            if reason in _REFUSALS:
                SLACK_ERRORS.labels("socket", reason).inc()
                log.error("Slack closed the socket with %s. %s.", reason, _REFUSALS[reason])
                pause = backoff(failures, 5, 60)
            elif reason is None:
                pause = max(least_pause, backoff(failures, 0.25, _LONGEST_PAUSE))
            elif time.monotonic() - started < _STEADY_SECONDS:
                pause = backoff(failures, 0.25, 3)
            else:
                pause = failures = 0

    def stop(self) -> None:
        self._stopping.set()
        for socket in self._greeted.copy():
            with suppress(OSError):
                socket.abort()  # type: ignore[no-untyped-call]

    def _use(self, url: str) -> str:
        """Returns Slack's reason, if any, once the socket needs a successor. It may stay open."""
        socket = websocket.create_connection(url, timeout=10)
        reasons = SimpleQueue[str]()
        reader = threading.Thread(target=self._read, args=[socket, reasons], name="socket")
        reader.daemon = True
        reader.start()
        return reasons.get()

    def _read(self, socket: websocket.WebSocket, reasons: SimpleQueue[str]) -> None:
        reason, deadline = "", float("inf")
        try:
            socket.settimeout(self._silence / 2)
            while not self._stopping.is_set() and (envelope := _receive(socket)) is not None:
                if envelope.get("type") == "hello":
                    self._greeted.add(socket)
                    log.info("Connected to Slack")
                elif envelope.get("type") == "disconnect":
                    if (reason := str(envelope.get("reason"))) not in _REFRESHES:
                        break
                    reasons.put(reason)
                    deadline = min(deadline, time.monotonic() + _OVERLAP_SECONDS)
                elif "envelope_id" in envelope:
                    ack = {"envelope_id": envelope["envelope_id"], **self._dispatch(envelope)}
                    socket.send(json.dumps(ack))
                if time.monotonic() > deadline and len(self._greeted) > 1:
                    break
        except Exception as error:
            if reason not in _REFRESHES:
                self._report(error)
        finally:
            self._greeted.discard(socket)
            reasons.put(reason)
            socket.close(timeout=0)

    def _dispatch(self, envelope: dict[str, Any]) -> dict[str, Any]:
        """Returns what the ack carries, such as a form's errors. No listener waits for anything."""
        try:
            response = self._app.dispatch(BoltRequest(body=envelope["payload"], mode="socket_mode"))
            if response.status == 200 and response.body:
                return {"payload": json.loads(response.body)}
        except Exception:
            log.exception("Slack sent something that I cannot read")
        return {}

    def _report(self, error: Exception) -> None:
        if not isinstance(error, websocket.WebSocketException | OSError | ValueError):
            log.error("A fault in Slack's socket. Reconnecting.", exc_info=error)
        elif not self._stopping.is_set():
            SLACK_ERRORS.labels("socket", type(error).__name__).inc()
            log.warning("Lost Slack's socket (%s). Reconnecting.", type(error).__name__)


def _receive(socket: websocket.WebSocket) -> dict[str, Any] | None:
    """Returns the next envelope, an empty one for a ping or a pong, or None for a close."""
    try:
        kind, data = socket.recv_data(control_frame=True)
    except websocket.WebSocketTimeoutException:
        socket.ping()
        kind, data = socket.recv_data(control_frame=True)
    if kind == websocket.ABNF.OPCODE_CLOSE:
        return None
    return json.loads(data) if kind == websocket.ABNF.OPCODE_TEXT else {}
