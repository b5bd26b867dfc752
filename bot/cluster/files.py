"""Reads manifests, bundles, what `kubectl get` prints, and collectors' dumps."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from bot.cluster.bundle import Coverage, OnObject
from bot.cluster.documents import Document, decode, documents_in, kind_named
from bot.cluster.lenient_decode import ODDITIES, salvaged
from bot.cluster.missing_pods import PodEvidence
from bot.cluster.timestamps import DumpClock, ObjectTimestamps
from bot.cluster.walk import REMEDY, File, files_in
from bot.model import KINDS, Kind, KubeObject, Snapshot, Store, UserError
from bot.model.pods import Pod

log = logging.getLogger(__name__)

_DUMP_AGAIN = "Dump the cluster again, with `pending-bot bundle` or `kubectl get -A -o json`."


class Recording(NamedTuple):
    snapshot: Snapshot
    time: datetime | None
    is_bundle: bool = False
    missing_pods: str = ""  # what shows that some are. The snapshot then has a scope.


def read_documents(sources: Sequence[str]) -> list[dict[str, Any]]:
    """Every object, of whatever kind, with lists unpacked. A source is a path or "-".

    Of a folder it reads what kubectl would, and a file that is no object is an error.
    """
    documents = []
    for source in dict.fromkeys(sources):
        files = [file for file in files_in(source) if file.has_object_suffix or not file.is_member]
        if not files:
            raise UserError(f"{source} holds no YAML or JSON file: name a folder of manifests.")
        documents += [document.as_dict() for file in files for document in documents_in(file)]
    return documents


def read_files(sources: Sequence[str]) -> Snapshot:
    """Returns a snapshot of the kinds that the files hold, dated by their latest timestamp."""
    return read_recording(sources).snapshot


def read_recording(
    sources: Sequence[str],
    on_odd: Callable[[str], None] = log.warning,
    on_object: OnObject | None = None,
) -> Recording:
    """An object that cannot be read in full is reported to `on_odd`, and spoils no other."""
    reader = _Reader(on_odd, on_object)
    for source in dict.fromkeys(sources):
        if not sum(map(reader.add_file, files_in(source))):
            raise UserError(f"{source} holds no Kubernetes object. {REMEDY}")
    return reader.finish()


class _Reader:
    def __init__(self, on_odd: Callable[[str], None], on_object: OnObject | None) -> None:
        self._on_odd, self._on_object = on_odd, on_object
        self._store = Store()
        self._present: set[str] = set()
        self._bundles: list[Coverage] = []
        self._clock, self._evidence = DumpClock(), PodEvidence()
        # The pages of one list have the same kind and resource version.
        self._continued: dict[tuple[str, str], Document] = {}
        self._ended: set[tuple[str, str]] = set()

    def add_file(self, file: File) -> bool:
        """Whether it was read. A collector writes much beside objects, which is passed over."""
        self._clock.add_file(file)
        if not file.may_hold_objects or (file.is_member and b"kind" not in file.data):
            return False
        try:
            for document in documents_in(file, self._add_list):
                self._add(document)
        except UserError as error:
            if not file.is_member:
                raise
            if file.has_object_suffix and b"apiVersion" in file.data:
                self._on_odd(f"Passed over: {error}")
            return False
        return True

    def _add(self, document: Document) -> None:
        _require_object(document)
        times: list[datetime] = []
        if (kind := document.kind) is None:
            with suppress(ValueError):  # A custom resource's status can have any shape.
                times = _timestamps(document.body)
        elif found := self._read(kind, document):
            decoded, times = found
            self._store.put(decoded)
            self._present.add(kind.name)
            self._evidence.add(document)
            if self._on_object:
                self._on_object(kind, document.as_dict, decoded)
        self._clock.add(times)

    def _add_list(self, list_: Document, item_kind: str) -> None:
        self._evidence.add_list(list_)
        header, identity = list_.header, (item_kind, str(list_.metadata.resource_version))
        if list_.metadata.continue_:
            self._continued[identity] = list_
        else:
            self._ended.add(identity)
        if header.bundle:
            self._bundles.append(header.bundle)
        # Only the API server writes a typed list, so an empty one proves that there are none.
        kind = kind_named(header.kind.removesuffix("List"), header.api_version)
        if kind and not kind.only:
            self._present.add(kind.name)

    def finish(self) -> Recording:
        for identity, page in self._continued.items():
            if identity not in self._ended:
                raise page.error(
                    f"it is only one page of a list (it has `continue`), so the other "
                    f"{identity[0] or 'object'}s are missing. {_DUMP_AGAIN}"
                )
        if self._bundles:
            return self._as_bundled()
        known = frozenset(self._present)
        expected = {name for name, kind in KINDS.items() if kind.optional and kind.built_in}
        time, unread = self._clock.time, frozenset(expected - known)
        snapshot = self._store.snapshot(known, None, time, unread)
        if missing := self._evidence.of_missing_pods(snapshot):
            scope = frozenset(snapshot.pods_by_namespace)
            snapshot = self._store.snapshot(known, scope, time, unread)
        return Recording(snapshot, time, False, missing)

    def _as_bundled(self) -> Recording:
        """The snapshot that was bundled. A live one has no `taken_at`, which marks a dump."""
        bundles, kinds = self._bundles, frozenset(KINDS)
        known = kinds & frozenset().union(*(bundle.known for bundle in bundles))
        unread = kinds & frozenset().union(*(bundle.unread for bundle in bundles))
        scopes = [bundle.scope for bundle in bundles if bundle.scope is not None]
        scope = frozenset().union(*scopes) if len(scopes) == len(bundles) else None
        time = max(bundle.time for bundle in bundles)
        taken_at = time if any(bundle.of_dump for bundle in bundles) else None
        return Recording(self._store.snapshot(known, scope, taken_at, unread - known), time, True)

    def _read(self, kind: Kind, document: Document) -> tuple[KubeObject, list[datetime]] | None:
        if isinstance(document.body, msgspec.Raw):
            with suppress(*ODDITIES):  # The slow way also allows for nulls.
                return _checked(kind, kind.decode(document.body), document.body)

        def read(fields: dict[str, Any]) -> tuple[KubeObject, list[datetime]]:
            return _checked(kind, kind.convert(fields), fields)

        fields = document.as_dict()
        try:
            return read(fields)
        except ODDITIES as error:
            found = salvaged(kind, fields, read)
            outcome = "The rest of it is used." if found else "It is left out."
            problem = f"{document.title} cannot be read in full: {error}. {outcome}"
            self._on_odd(str(document.error(problem)))
            return found


def _checked(kind: Kind, decoded: KubeObject, body: object) -> tuple[KubeObject, list[datetime]]:
    """Returns the object as it is stored, and its timestamps."""
    if not decoded.name:
        raise ValueError("it has no `metadata.name`")
    times = _timestamps(body)
    if isinstance(decoded, Pod):
        if decoded.deleted and decoded.deleted != decoded.deadline:
            times.append(decoded.deleted)
    elif kind.namespaced and not decoded.namespace:
        decoded = replace(decoded, metadata=replace(decoded.metadata, namespace="default"))
    return decoded, times


def _timestamps(body: object) -> list[datetime]:
    return list(decode(body, ObjectTimestamps).timestamps())


def _require_object(document: Document) -> None:
    """Rejects what an API server sends in place of objects."""
    if document.header.api_version.rpartition("/")[0] not in {"", "meta.k8s.io"}:
        return
    if document.header.kind == "Status":
        said = str(document.as_dict().get("message") or "no message")[:300]
        raise document.error(
            f"it is a Status, the API server's error in place of objects ({said}). {_DUMP_AGAIN}"
        )
    if document.header.kind in {"Table", "PartialObjectMetadata"}:
        raise document.error(
            f"it is a {document.header.kind}, which lacks the objects' specs. {_DUMP_AGAIN}"
        )
