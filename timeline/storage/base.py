"""A folder on any fsspec filesystem."""

import io
import posixpath
import re
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from mmap import mmap
from typing import IO, Any, TypeVar, cast

from fsspec import AbstractFileSystem

from timeline import clock
from timeline.errors import Exists, Missing, StorageFailure, TimelineError
from timeline.storage.secrets import redact
from timeline.threads import Threads

T = TypeVar("T")
R = TypeVar("R")

_SERVER_CHECKS_CREATE = {"gs", "gcs", "abfs", "az"}
# Makes check-then-write atomic within this process, which is all that memory:// needs.
_CREATE_LOCK = threading.RLock()
# These drivers have one connection, on which threads take each other's replies and hang.
_ONE_CONNECTION = {"sftp", "ftp"}
_CONNECTION_LOCK = threading.RLock()


@dataclass(frozen=True, repr=False)
class NativeAccess:
    """How a reader built on Rust's object_store reaches the same files."""

    prefix: str
    options: dict[str, str] | None = None
    credentials: Callable[[], tuple[dict[str, str], int | None]] | None = None


class Storage:
    """Paths are relative to the folder and literal: no call expands a glob."""

    parallel_calls = 16

    def __init__(
        self,
        fs: AbstractFileSystem,
        root: str,
        uri: str,
        options: dict[str, Any],
        single_writer: bool,
    ) -> None:
        self.fs = fs
        self.root = root.rstrip("/")
        self.uri = uri.removesuffix("/") if self.root else uri
        self.options = options
        self.single_writer = single_writer
        self.remote = not self._protocols & {"file", "memory"}
        self._turn = _CONNECTION_LOCK if self._protocols & _ONE_CONNECTION else nullcontext()

    def __str__(self) -> str:
        return redact(self.uri)

    def __reduce__(self) -> tuple[Any, ...]:
        from timeline.storage import connect

        return connect, (self.uri, self.options, self.single_writer)

    def redact(self, text: str) -> str:
        return redact(text, self.uri, self.options)

    def read(self, path: str) -> bytes:
        with self._call("read", path):
            return bytes(self._read(self._full(path)))

    def read_range(self, path: str, start: int, end: int) -> bytes:
        with self._call("read", path):
            return bytes(self.fs.cat_file(self._full(path), start=start, end=end))

    def exists(self, path: str) -> bool:
        try:
            with self._call("look for", path):
                self._probe(self._full(path))
        except Missing:
            return False
        return True

    def write(self, path: str, data: bytes) -> None:
        """Store a file that nothing refers to yet. A failure may leave part of it."""
        with self._call("write", path, reading=False):
            self._write(self._full(path), data)

    def write_from(
        self, path: str, produce: Callable[[IO[bytes]], object], large: bool
    ) -> bytes | mmap:
        """`write`, for a file that `produce` puts out bit by bit. Returns its bytes."""
        produce(buffer := io.BytesIO())
        self.write(path, data := buffer.getvalue())
        return data

    def replace(self, path: str, data: bytes) -> None:
        """Store a file so that readers see all of it or what was there before."""
        with self._call("write", path, reading=False):
            self._replace(self._full(path), data)

    def create(self, path: str, data: bytes) -> None:
        """Store a file whole if the name is free, else raise `Exists`."""
        with self._call("create", path, reading=False):
            self._create(self._full(path), data)

    def creates_atomically(self, path: str, content: Callable[[], bytes]) -> bool:
        """Whether `create` has one winner. It may be tried on `path`, which holds `content`."""
        return bool(self._protocols & {"memory", *_SERVER_CHECKS_CREATE})

    def delete(self, paths: Iterable[str]) -> None:
        def delete_one(path: str) -> None:
            with suppress(Missing), self._call("delete", path):
                self._delete(self._full(path))

        self.each(delete_one, paths)

    def files(self, folder: str = "") -> dict[str, int]:
        """The size of every file under `folder`, by path."""
        with suppress(Missing), self._call("list", folder):
            self.fs.invalidate_cache()
            found = self.fs.find(self._full(folder), detail=True)
            return {self._relative(name): info["size"] for name, info in found.items()}
        return {}

    def children(self, folder: str = "") -> list[str]:
        """The names directly inside `folder`."""
        with suppress(Missing), self._call("list", folder):
            return self._children(self._full(folder))
        return []

    def first_file(self, folder: str, depth: int) -> str | None:
        """The path that sorts first among those `depth` levels down, hidden files aside."""
        for name in sorted(self.children(folder)):
            if name[0] != ".":
                path = f"{folder}/{name}"
                if found := (path if depth == 1 else self.first_file(path, depth - 1)):
                    return found
        return None

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        """Remove the folders that held `paths`, where they are now empty."""
        folders = set()
        for path in paths:
            while path:
                folders.add(path := posixpath.dirname(path))
        for folder in sorted(folders, reverse=True):
            with suppress(Exception), self._turn:
                self._remove_folder(self._full(folder))

    @staticmethod
    def is_abandoned(path: str) -> bool:
        """Whether `path` is a temporary file that a crashed write left over a day ago."""
        match = re.search(r"/\.(\d+)-[0-9a-f]{32}\.tmp$", path)
        return bool(match and int(match[1]) < clock.now() - clock.DAY)

    def native_access(self) -> NativeAccess | None:
        return None

    def each(self, call: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Map over storage calls, as many at once as helps here."""
        items = list(items)
        if len(items) < 2 or not self.remote:
            return [call(item) for item in items]
        with Threads(self.parallel_calls) as pool:
            return list(pool.map(call, items))

    @property
    def _protocols(self) -> set[str]:
        names = self.fs.protocol
        return {names} if isinstance(names, str) else set(names)

    def _full(self, path: str) -> str:
        return f"{self.root}/{path}" if path else self.root

    def _relative(self, full: str) -> str:
        return full.lstrip("/")[len(self.root.lstrip("/")) :].lstrip("/")

    @contextmanager
    def _call(self, verb: str, path: str, reading: bool = True) -> Iterator[None]:
        try:
            with self._turn:
                yield
        except TimelineError:
            raise
        except Exception as error:
            if reading and self._means_missing(error):
                raise Missing(f"{path} is missing") from None
            reason = self.redact(f"{type(error).__name__}: {error}")
            raise StorageFailure(f"cannot {verb} {path or 'the folder'}: {reason}") from None

    def _means_missing(self, error: Exception) -> bool:
        return isinstance(error, FileNotFoundError | NotADirectoryError)

    def _read(self, full: str) -> bytes:
        self.fs.invalidate_cache()
        return cast(bytes, self.fs.cat_file(full))

    def _probe(self, full: str) -> None:
        self.fs.invalidate_cache()
        self.fs.info(full)

    def _write(self, full: str, data: bytes) -> None:
        self.fs.makedirs(posixpath.dirname(full), exist_ok=True)
        self.fs.pipe_file(full, data)

    def _replace(self, full: str, data: bytes) -> None:
        if self._protocols & _SERVER_CHECKS_CREATE:
            # An object appears whole, while a rename there is a copy that may still be running.
            self._write(full, data)
            return
        temporary = self._temporary(full)
        self._write(temporary, data)
        if type(self.fs).mv is AbstractFileSystem.mv:
            # No rename here. The generic one copies too, but expands globs.
            self.fs.cp_file(temporary, full)
            self.fs.rm_file(temporary)
        else:
            self.fs.mv(temporary, full)

    def _create(self, full: str, data: bytes) -> None:
        if self._protocols & _SERVER_CHECKS_CREATE:
            try:
                self.fs.pipe_file(full, data, mode="create")
            except FileExistsError:
                raise Exists(full) from None
            return
        with _CREATE_LOCK:
            try:
                self._probe(full)
            except FileNotFoundError:
                self._replace(full, data)
            else:
                raise Exists(full)

    def _delete(self, full: str) -> None:
        self.fs.rm_file(full)

    def _children(self, full: str) -> list[str]:
        self.fs.invalidate_cache()
        return [posixpath.basename(name.rstrip("/")) for name in self.fs.ls(full, detail=False)]

    def _remove_folder(self, full: str) -> None:
        if not self._children(full):
            self.fs.rmdir(full)

    @staticmethod
    def _temporary(full: str) -> str:
        return f"{posixpath.dirname(full)}/.{clock.now()}-{uuid.uuid4().hex}.tmp"
