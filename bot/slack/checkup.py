"""Asks Slack what `doctor` needs to know. Nothing here posts anything that a person sees."""

from bot.slack.delivery import Delivery, SlackError, Trouble

NEEDED_SCOPES = frozenset({"chat:write", "commands"})


def granted_scopes(delivery: Delivery) -> frozenset[str] | None:
    """None if Slack does not say."""
    headers = delivery.client.auth_test().headers
    listed = next(
        (value for key, value in headers.items() if key.lower() == "x-oauth-scopes"), None
    )
    return None if listed is None else frozenset(each.strip() for each in str(listed).split(","))


def channel_refusal(
    delivery: Delivery, channel: str, own_user: str, scopes: frozenset[str]
) -> str | None:
    """Reading a channel's details would need another scope, so the bot whispers to itself there."""
    try:
        delivery.call("chat.postEphemeral", channel=channel, user=own_user, text="A check.")
    except SlackError as error:
        if error.code == "user_not_in_channel":
            return None if "chat:write.public" in scopes else "not_in_channel"
        if error.trouble is not Trouble.CHANNEL:
            raise
        return error.code
    return None
