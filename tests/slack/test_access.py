"""Nobody learns, by any route, of a namespace that they may not see."""

import pytest

from tests.support.bot import ScriptedCluster, stuck
from tests.support.builders import manifest, node, pod

RULES = [
    {"channels": "shop-team", "namespaces": "shop"},
    {"channels": "alerts", "users": "U0ADMIN", "namespaces": "*"},
]


@pytest.fixture
def guarded(start):
    holder = pod("secret-holder", "ml", on="node-1", host_port=80)
    start(holder, *stuck("web", host_port=80), *stuck("train", 1, "ml"), access=RULES)


def ask(slack, text, channel="shop-team", **options):
    return slack.command(f"/pending {text}", channel=channel, **options).answer()


def details(slack, message, **options):
    slack.click(message, "Details", **options)
    return slack.wait_for(lambda: slack.modal(options.get("user", "U0YOU"))).readable


def test_a_channel_sees_only_its_namespaces_even_among_blockers(slack, guarded):
    answer = ask(slack, "-A")
    seen = answer.readable + details(slack, answer)
    assert "web" in seen and "train" not in seen and "secret-holder" not in seen
    assert "secret-holder" in ask(slack, "shop", user="U0ADMIN").readable
    assert "No access rule" in ask(slack, "shop", "general").readable


def test_a_hidden_namespace_reads_like_a_missing_one_and_is_never_suggested(slack, guarded):
    assert ask(slack, "ml").readable == ask(slack, "zz").readable.replace("zz", "ml")
    assert "Did you mean" not in ask(slack, "mll ml/trian").readable
    assert "Did you mean ml?" in ask(slack, "mll", "alerts").readable


def test_buttons_and_the_acked_list_obey_the_rules(slack, guarded):
    admins = ask(slack, "ml", user="U0ADMIN")
    for label in ("Acknowledge", "1 day", "Details"):
        slack.click(admins, label, user="U2").answer("may not be seen here")
    assert "Nothing is acknowledged" in ask(slack, "acked", "alerts").readable
    acked = slack.click(admins, "Acknowledge").answer("Acknowledged")
    slack.click(acked, "Undo", user="U2").answer("may not be seen here")
    assert "train" not in ask(slack, "acked").readable
    assert "train" in ask(slack, "acked", "alerts").readable


def test_share_shows_only_what_the_channel_may_see(slack, guarded):
    slack.click(ask(slack, "ml", user="U0ADMIN"), "Share").answer("did not share")
    slack.click(ask(slack, "", "general", user="U0ADMIN"), "Share").answer("did not share")
    slack.click(ask(slack, "", user="U0ADMIN"), "Share").answer("without 1 workload")
    [shared] = slack.messages("shop-team")
    redrawn = slack.click(shared, "Acknowledge", user="U0ADMIN").answer("Acknowledged")
    assert len(slack.messages("shop-team")) == 1 and not slack.messages("general")
    for message in (shared, redrawn):
        assert "train" not in message.readable and "secret-holder" not in message.readable


def test_share_is_refused_where_it_would_be_a_false_all_clear(slack, start):
    start(*stuck("train", 1, "ml"), access=RULES)
    slack.click(ask(slack, "", user="U0ADMIN"), "Share").answer("but not this channel")
    assert not slack.messages("shop-team")


@pytest.mark.parametrize(
    "typed", ["{}", "sts/{}", "{}-a0", "ml/{}", "{} -n ml", "why is {} stuck", "{}x", "shop {}"]
)
def test_a_hidden_workload_reads_like_a_missing_one(slack, guarded, typed):
    hidden, missing = (ask(slack, typed.format(name)) for name in ("train", "zzzzz"))
    assert hidden.readable == missing.readable.replace("zzzzz", "train")
    assert hidden.labels == missing.labels


def test_an_annotation_cannot_send_a_namespace_to_a_channel_that_may_not_see_it(slack, start):
    annotated = manifest("Namespace", "ml", annotations={"pending-bot/channel": "#shop-team"})
    start(annotated, *stuck("train", 1, "ml"), access=RULES, channel="alerts")
    assert "train" in slack.wait_for(slack.messages)[0].readable
    assert not slack.messages("shop-team")


def test_rules_by_label_and_by_cluster(slack, start):
    labelled = manifest("Namespace", "shop", labels={"team": "shop"})
    sources = {
        "eu": ScriptedCluster(labelled, *stuck("web"), *stuck("train", 1, "ml")),
        "us": ScriptedCluster(labelled, *stuck("api")),
    }
    rule = {"users": "*", "labels": {"team": "shop"}, "clusters": "eu"}
    start(sources=sources, access=[rule], clusters=[{"name": n, "context": n} for n in sources])
    assert "1 pod stuck in shop · eu\n" in ask(slack, "").readable
    assert "no cluster named us" in ask(slack, "--cluster us").readable


def test_people_from_another_workspace_are_refused(slack, start):
    start(*stuck("web"), channel="alerts")
    (digest,) = slack.wait_for(slack.messages)
    for label in ("Acknowledge", "Details"):
        slack.click(digest, label, user="U9", team="T0OTHER").answer("only answer members")
    assert "web" not in ask(slack, "shop", team="T0OTHER").readable
    assert "Nothing is acknowledged" in ask(slack, "acked").readable


@pytest.mark.parametrize("rules", [[], [{"users": "*", "namespaces": "*"}]])
def test_a_guest_whom_no_rule_names_sees_nothing(slack, start, rules):
    slack.add_guest("U7")
    start(*stuck("web"), channel="alerts", access=rules)
    [digest] = slack.wait_for(slack.messages)
    slack.command("/pending", user="U7").answer("A guest needs one")
    slack.shortcut(digest, user="U7").answer("A guest needs one")
    for label in ("Acknowledge", "Details"):
        slack.click(digest, label, user="U7").answer("A guest needs one")
    asked = slack.say("@pending-bot all", user="U7")
    slack.wait_for(lambda: len(slack.private_messages("U7")) == 5)
    assert not slack.replies(asked) and "web" not in str(slack.private_messages("U7"))


def test_a_guest_sees_what_a_rule_gives_to_them_or_to_the_channel(slack, start):
    slack.add_guest("U7")
    rules = [RULES[0], {"users": "U7", "namespaces": "lab"}, {"users": "*", "namespaces": "*"}]
    start(*stuck("web"), *stuck("train", 1, "ml"), *stuck("probe", 1, "lab"), access=rules)
    assert ask(slack, "", user="U7").readable.startswith("2 pods stuck in lab, shop")
    assert ask(slack, "", "general", user="U7").readable.startswith("1 pod stuck in lab")


def test_nobody_is_answered_while_slack_cannot_say_who_they_are(slack, start):
    start(*stuck("web"))
    slack.faults.server_error("users.info")
    assert "Try again" in ask(slack, "shop").readable
    assert "web" in ask(slack, "shop").readable


def test_one_switch_hides_node_names_and_taints(slack, start):
    tainted = node("node-1", taints=["dedicated=payroll"])
    start(tainted, *stuck("web", cpu="1"), hide_nodes=True, channel="alerts")
    (digest,) = slack.wait_for(slack.messages)
    seen = f"{digest} {ask(slack, 'shop')} {details(slack, digest)}"
    assert "web" in seen
    assert not any(word in seen for word in ("node-1", "dedicated", "payroll"))


def test_a_digests_buttons_work_where_slack_withholds_the_channels_name(slack, start):
    withheld = "privategroup"  # What Slack sends in place of a private channel's name.
    slack.add_channel(withheld)
    start(*stuck("web"), channel=withheld, access=[{"channels": withheld, "namespaces": "shop"}])
    [digest] = slack.wait_for(lambda: slack.messages(withheld))

    assert "Undo" in slack.click(digest, "Acknowledge").answer().labels
