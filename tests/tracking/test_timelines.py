"""The lifecycle, pass by pass, on a clock that the test turns."""

from dataclasses import replace
from datetime import timedelta

import msgspec
import pytest

from bot.diagnosis import (
    Cause,
    ChangeKind,
    Issue,
    RecentChange,
    Resolution,
    Severity,
    SharedCause,
    SuppressionReason,
    Workload,
)
from bot.diagnosis.issue import StuckPod
from bot.diagnosis.text import say
from bot.tracking import acks, digests, waits
from bot.tracking.cluster_view import Cluster
from bot.tracking.lifecycle import Delays, acknowledge, advance
from bot.tracking.records import HOME, Changes, IssueKey, Reason, State
from bot.tracking.routing import IssueFilter, Route
from tests.support.bot import Clock, ScriptedCluster, running
from tests.support.builders import NOW

ROUTE = Route("#alerts", timedelta(minutes=5), grace=timedelta(minutes=5))
FULL_POOL = SharedCause("full", ())
NEW = {"web": Reason.NEW}


def issue(name="web", minutes=10, **fields):
    since = NOW - timedelta(minutes=minutes)
    usual = Issue("shop", Workload("StatefulSet", name), (), 2, 1, since, 0, Cause.RESOURCES, ())
    return replace(usual, **fields)


def key(name):
    return IssueKey(HOME, "shop", "StatefulSet", name)


class Timeline:
    def __init__(self, *issues, **delays):
        self.clock, self.cluster, self.delays = Clock(), ScriptedCluster(), Delays(**delays)
        self.records = {}
        self.see(*issues)

    @property
    def state(self):
        return State(self.records.values())

    def see(self, *issues):
        self.issues = {key(seen.workload.name): seen for seen in issues}

    def apply(self, changes):
        self.records |= {record.key: record for record in changes.put}
        for record in changes.drop:
            del self.records[record.key]

    def after(self, route=ROUTE, **elapsed):
        """A pass. Gives the reason for each entry of its digest, by its members' names."""
        self.clock.advance(**elapsed)
        view = Cluster(HOME, "", self.cluster).view(self.clock())
        self.apply(advance(self.state, view, self.issues, self.delays))
        draft = digests.draft(self.state, route, self.issues, self.delays, view.now)
        if not draft:
            return {}
        self.apply(draft.sent("C1", "1.0", len(draft.post.entries)))
        self.post = self.records[draft.post.key]
        return {
            " ".join(
                episode.issue.name for episode in self.state.episodes_of(entry.episodes)
            ): entry.reason
            for entry in draft.post.entries
        }

    def acknowledge(self, name="web", snooze=None):
        lasting = snooze or self.delays.ack
        ack = acknowledge(self.issues[key(name)], key(name), "U1", self.clock(), lasting)
        self.apply(Changes(put=[msgspec.structs.replace(ack, snooze=bool(snooze))]))

    @property
    def fates(self):
        return [episode.fate for episode in self.state.episodes.values()]


def test_it_is_said_after_the_grace_time_and_again_at_the_reminder():
    line = Timeline(issue(minutes=0))
    assert line.after(minutes=4) == {}
    assert line.after(minutes=1) == NEW
    assert line.after(hours=3, minutes=59) == {}
    assert line.after(minutes=1) == {"web": Reason.REMINDER}
    assert line.after(minutes=5) == {}


def test_a_reminder_of_zero_is_every_time():
    line = Timeline(issue(), remind=timedelta(0))
    assert [line.after(seconds=1) for _ in range(3)] == [NEW, *[{"web": Reason.REMINDER}] * 2]


def test_a_newcomer_is_named_alone_and_reminders_come_together():
    line = Timeline(issue())
    line.after()
    line.see(issue(), issue("api"))
    assert line.after(hours=1) == {"api": Reason.NEW}
    assert line.after(hours=3) == {"web": Reason.REMINDER, "api": Reason.REMINDER}
    assert line.after(hours=1) == {}


def test_each_channel_is_told_once():
    line, other = Timeline(issue()), replace(ROUTE, channel="#shop")
    assert [line.after(route, seconds=1) for route in (ROUTE, other) * 2] == [NEW, NEW, {}, {}]


def test_a_short_gap_is_no_recovery_and_keeps_the_acknowledgement():
    line = Timeline(issue())
    line.after()
    line.acknowledge()
    line.see()
    line.after()
    line.after(seconds=59)
    line.see(issue(minutes=-1))
    assert line.after(hours=5) == {}
    assert line.fates == [None]


@pytest.mark.parametrize(
    ("left", "fate"),
    [
        (running("web"), Resolution.RUNNING),
        (running("web")[:1], Resolution.IDLE),
        ([], Resolution.DELETED),
    ],
)
@pytest.mark.parametrize("snooze", [None, timedelta(weeks=1)])
def test_a_clear_minute_ends_it_and_a_relapse_is_new(left, fate, snooze):
    line = Timeline(issue())
    line.after()
    line.acknowledge(snooze=snooze)
    line.see()
    line.cluster.show(*left)
    line.after()
    assert line.after(minutes=1) == {}
    assert line.fates == [fate]
    line.see(issue())
    assert line.after(minutes=1) == NEW
    assert line.fates == [fate, None]


def test_what_was_acknowledged_but_never_announced_ends_without_a_trace():
    line = Timeline(issue())
    line.acknowledge()
    assert line.after() == {}
    line.see()
    assert line.after() == line.after(minutes=1) == {}
    line.apply(digests.prune(line.state, [HOME], line.clock()))
    assert line.records == {}


def test_nothing_ends_while_it_cannot_be_seen():
    line = Timeline(issue())
    line.after()
    line.see()
    line.after()
    line.cluster.disconnect()
    line.after(hours=1)
    line.cluster.recover()
    line.cluster.show(scope=frozenset({"ml"}))
    line.after(hours=1)
    line.cluster.show()
    line.after(seconds=1)
    assert line.fates == [None]
    line.after(minutes=1)
    assert line.fates == [Resolution.DELETED]


def test_a_silent_watch_resolves_nothing_and_keeps_the_acknowledgement():
    line = Timeline(issue())
    line.after()
    line.acknowledge()
    line.see()
    line.cluster.show(*running())
    line.after()
    line.cluster.recover(silence=timedelta(seconds=61))
    line.after(seconds=62)
    assert line.fates == [None]
    line.cluster.recover()
    line.see(issue(minutes=-1))
    assert line.after(seconds=20) == {} and key("web") in line.state.acks


def test_short_outages_neither_keep_an_issue_open_nor_lengthen_it():
    line = Timeline(issue())
    line.after()
    line.see()
    for _ in range(2):
        line.after()
        line.cluster.disconnect()
        line.after(seconds=50)
        line.cluster.recover()
    line.after()
    [episode] = line.state.episodes.values()
    assert (episode.fate, episode.clear_since) == (Resolution.DELETED, NOW)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"cause": Cause.TAINT}, Reason.CAUSE_CHANGED),
        ({"cause": Cause.IN_PROGRESS, "stuck": 50}, None),
        ({"cause": Cause.UNKNOWN}, None),
        ({"stuck": 4}, None),
        ({"stuck": 5}, Reason.WORSE),
        ({"running": 0}, Reason.WORSE),
    ],
)
def test_what_ends_an_acknowledgement(change, reason):
    line = Timeline(issue())
    line.after()
    line.acknowledge()
    line.see(issue(**change))
    assert (line.after(seconds=1) | line.after(minutes=30)).get("web") == reason
    assert line.after(minutes=5) == {}


def test_a_half_read_cluster_ends_no_acknowledgement():
    line = Timeline(issue())
    line.acknowledge()
    line.cluster.disconnect(synced=False)
    line.see(issue(cause=Cause.TAINT))
    line.after()
    assert key("web") in line.state.acks


def test_an_acknowledgement_lasts_a_day():
    line = Timeline(issue())
    line.acknowledge()
    assert line.after(hours=23) == {}
    assert line.after(hours=1) == {"web": Reason.ACK_EXPIRED}


def test_a_snooze_lasts_its_time_whatever_changes():
    line = Timeline(issue())
    line.after()
    line.acknowledge(snooze=timedelta(hours=1))
    line.see(issue(cause=Cause.TAINT, stuck=99))
    assert line.after(minutes=59) == {}
    assert line.after(minutes=1) == {"web": Reason.SNOOZE_ENDED}


@pytest.mark.parametrize(
    ("fields", "minutes"),
    [
        ({"hold": SuppressionReason.SCALING_UP}, 15),
        ({"cause": Cause.IN_PROGRESS}, 15),
        ({"hold": SuppressionReason.QUEUED}, 60),
    ],
)
def test_what_may_pass_by_itself_is_held_for_longer(fields, minutes):
    line = Timeline(issue(minutes=0, **fields))
    assert line.after(minutes=minutes - 1) == {}
    assert line.after(minutes=1) == NEW


def test_an_autoscalers_refusal_ends_the_hold():
    line = Timeline(issue(hold=SuppressionReason.SCALING_UP))
    assert line.after() == {}
    line.see(issue())
    assert line.after() == NEW


@pytest.mark.parametrize("hold", [SuppressionReason.IGNORED, SuppressionReason.PLACEHOLDER])
def test_what_is_left_out_is_never_named(hold):
    assert Timeline(issue(hold=hold)).after(weeks=1) == {}


def test_those_with_one_root_are_one_entry_in_the_place_of_the_worst():
    pair = [issue(name, root=SharedCause(name, ())) for name in "xy"]
    line = Timeline(issue("a", root=FULL_POOL), *pair, *(issue(n, root=FULL_POOL) for n in "bc"))
    assert list(line.after()) == ["a b c", "x", "y"]


def test_an_old_digest_is_let_go_only_when_later_ones_tell_all_of_it():
    line = Timeline(issue(), issue("api"), remind=timedelta(0))
    line.after()
    first = line.post
    line.acknowledge("api")
    line.after(seconds=1)
    second = line.post
    for _ in range(digests.RECENT_POSTS):
        assert not digests.is_superseded(line.state, second)
        line.after(seconds=1)
    assert digests.is_superseded(line.state, second)
    assert not digests.is_superseded(line.state, first)


def test_the_records_of_a_cluster_that_is_gone_are_pruned():
    line = Timeline(issue())
    line.after()
    line.acknowledge()
    for _ in range(2):
        line.apply(digests.prune(line.state, [], NOW + timedelta(days=40)))
    assert line.records == {}


def test_a_cause_that_changes_for_a_moment_ends_no_acknowledgement():
    line = Timeline(issue())
    line.after()
    line.acknowledge()
    for cause in (Cause.NODE_TROUBLE, Cause.NODE_TROUBLE, Cause.RESOURCES, Cause.NODE_TROUBLE):
        line.see(issue(cause=cause))
        assert line.after(minutes=4) == {}
    assert line.after(minutes=5) == {"web": Reason.CAUSE_CHANGED}


def test_pods_that_are_merely_starting_keep_no_issue_open():
    line = Timeline(issue())
    line.after()
    line.cluster.show(*running())
    for minute in (1, 2):
        line.see(issue(minutes=-minute, cause=Cause.IN_PROGRESS))
        line.after(minutes=1)
    assert line.fates == [Resolution.RUNNING]


def waited(*looks):
    """Minutes, after one look a minute at each of these issues."""
    kept = {}
    for minute, look in enumerate(looks):
        now = NOW + timedelta(minutes=minute)
        kept = waits.update_waits(
            kept, {key("web"): look} if look else {}, now, timedelta(minutes=1)
        )
    return (now - kept[key("web")].since) / timedelta(minutes=1)


def test_time_in_a_queue_does_not_use_up_the_grace_time():
    assert waited(issue(minutes=50, hold=SuppressionReason.QUEUED), issue(minutes=50)) == 1


def test_pods_replaced_before_any_runs_are_one_wait():
    assert waited(*(issue(minutes=-minute, running=0) for minute in range(7))) == 6
    assert waited(*(issue(minutes=-minute, running=3) for minute in range(7))) == 0
    assert waited(issue(running=0), None, issue(minutes=-2, running=0)) == 0


def test_a_pass_that_began_before_a_click_does_not_end_it():
    timeline = Timeline(issue(stuck=2))
    timeline.after()
    timeline.clock.advance(seconds=2)
    timeline.acknowledge()
    timeline.see(issue(stuck=10))

    assert timeline.after(seconds=-1) == {}
    assert key("web") in timeline.state.acks
    assert timeline.after(seconds=5) == {"web": Reason.WORSE}


def test_a_kind_that_a_cluster_need_not_have_keeps_no_stored_issue_open():
    line = Timeline(issue())
    line.after()
    [episode] = line.state.episodes.values()
    line.apply(Changes(put=[msgspec.structs.replace(episode, unread=frozenset())]))
    line.cluster.show(*running(), unreadable=["NodePool"])
    line.see()
    for _ in range(2):
        line.after(minutes=1)
    assert line.fates == [Resolution.RUNNING]


@pytest.mark.parametrize("snooze", [None, timedelta(weeks=1)])
def test_becoming_critical_ends_an_acknowledgement_and_a_snooze(snooze):
    line = Timeline(issue())
    line.after()
    line.acknowledge(snooze=snooze)
    line.see(issue(level=Severity.CRITICAL))
    assert line.after(minutes=1) == {"web": Reason.WORSE} and line.post.entries[0].escalated

    line.acknowledge(snooze=snooze)
    assert line.after(minutes=10) == {}
    line.see(issue())
    assert line.after(minutes=10) == {}
    line.see(issue(level=Severity.CRITICAL))
    assert line.after(minutes=10) == {"web": Reason.WORSE} and line.post.entries[0].escalated


@pytest.mark.parametrize(("running_now", "due"), [(1, {}), (0, {"web": Reason.WORSE})])
def test_a_snooze_of_the_first_release_ends_only_with_its_last_pod(running_now, due):
    line = Timeline(issue(level=Severity.CRITICAL))
    line.after()
    line.acknowledge(snooze=timedelta(weeks=1))
    line.apply(Changes(put=[msgspec.structs.replace(line.state.acks[key("web")], level=None)]))
    line.see(issue(level=Severity.CRITICAL, running=running_now))
    assert line.after(minutes=5) == due


def test_a_mention_for_critical_issues_comes_once_when_an_issue_becomes_so():
    route = replace(ROUTE, mention="here", mention_severity=Severity.CRITICAL)
    line, mentions = Timeline(), []
    for level in (Severity.WARNING, Severity.CRITICAL) * 2:
        line.see(issue(level=level))
        if line.after(route, minutes=1):
            mentions.append(line.post.mention)
    assert mentions == ["", "here"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"mention_severity": Severity.WARNING}, ["", "here"]),
        ({"issues": IssueFilter(frozenset({Severity.CRITICAL}))}, ["", "here"]),
        ({}, [""]),
    ],
)
def test_an_announced_issue_is_posted_again_only_to_reach_a_mention(fields, expected):
    route = replace(ROUTE, mention="here", **fields)
    line = Timeline(issue(level=Severity.INFO))
    line.after()
    mentions = [line.post.mention]
    for level in (Severity.WARNING, Severity.CRITICAL, Severity.INFO) * 2:
        line.see(issue(level=level))
        if route.issues.covers(issue(level=level)) and line.after(route, minutes=1):
            mentions.append(line.post.mention)
    assert mentions == expected


def test_a_snooze_ends_once_the_last_pods_have_been_starting_for_too_long():
    line = Timeline(issue())
    line.after()
    line.acknowledge(snooze=timedelta(weeks=1))
    line.see(issue(minutes=0, cause=Cause.IN_PROGRESS, running=0, level=Severity.CRITICAL))
    assert line.after(minutes=14) == {}
    assert line.after(minutes=2) == {"web": Reason.WORSE} and line.post.entries[0].escalated
    assert line.state.open_episodes[key("web")].peak is Severity.CRITICAL


WEEK = 7 * 24 * 60


def test_after_a_week_unchanged_the_reminders_stop_whatever_the_cause_becomes():
    line = Timeline(issue(minutes=0))
    assert line.after(minutes=5) == NEW
    assert line.after(days=6) == {"web": Reason.REMINDER}
    assert line.after(days=1) == {}
    line.see(issue(minutes=0, cause=Cause.NODE_TROUBLE))
    assert line.after(hours=5) == line.after(hours=5) == {}


@pytest.mark.parametrize(
    ("change", "due"),
    [
        ({"stuck": 4}, {}),
        ({"stuck": 5}, {"web": Reason.WORSE}),
        ({"running": 0}, {"web": Reason.WORSE}),
        ({"level": Severity.CRITICAL}, {"web": Reason.WORSE}),
    ],
)
def test_what_makes_a_long_standing_issue_live_again(change, due):
    line = Timeline(issue(minutes=30 * WEEK))
    assert line.after() == {} and line.post.backlog.count == 1
    line.see(issue(minutes=30 * WEEK, **change))
    assert line.after(minutes=1) == due
    assert line.after(hours=4) == dict.fromkeys(due, Reason.REMINDER)


def test_a_cronjobs_runs_pile_up_without_making_it_live():
    def runs(count):
        pods = tuple(StuckPod(str(n), NOW - timedelta(hours=count - n)) for n in range(count))
        return issue(
            minutes=count * 60, workload=Workload("CronJob", "web"), pods=pods, stuck=count
        )

    line = Timeline(runs(200))
    assert line.after() == {}
    line.see(runs(500))
    assert line.after(hours=1) == {}


def test_one_old_pod_does_not_hide_that_the_rest_have_just_joined_it():
    ages = [timedelta(days=99), timedelta(minutes=9), timedelta(minutes=9)]
    pods = tuple(StuckPod("", NOW - age) for age in ages)
    assert Timeline(issue(minutes=14 * WEEK, pods=pods, stuck=3)).after() == NEW


def test_a_snooze_that_ends_after_the_week_is_reported_once_without_a_mention():
    line, route = Timeline(issue()), replace(ROUTE, mention="here")
    line.after(route)
    line.acknowledge(snooze=timedelta(weeks=3))
    assert line.after(route, weeks=3) == {"web": Reason.SNOOZE_ENDED} and not line.post.mention
    assert line.after(route, days=1) == {}


def test_a_story_keeps_its_first_and_latest_parts_and_stays_small():
    line = Timeline()
    for turn in range(40):
        cause = (Cause.RESOURCES, Cause.TAINT)[turn % 2]
        line.see(issue(cause=cause, explanation=say("{} {}", turn, "x" * 5000)))
        line.after(minutes=1)
        line.after(minutes=5)
        line.acknowledge()
    [episode] = line.state.episodes.values()
    assert [quote.spans[0][:2] for quote in episode.story.causes] == ["0 ", "38", "39"]
    assert len(msgspec.json.encode(episode)) < 2500


def test_a_long_explanation_leaves_room_for_what_changed_and_an_undo_is_recorded():
    change = RecentChange(ChangeKind.ROLLOUT, NOW, say("Revision 2 did it."))
    line = Timeline(issue(explanation=say("No room. {}", "x" * 500), changed=(change,)))
    line.acknowledge()
    line.after(minutes=1)
    line.apply(acks.undo(line.state.acks.values(), "U2", line.clock()))
    line.after(minutes=1)
    line.after(minutes=1)
    story = line.state.open_episodes[key("web")].story
    assert [quote.spans for quote in story.causes] == [("No room. Revision 2 did it.",)]
    assert [(one.user, one.is_undo) for one in story.responses] == [("U1", False), ("U2", True)]
