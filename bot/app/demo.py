"""`pending-bot demo`: the real bot, on a recorded cluster and a stand-in Slack."""

import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import SecretStr

from bot.app import demo_data
from bot.app.bot import Bot, stop_on_signals
from bot.app.recorded_cluster import RecordedCluster
from bot.config import Settings
from bot.demo import StandInSlack
from bot.model import UserError
from bot.tracking.cluster_view import Cluster
from bot.tracking.history import History
from bot.tracking.records import HOME
from bot.tracking.sqlite import SqliteStore

_ADD_NODE_AFTER = timedelta(seconds=20)
_HINT = (
    "Type `/pending` with `shop`, `history 12h`, `capacity` or `report`, or press a button. "
    "Leave a note under Snooze, and read it in `/pending acked`. "
    "Soon after you first act, an admin adds a node: watch *checkout* in the digest. "
    "In #general, ask about the alert: use its shortcut, or reply `@pending-bot thumbnails`."
)


def run_demo(port: int, announce: Callable[[str], None]) -> None:
    """Announces the page's URL, then runs until SIGINT or SIGTERM."""
    os.environ["no_proxy"] = "127.0.0.1"  # The demo talks to nothing else.
    run(port, announce, stop_on_signals())


def run(
    port: int,
    announce: Callable[[str], None],
    stopping: threading.Event,
    add_node_after: timedelta = _ADD_NODE_AFTER,
) -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pending-bot-"))
        try:
            slack = stack.enter_context(StandInSlack(port=port, hint=_HINT))
        except OSError as error:
            raise UserError(f"Cannot listen on port {port}. Choose another with --port.") from error
        # Constructed and not loaded, so that no variable points the demo at a real workspace.
        settings = Settings.model_construct(
            slack_bot_token=SecretStr(slack.bot_token),
            slack_app_token=SecretStr(slack.app_token),
            slack_api_url=slack.api_url,
            channel="#alerts",
            schedule=timedelta(seconds=5),
            grace=timedelta(0),
            resolve_delay=timedelta(seconds=5),
            refresh=timedelta(seconds=1),
            host="127.0.0.1",
            port=0,
        )
        recorded, store = RecordedCluster(), SqliteStore(Path(folder, "state.db"))
        history_store, now = SqliteStore(Path(folder, "history.db")), datetime.now(UTC)
        history = History(history_store)
        history.add(demo_data.past_issues(now))
        history.sync(now)
        alert = demo_data.alert(recorded.snapshot())
        slack.say("", channel="general", user="Alertmanager", attachments=[alert])
        bot = Bot(settings, [Cluster(HOME, "demo", recorded)], store, history=history_store)

        def add_node_after_first_use() -> None:
            while not (slack.calls("response_url") or slack.calls("views.open")):
                if stopping.wait(0.2):
                    return
            if not stopping.wait(add_node_after.total_seconds()):
                recorded.add_node_for("checkout")

        threading.Thread(target=add_node_after_first_use, daemon=True).start()
        announce(f"Open {slack.url} to try the bot in a stand-in Slack. Ctrl-C stops it.")
        bot.run(stopping)
