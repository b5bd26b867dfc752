"""Lists one kind's objects from the API into a store."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from urllib.parse import quote

import msgspec

from bot.cluster.bundle import OnObject
from bot.cluster.connection import PAGE_TIMEOUT, Connection, Sleep
from bot.cluster.discovery import api_root
from bot.cluster.lenient_decode import ODDITIES, salvaged
from bot.model import Kind, KubeObject, Store
from bot.model.base import Key

EVERYWHERE = ""  # in place of a namespace

log = logging.getLogger(__name__)


class ObjectMeta(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""

    @property
    def key(self) -> Key:
        return self.namespace, self.name


class _Object(msgspec.Struct):
    metadata: ObjectMeta


def metadata_of(json: msgspec.Raw) -> ObjectMeta:
    return msgspec.json.decode(json, type=_Object).metadata


def places_of(kind: Kind, namespaces: Sequence[str]) -> Sequence[str]:
    """Where a kind is listed, when the pods are listed in these namespaces."""
    if kind.only and EVERYWHERE not in namespaces:
        return [kind.only[0]]
    return namespaces if kind.namespaced else [EVERYWHERE]


# By namespace. A set of keys would take several times the memory, for every kind at once.
_Names = dict[str, dict[str, None]]


@dataclass(frozen=True)
class ListerWatcher:
    """A kind in one namespace or in all, and the store that holds our copy of it."""

    kind: Kind
    namespace: str
    store: Store
    lock: AbstractContextManager[object] = field(default_factory=nullcontext)
    on_object: OnObject | None = None

    @property
    def path(self) -> str:
        scope = f"/namespaces/{quote(self.namespace, safe='')}" if self.namespace else ""
        return f"{api_root(self.kind.api_version)}{scope}/{self.kind.plural}"

    @property
    def query(self) -> dict[str, str]:
        # With this selector, a role that is limited by `resourceNames` may list and watch.
        only = self.kind.only
        selector = f"metadata.name={only[1]}" if only else self.kind.field_selector
        return {"fieldSelector": selector} if selector else {}

    def relist(
        self,
        connection: Connection,
        on_page: Callable[[int], None],
        timeout: float = PAGE_TIMEOUT,
        sleep: Sleep | None = None,
    ) -> str:
        """Reports the count so far at each page, and returns the version to watch from.

        Objects are replaced one by one, and those that are gone are removed last, so the store
        is never half empty and never holds the cluster twice.
        """
        unseen, count = self._names(), 0
        for page in connection.pages(self.path, self.query, timeout, sleep):
            for json in page.items or ():
                namespace, name = self.put(json)
                unseen.get(namespace, {}).pop(name, None)
                count += 1
            on_page(count)
        self._remove_all(unseen)
        return page.metadata.resource_version

    def put(self, json: msgspec.Raw) -> Key:
        decoded = self._decode(json)
        if decoded is None:
            key = metadata_of(json).key
            self.remove(key)
            return key
        if self.on_object:
            self.on_object(self.kind, partial(msgspec.json.decode, json), decoded)
        with self.lock:
            self.store.put(decoded)
        return decoded.key

    def remove(self, *keys: Key) -> None:
        with self.lock:
            for key in keys:
                self.store.remove(self.kind, key)

    def clear(self) -> None:
        self._remove_all(self._names())

    def _names(self) -> _Names:
        names: _Names = {}
        with self.lock:
            for namespace, name in self.store.keys(self.kind):
                if self.namespace in {EVERYWHERE, namespace}:
                    names.setdefault(namespace, {})[name] = None
        return names

    def _remove_all(self, names: _Names) -> None:
        self.remove(*((namespace, name) for namespace in names for name in names[namespace]))

    def _decode(self, json: msgspec.Raw) -> KubeObject | None:
        try:
            return self.kind.decode(json)
        except ODDITIES:
            whole = msgspec.json.decode(json)
        try:
            return self.kind.convert(whole)  # This also allows for nulls.
        except ODDITIES as error:
            _warn_once(self.kind.name, metadata_of(json).key, str(error))
        return salvaged(self.kind, whole, self.kind.convert)


@lru_cache(maxsize=1024)  # An odd object comes again with each change to it, and each relist.
def _warn_once(kind: str, key: Key, problem: str) -> None:
    log.warning("%s %s cannot be read in full: %s", kind, "/".join(filter(None, key)), problem)
