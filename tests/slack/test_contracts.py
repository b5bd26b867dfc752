"""What Slack's documentation promises and demands, as the stand-in plays it."""

import pytest

from bot.demo.workspace import ORGANISATION
from tests.slack.test_commands import ask
from tests.slack.test_digests import posted, resolve
from tests.support.bot import running, stuck
from tests.support.builders import NOW, ago, manifest

OPEN, POST, UPDATE = "apps.connections.open", "chat.postMessage", "chat.update"
REFUSED = "only answer members"


def a_few_passes(slack, clock, **elapsed):
    for _ in range(5):
        clock.advance(**elapsed)
        ask(slack, "help")


@pytest.mark.parametrize("org_wide", [False, True])
def test_the_whole_organisation_is_answered_and_no_other(slack, start, org_wide):
    slack.join_grid("T0SALES", "T0LEGAL", org_wide=org_wide)
    slack.faults.grant_only("commands", "chat:write", *([] if org_wide else ["users:read"]))
    start(*stuck("web"), channel=slack.channel_id())
    digest = posted(slack)
    assert "web" in ask(slack, "shop", team="T0SALES").readable
    for team in (slack.team, ORGANISATION, "T0LEGAL"):
        slack.click(digest, "Details", user=f"U{team}", team=team)
        assert slack.wait_for(lambda team=team: slack.modal(f"U{team}"))
    for team in ("T0GUEST", "E0GUEST"):
        slack.click(digest, "Acknowledge", user=f"U{team}", team=team).answer(REFUSED)
        assert REFUSED in ask(slack, "shop", user=f"U{team}", team=team).readable


def test_a_workspace_that_slack_will_not_vouch_for_is_refused_with_a_remedy(slack, start, caplog):
    slack.join_grid("T0SALES")
    slack.faults.grant_only("commands", "chat:write")
    start(*stuck("web"), channel="alerts")
    for _ in range(2):
        slack.click(posted(slack), "Acknowledge", user="U2", team="T0SALES").answer(REFUSED)
    assert caplog.text.count("users:read") == 1


def test_a_workspace_may_join_an_organisation_under_a_running_bot(slack, start):
    start(*stuck("web"), channel="alerts")
    digest = posted(slack)
    slack.join_grid()
    slack.click(digest, "Acknowledge", team=ORGANISATION).answer("Acknowledged")


def test_an_org_wide_install_is_told_to_name_channels_by_id(slack, start, caplog):
    slack.join_grid(org_wide=True)
    start(*stuck("web"), channel="alerts")
    slack.wait_for(lambda: "needs the channel's id" in caplog.text)


def test_no_section_is_folded_and_each_edit_renews_the_block_ids(slack, start):
    start(*stuck("web"), channel="alerts")
    first = posted(slack)
    second = slack.click(first, "1 hour").answer("Snoozed")
    slack.click(second, "Details")
    for shown in (first, ask(slack, "shop"), slack.wait_for(slack.modal)):
        assert all(block["expand"] for block in shown.blocks if block["type"] == "section")
    assert first.blocks[-1]["block_id"] != second.blocks[-1]["block_id"] and not slack.refusals


@pytest.mark.parametrize("reason", ["warning", "refresh_requested"])
def test_the_old_socket_is_served_until_slack_closes_it(slack, start, reason):
    start(*stuck("web"))
    slack.wait_for(lambda: slack.connections)
    slack.faults.server_error(OPEN, times=1000)
    slack.faults.request_refresh(reason=reason)
    slack.wait_for(lambda: len(slack.calls(OPEN)) > 1)
    assert "web" in ask(slack, "shop").readable
    slack.faults.clear()
    for via in (*slack.wait_for(lambda: slack.connections), 0):
        assert "web" in ask(slack, "shop", via=via).readable


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [("too_many_websockets", "Stop the other copies"), ("link_disabled", "Turn it on")],
)
def test_a_refused_socket_is_explained_and_not_hammered(slack, start, caplog, reason, remedy):
    cluster = start(channel="alerts")
    slack.wait_for(lambda: slack.connections)
    slack.faults.refuse_sockets(reason)
    slack.wait_for(lambda: remedy in caplog.text)
    cluster.show(*stuck("web"))
    posted(slack, "web")
    with pytest.raises(TimeoutError):
        slack.wait_for(lambda: len(slack.calls(OPEN)) > 1, timeout=0.5)


@pytest.mark.parametrize(
    "code",
    [
        "update_failed",
        "external_channel_migrating",
        "team_added_to_org",
        "org_login_required",
        "message_limit_exceeded",
    ],
)
def test_a_temporary_error_is_outlasted(slack, start, clock, code):
    slack.faults.error(POST, code)
    cluster = start(*stuck("web"), channel="alerts", schedule="1h", resolve_delay="0s")
    slack.wait_for(lambda: clock.advance(seconds=1) or slack.messages())
    slack.faults.error(UPDATE, code, times=2)
    cluster.show()
    assert resolve(slack, clock, "Resolved")


def test_no_permission_is_the_channels_fault_and_the_edit_is_made_once_it_is_mended(
    slack, start, clock, caplog
):
    slack.faults.error(POST, "no_permission")
    annotated = manifest("Namespace", "shop", annotations={"pending-bot/channel": "#shop-team"})
    cluster = start(annotated, *stuck("web"), channel="alerts", schedule="1h", resolve_delay="0s")
    posted(slack, "web")
    assert "/invite" in caplog.text
    slack.faults.error(UPDATE, "no_permission", times=2)
    cluster.show()
    assert resolve(slack, clock, "Resolved")


def test_a_digest_that_cannot_be_edited_is_posted_anew_only_for_a_resolution(slack, start, clock):
    slack.faults.limit_edit_window(0)
    cluster = start(*stuck("web"), *stuck("api"), channel="alerts", mention="here")
    posted(slack)
    slack.wait_for(lambda: clock.advance(minutes=1) or slack.calls(UPDATE))
    a_few_passes(slack, clock, minutes=1)
    assert len(slack.calls(UPDATE)) == len(slack.messages()) == 1

    cluster.show(*running("web"), *stuck("api"))
    assert "@here" not in resolve(slack, clock, "web · StatefulSet · Resolved").readable
    cluster.show(*running("web"))
    resolve(slack, clock, "api · StatefulSet · Resolved")
    a_few_passes(slack, clock, minutes=1)
    assert len(slack.messages()) == 3


@pytest.mark.parametrize("grace_by_name", ["0s", "11m"])
def test_a_channel_named_in_two_ways_hears_everything_once(slack, start, clock, grace_by_name):
    routes = [
        {"namespaces": "shop", "channel": slack.channel_id()},
        {"namespaces": "shop", "channel": "alerts", "grace": grace_by_name},
    ]
    cluster = start(*stuck("web"), routes=routes)
    posted(slack, "web")
    clock.advance(minutes=2)
    cluster.show(*stuck("web"), *stuck("api", since=ago(minutes=5)))
    posted(slack, "api")
    cluster.disconnect(since=NOW)
    resolve(slack, clock, "I am blind")
    cluster.recover()
    posted(slack, "I can see the")
    a_few_passes(slack, clock, minutes=5)
    assert len(slack.messages()) == 4
