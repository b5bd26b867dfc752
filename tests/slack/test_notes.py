"""The hand-over: notes, and snoozes until a date."""

from datetime import timedelta

import pytest

from tests.slack.test_commands import ask
from tests.slack.test_digests import crowded, posted
from tests.slack.test_views import HOSTILE
from tests.support.bot import stuck
from tests.support.builders import NOW


def form(slack, message, user="U0YOU", nth=0):
    earlier = slack.modal(user)
    label = "Date or note…" if "Date or note…" in message.labels else "Note…"
    slack.click(message, label, user=user, nth=nth)
    return slack.wait_for(lambda: slack.modal(user) is not earlier and slack.modal(user))


def fill_in(slack, message, note=None, user="U0YOU", **until):
    entered = {} if note is None else {"Note": note}
    entered |= {"Snooze until": int((NOW + timedelta(**until)).timestamp())} if until else {}
    slack.submit(form(slack, message, user), entered).ack()


def shows(slack, message, words):
    return slack.wait_for(lambda: words in (now := slack.current(message)).readable and now)


def test_a_note_and_a_date_show_wherever_the_entry_does(slack, start):
    start(*stuck("web"), channel="alerts")
    digest = posted(slack)
    fill_in(slack, digest, " Quota  ticket\u00a0OPS-7 ", days=3, hours=2)
    slack.click(shows(slack, digest, "until Mar 05 at 14:00 UTC"), "Details")
    details = slack.wait_for(slack.modal)
    for shown in (slack.current(digest), ask(slack, "acked"), ask(slack, "web"), details):
        assert "📝 Quota ticket OPS-7" in shown.readable
    assert not slack.refusals


def test_a_note_alone_acknowledges_and_stays_text(slack, start):
    start(*stuck("web"))
    answer = ask(slack, "web")
    fill_in(slack, answer, HOSTILE)
    status = shows(slack, answer, "Acknowledged by").blocks[2]["elements"][0]
    note = status["text"].partition("📝")[2]
    assert status["verbatim"] and "&lt;!channel&gt;" in note and not set(note) & set("<>`*")


def test_the_form_revises_what_the_entry_shows_and_undo_takes_that_back(slack, start, clock):
    start(*stuck("web"), channel="alerts")
    digest = slack.click(posted(slack), "1 week", user="U1").answer()
    fill_in(slack, digest, "Waiting for nodes", "U2")
    assert "until Mar 09" in shows(slack, digest, "Waiting for nodes").readable
    clock.advance(minutes=1)
    fill_in(slack, slack.current(digest), user="U3", days=1)
    shorter = shows(slack, digest, "until Mar 03")
    assert "Snoozed by @U3" in shorter.readable and "Waiting for nodes · @U2" in shorter.readable
    slack.click(shorter, "Undo").answer("until Mar 09")


def test_a_groups_form_shortens_no_members_snooze_and_each_note_is_shown(slack, start, clock):
    start(*crowded(3), channel="alerts")
    posted(slack, "3 workloads")
    own = ask(slack, "app-1", user="U1")
    fill_in(slack, own, "Retired on Friday", "U1", days=5)
    digest = posted(slack, "📝 Retired on Friday · app-1")
    clock.advance(minutes=1)
    slack.click(ask(slack, "app-0", user="U3"), "Acknowledge").answer()
    fill_in(slack, shows(slack, digest, "@U3"), "Node ordered", days=1)
    assert "Retired on Friday · @U1 · app-1" in shows(slack, digest, "Node ordered").readable
    assert "until Mar 07" in ask(slack, "app-1").readable


def test_a_change_made_while_the_form_was_open_is_left_alone(slack, start):
    start(*stuck("web"))
    opened = form(slack, ask(slack, "web"))
    slack.click(ask(slack, "web", user="U2"), "1 week").answer()
    slack.submit(opened, {"Note": "Mine"})
    slack.wait_for(lambda: "out of date" in slack.private_messages()[-1].readable)
    assert "Snoozed by @U2" in ask(slack, "acked").readable


@pytest.mark.parametrize("days", [-1, 91])
def test_a_date_out_of_range_is_refused_in_the_form(slack, start, days):
    start(*stuck("web"))
    fill_in(slack, ask(slack, "web"), days=days)
    assert "within the next 90 days" in slack.modal().errors["until"]
    assert "Nothing is acknowledged" in ask(slack, "acked").readable
