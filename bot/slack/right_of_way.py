"""Python runs one thread at a time, so a pass beside an answer would double the wait for it."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class RightOfWay:
    def __init__(self) -> None:
        self._holders = 0
        self._released = threading.Condition()

    @contextmanager
    def held(self) -> Iterator[None]:
        """For work that a person waits for. Any number may hold it at once."""
        with self._released:
            self._holders += 1
        try:
            yield
        finally:
            with self._released:
                self._holders -= 1
                self._released.notify_all()

    def giving_way(self, steps: Iterable[T], most_seconds: float) -> Iterator[T]:
        """Each step comes when nobody holds it. The limit keeps a crowd from putting them off."""
        deadline = time.monotonic() + most_seconds
        for step in steps:
            with self._released:
                self._released.wait_for(lambda: not self._holders, deadline - time.monotonic())
            yield step
