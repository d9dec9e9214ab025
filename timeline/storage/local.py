"""A folder on local disk. fsspec neither syncs nor creates atomically, so this goes to the OS."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from mmap import ACCESS_READ, mmap
from typing import IO

from timeline.errors import Exists
from timeline.storage.base import NativeAccess, Storage


class LocalStorage(Storage):
    def creates_atomically(self, path: str, content: Callable[[], bytes]) -> bool:
        return True

    def native_access(self) -> NativeAccess:
        return NativeAccess(f"{self.root}/")

    def files(self, folder: str = "") -> dict[str, int]:
        def fail_unless_gone(error: OSError) -> None:
            if not self._means_missing(error):
                raise error

        sizes = {}
        with self._call("list", folder):
            for parent, _, names in os.walk(self._full(folder), onerror=fail_unless_gone):
                for name in names:
                    with suppress(FileNotFoundError):
                        full = f"{parent}/{name}"
                        sizes[self._relative(full)] = os.path.getsize(full)
        return sizes

    def write_from(
        self, path: str, produce: Callable[[IO[bytes]], object], large: bool
    ) -> bytes | mmap:
        if not large:
            return super().write_from(path, produce, large)
        with self._call("write", path, reading=False):
            with _synced(full := self._full(path)) as file:
                produce(file)
                file.flush()
                data = mmap(file.fileno(), 0, access=ACCESS_READ)
            _sync_folder(os.path.dirname(full))
            return data

    def _read(self, full: str) -> bytes:
        with open(full, "rb", buffering=0) as file:
            return file.readall()

    def _probe(self, full: str) -> None:
        os.stat(full)

    def _write(self, full: str, data: bytes) -> None:
        _write_synced(full, data)
        _sync_folder(os.path.dirname(full))

    def _replace(self, full: str, data: bytes) -> None:
        temporary = self._temporary(full)
        _write_synced(temporary, data)
        os.replace(temporary, full)
        _sync_folder(os.path.dirname(full))

    def _create(self, full: str, data: bytes) -> None:
        temporary = self._temporary(full)
        try:
            _write_synced(temporary, data)
            os.link(temporary, full)
        except FileExistsError:
            raise Exists(full) from None
        except OSError:
            if not self.single_writer:
                raise
            super()._create(full, data)  # FAT and many FUSE mounts have no hard links.
        finally:
            with suppress(OSError):
                os.unlink(temporary)
        _sync_folder(os.path.dirname(full))

    def _delete(self, full: str) -> None:
        os.unlink(full)

    def _children(self, full: str) -> list[str]:
        return os.listdir(full)

    def _remove_folder(self, full: str) -> None:
        os.rmdir(full)


def _write_synced(full: str, data: bytes) -> None:
    with _synced(full) as file:
        file.write(data)


@contextmanager
def _synced(full: str) -> Iterator[IO[bytes]]:
    with _opened(full) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _opened(full: str) -> IO[bytes]:
    while True:
        try:
            return open(full, "w+b")
        except FileNotFoundError:
            # A cleaner may remove the folder again while it is still empty.
            _make_folder(os.path.dirname(full))


def _make_folder(folder: str) -> None:
    parent = os.path.dirname(folder)
    if not os.path.lexists(parent):
        _make_folder(parent)
    try:
        os.mkdir(folder)
    except FileExistsError:
        os.stat(folder)  # Raises for a link that leads nowhere.
    _sync_folder(parent)


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
