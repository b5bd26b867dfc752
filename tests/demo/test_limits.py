"""The stand-in takes what is at Slack's limits, and refuses what is one past them."""

import pytest

from tests.demo import tiny_app as tiny
from tests.demo.tiny_app import (
    actions,
    button,
    client_of,
    error_of,
    menu,
    plain,
    post,
    rich,
    section,
)

slack = tiny.slack
DIVIDER = {"type": "divider"}
LIMITS = {
    "blocks": (50, lambda n: [DIVIDER] * n),
    "section text": (3000, lambda n: [section("é" * n)]),
    "fields": (10, lambda n: [{"type": "section", "fields": [plain("x")] * n}]),
    "field text": (2000, lambda n: [{"type": "section", "fields": [plain("x" * n)]}]),
    "header": (150, lambda n: [{"type": "header", "text": plain("x" * n)}]),
    "context": (10, lambda n: [{"type": "context", "elements": [plain("x")] * n}]),
    "actions": (25, lambda n: [actions(*(button("x", str(i)) for i in range(n)))]),
    "button text": (75, lambda n: [actions(button("x" * n))]),
    "button value": (2000, lambda n: [actions(button("x", value="x" * n))]),
    "action id": (255, lambda n: [section("x", accessory=button("x", "x" * n))]),
    "block id": (255, lambda n: [section("x", block_id="x" * n)]),
    "overflow": (5, lambda n: [actions(menu("overflow", *map(str, range(n))))]),
    "select": (100, lambda n: [actions(menu("static_select", *map(str, range(n))))]),
    "option": (75, lambda n: [actions(menu("overflow", "x" * n))]),
}
MALFORMED = {
    "empty text": [section("")],
    "empty span": [rich({"type": "text", "text": ""})],
    "empty section": [{"type": "section"}],
    "no elements": [actions()],
    "mrkdwn header": [section("x") | {"type": "header"}],
    "repeated block id": [section("x", block_id="a")] * 2,
    "repeated action id": [actions(button("a"), button("b"))],
    "unknown block": [{"type": "banner"}],
    "unknown element": [actions({"type": "dial"})],
    "unknown field": [section("x", colour="red")],
    "unknown style": [actions(button("x", style="default"))],
    "not an object": [section("x", accessory="x")],
}


@pytest.mark.parametrize(("most", "blocks"), LIMITS.values(), ids=LIMITS)
def test_each_limit_is_exact(slack, most, blocks):
    post(slack, *blocks(most))
    assert error_of(lambda: post(slack, *blocks(most + 1))) == "invalid_blocks"
    assert len(slack.messages()) == len(slack.refusals) == 1


@pytest.mark.parametrize("blocks", MALFORMED.values(), ids=MALFORMED)
def test_malformed_blocks_are_refused(slack, blocks):
    assert error_of(lambda: post(slack, *blocks)) == "invalid_blocks"


def test_a_refusal_says_where_the_fault_is(slack):
    error_of(lambda: post(slack, DIVIDER, section("")))
    assert (
        slack.refusals[0].detail == "/blocks/1/text/text must be a string of 1 to 3000 characters"
    )


def test_the_whole_message_has_a_size_which_can_be_lowered(slack):
    long = section("x" * 3000)
    assert error_of(lambda: post(slack, *[long] * 5)) == "msg_blocks_too_long"
    post(slack, long)
    slack.faults.limit_message_size(3000)
    assert error_of(lambda: post(slack, long)) == "msg_blocks_too_long"


def test_updates_are_held_to_more_than_posts(slack):
    client = client_of(slack)
    empty = {"channel": "alerts", "text": ""}
    assert error_of(client.api_call, api_method="chat.postMessage", json=empty) == "no_text"
    client.chat_postMessage(channel="alerts", text="x" * 40_001)
    assert len(slack.messages()[0].text) == 40_000

    message = post(slack, rich({"type": "text", "text": "x"}))
    where = {"channel": message.channel, "ts": message.ts}
    assert error_of(client.chat_update, **where, text="x" * 4001) == "msg_too_long"
    assert error_of(client.chat_update, **where, text="x", blocks=[DIVIDER]) == "block_mismatch"
    assert slack.current(message) == message
