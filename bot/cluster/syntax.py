"""Parses a file into JSON or YAML documents, within limits on depth and aliases."""

import re
from collections.abc import Iterator

import msgspec
import yaml

from bot.cluster.walk import MIB, REMEDY, File, is_json
from bot.model import UserError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep. {REMEDY}"
TOO_ALIASED = f"its aliases expand to over {MAX_ALIASED_VALUES:,} values. Use fewer."

_LOGS_START = re.compile(rb"\n==== START logs for (.*) ====")

# A document and the line on which it begins. JSON stays raw, to be decoded straight into its kind.
Located = tuple[object, int]


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    pass


# As in kubectl, a date or a lone "=" is text.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


def error_at(source: str, line: int | None, problem: str) -> UserError:
    place = f"{source}, line {line}" if line else source
    return UserError(" ".join(f"{place}: {problem}".split()))


def parse(file: File) -> list[Located]:
    """Returns the documents that are not empty."""
    source, data = file.name, _without_logs(file)
    if not is_json(data):
        return _parse_yaml(source, data)
    try:
        return list(_parse_json(source, data))
    except UserError as error:
        # YAML can begin with a brace too.
        if len(data) > MIB:
            raise
        try:
            return _parse_yaml(source, data)
        except UserError:
            raise error from None


def _without_logs(file: File) -> bytes | bytearray:
    """Blanks the logs that `kubectl cluster-info dump` prints between its lists."""
    data, end = file.data, 0
    kept: list[bytes | bytearray] = []
    while start := _LOGS_START.search(data, end):
        closing = b"==== END logs for %b ====" % start[1]
        kept.append(data[end : start.start()])
        if (end := data.find(closing, start.end())) < 0:
            line = data.count(b"\n", 0, start.end()) + 1
            raise error_at(file.name, line, "it is cut short in a log. Dump the cluster again.")
        end += len(closing)
        kept.append(b"\n" * data.count(b"\n", start.start(), end))
    return b"".join([*kept, data[end:]]) if kept else data


def _parse_json(source: str, data: bytes | bytearray) -> Iterator[Located]:
    start, line = 0, 1
    while start < len(data):
        rest = memoryview(data)[start:]
        try:
            document, end = msgspec.json.decode(rest, type=msgspec.Raw), len(data)
        except RecursionError:
            raise error_at(source, line, TOO_DEEP) from None
        except msgspec.DecodeError as error:
            # Its message is the only place where msgspec tells where one document ended.
            problem, _, offset = str(error).removesuffix(")").partition(" (byte ")
            end = start + int(offset) - 1 if offset else len(data)
            if not problem.endswith("trailing characters"):
                line += data.count(b"\n", start, end + 1)
                raise error_at(source, line, f"{problem}. {REMEDY}") from error
            document = msgspec.json.decode(rest[: end - start], type=msgspec.Raw)
        yield document, line
        start, line = end, line + data.count(b"\n", start, end)


def _parse_yaml(source: str, data: bytes | bytearray) -> list[Located]:
    text = bytes(data)
    loader, documents, line = _Loader(text), [], 1
    try:
        _check_cost(source, text)
        while loader.check_node():
            node = loader.get_node()
            line = node.start_mark.line + 1
            if (document := loader.construct_document(node)) is not None:
                documents.append((document, line))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        raise error_at(source, line, f"not valid YAML ({error.problem}). {REMEDY}") from error
    except yaml.reader.ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise error_at(source, line, f"it is not UTF-8 text. {REMEDY}") from error
    except (ValueError, LookupError, RecursionError) as error:  # A value does not suit its tag.
        raise error_at(source, line, f"this document has an invalid value. {REMEDY}") from error
    return documents


def _check_cost(source: str, text: bytes) -> None:
    """Checks depth and aliases before loading, since deep nesting overflows libyaml's stack."""
    values = aliased = 0
    sizes: dict[str | None, int] = {}  # by anchor
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            values += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
            aliased += sizes.get(event.anchor, 1)
        if len(unclosed) > MAX_DEPTH or aliased > MAX_ALIASED_VALUES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise error_at(source, line, TOO_DEEP if len(unclosed) > MAX_DEPTH else TOO_ALIASED)


def is_too_deep(value: object, levels: int = MAX_DEPTH) -> bool:
    """Whether the value is nested too deeply, as is a YAML value that contains itself."""
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return levels == 0 or any(is_too_deep(child, levels - 1) for child in value)
