"""Mentions, and the shortcut on someone's message."""

import pytest

from tests.slack.test_access import RULES
from tests.slack.test_digests import resolve
from tests.support.bot import running, stuck
from tests.support.builders import manifest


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
        assert words in answer.readable and "Refresh" not in answer.labels
    assert slack.click(answer, "ml/web").answer("1 pod stuck in ml").visible_to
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
        ("U0ADMIN", {"channel": "general"}, "No access rule"),
        ("U9", {"channel": "shop-team", "team": "T0OTHER"}, "only answer members"),
    ):
        asked = slack.say("@pending-bot all", user=user, **options)
        [refusal] = slack.wait_for(lambda user=user: slack.private_messages(user))
        assert words in refusal.readable and not slack.replies(asked)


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
