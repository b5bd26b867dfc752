"""The report that a route asks for."""

from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from tests.slack.test_digests import posted
from tests.support.bot import ScriptedCluster, history_of, running_bot, stuck
from tests.support.builders import NOW
from tests.tracking.test_history import opened, past

SHOP = {"namespaces": "shop", "channel": "shop-team", "report": "weekly"}
ML = {"namespaces": "ml", "channel": "shop-team", "report": "weekly"}
MONDAY = (NOW + timedelta(days=7 - NOW.weekday())).replace(hour=9, minute=0)


class GrantedLease:
    def __init__(self, held):
        self.held = held

    def renew(self, fit=True):
        return self.held

    def release(self):
        self.held = False


@pytest.fixture
def replica(slack, clock, tmp_path):
    """Runs a bot. Calling what it yields waits until a whole pass has seen the present time."""
    ended = (NOW - MONDAY) / timedelta(days=1) + 1
    opened(history_of(tmp_path / "db"), past(days_ago=ended), past("a", ended, 5, namespace="ml"))
    marks = iter(range(99))

    @contextmanager
    def running(*routes, lease=None, **settings):
        cluster, options = ScriptedCluster(), {"channel": "alerts", "routes": routes, **settings}

        def pass_():
            for name in (f"mark-{next(marks)}-x" for _ in range(2)):
                cluster.show(*stuck(name))
                posted(slack, name)

        with running_bot(slack, cluster, tmp_path / "db", clock, lease, **options):
            yield pass_

    return running


def reports(slack):
    return [message.text for message in slack.messages("shop-team") if "lost to" in message.text]


def test_it_is_posted_each_monday_at_nine_in_the_time_zone(slack, clock, replica):
    clock.now = datetime.fromisoformat(f"{MONDAY.date()}T08:59:59+09:00")
    with replica(ML, timezone="Asia/Tokyo") as pass_:
        pass_()
        assert not slack.messages("shop-team")
        clock.advance(seconds=1)
        posted(slack, "5 h lost to 1 issue", "shop-team")
        for hours in (0, 1, 30):
            clock.advance(hours=hours)
            pass_()
        assert len(slack.messages("shop-team")) == 1
        clock.advance(hours=7 * 24 - 31)
        slack.wait_for(lambda: len(slack.messages("shop-team")) == 2)


def test_a_restart_neither_loses_nor_repeats_one(slack, clock, replica):
    clock.now = MONDAY + timedelta(minutes=20)  # No bot ran at nine.
    with replica(SHOP, ML):
        slack.wait_for(lambda: len(reports(slack)) == 2)
    assert [text[:3] for text in reports(slack)] == ["1 h", "5 h"]
    clock.advance(minutes=5)
    with replica({"channel": "alerts"}, ML, SHOP) as pass_:
        pass_()
    assert len(reports(slack)) == 2


def test_two_replicas_post_one_whoever_leads(slack, clock, replica, monkeypatch):
    monkeypatch.setattr("bot.app.bot._ELECTION", timedelta(seconds=0.1))
    first, second = GrantedLease(True), GrantedLease(False)
    with replica(ML, lease=second) as pass_:
        with replica(ML, lease=first):
            slack.wait_for(lambda: len(slack.connections) == 2)
            clock.now = MONDAY
            slack.wait_for(lambda: reports(slack))
        second.held = True
        pass_()
    assert len(reports(slack)) == 1


def test_it_waits_for_slack_but_not_for_a_day(slack, clock, replica):
    clock.now = MONDAY + timedelta(hours=7)
    with replica(ML) as pass_:
        pass_()
        assert not slack.messages("shop-team")
        slack.faults.server_error("chat.postMessage")
        clock.now = MONDAY + timedelta(days=7)
        slack.wait_for(lambda: clock.advance(seconds=1) or slack.messages("shop-team"))
