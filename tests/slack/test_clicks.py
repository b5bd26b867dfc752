"""Several people on one incident: their clicks, and the answers that they share."""

import re

import pytest

from bot.tracking.sqlite import SqliteStore
from bot.tracking.state_cache import StateCache
from tests.slack.test_commands import ask
from tests.slack.test_digests import crowded, posted, resolve
from tests.support.bot import ScriptedCluster, distinct, running, running_bot, stuck

WEEK = "until Mar 09"


@pytest.mark.parametrize("redrawn", [True, False])
def test_a_groups_snooze_and_undo_leave_a_members_longer_snooze(slack, start, clock, redrawn):
    start(*crowded(3), channel="alerts")
    digest = posted(slack, "3 workloads")
    slack.click(ask(slack, "app-1", user="U1"), "1 week").answer(WEEK)
    digest = posted(slack, WEEK) if redrawn else digest
    snoozed = slack.click(digest, "1 hour", user="U2").answer("(2 of 3, and 1 more before that)")
    assert WEEK in ask(slack, "app-1").readable
    clock.advance(seconds=2)
    slack.click(snoozed, "Undo", user="U2").answer("(1 of 3)")
    assert WEEK in ask(slack, "acked").readable


def test_undoing_a_longer_snooze_brings_back_the_shorter(slack, start, clock):
    start(*crowded(3), channel="alerts")
    posted(slack, "3 workloads")
    slack.click(ask(slack, "app-1", user="U1"), "4 hours").answer()
    clock.advance(seconds=1)
    snoozed = slack.click(posted(slack, "@U1"), "1 week", user="U2").answer(WEEK)
    assert WEEK in ask(slack, "app-1").readable
    clock.advance(seconds=2)
    slack.click(snoozed, "Undo", user="U2").answer("Snoozed by @U1")


def test_a_click_on_an_outdated_message_changes_nothing_and_says_who_did(slack, start, clock):
    start(*stuck("web"))
    fresh = ask(slack, "shop", user="U1")
    acked = slack.click(fresh, "Acknowledge").answer()
    slack.click(ask(slack, "acked", user="U2"), "Undo").answer()
    clock.advance(seconds=2)
    assert "Undone by @U2" in slack.click(acked, "Undo").answer("out of date").readable
    clock.advance(seconds=1)
    slack.click(ask(slack, "shop", user="U3"), "1 day").answer()
    for message, label in ((acked, "Undo"), (fresh, "1 hour"), (fresh, "1 week")):
        assert "Snoozed by @U3" in slack.click(message, label).answer("out of date").readable
        assert "until Mar 03" in slack.current(fresh).readable


def handled(slack, clock, tmp_path, cluster, clicks):
    """Stopping the bot waits for the clicks, even those that get no answer."""
    with running_bot(slack, cluster, tmp_path / "db", clock):
        made = clicks()
        for click in made:
            click.ack()
    slack.wait_for(lambda: not slack.connections)
    cache = StateCache(SqliteStore(tmp_path / "db"))
    cache.sync()
    return [answer for click in made for answer in click.answers], cache.state.acks


@pytest.mark.parametrize("label", ["Acknowledge", "1 day"])
def test_a_double_click_is_one_click(slack, clock, tmp_path, label):
    def clicks():
        answer = ask(slack, "shop")
        return [slack.click(answer, label) for _ in range(2)]

    answers, acks = handled(slack, clock, tmp_path, ScriptedCluster(*stuck("web")), clicks)
    [ack] = acks.values()
    assert len({answer.ts for answer in answers}) == 1 and not ack.replaced


def test_a_second_tap_that_lands_on_undo_does_nothing(slack, clock, tmp_path):
    def clicks():
        acked = slack.click(ask(slack, "shop"), "Acknowledge").answer()
        clock.advance(seconds=1)
        return [slack.click(acked, "Undo")]

    answers, acks = handled(slack, clock, tmp_path, ScriptedCluster(*stuck("web")), clicks)
    assert not answers and len(acks) == 1


def test_a_second_tap_on_undo_spares_the_entry_that_took_its_place(slack, clock, tmp_path):
    def clicks():
        for name in ("web", "api"):
            slack.click(ask(slack, name, user="U2"), "Acknowledge").answer()
        return [slack.click(slack.click(ask(slack, "acked"), "Undo").answer(), "Undo")]

    cluster = ScriptedCluster(*stuck("web"), *stuck("api"))
    answers, acks = handled(slack, clock, tmp_path, cluster, clicks)
    assert not answers and [key.name for key in acks] == ["web"]


def test_a_stale_click_on_a_group_says_who_did_what_to_which_workload(slack, start, clock):
    start(*crowded(3), channel="alerts")
    stale = slack.click(posted(slack, "3 workloads"), "Acknowledge").answer()
    clock.advance(seconds=2)
    slack.click(ask(slack, "app-1", user="U1"), "Undo").answer()
    slack.click(ask(slack, "app-1", user="U3"), "1 week").answer()
    clock.advance(seconds=2)
    slack.click(ask(slack, "app-2", user="U2"), "Undo").answer()
    lines = slack.click(stale, "Undo").answer("out of date").readable.splitlines()[1:]
    assert [re.sub(",.*", "", line) for line in lines] == [
        "app-0: 👀 Acknowledged by @U0YOU",
        "app-1: 💤 Snoozed by @U3",
        "app-2: ↩️ Undone by @U2",
    ]


def test_undo_is_not_where_acknowledge_was(slack, start):
    start(*stuck("web"))
    before = ask(slack, "shop")
    after = slack.click(before, "Acknowledge").answer()
    assert (before.labels[0], after.labels[:2]) == ("Acknowledge", ["Details", "Undo"])


def test_an_entry_that_is_recovering_offers_no_details(slack, start):
    cluster = start(*stuck("web"), channel="alerts")
    posted(slack)
    cluster.show(*running("web"))
    assert "Details" not in posted(slack, "watching whether that lasts").labels


def test_a_digest_is_put_right_after_a_click_that_was_undone_between_two_passes(slack, start):
    start(*stuck("web"), channel="alerts", refresh="1s", schedule="1h")
    slack.click(posted(slack), "Acknowledge").answer("Acknowledged")
    slack.click(ask(slack, "acked", user="U2"), "Undo").answer()
    slack.wait_for(lambda: "Acknowledged" not in posted(slack).readable)


@pytest.mark.parametrize("member", [True, False])
@pytest.mark.parametrize("reply_is_lost", [True, False])
def test_share_posts_once_and_says_so(slack, start, member, reply_is_lost):
    start(*stuck("web"))
    answer = ask(slack, "shop")
    if not member:
        slack.faults.remove_bot("alerts")
    if reply_is_lost:
        slack.faults.drop_response("chat.postMessage" if member else "response_url")
    for _ in range(2):
        assert "Share" not in slack.click(answer, "Share").answer("📣 Shared").labels
    [shared] = slack.messages()
    assert "Shared by @U0YOU" in slack.click(shared, "Acknowledge").answer("Acknowledged").readable


def test_a_share_that_slack_refused_can_be_tried_again(slack, start):
    start(*stuck("web"))
    answer = ask(slack, "shop")
    slack.faults.error("chat.postMessage", "invalid_arguments")
    slack.click(answer, "Share").answer("Try again")
    slack.click(answer, "Share").answer("Shared with the channel")
    assert len(slack.messages()) == 1


def test_a_shared_answer_starts_at_the_top_has_no_typo_and_is_resolved(slack, start, clock):
    cluster = start(*distinct(30))
    later_page = slack.click(ask(slack, "shop shpo"), "Show more").answer("shpo")
    slack.click(later_page, "Share").answer("Shared")
    shared = posted(slack, "30 pods stuck").readable
    assert "app-0 " in shared and "more workloads not shown" in shared and "shpo" not in shared
    cluster.show()
    over = resolve(slack, clock, "app-0 · StatefulSet · Resolved: deleted").readable
    assert "Shared by @U0YOU" in over and "As of" not in over and len(slack.messages()) == 1
