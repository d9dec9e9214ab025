"""PyIceberg's file interface over a table's storage, so that both use the same credentials."""

import io

from pyiceberg.io import FileIO, InputFile, OutputFile

from timeline import Storage


class StorageIO(FileIO):
    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self.storage = storage

    def uri(self, path: str) -> str:
        return f"{self.storage.uri}/{path}"

    def path(self, uri: str) -> str:
        return uri.removeprefix(self.uri(""))

    def new_input(self, location: str) -> "_File":
        return _File(self, location)

    def new_output(self, location: str) -> "_File":
        return _File(self, location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        self.storage.delete(
            [self.path(location if isinstance(location, str) else location.location)]
        )


class _File(InputFile, OutputFile):
    def __init__(self, files: StorageIO, location: str) -> None:
        super().__init__(location)
        self._storage, self._path = files.storage, files.path(location)
        self._written: int | None = None

    def __len__(self) -> int:
        return self._written or len(self._storage.read(self._path))

    def exists(self) -> bool:
        return self._storage.exists(self._path)

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self._storage.read(self._path))

    def to_input_file(self) -> "_File":
        return self

    def create(self, overwrite: bool = False) -> "_Upload":
        return _Upload(self)

    def store(self, data: bytes) -> None:
        self._storage.write(self._path, data)
        self._written = len(data)


class _Upload(io.BytesIO):
    def __init__(self, file: _File) -> None:
        super().__init__()
        self._file = file

    def close(self) -> None:
        data = self.getvalue()
        super().close()
        self._file.store(data)

    def __del__(self) -> None:
        """One that was abandoned is not closed, and so not stored."""
