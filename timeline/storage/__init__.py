"""All file access, behind one class for each kind of storage."""

import os
from collections.abc import Mapping
from typing import Any

import fsspec

from timeline.errors import StorageFailure
from timeline.storage.base import NativeAccess, Storage
from timeline.storage.local import LocalStorage
from timeline.storage.s3 import S3Storage
from timeline.storage.secrets import redact

__all__ = ["NativeAccess", "Storage", "connect", "redact"]


def connect(
    location: str | os.PathLike[str],
    options: Mapping[str, Any] | None = None,
    single_writer: bool = False,
) -> Storage:
    """The folder at a path or fsspec URL. Nothing is read or created yet."""
    uri, options = os.fspath(location), dict(options or {})
    protocol, separator, rest = uri.partition("://")
    try:
        if not uri:
            raise ValueError("the location is empty")
        if not separator or protocol in ("file", "local"):
            path = os.path.abspath(os.path.expanduser(rest if separator else uri))
            return LocalStorage(fsspec.filesystem("file"), path, path, options, single_writer)
        if protocol in ("s3", "s3a"):
            _require_s3fs_names(options)
            # With its listing cache, s3fs hides the files of other writers.
            fs = fsspec.filesystem("s3", **{**options, "use_listings_cache": False})
            return S3Storage(fs, rest, uri, options, single_writer)
        if "::" in rest and "::" not in protocol:
            raise ValueError("fsspec reads '::' in a path as a chain of filesystems")
        fs, root = fsspec.core.url_to_fs(uri, **options)
        return Storage(fs, root, uri, options, single_writer)
    except Exception as error:
        raise StorageFailure(redact(f"cannot use this location: {error}", uri, options)) from None


def _require_s3fs_names(options: Mapping[str, Any]) -> None:
    """s3fs takes the names that Polars and boto3 use, and fails later with a `TypeError`."""
    for name in options:
        if name.lower().startswith(("aws_", "region", "access_key", "secret_")):
            raise ValueError(
                f"{name!r} is not an option of s3fs. Use key, secret, token, profile, "
                "endpoint_url or client_kwargs={'region_name': ...}"
            )
