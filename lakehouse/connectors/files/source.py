"""Makes any input a local file that can be read twice, uncompressed and in UTF-8."""

import codecs
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO

import fsspec
from fsspec.utils import infer_compression

from lakehouse.connectors.files.options import FileFormat, ReadOptions
from lakehouse.errors import DataError, NotFoundError, StorageError

STDIN = "-"

_SUFFIXES: dict[str, FileFormat] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}


@dataclass(frozen=True)
class Source:
    """`name` is for messages, `path` holds the bytes, and `scratch` takes rewritten copies."""

    name: str
    path: Path
    format: FileFormat
    scratch: Path

    def error(self, cause: str, place: str | None = None) -> DataError:
        return DataError(f"{self.name}, {place}: {cause}" if place else f"{self.name}: {cause}")

    @contextmanager
    def text(self, encoding: str = "utf-8") -> Iterator[IO[str]]:
        """Open as text with line ends untouched; name the line that does not decode."""
        try:
            with self.path.open(encoding=encoding, newline="") as file:
                yield file
        except UnicodeError:
            with self.path.open(encoding=encoding, errors="replace") as file:
                line = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
            raise self.error(
                f"the text is not {encoding}. Name its encoding, as in --encoding cp1252 "
                "or --encoding utf-16",
                f"line {line}",
            ) from None

    @contextmanager
    def rewritten(self) -> Iterator[tuple["Source", IO[str]]]:
        """A source of the same name, and the file to write its text to."""
        with NamedTemporaryFile(
            "w", encoding="utf-8", newline="", dir=self.scratch, delete=False
        ) as file:
            yield Source(self.name, Path(file.name), self.format, self.scratch), file


def open_source(location: str, options: ReadOptions, scratch: Path) -> Source:
    """`location` is a path, an fsspec URL or `-`."""
    name = _display_name(location)
    compression = infer_compression(name)
    path = Path(location)
    if location == STDIN or compression or "://" in location or not path.is_file():
        path = _copy(location, name, compression, scratch)
    if path.stat().st_size == 0:
        raise DataError(f"{name}: the file is empty")
    inner_name = PurePosixPath(name).stem if compression else name
    suffix = PurePosixPath(inner_name).suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods") and not options.format:
        raise DataError(f"{name}: workbooks cannot be read. Save the sheet as CSV")
    source = Source(name, path, options.format or _SUFFIXES.get(suffix) or _sniff(path), scratch)
    if source.format == "parquet" or codecs.lookup(options.encoding).name == "utf-8":
        return source
    with source.text(options.encoding) as text, source.rewritten() as (copy, file):
        shutil.copyfileobj(text, file)
    return copy


def _display_name(location: str) -> str:
    """The location without a URL's password or signature."""
    if location == STDIN:
        return "standard input"
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return location
    host, slash, path = rest.partition("?")[0].partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def _copy(location: str, name: str, compression: str | None, scratch: Path) -> Path:
    try:
        with (
            _open_bytes(location) as raw,
            NamedTemporaryFile(dir=scratch, delete=False) as copy,
        ):
            shutil.copyfileobj(fsspec.compression.compr[compression](raw, mode="rb"), copy, 1 << 20)
    except FileNotFoundError:
        raise NotFoundError(f"{name}: no such file") from None
    except Exception as error:  # Each filesystem and codec has errors of its own.
        cause = type(error).__name__ if name != location else str(error)
        raise StorageError(f"{name}: cannot be read: {cause}") from None
    return Path(copy.name)


def _open_bytes(location: str) -> AbstractContextManager[IO[bytes]]:
    if location == STDIN:
        return nullcontext(sys.stdin.buffer)
    if "://" not in location:
        return Path(location).open("rb")
    filesystem, path = fsspec.url_to_fs(location)
    file: AbstractContextManager[IO[bytes]] = filesystem.open(path, "rb")
    return file


def _sniff(path: Path) -> FileFormat:
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"PAR1"):
        return "parquet"
    start = b"".join(start.removeprefix(codecs.BOM_UTF8).split())
    return "jsonl" if start.startswith((b"{", b"[{", b"[]")) else "csv"
