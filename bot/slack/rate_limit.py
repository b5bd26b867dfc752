"""Keeps calls to one Slack method within its rate limit, and backs off after failures."""

import logging
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TypeVar

from bot.slack.client import ErrorKind, SlackError, backoff

T = TypeVar("T")

_ALL_TARGETS = ""
_MINUTE = timedelta(minutes=1)
_REMEDIES = {
    ErrorKind.CHANNEL: "Check the channel's name or id, and type /invite @pending-bot in it.",
    ErrorKind.CREDENTIALS: "Check SLACK_BOT_TOKEN, and that the app has the scope chat:write.",
    ErrorKind.TRANSIENT: "I will try again.",
    ErrorKind.UNEDITABLE: "I will post the digest anew when one of its entries is resolved.",
}
_REMEDIES_BY_CODE = {"team_not_found": "An org-wide install needs the channel's id, not its name."}

log = logging.getLogger(__name__)


class RateLimiter:
    """Backs off per target (a channel or a message), so that a failing one starves no other."""

    def __init__(self, per_minute: int, clock: Callable[[], datetime]) -> None:
        self.last_error = ""  # Slack's code
        self._clock = clock
        self._calls: deque[datetime] = deque(maxlen=per_minute)
        self._pauses: dict[str, tuple[datetime, int]] = {}  # until when, after how many failures

    def allows(self, target: str) -> bool:
        now = self._clock()
        spent = len(self._calls) == self._calls.maxlen and now - self._calls[0] < _MINUTE
        pauses = filter(None, map(self._pauses.get, (target, _ALL_TARGETS)))
        return not spent and all(now >= until for until, _ in pauses)

    def call(self, target: str, channel: str, send: Callable[[], T]) -> T | ErrorKind:
        """Returns the result, or the kind of failure. A call that has to wait is TRANSIENT."""
        if not self.allows(target):
            return ErrorKind.TRANSIENT
        try:
            result = send()
        except SlackError as error:
            self.last_error = error.code
            if error.kind is not ErrorKind.DELETED:
                remedy = _REMEDIES_BY_CODE.get(error.code) or _REMEDIES.get(error.kind, "")
                log.warning("In %s, %s. %s", channel, error, remedy)
            if error.kind is ErrorKind.TRANSIENT:
                self._pause(_ALL_TARGETS if error.affects_every_call else target, error.retry_after)
            return error.kind
        self._calls.append(self._clock())
        self._pauses.pop(target, None)
        self._pauses.pop(_ALL_TARGETS, None)
        return result

    def postpone(self, target: str) -> None:
        """Pauses a target whose failure only a person can mend."""
        self._pause(target, 0, longest=300)

    def _pause(self, target: str, retry_after: float, longest: float = 30) -> None:
        self._calls.append(now := self._clock())
        failures = self._pauses.get(target, (now, 0))[1] + 1
        seconds = retry_after or backoff(failures, longest=longest)
        self._pauses[target] = now + timedelta(seconds=seconds), failures
