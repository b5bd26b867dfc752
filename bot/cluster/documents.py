"""Unpacks files into their objects, whether they hold one, a list, an array or a stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from bot.cluster import syntax
from bot.cluster.bundle import Coverage
from bot.cluster.walk import REMEDY, File
from bot.model import KINDS, Kind, UserError

T = TypeVar("T")

_SPELLINGS = {name.lower(): name for name, kind in KINDS.items() if not kind.optional}


class Metadata(msgspec.Struct, rename="camel"):
    name: Any = None
    namespace: Any = None
    resource_version: Any = None
    continue_: Any = msgspec.field(default=None, name="continue")


class Header(msgspec.Struct, rename="camel"):
    kind: str = ""
    api_version: str = ""
    metadata: Metadata | None = None
    bundle: Coverage | None = msgspec.field(default=None, name="pending-bot/bundle")


_HEADER_OR_ARRAY: Any = Header | list[Header]


class _JsonList(msgspec.Struct):
    items: list[msgspec.Raw] | None


class _YamlList(msgspec.Struct):
    items: list[Any] | None


def kind_named(name: str, api_version: str) -> Kind | None:
    """The kind, or None if it is not read. The group matters: Volcano has its own Job."""
    kind = KINDS.get(name)
    group = api_version.rpartition("/")[0]
    return kind if kind and group in {kind.group, "", "events.k8s.io"} else None


@dataclass(frozen=True)
class Document:
    source: str
    line: int | None  # Unknown inside a list.
    header: Header
    body: object  # raw JSON, or loaded YAML

    @property
    def metadata(self) -> Metadata:
        return self.header.metadata or Metadata()

    @property
    def kind(self) -> Kind | None:
        kind = kind_named(self.header.kind, self.header.api_version)
        key = self.metadata.namespace, self.metadata.name
        return kind if kind and (not kind.only or kind.only[1] == key[1]) else None

    @property
    def title(self) -> str:
        parts = (self.metadata.namespace, self.metadata.name)
        return f"{self.header.kind} {'/'.join(part for part in parts if isinstance(part, str))}"

    def as_dict(self) -> dict[str, Any]:
        try:
            fields = decode(self.body, dict[Any, Any])
        except (ValueError, RecursionError) as error:
            problem = f"{self.title} is malformed: {error}. Correct it, or leave it out."
            raise self.error(problem) from error
        if syntax.is_too_deep(fields):
            raise self.error(syntax.TOO_DEEP)
        return {"apiVersion": self.header.api_version, "kind": self.header.kind, **fields}

    def error(self, problem: str) -> UserError:
        return syntax.error_at(self.source, self.line, problem)


OnList = Callable[[Document, str], None]  # a list that has been read, and the kind of its items


def documents_in(file: File, on_list: OnList = lambda *_: None) -> Iterator[Document]:
    parsed = syntax.parse(file)
    # A failed kubectl leaves such a file, which must not read as "all clear".
    if not parsed and not file.is_member:
        raise UserError(f"{file.name} holds no Kubernetes object. {REMEDY}")
    for body, line in parsed:
        try:
            yield from _unpack(file.name, line, body, Header(), on_list)
        except RecursionError:
            raise syntax.error_at(file.name, line, syntax.TOO_DEEP) from None
        except ValueError as error:
            problem = f"not a Kubernetes object ({error}). {REMEDY}"
            raise syntax.error_at(file.name, line, problem) from error


def _unpack(
    source: str, line: int | None, body: object, parent: Header, on_list: OnList
) -> Iterator[Document]:
    raw = isinstance(body, msgspec.Raw)
    header: Header | list[Header] = decode(body, _HEADER_OR_ARRAY)
    if isinstance(header, list):  # as from `jq .items`
        for item in decode(body, list[msgspec.Raw] if raw else list[Any]):
            yield from _unpack(source, None, item, parent, on_list)
    elif header.kind.endswith("List") and not (header.metadata and header.metadata.name):
        item_kind = header.kind.removesuffix("List")
        for item in (decode(body, _JsonList).items if raw else decode(body, _YamlList).items) or ():
            for document in _unpack(source, None, item, header, on_list):
                item_kind = item_kind or document.header.kind
                yield document
        on_list(Document(source, line, header, None), item_kind)
    else:
        if not header.kind:  # The items of a PodList do not say that they are pods.
            header.kind, header.api_version = parent.kind.removesuffix("List"), parent.api_version
        if not header.kind:
            raise ValueError("it has no `kind`")
        if (spelling := _SPELLINGS.get(header.kind.lower(), header.kind)) != header.kind:
            raise ValueError(f"the kind {header.kind} is spelled {spelling}")
        yield Document(source, line, header, body)


def decode(body: object, type_: type[T]) -> T:
    if isinstance(body, msgspec.Raw):
        return msgspec.json.decode(body, type=type_)
    return msgspec.convert(body, type_)
