"""Keeps calls to one of Slack's methods within its rate limit, and backs off from failures."""

from collections import deque
from datetime import datetime, timedelta
from typing import NamedTuple

EVERY_TARGET = ""
_MINUTE = timedelta(minutes=1)


class _Pause(NamedTuple):
    until: datetime
    failures: int


class Pace:
    """A target is a channel or a message. One that keeps failing must not starve the others."""

    def __init__(self, per_minute: int) -> None:
        self._calls: deque[datetime] = deque(maxlen=per_minute)
        self._pauses: dict[str, _Pause] = {}

    def allows(self, now: datetime, target: str = EVERY_TARGET) -> bool:
        spent = len(self._calls) == self._calls.maxlen and now - self._calls[0] < _MINUTE
        pauses = filter(None, map(self._pauses.get, (target, EVERY_TARGET)))
        return not spent and all(now >= pause.until for pause in pauses)

    def succeeded(self, now: datetime, target: str = EVERY_TARGET) -> None:
        self._calls.append(now)
        for each in (target, EVERY_TARGET):
            self._pauses.pop(each, None)

    def back_off(self, now: datetime, retry_after: float, target: str = EVERY_TARGET) -> None:
        self._calls.append(now)
        failures = self._pauses[target].failures if target in self._pauses else 0
        seconds = retry_after or min(2**failures, 30)
        self._pauses[target] = _Pause(now + timedelta(seconds=seconds), failures + 1)
