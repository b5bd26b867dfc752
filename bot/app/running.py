"""A running bot, on whatever clusters and store it is given."""

import logging
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from apscheduler.schedulers.background import BackgroundScheduler  # type: ignore[import-untyped]

from bot.app.patrol import Leadership, Patrol
from bot.app.schedule import trigger_for
from bot.app.status import Status
from bot.app.web import Web
from bot.config import Settings
from bot.model import UserError
from bot.slack.delivery import Delivery, SlackError, Trouble
from bot.slack.desk import Desk
from bot.slack.httpmode import HttpMode
from bot.slack.listeners import Listeners
from bot.slack.publisher import Publisher
from bot.slack.right_of_way import RightOfWay
from bot.slack.socketmode import SocketMode
from bot.tracking.ledger import Ledger
from bot.tracking.sight import Cluster
from bot.tracking.store import Store

T = TypeVar("T")

_ELECTION = timedelta(seconds=5)
_SYNC = timedelta(seconds=2)  # How long one replica may not know of a click on another.

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


def check_tokens(settings: Settings) -> str:
    """Returns the bot's own."""
    if not settings.slack_bot_token:
        raise UserError(
            "SLACK_BOT_TOKEN is not set. Copy it (xoxb-…) from your Slack app's OAuth page."
        )
    if not (settings.slack_app_token or settings.slack_signing_secret):
        raise UserError(
            "SLACK_APP_TOKEN is not set. Create one (xapp-…) under Basic Information in your "
            "Slack app, or set SLACK_SIGNING_SECRET for HTTP mode."
        )
    return settings.slack_bot_token.get_secret_value()


def stop_on_signals() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, since a handler may interrupt one that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    return stopping


def token_refusal(variable: str, error: SlackError) -> UserError:
    return UserError(f"Slack refused {variable} ({error.code}). Copy it again from your Slack app.")


class Bot:
    def __init__(
        self,
        settings: Settings,
        clusters: Sequence[Cluster],
        store: Store,
        lease: Leadership | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._settings = settings
        self._lease = lease
        self._delivery = Delivery(check_tokens(settings), settings.slack_api_url)
        self._desk = desk = Desk(clusters, Ledger(store), settings.router, settings.patience, clock)
        self._way = RightOfWay()
        publisher = Publisher(desk, self._delivery)
        self._patrol = Patrol(desk, publisher, self._way, lease, settings.refresh)
        self._socket: SocketMode | None = None
        status = Status(desk, self._patrol, self._hears_slack, not settings.slack_app_token)
        self.web = Web(status, settings.host, settings.port)

    def run(self, stopping: threading.Event) -> None:
        """Until the event is set. It then finishes what it has begun, and hands over the lease."""
        with ExitStack() as stack:
            self.web.start()
            stack.callback(self.web.stop)
            try:
                self._desk.ledger.sync()
                self._listen(stack, stopping)
            except _StoppedError:
                return
            self._schedule(stack)
            log.info("Started", extra={"port": self.web.port})
            self._patrol.run(stopping)
            log.info("Stopping")

    def _hears_slack(self) -> bool:
        return self._socket.connected if self._socket else self.web.slack is not None

    def _listen(self, stack: ExitStack, stopping: threading.Event) -> None:
        settings, delivery = self._settings, self._delivery
        identity = _patiently(lambda: delivery.call("auth.test"), "SLACK_BOT_TOKEN", stopping)
        listeners = Listeners(self._desk, delivery, self._way, identity["team_id"])
        stack.callback(listeners.finish)
        if token := settings.slack_app_token:
            silence = settings.socket_silence.total_seconds()
            socket = SocketMode(listeners.app, delivery, token.get_secret_value(), silence)
            url = _patiently(socket.new_url, "SLACK_APP_TOKEN", stopping)
            threading.Thread(target=socket.run, args=[url], name="socket", daemon=True).start()
            stack.callback(socket.stop)
            self._socket = socket
        elif secret := settings.slack_signing_secret:
            self.web.slack = HttpMode(listeners.app, secret.get_secret_value())
            stack.callback(setattr, self.web, "slack", None)

    def _schedule(self, stack: ExitStack) -> None:
        settings, patrol, ledger = self._settings, self._patrol, self._desk.ledger
        # A job that waits for a frozen API server overlaps its next run, which is no news.
        logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)
        scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
        scheduler.add_job(ledger.sync, trigger_for(min(_SYNC, settings.refresh), "UTC"))
        scheduler.add_job(patrol.elect, trigger_for(_ELECTION, "UTC"))
        for schedule in self._desk.router.schedules:
            scheduler.add_job(patrol.call_for, trigger_for(schedule, settings.timezone), [schedule])
            if isinstance(schedule, timedelta):
                patrol.call_for(schedule)  # Or frequent restarts would put it off for ever.
        patrol.elect()
        scheduler.start()
        if self._lease:
            stack.callback(self._lease.release)
        stack.callback(ledger.sync_unless_failing)
        stack.callback(scheduler.shutdown)


def _patiently(call: Callable[[], T], variable: str, stopping: threading.Event) -> T:
    """Waits out an outage of Slack's, since a crash loop would mend nothing."""
    pause = 1.0
    while True:
        try:
            return call()
        except SlackError as error:
            if error.trouble is not Trouble.PASSING:
                raise token_refusal(variable, error) from None
            log.warning("Cannot reach Slack: %s. Check the network and SLACK_API_URL.", error)
            if stopping.wait(max(pause, error.retry_after)):
                raise _StoppedError from None
            pause = min(2 * pause, 30)
