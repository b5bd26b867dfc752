"""What the Web API's methods and response URLs do to the workspace."""

from bot.demo import limits
from bot.demo.blocks import Json, with_ids
from bot.demo.errors import LimitError, SlackError
from bot.demo.workspace import (
    APP,
    BOT,
    BOT_USER,
    ORGANISATION,
    TEAM,
    Channel,
    Message,
    Modal,
    Workspace,
)


def auth_test(workspace: Workspace, arguments: Json) -> Json:
    org_wide = bool(workspace.grid and workspace.grid.org_wide)
    return {
        "url": workspace.url,
        "team": "Demo",
        "team_id": ORGANISATION if org_wide else TEAM,
        "user": "pending-bot",
        "user_id": BOT_USER,
        "bot_id": BOT,
        "is_enterprise_install": org_wide,
        **({"enterprise_id": ORGANISATION} if workspace.grid else {}),
    }


def list_teams(workspace: Workspace, arguments: Json) -> Json:
    """Lists the workspaces that the app is installed in, one to a page."""
    teams = workspace.grid.teams if workspace.grid and workspace.grid.org_wide else (TEAM,)
    page = int(arguments.get("cursor") or 0)
    cursor = str(page + 1) if page + 1 < len(teams) else ""
    return {"teams": [{"id": teams[page]}], "response_metadata": {"next_cursor": cursor}}


def user_info(workspace: Workspace, arguments: Json) -> Json:
    if "users:read" not in workspace.scopes:
        raise SlackError("missing_scope")
    teams = workspace.teams
    if (id_ := arguments.get("user", "")) not in teams:
        raise SlackError("user_not_found")
    user: Json = {"id": id_, "team_id": teams[id_], "is_restricted": id_ in workspace.guests}
    if workspace.grid and teams[id_] in workspace.grid.teams:
        user["enterprise_user"] = {"enterprise_id": ORGANISATION}
    return {"user": user}


def channel_info(workspace: Workspace, arguments: Json) -> Json:
    if "channels:read" not in workspace.scopes:
        raise SlackError("missing_scope")
    channel = workspace.channel(arguments.get("channel", ""))
    return {"channel": {"id": channel.id, "name": channel.name, "is_ext_shared": channel.external}}


def post_message(workspace: Workspace, arguments: Json) -> Json:
    message = workspace.post(_joined_channel(workspace, arguments), arguments)
    return {"channel": message.channel, "ts": message.ts, "message": message.as_json()}


def post_ephemeral(workspace: Workspace, arguments: Json) -> Json:
    if not (user := arguments.get("user")):
        raise SlackError("user_not_in_channel")
    return {"message_ts": workspace.post(_joined_channel(workspace, arguments), arguments, user).ts}


def update_message(workspace: Workspace, arguments: Json) -> Json:
    old = _public_message(workspace, arguments)
    if workspace.clock() - workspace.posted_at[old.ts] >= workspace.edit_window:
        raise SlackError("edit_window_closed")
    text, blocks = workspace.content(arguments)
    limits.check_update(text, old.blocks, blocks)
    new = workspace.edit(old, arguments)
    return {"channel": new.channel, "ts": new.ts, "text": new.text, "message": new.as_json()}


def delete_message(workspace: Workspace, arguments: Json) -> Json:
    message = workspace.messages.pop(_public_message(workspace, arguments).ts)
    return {"channel": message.channel, "ts": message.ts}


def open_view(workspace: Workspace, arguments: Json) -> Json:
    interaction = workspace.interactions.get(arguments.get("trigger_id", ""))
    if interaction is None:
        raise LimitError("invalid_trigger_id")
    if interaction.triggered:
        raise LimitError("exchanged_trigger_id")
    if workspace.clock() - interaction.started > limits.TRIGGER_SECONDS:
        raise LimitError("expired_trigger_id")
    shown = _show(workspace, interaction.user, f"V{interaction.id.upper()}", arguments)
    interaction.triggered = True
    return shown


def update_view(workspace: Workspace, arguments: Json) -> Json:
    for modal in list(workspace.modals.values()):
        if modal.view["id"] == arguments.get("view_id"):
            if arguments.get("hash") not in (None, modal.view["hash"]):
                raise SlackError("hash_conflict")
            return _show(workspace, modal.user, modal.view["id"], arguments)
    raise SlackError("not_found")


def respond(workspace: Workspace, interaction_id: str, body: Json) -> Json:
    interaction = workspace.interactions.get(interaction_id)
    if interaction is None:
        raise SlackError("invalid_url")
    if workspace.clock() - interaction.started > limits.RESPONSE_URL_SECONDS:
        raise LimitError("expired_url")
    if interaction.responses >= limits.RESPONSE_URL_USES:
        raise LimitError("used_url")
    interaction.responses += 1

    source = interaction.source
    if not isinstance(source, Message):
        # A command has no message of the app's to replace or delete.
        workspace.reply(interaction, body)
    elif body.get("delete_original"):
        if body.get("text") or body.get("blocks"):
            workspace.reply(interaction, body)
        workspace.messages.pop(source.ts, None)
    elif not body.get("replace_original", True):
        workspace.reply(interaction, body)
    elif original := workspace.messages.get(source.ts):
        interaction.answers.append(workspace.edit(original, body))
    else:
        raise SlackError("message_not_found")
    return {}


BOT_METHODS = {
    "auth.test": auth_test,
    "auth.teams.list": list_teams,
    "users.info": user_info,
    "conversations.info": channel_info,
    "chat.postMessage": post_message,
    "chat.postEphemeral": post_ephemeral,
    "chat.update": update_message,
    "chat.delete": delete_message,
    "views.open": open_view,
    "views.update": update_view,
}


def _joined_channel(workspace: Workspace, arguments: Json) -> Channel:
    channel = workspace.channel(arguments.get("channel", ""))
    if workspace.grid and workspace.grid.org_wide and channel.id != arguments["channel"]:
        raise SlackError("team_not_found", "a name can be in several workspaces")
    if not channel.has_bot:
        raise SlackError("not_in_channel")
    return channel


def _public_message(workspace: Workspace, arguments: Json) -> Message:
    channel = workspace.channel(arguments.get("channel", ""))
    if channel.id != arguments["channel"]:
        raise SlackError("channel_not_found", "only posting takes a channel's name")
    message = workspace.messages.get(arguments.get("ts", ""))
    if message is None or message.channel != channel.id or message.visible_to:
        raise SlackError("message_not_found")
    return message


def _show(workspace: Workspace, user: str, view_id: str, arguments: Json) -> Json:
    limits.check_modal(arguments.get("view"))
    view = {"private_metadata": "", "callback_id": "", **arguments["view"]}
    view |= {"id": view_id, "hash": workspace.stamp(), "team_id": TEAM, "app_id": APP}
    view |= {"blocks": with_ids(view["blocks"]), "state": {"values": {}}}
    workspace.modals[user] = Modal(user, view)
    return {"view": view}
