"""Capacity, the history and the report."""

import re

import pytest
from msgspec.structs import replace

from tests.slack.test_access import RULES
from tests.slack.test_commands import ask
from tests.slack.test_digests import crowded, fetch, posted, resolve
from tests.support.bot import ScriptedCluster, history_of, running, running_bot, stuck
from tests.support.builders import node, pod
from tests.tracking.test_history import opened, past


@pytest.fixture
def with_history(tmp_path):
    issues = [past(days_ago=9), past(), past("train", hours=5, cause="taint", namespace="ml")]
    opened(history_of(tmp_path / "db"), *issues)


def report(slack, words, text="report", **options):
    return slack.wait_for(lambda: words in (got := ask(slack, text, **options)).readable and got)


def test_an_ended_issue_is_counted_outlives_a_restart_and_marks_a_repeat(slack, clock, tmp_path):
    cluster = ScriptedCluster(*stuck("web"))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts") as bot:
        slack.click(posted(slack), "Acknowledge").answer()
        slack.wait_for(
            lambda: (
                'time_to_acknowledge_seconds_count{severity="critical"}' in fetch(bot, "/metrics")
            )
        )
        assert 'stuck_workloads{cluster="",namespace="shop",severity="critical"} 1' in fetch(
            bot, "/metrics"
        )
        cluster.show(*running("web"))
        resolve(slack, clock, "Resolved")
        assert 'duration_seconds_count{cause="resources",severity="critical"}' in fetch(
            bot, "/metrics"
        )
    slack.wait_for(lambda: not slack.connections)
    cluster.show(*stuck("web", since=clock().isoformat()))
    with running_bot(slack, cluster, tmp_path / "db", clock):
        assert "waited 10 min for it" in report(slack, "lost to 1 issue").readable
        assert "🔁 2nd time in 7 days" in ask(slack, "web").readable


def test_a_broken_history_costs_no_acknowledgement(slack, start, tmp_path):
    (tmp_path / "db.history").write_text("not a database" * 99)
    start(*stuck("web"))
    slack.click(ask(slack, "web"), "Acknowledge").answer("Acknowledged")
    report(slack, "I cannot use the stored history")


@pytest.mark.parametrize("refusal", [None, "invalid_blocks", "unsupported_block"])
def test_the_report_has_a_chart_or_else_bars(slack, start, with_history, refusal):
    start()
    answer = report(slack, "6 h lost to 2 issues in the last 7 days")
    if refusal:
        slack.faults.error("response_url", refusal)
        answer = ask(slack, "report")
    charts = [block["chart"] for block in answer.blocks if "chart" in block]
    assert "+500% against the 7 days before" in answer.readable and not slack.refusals
    assert ("By cause" in answer.readable, len(charts)) == ((True, 0) if refusal else (False, 1))
    for chart in charts:
        assert [[point["value"] for point in one["data"]] for one in chart["series"]] == [
            [5, 1],
            [0, 1],
        ]


def test_totals_count_only_what_may_be_seen_and_nodes_stay_hidden(slack, start, with_history):
    start(
        node("node-1", taints=["dedicated=payroll"]),
        pod("secret", "ml", on="node-1", cpu=3),
        pod("cart", on="node-1", cpu="500m"),
        *stuck("train", 1, "ml"),
        access=RULES,
        hide_nodes=True,
    )
    seen = report(slack, "1 h lost to 1 issue", channel="shop-team")
    capacity = ask(slack, "capacity", channel="shop-team")
    assert "500m of 4" in capacity.readable and "shop/cart" in capacity.readable
    for word in ("secret", "train", "ml/", 'taint"', "node-1", "payroll"):
        assert word not in f"{seen.blocks} {capacity.blocks}"
    assert "3.5 of 4" in ask(slack, "capacity").readable


def test_a_namespace_keeps_its_name_and_the_flag_always_means_the_view(slack, start):
    start(*stuck("web", 1, "capacity"), *stuck("web", 1, "report"))
    for name, words in (("capacity", "Largest pod"), ("report", "last 7 days")):
        assert f"1 pod stuck in {name}" in ask(slack, name).readable
        slack.click(ask(slack, f"—{name}"), "Refresh").answer(words)


@pytest.mark.parametrize("typed", ["capacity", "weekly report", "can I drain node-1?"])
def test_an_overview_is_shared_and_refreshed_with_what_the_channel_may_see(
    slack, start, with_history, clock, typed
):
    start(pod("secret", "ml", on="node-1", cpu=3), pod("cart", on="node-1"), access=RULES)
    own = ask(slack, typed, channel="shop-team", user="U0ADMIN")
    assert re.search(r"\bml\b", own.readable)
    assert "Share" not in slack.click(own, "Share").answer("Shared with the channel").labels
    [shared] = slack.messages("shop-team")
    clock.advance(seconds=7)
    refreshed = slack.click(shared, "Refresh", user="U0ADMIN").answer("12:00:07")
    assert refreshed.ts == shared.ts and not slack.refusals
    for message in (shared, refreshed):
        assert "shop" in message.readable and not re.search(r"\bml\b", message.readable)


def test_a_deleted_namespace_still_has_its_report(slack, start, tmp_path):
    opened(history_of(tmp_path / "db"), past(), past(hours=3, namespace="gone"))
    start()
    report(slack, "3 h lost to 1 issue", "report -n gone")


def test_many_pools_keep_to_slacks_limits_and_each_can_be_named(slack, start):
    start(*(node(f"n{n}", labels={"pool": f"Pool-{n}"}) for n in range(80)))
    assert "Not shown: " in ask(slack, "capacity").readable and not slack.refusals
    assert "Capacity of 1 pool" in ask(slack, "capacity pool-79").readable
    assert "I know no pool named nope" in ask(slack, "capacity nope").readable


def test_an_entry_of_several_workloads_says_how_many_are_repeats(slack, start, tmp_path):
    issues = [past("app-0", 2), past("app-0"), past("app-1")]
    opened(history_of(tmp_path / "db"), *(replace(one, kind="StatefulSet") for one in issues))
    start(*crowded(3), channel="alerts")
    assert "3 workloads" in posted(slack, "🔁 2 repeats, one for the 3rd time in 7 days").readable
