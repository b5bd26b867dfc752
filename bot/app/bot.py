"""Wires the parts of the bot together, and runs it on the given clusters and store."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import TypeVar
from zoneinfo import ZoneInfo

from apscheduler.schedulers.background import BackgroundScheduler  # type: ignore[import-untyped]

from bot.app.dispatcher import Dispatcher
from bot.app.reconciler import LeaderElector, Reconciler
from bot.app.schedule import trigger_for
from bot.app.status import BotStatus
from bot.app.web import WebServer
from bot.config import Settings
from bot.model import UserError
from bot.slack.actions import ActionHandler
from bot.slack.answer_builder import AnswerBuilder
from bot.slack.client import ErrorKind, SlackClient, SlackError, backoff
from bot.slack.commands import CommandHandler
from bot.slack.digest_builder import DigestBuilder
from bot.slack.httpmode import HttpMode
from bot.slack.in_flight import InFlight
from bot.slack.listeners import Listeners
from bot.slack.outages import OutageNotifier
from bot.slack.overviews import OverviewBuilder
from bot.slack.probe import SlackProbe
from bot.slack.publisher import DigestPublisher
from bot.slack.rate_limit import RateLimiter
from bot.slack.sharing import AnswerSharer
from bot.slack.socketmode import SocketMode
from bot.slack.updater import DigestUpdater
from bot.slack.visible_clusters import VisibleClusters
from bot.slack.weekly import WeeklyReporter
from bot.tracking.cluster_view import Cluster
from bot.tracking.history import History
from bot.tracking.state_cache import StateCache
from bot.tracking.store import Store

T = TypeVar("T")

_ELECTION = timedelta(seconds=5)
_SYNC = timedelta(seconds=2)  # How long one replica may not know of a click on another.

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


def check_tokens(settings: Settings) -> str:
    """Returns the bot token, or raises a UserError if a token is missing."""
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
        # Set from a new thread, since the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    return stopping


def token_error(variable: str, error: SlackError) -> UserError:
    return UserError(f"Slack refused {variable} ({error.code}). Copy it again from your Slack app.")


class Bot:
    def __init__(
        self,
        settings: Settings,
        clusters: Sequence[Cluster],
        store: Store,
        lease: LeaderElector | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        history: Store | None = None,
    ) -> None:
        self._settings = settings
        self._lease = lease
        self._slack = SlackClient(check_tokens(settings), settings.slack_api_url)
        self._cache = cache = StateCache(store)
        slack, router, delays = self._slack, settings.router, settings.delays
        self._clock, self._history = clock, History(history)
        visible = VisibleClusters(clusters, router.access, clock)
        answers = AnswerBuilder(visible, cache, self._history)
        overviews = OverviewBuilder(visible, cache, self._history)
        digests = DigestBuilder(visible, answers, cache, router)
        sharer = AnswerSharer(digests, cache, slack)
        self._commands = commands = CommandHandler(answers, overviews, sharer, slack)
        self._actions = ActionHandler(
            visible, commands, answers, digests, sharer, cache, slack, delays.ack
        )
        posts, edits = RateLimiter(120, clock), RateLimiter(40, clock)  # Slack allows 50 edits.
        updater = DigestUpdater(digests, cache, slack, edits)
        publisher = DigestPublisher(digests, cache, router, delays, slack, posts, updater.remember)
        outages = OutageNotifier(cache, router, slack, posts, delays.blind, started=clock())
        zone = ZoneInfo(settings.timezone)
        reporter = WeeklyReporter(overviews, cache, router, zone, slack, posts)
        keys = [cluster.key for cluster in clusters]
        dispatcher = Dispatcher(
            keys, cache, self._history, router, delays, outages, publisher, updater, reporter
        )
        self._probe = probe = SlackProbe(slack)
        self._in_flight = InFlight()
        self._reconciler = Reconciler(
            clusters,
            dispatcher,
            cache,
            lease,
            settings.refresh,
            clock,
            lambda: probe.cut_off,
            self._in_flight,
        )
        self._socket: SocketMode | None = None
        http = not settings.slack_app_token
        status = BotStatus(
            clusters, cache, clock, self._reconciler, publisher, self._slack_connected, http
        )
        self.web = WebServer(status, settings.host, settings.port)

    def run(self, stopping: threading.Event) -> None:
        """Runs until the event is set, then finishes work in progress and releases the lease."""
        with ExitStack() as stack:
            self.web.start()
            stack.callback(self.web.stop)
            try:
                self._cache.sync()
                self._listen(stack, stopping)
            except _StoppedError:
                return
            self._schedule(stack)
            log.info("Started", extra={"port": self.web.port})
            self._reconciler.run(stopping)
            log.info("Stopping")

    def _slack_connected(self) -> bool:
        return self._socket.connected if self._socket else self.web.slack is not None

    def _listen(self, stack: ExitStack, stopping: threading.Event) -> None:
        settings, slack, cache = self._settings, self._slack, self._cache
        identity = _retry_call(lambda: slack.call("auth.test"), "SLACK_BOT_TOKEN", stopping)
        listeners = Listeners(
            self._commands,
            self._actions,
            cache,
            settings.router,
            slack,
            identity,
            self._clock,
            self._in_flight,
        )
        stack.callback(listeners.finish)
        if token := settings.slack_app_token:
            silence = settings.socket_silence.total_seconds()
            socket = SocketMode(listeners.app, slack, token.get_secret_value(), silence)
            url = _retry_call(socket.new_url, "SLACK_APP_TOKEN", stopping)
            threading.Thread(target=socket.run, args=[url], name="socket", daemon=True).start()
            stack.callback(socket.stop)
            self._socket = socket
        elif secret := settings.slack_signing_secret:
            self.web.slack = HttpMode(listeners.app, secret.get_secret_value())
            stack.callback(setattr, self.web, "slack", None)

    def _schedule(self, stack: ExitStack) -> None:
        settings, reconciler, cache = self._settings, self._reconciler, self._cache
        # A job that waits for a frozen API server overlaps its next run, which is harmless.
        logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)
        scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
        scheduler.add_job(cache.sync, trigger_for(min(_SYNC, settings.refresh), "UTC"))
        scheduler.add_job(reconciler.elect, trigger_for(_ELECTION, "UTC"))
        scheduler.add_job(
            self._sync_history,
            trigger_for(settings.refresh, "UTC"),
            next_run_time=datetime.now(UTC),
        )
        if self._lease:
            scheduler.add_job(self._probe.run, trigger_for(_ELECTION, "UTC"))
        for schedule in settings.router.schedules:
            trigger = trigger_for(schedule, settings.timezone)
            scheduler.add_job(reconciler.mark_due, trigger, [schedule])
            if isinstance(schedule, timedelta):
                reconciler.mark_due(schedule)  # Or frequent restarts would keep postponing it.
        reconciler.last_loop = time.monotonic()  # Waiting for Slack at the start was no hang.
        reconciler.elect()
        scheduler.start()
        if self._lease:
            stack.callback(self._lease.release)
        stack.callback(self._sync_history, unless_failing=True)
        stack.callback(cache.sync_unless_failing)
        stack.callback(scheduler.shutdown)

    def _sync_history(self, unless_failing: bool = False) -> None:
        if not (unless_failing and (self._history.problem or self._cache.problem)):
            self._history.sync(self._clock())


def _retry_call(call: Callable[[], T], variable: str, stopping: threading.Event) -> T:
    """Retries through a Slack outage, since a crash loop would not help."""
    failures = 0
    while True:
        try:
            return call()
        except SlackError as error:
            if error.kind is not ErrorKind.TRANSIENT:
                raise token_error(variable, error) from None
            log.warning("Cannot reach Slack: %s. Check the network and SLACK_API_URL.", error)
            failures += 1
            if stopping.wait(max(backoff(failures), error.retry_after)):
                raise _StoppedError from None
