"""Routes by what an issue is, and mentions by its severity."""

from tests.slack.test_digests import crowded, posted, resolve
from tests.support.bot import running, stuck
from tests.support.builders import NOW, node

BY_SEVERITY = [
    {"severity": "warning", "channel": "general"},
    {"severity": "critical", "channel": "alerts"},
]


def short(name):
    """One of its two pods runs."""
    return [*stuck(name, 2)[:2], running(name)[1]]


def test_a_digest_counts_the_other_issues_of_its_own_channel_alone(slack, start, clock):
    first = [*stuck("down"), *short("cart"), *short("search")]
    cluster = start(*first, channel="general", routes=BY_SEVERITY[1:])
    posted(slack, "down")
    posted(slack, "cart", "general")
    clock.advance(minutes=1)
    cluster.show(*first, *stuck("login"), *short("mail"))
    assert "known already: 1 other workload." in posted(slack, "login").readable
    assert "known already: 2 other workloads." in posted(slack, "mail", "general").readable


def test_of_two_routes_to_a_channel_the_one_that_mentions_is_heard(slack, start, clock):
    routes = [
        {"channel": "alerts", "mention": "here"},
        {"channel": "alerts", "mention": "channel", "mention_severity": "critical"},
        {"channel": "general", "mention": "channel", "mention_severity": "critical"},
        {"channel": "general", "mention": "here"},
    ]
    cluster = start(*short("cart"), routes=routes)
    for channel in ("alerts", "general"):
        assert "@here" in posted(slack, "cart", channel).readable
    clock.advance(minutes=1)
    cluster.show(*short("cart"), *stuck("login"))
    for channel in ("alerts", "general"):
        assert "@channel" in posted(slack, "login", channel).readable


def test_an_issue_that_was_critical_for_a_while_returns_to_its_channel_quietly(slack, start, clock):
    cluster = start(*short("web"), routes=BY_SEVERITY)
    slack.click(posted(slack, "Warning", "general"), "1 week").answer("Snoozed")
    clock.advance(minutes=1)
    cluster.show(*stuck("web", 2))
    posted(slack, "Back because it became critical")
    clock.advance(minutes=1)
    cluster.show(*short("web"), *short("mail"))
    assert "web" not in posted(slack, "mail", "general").readable


def test_a_full_pool_goes_to_the_admins_and_a_typo_to_the_team(slack, start):
    start(
        node("node-1", labels={"disk": "ssd"}),
        *crowded(1),
        *stuck("typo", nodeSelector={"disk": "sdd"}),
        channel="general",
        routes=[
            {"owner": "Cluster admin", "causes": "resources", "channel": "alerts"},
            {"owner": "team", "namespaces": "shop", "channel": "shop-team"},
        ],
    )
    assert "typo" not in posted(slack, "app-0").readable
    assert "app-0" not in posted(slack, "typo", "shop-team").readable
    assert not slack.messages("general")


def test_an_issue_that_moves_between_routes_is_told_once_and_resolved_everywhere(
    slack, start, clock
):
    routes = [
        {"severity": "warning", "channel": "shop-team"},
        {"severity": "warning", "channel": "alerts"},
        {"severity": "critical", "channel": "alerts", "grace": "1m"},
        {"severity": "critical", "channel": "general", "mention": "here"},
    ]
    cluster = start(*short("web"), routes=routes)
    posted(slack, "1 of 2 serving")
    cluster.show(*stuck("web", 2))
    posted(slack, "@here", "general")
    cluster.show(*running("web"))
    resolve(slack, clock, "Resolved")
    for channel in ("alerts", "general", "shop-team"):
        assert [posted(slack, "Resolved", channel)] == slack.messages(channel)


def test_a_snooze_ends_when_the_last_pod_goes_and_the_digest_says_why(slack, start, clock):
    cluster = start(*short("web"), channel="alerts")
    slack.click(posted(slack, "Warning"), "1 week").answer("Snoozed")
    clock.now = NOW.replace(minute=1)
    cluster.show(*stuck("web", 2))
    assert "🔴 Critical" in posted(slack, "Back because it became critical").readable
