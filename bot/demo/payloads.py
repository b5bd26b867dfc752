"""Commands, clicks, shortcuts and events in the form in which Slack sends them."""

from bot.demo.blocks import Control, Json
from bot.demo.workspace import (
    APP,
    BOT_USER,
    ORGANISATION,
    TEAM,
    Interaction,
    Message,
    Modal,
    Workspace,
)

_INPUT_FIELDS = {
    "plain_text_input": ("value", "initial_value"),
    "datetimepicker": ("selected_date_time", "initial_date_time"),
}


def command(workspace: Workspace, interaction: Interaction, line: str) -> Json:
    assert interaction.channel
    name, _, text = line.strip().partition(" ")
    grid = workspace.grid
    return {
        "command": name,
        "text": text.strip(),
        "user_id": interaction.user,
        "user_name": interaction.user.lower(),
        "channel_id": interaction.channel.id,
        "channel_name": interaction.channel.name,
        "team_id": interaction.team,
        "team_domain": "demo",
        "api_app_id": APP,
        "is_enterprise_install": "true" if grid and grid.org_wide else "false",
        **({"enterprise_id": ORGANISATION} if grid and interaction.team in grid.teams else {}),
        "response_url": _response_url(workspace, interaction),
        "trigger_id": interaction.id,
    }


def click(workspace: Workspace, interaction: Interaction, control: Control) -> Json:
    action = {"block_id": control.block_id, "action_ts": workspace.stamp()}
    for key in ("type", "action_id", "text", "value", "style", "placeholder"):
        if key in control.element:
            action[key] = control.element[key]
    selection = {"selected_option": control.option} if control.option else {}
    return {
        "type": "block_actions",
        "actions": [action | selection],
        **_user_fields(workspace, interaction),
        **_container_fields(workspace, interaction),
    }


def submission(workspace: Workspace, interaction: Interaction, entered: Json) -> Json:
    """`entered` is by the inputs' labels. One that is left out keeps its initial value."""
    modal, values = interaction.source, {}
    assert isinstance(modal, Modal)
    for block in (block for block in modal.blocks if block["type"] == "input"):
        element = block["element"]
        key, initial = _INPUT_FIELDS[element["type"]]
        value = entered.get(block["label"]["text"], element.get(initial)) or None
        values[block["block_id"]] = {element["action_id"]: {"type": element["type"], key: value}}
    view = modal.view | {"state": {"values": values}}
    return {"type": "view_submission", "view": view, **_user_fields(workspace, interaction)}


def _user_fields(workspace: Workspace, interaction: Interaction) -> Json:
    user, org_wide = interaction.user, bool(workspace.grid and workspace.grid.org_wide)
    return {
        "api_app_id": APP,
        # In a shared channel, only `user.team_id` shows an outsider. The rest is the app's.
        "team": None if org_wide else {"id": TEAM, "domain": "demo"},
        "user": {"id": user, "username": user.lower(), "team_id": interaction.team},
        "enterprise": {"id": ORGANISATION, "name": "Demo"} if workspace.grid else None,
        "is_enterprise_install": org_wide,
        "trigger_id": interaction.id,
    }


def shortcut(workspace: Workspace, interaction: Interaction, callback_id: str) -> Json:
    source, channel = interaction.source, interaction.channel
    assert isinstance(source, Message) and channel
    return {
        "type": "message_action",
        "callback_id": callback_id,
        "team": {"id": interaction.team, "domain": "demo"},
        "user": {"id": interaction.user, "name": interaction.user.lower()},
        "channel": {"id": channel.id, "name": channel.name},
        "message_ts": source.ts,
        "message": source.as_json(),
        "response_url": _response_url(workspace, interaction),
        "trigger_id": interaction.id,
    }


def mention(workspace: Workspace, message: Message, team: str) -> Json:
    event = {"type": "app_mention", "channel": message.channel, "team": team, "user_team": team}
    return {
        "type": "event_callback",
        "api_app_id": APP,
        "team_id": TEAM,
        **({"enterprise_id": ORGANISATION} if workspace.grid else {}),
        "is_ext_shared_channel": workspace.channel(message.channel).external,
        "event_id": f"Ev{message.ts}",
        "event": message.as_json() | event,
        "authorizations": [{"team_id": TEAM, "user_id": BOT_USER, "is_bot": True}],
    }


def _container_fields(workspace: Workspace, interaction: Interaction) -> Json:
    source, channel = interaction.source, interaction.channel
    if isinstance(source, Modal):
        return {"container": {"type": "view", "view_id": source.view["id"]}, "view": source.view}
    assert isinstance(source, Message) and channel
    return {
        "container": {
            "type": "message",
            "message_ts": source.ts,
            "channel_id": channel.id,
            "is_ephemeral": source.visible_to is not None,
            **({"thread_ts": source.thread_ts} if source.thread_ts else {}),
        },
        "channel": {"id": channel.id, "name": channel.name},
        "response_url": _response_url(workspace, interaction),
        "state": {"values": {}},
        **({} if source.visible_to else {"message": source.as_json()}),
    }


def _response_url(workspace: Workspace, interaction: Interaction) -> str:
    return f"{workspace.url}respond/{interaction.id}"
