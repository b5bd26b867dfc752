"""The times at which an object says that something happened, which date a recording."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

Moment = Annotated[datetime, Meta(tz=True)] | None


class _Dated(Struct, rename="camel", gc=False):
    def moments(self) -> Iterator[datetime]:
        for value in astuple(self):
            for each in value if isinstance(value, list) else (value,):
                if isinstance(each, datetime):
                    yield each
                elif each is not None:
                    yield from each.moments()


class _Metadata(_Dated):
    creation_timestamp: Moment = None  # Not deletionTimestamp, which is a deadline.


class _Condition(_Dated):
    last_transition_time: Moment = None
    last_heartbeat_time: Moment = None
    last_update_time: Moment = None
    last_probe_time: Moment = None


class _Status(_Dated):
    conditions: list[_Condition] | None = None
    start_time: Moment = None
    completion_time: Moment = None


class _Series(_Dated):
    last_observed_time: Moment = None


class History(_Dated):
    metadata: _Metadata | None = None
    status: _Status | None = None
    first_timestamp: Moment = None
    last_timestamp: Moment = None
    event_time: Moment = None
    series: _Series | None = None
