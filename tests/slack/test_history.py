"""The post-mortem: what is left of an issue once it is over."""

import re

from tests.slack.test_access import RULES
from tests.slack.test_commands import ask
from tests.slack.test_digests import crowded, posted, resolve
from tests.slack.test_notes import fill_in, shows
from tests.support.bot import ScriptedCluster, running, running_bot, stuck
from tests.support.builders import node, pod


def steps(message):
    return re.findall(r"• Mar 02 at (\S+) UTC · (.*)", message.readable)


def test_a_deleted_workloads_timeline_outlives_a_restart(slack, clock, tmp_path):
    cluster = ScriptedCluster(*stuck("web"))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts"):
        digest = posted(slack)
        clock.advance(minutes=3)
        fill_in(slack, digest, "Ordered a node", "U1")
        shows(slack, digest, "Ordered a node")
        slack.wait_for(lambda: "Ordered a node" in ask(slack, "history web").readable)
        assert steps(ask(slack, "history web"))[-1] == ("12:03", "Still open.")
        cluster.show()
        posted(slack, "watching whether that lasts")
        assert re.search("Cause: .*64Gi", resolve(slack, clock, "Resolved").readable)
    slack.wait_for(lambda: not slack.connections)
    with running_bot(slack, cluster, tmp_path / "db", clock):
        for typed in ("history shop/web", "what is the history of web?", "history 12h"):
            began, cause, acked, ended = steps(slack.click(ask(slack, typed), "Refresh").answer())
            assert began == ("11:50", "Began.") and "64Gi" in cause[1]
            assert acked == ("12:03", "Acknowledged by @U1 📝 Ordered a node")
            assert ended == ("12:03", "Resolved: deleted.")
        assert "Did you mean shop/web?" in ask(slack, "history shop/wbe").readable
        assert "No issue is on record for ml" in ask(slack, "history ml").readable


def test_an_incident_is_one_timeline_and_a_group_says_who_recovered(slack, start, clock):
    cluster = start(*crowded(3), channel="alerts")
    posted(slack, "3 workloads")
    cluster.show(*crowded(2), *running("app-2"))
    assert re.search(
        "1 of 3, now running, after .*: app-2", resolve(slack, clock, "1 of 3").readable
    )
    shift = ask(slack, "history 12h")
    assert "3 issues in the last 12 hours\n3 workloads" in shift.readable
    assert [words for _, words in steps(shift)[-2:]] == [
        "Resolved: now running (shop/app-2).",
        "Still open: shop/app-0 and shop/app-1.",
    ]
    assert "Part of an incident: " in ask(slack, "history app-2").readable


def test_each_member_of_an_incident_ends_at_its_own_time(slack, start, clock):
    cluster = start(*crowded(2), channel="alerts")
    posted(slack, "2 workloads")
    cluster.show(*crowded(1), *running("app-1"))
    resolve(slack, clock, "1 of 2")
    clock.advance(minutes=10)
    cluster.show(*running("app-0"), *running("app-1"))
    resolve(slack, clock, "2 workloads · Resolved")

    def ending_of(typed):
        return [step for step in steps(ask(slack, typed)) if step[1].startswith("Resolved")]

    first, last = slack.wait_for(lambda: len(both := ending_of("history 12h")) == 2 and both)
    assert first == (ending_of("history app-1")[0][0], "Resolved: now running (shop/app-1).")
    assert last == (ending_of("history app-0")[0][0], "Resolved: now running (shop/app-0).")


def test_the_history_obeys_the_readers_rules_and_hides_nodes(slack, start, clock):
    cluster = start(
        pod("secret-holder", "ml", on="node-1", host_port=80),
        node("node-2", labels={"pool": "b"}, taints=["dedicated=payroll"]),
        *stuck("web", host_port=80),
        *stuck("api", nodeSelector={"pool": "b"}),
        *stuck("train", 1, "ml"),
        access=RULES,
        hide_nodes=True,
        routes=[{"namespaces": "shop", "channel": "shop-team"}, {"channel": "alerts"}],
    )
    posted(slack, "web", "shop-team")
    cluster.show()
    resolve(slack, clock, "Resolved")
    team, admins = (ask(slack, "history", channel=name) for name in ("shop-team", "alerts"))
    seen = team.readable + posted(slack, "Resolved", "shop-team").readable
    assert "shop/web" in seen and not re.search("secret|train", seen)
    assert "secret-holder" in admins.readable and "ml/train" in admins.readable
    assert not re.search(r"node-\d|payroll", seen + admins.readable)
    hidden, missing = (ask(slack, f"history {n}", channel="shop-team") for n in ("train", "zzzzz"))
    assert hidden.readable == missing.readable.replace("zzzzz", "train")
