"""Web API methods, response URLs, trigger ids and faults, through Slack's own clients."""

import json
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import websocket
from slack_sdk import WebhookClient
from slack_sdk.errors import SlackApiError

from bot.demo import YOU, StandInSlack
from tests.demo.tiny_app import CONTROLS, client_of, error_of, modal, post, rich, section


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def slack(clock):
    with StandInSlack(clock=lambda: clock.now) as slack:
        yield slack


@pytest.fixture
def socket(slack):
    url = client_of(slack).apps_connections_open(app_token=slack.app_token)["url"]
    socket = websocket.create_connection(url, timeout=10, http_no_proxy=["127.0.0.1"])
    assert json.loads(socket.recv())["type"] == "hello"
    slack.wait_for(lambda: slack.connections)
    yield socket
    socket.shutdown()


def next_payload(socket):
    return json.loads(socket.recv())["payload"]


def responder(socket):
    return WebhookClient(next_payload(socket)["response_url"], retry_handlers=[]).send_dict


def test_tokens_are_checked(slack):
    assert (
        client_of(slack).auth_test().headers["x-oauth-scopes"]
        == "commands,chat:write,app_mentions:read,users:read"
    )
    assert error_of(client_of(slack, "xoxb-wrong").auth_test) == "invalid_auth"
    connect = client_of(slack).apps_connections_open
    assert error_of(connect, app_token=slack.bot_token) == "not_allowed_token_type"


def test_a_channel_is_posted_to_by_id_or_name_in_either_kind_of_body(slack):
    client, general = client_of(slack), slack.channel_id("general")
    for channel in (general, "general", "#general"):
        assert client.chat_postMessage(channel=channel, text="json")["channel"] == general
    form = {"channel": "general", "blocks": json.dumps([section("form")])}
    client.api_call("chat.postMessage", data=form)
    assert [message.readable for message in slack.messages("general")] == ["json"] * 3 + ["form"]
    assert error_of(client.chat_postMessage, channel="#nowhere", text="x") == "channel_not_found"


def test_an_update_without_blocks_erases_them_and_a_delete_is_final(slack):
    client, message = client_of(slack), post(slack, section("old"))
    where = {"channel": message.channel, "ts": message.ts}
    client.chat_update(**where, text="new")
    assert (slack.current(message).readable, slack.current(message).edits) == ("new", 1)
    client.chat_delete(**where)
    assert error_of(client.chat_update, **where, text="newer") == "message_not_found"


def test_a_private_message_cannot_be_updated(slack):
    client, channel = client_of(slack), slack.channel_id()
    ts = client.chat_postEphemeral(channel=channel, user="U2", text="psst")["message_ts"]
    assert [message.text for message in slack.private_messages("U2")] == ["psst"]
    assert error_of(client.chat_update, channel=channel, ts=ts, text="x") == "message_not_found"


def test_readable_text_has_no_markup(slack):
    message = post(
        slack,
        section("*Not enough `a_b*c`* &lt;x&gt; snake_case_name <!date^1^{ago}|then> <!here>"),
        rich({"type": "text", "text": "*as is* "}, {"type": "user", "user_id": "U2"}),
    )
    assert message.readable == "Not enough a_b*c <x> snake_case_name then @here\n*as is* @U2"


@pytest.mark.parametrize(
    ("body", "public", "private"),
    [
        ({"text": "new"}, ["new"], []),
        ({"text": "new", "replace_original": False}, ["fallback"], ["new"]),
        (
            {"text": "new", "replace_original": False, "response_type": "in_channel"},
            ["fallback", "new"],
            [],
        ),
        ({"delete_original": True}, [], []),
    ],
)
def test_responding_to_a_click(slack, socket, body, public, private):
    slack.click(post(slack, CONTROLS), "Share")
    assert responder(socket)(body).status_code == 200
    assert [message.text for message in slack.messages()] == public
    assert [message.text for message in slack.private_messages()] == private


def test_replacing_never_makes_a_private_message_public(slack, socket):
    command = slack.command("/pending")
    responder(socket)({"blocks": [CONTROLS]})
    click = slack.click(command.answer(), "Share")
    responder(socket)({"text": "new", "replace_original": True, "response_type": "in_channel"})
    assert (click.answer("new").visible_to, slack.messages()) == (YOU, [])


def test_a_response_url_lasts_five_uses_or_thirty_minutes(slack, socket, clock):
    slack.command("/pending")
    respond = responder(socket)
    assert [respond({"text": "x"}).status_code for _ in range(6)] == [200] * 5 + [400]
    slack.command("/pending")
    clock.now += 1801
    responder(socket)({"text": "x"})
    assert [refusal.code for refusal in slack.refusals] == ["used_url", "expired_url"]


def test_a_trigger_lasts_one_use_or_three_seconds(slack, socket, clock):
    open_view, view = client_of(slack).views_open, modal(section("x"))
    slack.command("/pending")
    trigger = next_payload(socket)["trigger_id"]
    long_title = modal(section("x"), title="x" * 25)
    assert error_of(open_view, trigger_id=trigger, view=long_title) == "invalid_arguments"
    open_view(trigger_id=trigger, view=view)
    assert error_of(open_view, trigger_id=trigger, view=view) == "exchanged_trigger_id"
    slack.command("/pending")
    clock.now += 4
    late = next_payload(socket)["trigger_id"]
    assert error_of(open_view, trigger_id=late, view=view) == "expired_trigger_id"


def test_the_time_to_ack_is_recorded(slack, socket, clock):
    command = slack.command("/pending")
    clock.now += 2
    socket.send(json.dumps({"envelope_id": json.loads(socket.recv())["envelope_id"]}))
    assert (command.ack(), command.answers) == (2, [])


def test_planned_faults_strike_in_order_and_then_stop(slack):
    slack.faults.rate_limit("chat.postMessage", retry_after=7)
    slack.faults.server_error("chat.postMessage", times=2)
    slack.faults.error("chat.postMessage", "is_archived")
    responses = []
    for _ in range(4):
        with pytest.raises(SlackApiError) as raised:
            post(slack, section("x"))
        responses.append(raised.value.response)
    assert [response.status_code for response in responses] == [429, 503, 503, 200]
    assert responses[0].headers["Retry-After"] == "7"
    assert [post(slack, section("x"))] == slack.messages()
    assert [call.error for call in slack.calls("chat.postMessage")][3:] == ["is_archived", None]
    assert slack.refusals == []


def test_a_dropped_response_still_takes_effect(slack):
    slack.faults.drop_response("chat.postMessage")
    with pytest.raises(ConnectionError):
        post(slack, section("x"))
    assert len(slack.messages()) == 1


def test_the_bot_cannot_post_where_it_is_not_a_member(slack):
    slack.faults.remove_bot("alerts")
    assert error_of(lambda: post(slack, section("x"))) == "not_in_channel"
    slack.faults.invite_bot("alerts")
    slack.faults.delete_message(post(slack, section("x")))
    assert slack.messages() == []


def test_a_silent_socket_sends_neither_pongs_nor_data(slack, socket):
    socket.ping("one")
    assert socket.recv_data(control_frame=True) == (websocket.ABNF.OPCODE_PONG, b"one")
    slack.faults.go_silent()
    socket.ping("two")
    slack.command("/pending", via=0)
    socket.settimeout(0.1)
    with pytest.raises(websocket.WebSocketTimeoutException):
        socket.recv_data(control_frame=True)


def test_a_cut_socket_gets_no_close_frame(slack, socket):
    slack.faults.cut_socket()
    with pytest.raises(websocket.WebSocketConnectionClosedException):
        socket.recv_data(control_frame=True)


def test_a_taken_port_is_an_error(slack):
    with pytest.raises(OSError), StandInSlack(port=urlsplit(slack.url).port):
        pass
