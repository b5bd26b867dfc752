"""Mentions, and the shortcut on someone's message."""

import re

import pytest

from tests.slack.test_access import RULES
from tests.slack.test_commands import ask
from tests.slack.test_digests import resolve
from tests.support.bot import running, stuck
from tests.support.builders import manifest, pod


def reply_to(slack, message):
    return slack.wait_for(lambda: slack.replies(message))[0]


def test_a_mention_is_answered_in_its_thread_and_kept_up_to_date(slack, start, clock):
    cluster = start(*stuck("web"), *stuck("api"))
    parent = slack.say("is the shop down?", user="U2")
    answer = reply_to(slack, slack.say("@pending-bot shop/web", thread=parent))
    assert answer.thread_ts == parent.ts and "Asked by @U0YOU" in answer.readable
    assert "web" in answer.readable and "api" not in answer.readable
    slack.click(answer, "Acknowledge", user="U2").answer("Acknowledged by @U2")
    cluster.show(*running("web"))
    resolve(slack, clock, "Resolved: now running")


def test_a_mention_has_the_commands_grammar(slack, start):
    start(*stuck("web"), *stuck("web", 1, "ml"))
    for text, words in {
        "hey @pending-bot why is shop/web stuck?": "1 pod stuck in shop/web",
        "@pending-bot": "2 pods stuck",
        "@pending-bot help": "/pending acked",
        "@pending-bot capacity": "Largest pod that fits",
        "@pending-bot report": "last 7 days",
        "@pending-bot web": "2 workloads have the name web",
    }.items():
        answer = reply_to(slack, slack.say(text))
        assert words in answer.readable and "Share" not in answer.labels
    slack.click(answer, "ml/web")
    [follow_up] = slack.wait_for(slack.private_messages)
    assert "1 pod stuck in ml" in follow_up.readable and follow_up.thread_ts == answer.thread_ts
    slack.click(follow_up, "Share").answer("Shared")
    assert "1 pod stuck in ml" in slack.replies(answer)[-1].readable
    assert not slack.refusals


def test_thanks_get_no_answer(slack, start):
    start(*stuck("web"))
    thanks = slack.say("Thanks, @pending-bot!")
    reply_to(slack, slack.say("@pending-bot web"))
    assert not slack.replies(thanks)


@pytest.mark.parametrize("fault", ["drop_response", "server_error"])
def test_a_mention_is_answered_once_by_two_replicas_whatever_slack_repeats(slack, start, fault):
    start(sources=start(*stuck("web")))
    slack.wait_for(lambda: len(slack.connections) == 2)
    getattr(slack.faults, fault)("chat.postMessage")
    asked = slack.say("@pending-bot web")
    for via in slack.connections * 2:
        slack.deliver_mention(asked, via=via)
    reply_to(slack, asked)
    for _ in slack.connections:
        reply_to(slack, slack.say("@pending-bot web"))
    assert len(slack.replies(asked)) == 1


def test_a_mention_shows_only_what_the_channel_may_see(slack, start):
    rules = [{"channels": slack.channel_id("shop-team"), "namespaces": "shop"}, RULES[1]]
    start(*stuck("web"), *stuck("train", 1, "ml"), access=rules)
    answer = reply_to(slack, slack.say("@pending-bot all", channel="shop-team", user="U0ADMIN"))
    assert "1 pod stuck in shop" in answer.readable and "train" not in answer.readable
    for user, options, words in (
        ("U0ADMIN", {"channel": "general"}, "train"),
        ("U2", {"channel": "general"}, "No access rule"),
        ("U9", {"channel": "shop-team", "team": "T0OTHER"}, "only answer members"),
    ):
        asked = slack.say("@pending-bot all", user=user, **options)
        [refusal] = slack.wait_for(lambda user=user: slack.private_messages(user))
        assert words in refusal.readable and not slack.replies(asked)


def private_reply(slack, text, user="U2", **options):
    before = len(slack.private_messages(user))
    asked = slack.say(text, user=user, **options)
    reply = slack.wait_for(lambda: slack.private_messages(user)[before:])[0]
    assert not slack.replies(asked)
    return reply


@pytest.mark.parametrize("text", ["we use @pending-bot for that", "@pending-bot what is stuck?"])
def test_a_sentence_with_no_name_posts_no_list(slack, start, text):
    start(*stuck("web"))
    assert "I found no name in that" in private_reply(slack, text).readable


def test_a_mention_that_only_speaks_of_the_bot_posts_nothing(slack, start):
    start(*stuck("web"), *stuck("api", 1, "default"))
    for text in (
        "@pending-bot has a history of being right",
        "we use @pending-bot for capacity planning",
        "@pending-bot can report on that",
        "put it in the backlog @pending-bot",
        "I acked it in @pending-bot",
        "we ask @pending-bot before a drain",
        "@pending-bot can help",
        "we use @pending-bot by default",
        "cc @pending-bot",
    ):
        private_reply(slack, text)
    for text in ("history 12h", "weekly report", "what is the history of web?", "is shop stuck?"):
        assert reply_to(slack, slack.say(f"@pending-bot {text}")).readable


def test_share_asks_first_and_says_who_will_see_what(slack, start):
    start(*stuck("web"), *stuck("train", 1, "ml"))
    for typed, what in (("all", "2 workloads in 2 namespaces"), ("capacity", "names and figures")):
        share = ask(slack, typed).blocks[-1]["elements"][-1]
        warning = share["confirm"]["text"]["text"]
        assert share["action_id"] == "share"
        assert "other organisations" in warning and what in warning


def test_with_the_optional_scope_share_knows_an_external_channel(slack, start):
    slack.faults.grant_only("commands", "chat:write", "channels:read")
    start(*stuck("web"))
    slack.share_externally("general")
    slack.click(ask(slack, "all", channel="general"), "Share").answer("Another organisation")
    assert not slack.messages("general")
    slack.share_externally("general", False)
    slack.click(ask(slack, "all", channel="general"), "Share").answer("Shared with the channel")


@pytest.mark.parametrize("sign", ["a mention", "an outsider's mention", "an outsider's click"])
def test_an_answer_is_left_alone_once_its_channel_is_known_to_be_external(
    slack, start, clock, sign
):
    cluster = start(*stuck("web"))
    exposed = reply_to(slack, slack.say("@pending-bot all", channel="general"))
    slack.wait_for(lambda: "As of" not in slack.current(exposed).readable)
    reply_to(slack, slack.say("@pending-bot all", channel="alerts"))
    slack.share_externally("general")
    if sign == "an outsider's click":
        slack.click(exposed, "Details", user="U9", team="T0OTHER")
        slack.wait_for(lambda: slack.private_messages("U9"))
    else:
        who = {"user": "U9", "team": "T0OTHER"} if "outsider" in sign else {}
        private_reply(slack, "@pending-bot web", channel="general", **who)
    before = slack.current(exposed).readable
    slack.click(exposed, "Acknowledge", user="U3")
    assert "Saved for web" in slack.wait_for(lambda: slack.private_messages("U3"))[0].readable
    cluster.show(*running("web"))
    resolve(slack, clock, "Resolved: now running")
    assert slack.current(exposed).readable == before


@pytest.mark.parametrize("rules", [[], [{"users": "*", "namespaces": "*"}]])
def test_an_external_channel_that_no_rule_names_is_shown_nothing(slack, start, rules):
    start(*stuck("web"), access=rules)
    slack.share_externally("general")
    for text in ("@pending-bot all", "@pending-bot capacity", "@pending-bot web"):
        slack.click(private_reply(slack, text, channel="general"), "Share").answer("did not share")
    slack.share_externally("general", False)
    assert "web" in reply_to(slack, slack.say("@pending-bot all", channel="general")).readable


def test_an_external_channel_is_shown_only_what_the_rule_that_names_it_gives(slack, start):
    general = {"channels": slack.channel_id("general"), "namespaces": "shop"}
    holder = pod("secret-holder", "ml", on="node-1", host_port=80)
    rules = [general, {"users": "*", "namespaces": "*"}]
    start(holder, *stuck("web", host_port=80), *stuck("train", 1, "ml"), access=rules)
    slack.share_externally("general")
    answer = reply_to(slack, slack.say("@pending-bot all", channel="general"))
    for shown in (answer, slack.click(answer, "Acknowledge").answer()):
        assert "web" in shown.readable and not re.search("train|secret", shown.readable)


def test_without_the_scope_or_rules_mentions_are_answered_only_beside_digests(slack, start):
    slack.faults.grant_only("commands", "chat:write", "app_mentions:read")
    start(*stuck("web"), channel="alerts")
    slack.wait_for(lambda: slack.messages() and slack.calls("chat.postMessage"))
    refusal = private_reply(slack, "@pending-bot all", channel="general").readable
    assert "doctor" in refusal and "web" not in refusal
    assert "web" in reply_to(slack, slack.say("@pending-bot all")).readable
    assert not slack.calls("users.info")


def test_a_mentioned_list_of_acknowledgements_is_headed_as_one(slack, start):
    start(*stuck("web"), *stuck("api"))
    slack.click(slack.command("/pending web").answer(), "Acknowledge").answer()
    listing = reply_to(slack, slack.say("@pending-bot acked"))
    assert listing.readable.startswith("1 workload acknowledged or snoozed\n")


def test_a_locked_thread_gets_a_private_answer(slack, start):
    start(*stuck("web"))
    slack.faults.error("chat.postMessage", "restricted_action_thread_locked")
    slack.say("@pending-bot web")
    assert "1 pod stuck" in slack.wait_for(slack.private_messages)[0].readable


@pytest.mark.parametrize(
    ("text", "attachment"),
    [
        ("", {"title": "[FIRING:1] KubePodNotReady shop (exporter web-a0 monitoring/k8s warning)"}),
        ("", {"text": "Pod shop/web-a0 has been in a non-ready state for longer than 15 minutes."}),
        ("", {"fields": [{"title": "Labels", "value": '{namespace="shop",statefulset="web"}'}]}),
        ("can someone help? web hasn't come up -- since 10:30", {}),
    ],
)
def test_the_shortcut_explains_the_stuck_workloads_that_a_message_names(
    slack, start, text, attachment
):
    start(
        *stuck("web"), *stuck("api"), *running("exporter", "ml"), manifest("Namespace", "warning")
    )
    message = slack.say(text, user="U2", attachments=[attachment])
    answer = slack.shortcut(message).answer()
    assert answer.visible_to and answer.readable.startswith(
        "1 pod stuck in shop/web\nI read that as shop/web."
    )
    assert slack.current(message) == message


def test_the_shortcut_confirms_no_hidden_name(slack, start):
    start(*stuck("web"), *stuck("train", 1, "ml"), access=RULES)
    answer = slack.shortcut(slack.say("ml/train-a0 is stuck", channel="shop-team")).answer()
    assert "I found no name" in answer.readable and "train" not in answer.readable
