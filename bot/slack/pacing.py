"""Keeps calls to one of Slack's methods within its rate limit."""

from collections import deque
from datetime import datetime, timedelta

_MINUTE = timedelta(minutes=1)


class Pace:
    def __init__(self, per_minute: int) -> None:
        self._calls: deque[datetime] = deque(maxlen=per_minute)
        self._failures = 0
        self._not_before: datetime | None = None

    def allows(self, now: datetime) -> bool:
        spent = len(self._calls) == self._calls.maxlen and now - self._calls[0] < _MINUTE
        return not spent and not (self._not_before and now < self._not_before)

    def succeeded(self, now: datetime) -> None:
        self._calls.append(now)
        self._failures = 0

    def back_off(self, now: datetime, retry_after: float) -> None:
        self._calls.append(now)
        self._not_before = now + timedelta(seconds=retry_after or min(2**self._failures, 30))
        self._failures += 1
