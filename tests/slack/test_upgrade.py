"""What release 0.1.0 stored and posted. Its bot wrote released.json: never change that."""

import json
import re
from datetime import datetime
from pathlib import Path

import pytest

from bot.tracking.sqlite import SqliteStore
from bot.tracking.store import Write
from tests.demo.tiny_app import client_of
from tests.slack.test_commands import ask
from tests.slack.test_digests import crowded, posted
from tests.support.bot import history_of, stuck

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


@pytest.fixture
def digest(slack, start, clock, tmp_path):
    """The released bot's digest, with this one running on its state and history."""
    sent = client_of(slack).chat_postMessage(channel="alerts", text="x", blocks=RELEASED["digest"])
    [message] = slack.messages()
    ts = f'"ts":"{sent["ts"]}"'
    state = {key: re.sub(r'"ts":"[\d.]+"', ts, text) for key, text in RELEASED["state"].items()}
    for store, texts in (
        (SqliteStore(tmp_path / "db"), state),
        (history_of(tmp_path / "db"), RELEASED["history"]),
    ):
        store.write({key: Write(text) for key, text in texts.items()})
    clock.now = datetime.fromisoformat(RELEASED["now"])
    start(*crowded(25), *stuck("api", nodeSelector={"pool": "x"}), channel="alerts")
    return message


def test_its_state_and_history_open_whole(slack, digest, caplog):
    edited = posted(slack, "25 workloads")
    assert "Snoozed by @U1" in edited.readable and "web · StatefulSet · Resolved" in edited.readable
    timeline = ask(slack, "history web").readable
    assert re.findall("UTC · (.*)", timeline) == [
        "Began. Cause: resources.",
        "Acknowledged.",
        "Resolved.",
    ]
    assert "lost to 27 issues" in ask(slack, "report").readable
    assert slack.messages() == [slack.current(digest)] and "Setting aside" not in caplog.text


def test_the_buttons_of_its_digest_work(slack, digest):
    slack.click(digest, "Undo").answer()
    slack.click(digest, "1 day", user="U2").answer("Snoozed by @U2")
    assert ask(slack, "acked").readable.startswith("25 workloads acknowledged or snoozed")


def test_the_buttons_of_its_answers_work(slack, digest):
    expected = ["26 pods stuck in shop", "1 workload ack", "Capacity", "30 days", "that message"]
    for blocks, words in zip(RELEASED["answers"], expected, strict=True):
        client_of(slack).chat_postEphemeral(channel="alerts", user="U2", text="x", blocks=blocks)
        slack.click(slack.private_messages("U2")[-1], "Refresh").answer(words)
