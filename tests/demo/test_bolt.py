"""Real Bolt against the stand-in, over Socket Mode and over HTTP."""

import threading
from wsgiref.simple_server import make_server

import pytest
from slack_bolt.adapter.wsgi import SlackRequestHandler

from bot.demo import YOU
from tests.demo import tiny_app as tiny
from tests.demo.tiny_app import CONTROLS, actions, button, connected, post, tiny_app

slack = tiny.slack


def test_a_command_is_acked_and_answered_privately(slack):
    with connected(slack) as received:
        command = slack.command("/pending shop", channel="#general", user="U2", team="T2")
        answer = command.answer("Stuck")
        assert command.ack() == command.ack_seconds
    assert answer.readable == "Stuck in shop"
    assert answer.labels == ["Acknowledge", "1 hour", "1 day", "Details", "Share"]
    assert {message.text for message in slack.private_messages("U2")} == {"Looking", "Stuck"}
    assert slack.messages("general") == slack.private_messages(YOU) == slack.refusals == []
    assert (received[0]["team_id"], received[0]["channel_name"]) == ("T2", "general")


def test_a_click_carries_its_message_unless_that_is_private(slack):
    with connected(slack) as received:
        digest = post(slack, actions(button("Acknowledge", value="db")), CONTROLS)
        slack.click(digest, "Acknowledge", nth=1, user="U2", team="T2").answer()
        private = slack.command("/pending shop").answer("Stuck")
        slack.click(private, "1 day").answer()
    assert slack.current(digest).readable == "@U2 chose web"
    assert slack.current(private).readable == f"@{YOU} chose 1 day"
    on_digest, _, on_private = received
    assert on_digest["message"]["ts"] == digest.ts
    assert (on_digest["team"]["id"], on_digest["user"]["team_id"]) == (slack.team, "T2")
    assert on_private["container"]["is_ephemeral"]
    assert "message" not in on_private


def test_a_modal_opens_and_its_buttons_work(slack):
    with connected(slack) as received:
        slack.click(post(slack, CONTROLS), "Details")
        modal = slack.wait_for(slack.modal)
        slack.click(modal, "More")
        slack.wait_for(lambda: slack.modal() != modal)
    assert modal.readable == "Details\nThe whole story"
    assert slack.modal().readable == "Details\nThe rest"
    assert "response_url" not in received[-1]


def test_a_payload_reaches_one_connection_which_can_be_chosen(slack):
    with connected(slack) as first, connected(slack) as second:
        for _ in range(2):
            slack.command("/pending any").answer("Stuck")
        slack.command("/pending chosen", via=1).answer("Stuck")
    assert [payload["text"] for payload in first] == ["any"]
    assert [payload["text"] for payload in second] == ["any", "chosen"]


@pytest.mark.parametrize("fault", ["cut_socket", "request_refresh"])
def test_bolt_comes_back_on_a_new_connection(slack, fault):
    with connected(slack):
        getattr(slack.faults, fault)()
        # The SDK's client can drop what reaches the connection that it is leaving.
        slack.wait_for(lambda: slack.connections == [1])
        assert slack.command("/pending shop").answer("Stuck")
        assert 0 not in slack.connections


def test_http_mode_delivers_signed_commands_and_clicks(slack):
    with make_server("127.0.0.1", 0, SlackRequestHandler(tiny_app(slack, []))) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        slack.use_http(f"http://127.0.0.1:{server.server_port}/slack/events")
        command = slack.command("/pending shop")
        assert command.answer("Looking").visible_to == YOU
        assert slack.click(command.answer("Stuck"), "Share").answer("chose share")
        server.shutdown()


def test_http_mode_takes_only_a_loopback_url(slack):
    with pytest.raises(ValueError, match="on this machine"):
        slack.use_http("http://app.invalid/slack/events")
