"""Reads the files of a source: one file, standard input, a folder or an archive."""

import gzip
import json
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from bot.model import UserError

MIB = 2**20
MAX_BYTES = 2048 * MIB  # of one source, as it expands
MAX_YAML_BYTES = 64 * MIB  # of one file. It takes far more time and memory than JSON.
REMEDY = "Give manifests, or what `kubectl get -o json` or `-o yaml` prints."

_SUFFIXES = (".json", ".yaml", ".yml")
_OBJECT_START = re.compile(r'\s*(\{\s*"(apiVersion|kind)"|apiVersion:)')
_HEAD_BYTES = 1024
_DAMAGED = (
    EOFError,
    RuntimeError,  # A zip's password, or a compression that Python lacks.
    gzip.BadGzipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class File(NamedTuple):
    name: str
    data: bytes | bytearray  # in UTF-8, and only the start of one that holds no objects
    is_member: bool  # of a folder or an archive, so nobody said that it holds objects
    may_hold_objects: bool

    @property
    def has_object_suffix(self) -> bool:
        return _has_object_suffix(self.name)


class _Opened(NamedTuple):
    member: str  # or "" for the source itself
    stream: IO[bytes] | BufferedIOBase
    size: int = 0  # if it is known in advance


def name_of(source: str) -> str:
    return "standard input" if source == "-" else source


def is_json(data: bytes | bytearray) -> bool:
    return _head(data).lstrip().startswith(("{", "["))


def files_in(source: str) -> Iterator[File]:
    """Nothing is unpacked to disk, and an archive inside another is not opened."""
    name, room = name_of(source), MAX_BYTES
    try:
        with closing(_open_each(source)) as opened:
            for member, stream, size in opened:
                path = str(Path(name, member)) if member else name
                data = bytearray(stream.read(_HEAD_BYTES))
                is_wanted = not member or _has_object_suffix(member) or _starts_an_object(data)
                limit = room if is_json(data) or not is_wanted else min(room, MAX_YAML_BYTES)
                while is_wanted and max(size, len(data)) <= limit and (more := stream.read(MIB)):
                    data += more
                if max(size, len(data)) > limit:
                    raise _too_big(name if limit == room else path)
                room -= max(size, len(data), tarfile.BLOCKSIZE)
                yield File(path, _as_utf8(data) if is_wanted else data, bool(member), is_wanted)
    except _DAMAGED as error:
        raise UserError(f"Cannot unpack {name}: {error}. Fetch or pack it again.") from error
    except OSError as error:
        path, cause = error.filename or name, error.strerror or error
        raise UserError(f"Cannot read {path}: {cause}. Check the path.") from error


def _open_each(source: str) -> Generator[_Opened, None, None]:
    path, name = Path(source), source.lower()
    if source == "-":
        yield _Opened("", sys.stdin.buffer)
    elif path.is_dir():
        for found in sorted(filter(Path.is_file, path.rglob("*"))):
            with found.open("rb") as file:
                yield _Opened(str(found.relative_to(path)), file)
    elif name.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                with zipped.open(info) as member:
                    yield _Opened(info.filename.lstrip("/") or ".", member, info.file_size)
    elif name.endswith((".tar", ".tar.gz", ".tgz")):
        # tarfile's own gzip reader takes an archive that is cut short for one that has ended.
        opener = Path.open if name.endswith(".tar") else gzip.open
        with opener(path, "rb") as raw, tarfile.open(fileobj=raw, mode="r|") as tar:
            for entry in tar:
                content = tar.extractfile(entry) if entry.isfile() else None
                yield _Opened(entry.name.lstrip("/") or ".", content or BytesIO(), entry.size)
    elif name.endswith(".gz"):
        with gzip.open(path) as unzipped:
            yield _Opened("", unzipped)
    else:
        with path.open("rb") as file:
            yield _Opened("", file, path.stat().st_size)


def _has_object_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _starts_an_object(data: bytearray) -> bool:
    return bool(_OBJECT_START.match(_head(data)))


def _head(data: bytes | bytearray) -> str:
    return data[:_HEAD_BYTES].decode(json.detect_encoding(data), "ignore")


def _as_utf8(data: bytearray) -> bytes | bytearray:
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()


def _too_big(name: str) -> UserError:
    return UserError(
        f"{name} is too big: the limit is {MAX_BYTES // MIB} MiB in all, unpacked, and "
        f"{MAX_YAML_BYTES // MIB} MiB for a YAML file. Use `-o json`, or give it in several parts."
    )
