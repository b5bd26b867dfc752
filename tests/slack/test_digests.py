"""Digests as a channel sees them."""

import re

import pytest
import urllib3

from bot.slack.rate_limit import RateLimiter
from tests.support.autoscalers import node_pool
from tests.support.bot import Clock, ScriptedCluster, distinct, running, running_bot, stuck
from tests.support.builders import NOW, ago, manifest, pod


def posted(slack, words="", channel="alerts"):
    return slack.wait_for(
        lambda: next(
            (message for message in slack.messages(channel) if words in message.readable), None
        )
    )


def fetch(bot, path):
    return urllib3.request("GET", f"http://127.0.0.1:{bot.web.port}{path}").data.decode()


def crowded(count, pods=1, namespace="shop", name="app"):
    """Workloads that would fit but for the same pod."""
    waiting = [stuck(f"{name}-{n}", pods, namespace, memory="8Gi") for n in range(count)]
    return [pod("hog", on="node-1", memory="15Gi"), *(made for some in waiting for made in some)]


def resolve(slack, clock, words):
    """Minutes go by until the digest has these words."""

    def next_minute():
        clock.advance(minutes=1)
        return any(words in message.readable for message in slack.messages())

    slack.wait_for(next_minute)
    return posted(slack, words)


def test_a_digest_is_posted_acknowledged_and_resolved_in_place(slack, start, clock):
    cluster = start(*stuck("web"), *stuck("api"), channel="alerts", mention="S012AB")
    digest = posted(slack, "2 pods stuck in shop · @S012AB")
    assert "<!subteam^S012AB>" in digest.text
    slack.click(digest, "Acknowledge", user="U1").answer("Acknowledged by @U1")
    assert "Undo" in slack.current(digest).labels

    cluster.show(*running("api"))
    over = resolve(slack, clock, "web · StatefulSet · Resolved: deleted, after")
    assert "api · StatefulSet · Resolved: now running, after" in over.readable
    assert [message.ts for message in slack.messages()] == [digest.ts] and over.labels == []
    assert not slack.refusals


def test_a_restart_repeats_nothing_and_keeps_editing(slack, clock, tmp_path):
    cluster = ScriptedCluster(*stuck("web"))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts"):
        first = posted(slack, "web")
    cluster.show(*stuck("web", 2, generation="b"), *stuck("api"))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts"):
        second = posted(slack, "api")
        assert posted(slack, "web · StatefulSet · 0 of 2 serving").ts == first.ts
    assert "web" not in second.readable and len(slack.messages()) == 2


def test_the_next_digest_says_why_an_issue_is_back(slack, start, clock):
    cluster = start(*stuck("web"), channel="alerts")
    slack.click(posted(slack), "Acknowledge").answer("Acknowledged")
    clock.advance(minutes=1)
    cluster.show(*stuck("web", 10))
    assert "10 pods" in posted(slack, "Back because it got much worse").readable


def test_a_storm_is_one_entry_and_one_click_covers_only_its_members(slack, start):
    routes = [{"namespaces": "ml", "channel": "ml-team"}]
    storm = [*crowded(100, 10), *crowded(3, namespace="ml")]
    cluster = start(*storm, channel="alerts", routes=routes)
    digest = posted(slack, "100 workloads · 1,000 pods")
    assert digest.labels.count("Acknowledge") == 1 and len(slack.messages()) == 1

    cluster.show(*storm, *crowded(1, name="late"))
    posted(slack, "late-0")
    slack.click(digest, "Acknowledge").answer("Acknowledged by")
    assert "100 workloads acknowledged" in slack.command("/pending acked").answer().readable
    slack.click(slack.current(digest), "Undo", user="U2").answer()
    slack.command("/pending acked").answer("Nothing is acknowledged")
    slack.click(digest, "Details")
    assert "Also in this entry" in slack.wait_for(slack.modal).readable
    assert not slack.refusals


def test_the_worst_come_first_and_the_rest_are_counted(slack, start, clock):
    vital = stuck("vital", memory="64Gi", priority=9)
    cluster = start(*distinct(40), *vital, channel="alerts")
    digest = posted(slack, "41 pods stuck")
    assert digest.readable.splitlines()[1].startswith("🔴 Critical · vital")
    assert "more workloads not shown" in digest.readable
    cluster.show()
    over = resolve(slack, clock, "more workloads, deleted")
    assert over.readable.count("StatefulSet") == digest.readable.count("StatefulSet")
    assert len(slack.messages()) == 1 and not slack.refusals


def test_the_worst_come_first_whatever_their_namespace(slack, start):
    ranked = [stuck(f"app-{n}", 1, f"team-{n * 3 % 5}", cpu=99, priority=9 - n) for n in range(5)]
    start(*(made for pods in ranked for made in pods), channel="alerts")
    words = posted(slack, "5 pods stuck").readable
    assert re.findall(r"🔴 Critical · \S+/app-(\d)", words) == list("01234")


def test_gated_pods_are_a_quiet_count(slack, start):
    start(*stuck("web"), *stuck("batch", 3, schedulingGates=[{"name": "wait"}]), channel="alerts")
    digest = posted(slack, "Held by a queue or a gate: 3 pods")
    assert "batch" not in digest.readable


def test_routes_by_glob_label_and_annotation_each_with_its_own_terms(slack, start):
    start(
        manifest("Namespace", "ml", labels={"team": "ml"}),
        manifest("Namespace", "web", annotations={"pending-bot/channel": " General "}),
        *stuck("cart", since=ago(minutes=1)),
        *stuck("train", 1, "ml"),
        *stuck("site", 1, "web"),
        *stuck("stray", 1, "misc"),
        *stuck("yearly", 1, "slow"),
        channel="alerts",
        routes=[
            {"namespaces": "sh*", "channel": "shop-team", "grace": "0s"},
            {"labels": {"team": "ml"}, "channel": slack.channel_id("ml-team"), "mention": "here"},
            {"namespaces": "slow", "channel": "alerts", "schedule": "0 0 29 2 *"},
        ],
    )
    for channel, words in {
        "shop-team": "1 pod stuck in shop",
        "ml-team": "1 pod stuck in ml · @here",
        "general": "1 pod stuck in web",
        "alerts": "1 pod stuck in misc",
    }.items():
        assert [posted(slack, words, channel)] == slack.messages(channel)


def test_one_channel_that_refuses_stops_no_other_and_the_log_has_the_remedy(slack, start, caplog):
    slack.faults.remove_bot("ml-team")
    routes = [{"namespaces": "ml", "channel": "ml-team"}]
    start(*stuck("train", 1, "ml"), *stuck("web"), channel="alerts", routes=routes)
    posted(slack, "web")
    slack.wait_for(lambda: "#ml-team" in caplog.text and "/invite" in caplog.text)
    slack.faults.invite_bot("ml-team")
    posted(slack, "train", "ml-team")


def test_a_refused_digest_shows_in_the_metrics_until_it_is_delivered(slack, clock, tmp_path):
    slack.faults.remove_bot("alerts")
    cluster = ScriptedCluster(*stuck("web"))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts") as bot:
        refused = 'undelivered_digests{error="not_in_channel"} 1'
        slack.wait_for(lambda: refused in fetch(bot, "/metrics"))
        slack.faults.invite_bot("alerts")
        slack.wait_for(lambda: "undelivered_digests{" not in fetch(bot, "/metrics"))
        assert posted(slack, "web")


def test_a_rate_limit_is_waited_out(slack, start, clock):
    slack.faults.rate_limit("chat.postMessage", retry_after=30)
    start(*stuck("web"), channel="alerts", schedule="1h")
    slack.wait_for(lambda: slack.calls("chat.postMessage"))
    slack.command("/pending").answer("web")
    assert len(slack.calls("chat.postMessage")) == 1
    assert resolve(slack, clock, "web")


@pytest.mark.parametrize(("fault", "copies"), [("server_error", 1), ("drop_response", 2)])
def test_a_failed_post_is_tried_again_before_the_next_digest(slack, start, clock, fault, copies):
    getattr(slack.faults, fault)("chat.postMessage")
    start(*stuck("web"), channel="alerts", schedule="1h")
    slack.wait_for(lambda: clock.advance(seconds=1) or len(slack.calls("chat.postMessage")) == 2)
    assert slack.wait_for(lambda: len(slack.messages()) == copies)


def test_a_deleted_digest_is_posted_anew(slack, start, clock):
    start(*stuck("web"), channel="alerts", schedule="1h")
    first = posted(slack)
    slack.faults.delete_message(first)
    assert resolve(slack, clock, "web").ts != first.ts


@pytest.mark.parametrize("size", [3000, 10])
def test_a_digest_shrinks_until_slack_takes_it(slack, start, size):
    slack.faults.limit_message_size(size)
    start(*distinct(10), channel="alerts")
    assert "/pending" in posted(slack, "10 pods stuck").readable


def test_the_channel_hears_of_blindness_and_of_its_end(slack, start, clock):
    eu, us = ScriptedCluster(*stuck("web")), ScriptedCluster()
    start(sources={"eu": eu, "us": us}, channel="alerts")
    posted(slack, "web")
    eu.disconnect(since=NOW)
    eu.show()
    clock.advance(minutes=4)
    us.show(*stuck("api"))
    posted(slack, "1 pod stuck in shop · us")
    posted(slack, "last heard from the cluster eu 4 min ago")
    assert len(slack.messages()) == 2

    clock.advance(minutes=1)
    posted(slack, "I cannot see the cluster eu")
    assert not any("Resolved" in message.readable for message in slack.messages())
    eu.recover()
    posted(slack, "I can see the cluster eu again")
    assert len(slack.messages()) == 4


def test_an_edit_that_is_rate_limited_is_made_later(slack, start, clock):
    slack.faults.rate_limit("chat.update", retry_after=30)
    cluster = start(*stuck("web"), channel="alerts")
    posted(slack)
    cluster.show(*stuck("web", 2), *stuck("api"))
    slack.wait_for(lambda: slack.calls("chat.update"))
    cluster.show(*stuck("web", 2), *stuck("api"), *stuck("cart"))
    posted(slack, "cart")
    assert len(slack.calls("chat.update")) == 1
    assert resolve(slack, clock, "web · StatefulSet · 0 of 2 serving")


def test_the_rate_limiter_allows_so_many_calls_a_minute():
    clock, calls = Clock(), []
    limiter = RateLimiter(40, clock)
    for _ in range(120):
        limiter.call("C1", "#alerts", lambda: calls.append(clock()))
        clock.advance(seconds=1)
    assert len(calls) == 80


def test_a_digest_that_later_ones_have_replaced_says_so(slack, start, clock):
    start(*stuck("web"), channel="alerts", remind="0s")
    first = posted(slack)
    slack.wait_for(lambda: clock.advance(seconds=1) or not slack.current(first).labels)
    assert "no longer updated" in slack.current(first).readable
    slack.click(first, "Acknowledge").answer()
    slack.command("/pending acked").answer("1 workload acknowledged")


def test_an_old_digest_keeps_only_the_members_that_no_later_one_repeats(slack, start, clock):
    start(*crowded(30), channel="alerts", remind="1m")
    first = posted(slack, "30 workloads")
    slack.click(slack.command("/pending app-7").answer(), "1 week").answer("Snoozed")
    news = "Later digests have the news of 29 more workloads"
    slack.wait_for(lambda: clock.advance(seconds=30) or news in slack.current(first).readable)
    assert "app-7 · StatefulSet" in slack.current(first).readable
    slack.click(slack.current(first), "Undo").answer()
    slack.command("/pending acked").answer("Nothing is acknowledged")


def test_undoing_a_group_spares_a_members_own_snooze(slack, start, clock):
    start(*crowded(3), channel="alerts")
    digest = posted(slack, "3 workloads")
    slack.click(slack.command("/pending shop/app-1", user="U2").answer(), "1 week").answer(
        "Snoozed"
    )
    clock.advance(minutes=1)
    slack.click(digest, "Acknowledge").answer("Acknowledged")
    slack.click(slack.current(digest), "Undo", user="U3").answer("Snoozed by @U2")

    assert "1 workload acknowledged or snoozed" in slack.command("/pending acked").answer().readable


def test_a_member_whose_cause_drifts_is_set_apart(slack, start):
    cluster = start(*crowded(3), channel="alerts")
    posted(slack, "3 workloads")
    cluster.show(*crowded(3), *stuck("app-0", nodeSelector={"pool": "typo"}))

    edited = posted(slack, "Now stuck for another reason, which /pending tells: app-0")
    assert "`memory`" in str(edited.blocks)


def test_a_mistyped_annotation_falls_back_to_the_default_channel(slack, start):
    annotated = manifest("Namespace", "shop", annotations={"pending-bot/channel": "#shop-taem"})
    start(annotated, *stuck("web"), channel="alerts")

    assert "1 pod stuck in shop" in posted(slack, "web").readable


@pytest.mark.parametrize(("away", "counted"), [(3, "6 min"), (60, "")])
def test_the_wait_of_a_replaced_pod_outlives_a_restart(slack, clock, tmp_path, away, counted):
    cluster = ScriptedCluster(*stuck("web", since=ago(minutes=3)))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts") as bot:
        slack.wait_for(lambda: "stuck_pods{" in fetch(bot, "/metrics"))
    clock.advance(minutes=away)
    replaced = stuck("web", generation="b", since=clock().isoformat())
    cluster.show(*replaced, *stuck("api", since=ago(days=1)))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts"):
        assert re.findall("web · .* · (.*)", posted(slack).readable) == [counted] * bool(counted)


def test_a_state_file_that_is_deleted_is_written_back_and_reported(slack, clock, tmp_path):
    cluster, path = ScriptedCluster(*stuck("web")), tmp_path / "db"
    with running_bot(slack, cluster, path, clock, channel="alerts") as bot:
        slack.click(posted(slack), "1 week").answer("Snoozed")
        path.unlink()
        slack.wait_for(lambda: '"store": "restored"' in fetch(bot, "/healthz"))
    slack.wait_for(lambda: not slack.connections)
    with running_bot(slack, cluster, path, clock, channel="alerts"):
        slack.command("/pending acked").answer("Snoozed")
    assert len(slack.messages()) == 1


def test_workloads_behind_one_limit_are_one_entry_with_one_fix_for_all(slack, start):
    pool = node_pool("batch", labels={"pool": "batch"}, limits={"cpu": "8"}, used={"cpu": "8"})
    apps = [stuck(f"app-{number}", cpu=1, nodeSelector={"pool": "batch"}) for number in range(10)]
    start(pool, *(made for app in apps for made in app), channel="alerts")

    words = posted(slack, "10 workloads").readable
    assert "batch is at its limit (8 of 8 cpu in use" in words
    assert "💡 Cluster admin: raise the limit of the pool batch" in words
