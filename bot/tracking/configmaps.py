"""Stores the state in ConfigMaps, which replicas share."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol
from zlib import crc32

from bot.model import UserError
from bot.tracking.store import VERSION, StoreError, Write, applied, check_version, skipped

# A ConfigMap holds 1 MiB, and 5,000 issues with the longest names take 6 MB.
# This number decides where each key lives, so it is a part of the stored version.
SHARDS = 32
_ATTEMPTS = 10


class Shards(NamedTuple):
    """The ConfigMaps that hold one store."""

    what: str
    number: int

    @property
    def label(self) -> str:
        return f"pending-bot/{self.what}"

    def name(self, shard: int) -> str:
        return f"pending-bot-{self.what}-{shard}"


STATE, HISTORY = Shards("state", SHARDS), Shards("history", 16)


class ConfigMapApi(Protocol):
    uids: dict[str, str]  # by name, as last listed or written

    def list(self, label_selector: str) -> dict[str, tuple[dict[str, str], str]]: ...

    def write(
        self,
        name: str,
        data: dict[str, str],
        labels: Mapping[str, str],
        resource_version: str | None,
    ) -> str | None: ...


class ConfigMapStore:
    def __init__(self, api: ConfigMapApi, layout: Shards = STATE) -> None:
        self._layout = layout
        self._api = api
        self._shards: dict[str, tuple[dict[str, str], str]] = {}
        self._lost: set[str] = set()

    def load(self) -> dict[str, str]:
        before = self._api.uids
        try:
            shards = self._api.list(self._layout.label)
        except UserError as error:
            raise StoreError(f"Cannot read the {self._layout.what}. {error}") from error
        self._lost |= {name for name, _ in before.items() - self._api.uids.items()}
        for name, (data, _) in shards.items():
            check_version(data.get("version", str(VERSION)), f"the ConfigMap {name}")
        self._shards = shards
        values = {key: value for data, _ in shards.values() for key, value in data.items()}
        values.pop("version", None)
        return values

    def write(self, writes: Mapping[str, Write]) -> set[str]:
        left_alone: set[str] = set()
        by_shard: dict[str, dict[str, Write]] = {}
        for key, write in writes.items():
            name = self._layout.name(crc32(key.encode()) % self._layout.number)
            by_shard.setdefault(name, {})[key] = write
        for _ in range(_ATTEMPTS):
            for name, some in list(by_shard.items()):
                if (skips := self._try(name, some)) is not None:
                    left_alone |= skips
                    del by_shard[name]
            if not by_shard:
                return left_alone
            self.load()
        raise StoreError(
            f"Cannot write the ConfigMap {min(by_shard)}. Check that it has the label "
            f"{self._layout.label}, and that nothing else keeps changing it."
        )

    def take_loss(self) -> str:
        lost, self._lost = ", ".join(sorted(self._lost)), set()
        return lost and f"The state's ConfigMaps were deleted or replaced: {lost}."

    def _try(self, name: str, writes: Mapping[str, Write]) -> set[str] | None:
        """Returns the keys that were skipped, or None on a conflict with another writer."""
        old, version = self._shards.get(name, ({}, None))
        data = applied(old, writes) | {"version": str(VERSION)}
        try:
            version = self._api.write(name, data, {self._layout.label: "true"}, version)
        except UserError as error:
            raise StoreError(f"Cannot write the {self._layout.what}. {error}") from error
        if version is None:
            return None
        self._shards[name] = data, version
        return skipped(old, writes)
