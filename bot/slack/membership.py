"""Tells members of the app's workspace or Enterprise Grid organisation from guests and others."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from bot.model import UserError
from bot.slack.client import ErrorKind, SlackClient, SlackError
from bot.slack.permissions import CHANNEL_SCOPES, USERS_SCOPE

_REMEMBER_SECONDS = 300  # A workspace can join the organisation, and a member can become a guest.

log = logging.getLogger(__name__)


class Membership:
    def __init__(self, slack: SlackClient, identity: Mapping[str, Any]) -> None:
        """`identity` is the answer of auth.test."""
        self._slack = slack
        self._ours = _ids(identity)
        self._refused: dict[str, float] = {}
        self._guests: dict[str, tuple[bool, float]] = {}  # with until when that holds

    @property
    def knows_guests(self) -> bool:
        return USERS_SCOPE in (self._slack.scopes or ())

    def is_guest(self, user: str) -> bool:
        """Someone whom Slack does not know counts as one. Without the scope, nobody does."""
        if not self.knows_guests:
            return False
        guest, until = self._guests.get(user, (True, 0.0))
        if time.monotonic() >= until:
            profile = self._ask("users.info", user=user).get("user", {"is_stranger": True})
            guest = any(map(profile.get, ("is_restricted", "is_ultra_restricted", "is_stranger")))
            self._guests[user] = guest, time.monotonic() + _REMEMBER_SECONDS
        return guest

    def is_external(self, channel_id: str) -> bool | None:
        """Whether another organisation is in the channel, or invited. None if Slack won't say."""
        if CHANNEL_SCOPES.isdisjoint(self._slack.scopes or ()):
            return None
        try:
            found = self._slack.call_with_form("conversations.info", channel=channel_id)["channel"]
        except SlackError:
            return None
        return bool(found.get("is_ext_shared") or found.get("is_pending_ext_shared"))

    def admits(self, body: Mapping[str, Any]) -> bool:
        """Whether the request comes from the app's own organisation."""
        if "command" in body:  # Commands do not cross organisations, so these are the user's.
            user, ids, on_grid = body["user_id"], _ids(body), body.get("enterprise_id")
        elif event := body.get("event"):
            user, on_grid = event["user"], body.get("enterprise_id")
            ids = {event.get("user_team") or event.get("team") or body.get("team_id", "")}
        else:
            # In a shared channel, `team` and `enterprise` are the app's, whoever clicked.
            user, on_grid = body["user"]["id"], body.get("enterprise")
            ids = _ids(body["user"]) or {(body.get("team") or on_grid or {}).get("id", "")}
        if ids & self._ours:
            self._ours = self._ours | ids
            return True
        if not on_grid or time.monotonic() < self._refused.get(user, 0):
            return False
        if ids & self._look_up(user, ids):
            return True
        self._refused[user] = time.monotonic() + _REMEMBER_SECONDS
        return False

    def _look_up(self, user: str, teams: set[str]) -> set[str]:
        """Asks Slack which workspaces are in the organisation, and returns all that are known."""
        identity = self._ask("auth.test")
        found, cursor = _ids(identity), ""
        while organisation := identity.get("enterprise_id"):
            page = self._ask("auth.teams.list", cursor=cursor)
            found |= {team["id"] for team in page.get("teams", ())}
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                break
        if organisation and not teams & found:
            profile = self._ask("users.info", user=user).get("user")
            if profile is None:
                log.warning(
                    "Cannot tell whether the workspace %s is in this organisation. If it is, add "
                    "the app to it, or give the app the scope users:read.",
                    min(teams),
                )
            elif profile.get("enterprise_user", {}).get("enterprise_id") == organisation:
                found |= teams
        self._ours = self._ours | found
        return self._ours

    def _ask(self, method: str, **arguments: str) -> dict[str, Any]:
        try:
            return self._slack.call_with_form(method, **arguments)
        except SlackError as error:
            if error.kind is ErrorKind.TRANSIENT:
                raise UserError("Slack did not tell me who you are. Try again soon.") from error
            return {}


def _ids(holder: Mapping[str, Any]) -> set[str]:
    return {holder[key] for key in ("team_id", "enterprise_id") if holder.get(key)}
