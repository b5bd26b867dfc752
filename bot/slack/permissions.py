"""Checks the app's scopes and channel membership for `doctor`, without a visible post."""

from bot.slack.client import ErrorKind, SlackClient, SlackError

NEEDED_SCOPES = frozenset({"chat:write", "commands"})
MENTION_SCOPE = "app_mentions:read"
USERS_SCOPE = "users:read"
CHANNEL_SCOPES = frozenset({"channels:read", "groups:read"})  # optional, and not in the manifest


def channel_error(
    slack: SlackClient, channel: str, own_user: str, scopes: frozenset[str]
) -> str | None:
    """Posts an ephemeral message to the bot itself, since conversations.info needs more scopes."""
    try:
        slack.call("chat.postEphemeral", channel=channel, user=own_user, text="A check.")
    except SlackError as error:
        if error.code == "user_not_in_channel":
            return None if "chat:write.public" in scopes else "not_in_channel"
        if error.kind is not ErrorKind.CHANNEL:
            raise
        return error.code
    return None
