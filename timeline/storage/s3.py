"""A prefix on S3 or a compatible store, with one request a call."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, cast

from fsspec.asyn import sync

from timeline.errors import Exists, StorageFailure
from timeline.storage.base import NativeAccess, Storage

_PART_BYTES = 16 * 2**20  # s3fs uploads in parts from twice this size.
_DELETES_PER_REQUEST = 1000
_CREDENTIAL_REFRESH_SECONDS = 60  # botocore renews at least ten minutes before expiry.


class S3Storage(Storage):
    parallel_calls = 32
    _conditional_writes: bool | None = None

    def creates_atomically(self, path: str, content: Callable[[], bytes]) -> bool:
        # Some stores accept If-None-Match and ignore it: they let us create a file twice.
        if self._conditional_writes is None:
            try:
                self.create(path, content())
                self._conditional_writes = False
            except Exists:
                self._conditional_writes = self._conditional_writes is None
        return self._conditional_writes

    def files(self, folder: str = "") -> dict[str, int]:
        with self._call("list", folder):
            return {
                self._relative(f"{self._bucket}/{item['Key']}"): item["Size"]
                for page in self._pages(self._full(folder))
                for item in page.get("Contents", ())
            }

    def first_file(self, folder: str, depth: int) -> str | None:
        if self._is_directory_bucket:  # These list in no order.
            return super().first_file(folder, depth)
        with self._call("list", folder):
            for page in self._pages(self._full(folder), MaxKeys=8):
                for item in page.get("Contents", ()):
                    # Consoles and sync tools add empty objects that stand for folders.
                    if item["Key"].rpartition("/")[2][:1] not in ("", "."):
                        return self._relative(f"{self._bucket}/{item['Key']}")
        return None

    def delete(self, paths: Iterable[str]) -> None:
        def delete_some(some: list[str]) -> None:
            objects = [{"Key": self._key(self._full(path))} for path in some]
            with self._call("delete", some[0]):
                request = {"Objects": objects, "Quiet": True}
                try:
                    reply = self.fs.call_s3("delete_objects", Bucket=self._bucket, Delete=request)
                except OSError as error:
                    # Some stores lack the call, or want the Content-MD5 that botocore dropped.
                    if _status(error) not in (400, 501):
                        raise
                    Storage.delete(self, some)
                    return
            for failure in reply.get("Errors", ()):
                raise StorageFailure(f"cannot delete {failure['Key']}: {failure['Code']}")

        paths = list(paths)
        starts = range(0, len(paths), _DELETES_PER_REQUEST)
        self.each(delete_some, (paths[i : i + _DELETES_PER_REQUEST] for i in starts))

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        """S3 has no folders."""

    def native_access(self) -> NativeAccess | None:
        return self._native_access

    @cached_property
    def _native_access(self) -> NativeAccess | None:
        fs = self.fs
        if (
            "verify" in fs.client_kwargs
            or {"proxies", "client_cert"} & fs.config_kwargs.keys()
            or "SSECustomerKey" in fs.s3_additional_kwargs
            or self._is_directory_bucket
            or not set(self.root).isdisjoint("%?#\\")
        ):
            return None  # Only s3fs can honour these.
        with self._call("connect to", ""):
            client = fs.s3.meta
            region = self._region(client)
        options = {"aws_region": region, "aws_allow_http": "true"}
        default_hosts = ("//s3.amazonaws.com", f"//s3.{client.region_name}.amazonaws.com")
        endpoint = f"https://s3.{region}.amazonaws.com"
        if not client.endpoint_url.endswith(default_hosts):
            endpoint = options["aws_endpoint_url"] = client.endpoint_url
            own_authority = endpoint.startswith("https") and fs.session.get_config_variable(
                "ca_bundle"
            )
            if own_authority or (client.config.s3 or {}).get("addressing_style") == "virtual":
                return None  # object_store would not trust this host, or not find the bucket.
        # object_store reads these itself, and would follow them where botocore does not.
        for name in ("aws_endpoint_url", "aws_endpoint_url_s3"):
            if name.upper() in os.environ:
                options[name] = endpoint
        if fs.req_kw or "RequestPayer" in fs.s3_additional_kwargs:
            options["aws_request_payer"] = "true"
        if fs.anon:
            return NativeAccess(f"s3://{self.root}/", options | {"aws_skip_signature": "true"})
        return NativeAccess(f"s3://{self.root}/", options, _Credentials(fs))

    def _region(self, client: Any) -> str:
        if client.endpoint_url.endswith(".amazonaws.com"):
            # botocore follows a redirect to the bucket's region; object_store does not.
            try:
                reply = self.fs.call_s3("head_bucket", Bucket=self._bucket)
            except PermissionError as error:
                reply = _response(error)
            headers = reply.get("ResponseMetadata", {}).get("HTTPHeaders", {})
            if region := headers.get("x-amz-bucket-region"):
                return str(region)
        return "us-east-1" if client.region_name in (None, "aws-global") else client.region_name

    @property
    def _bucket(self) -> str:
        return self.root.partition("/")[0]

    @staticmethod
    def _key(full: str) -> str:
        return full.partition("/")[2]

    @property
    def _is_directory_bucket(self) -> bool:
        return self._bucket.endswith("--x-s3")

    def _pages(self, full: str, **request: Any) -> Iterator[dict[str, Any]]:
        prefix = self._key(f"{full}/")
        while True:
            page = self.fs.call_s3("list_objects_v2", Bucket=self._bucket, Prefix=prefix, **request)
            yield page
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _means_missing(self, error: Exception) -> bool:
        code = _response(error).get("Error", {}).get("Code")
        return isinstance(error, FileNotFoundError) and code != "NoSuchBucket"

    def _read(self, full: str) -> bytes:
        return cast(bytes, self.fs.cat_file(full, max_concurrency=1))  # More would add a HEAD.

    def _probe(self, full: str) -> None:
        self.fs.call_s3("head_object", Bucket=self._bucket, Key=self._key(full), **self.fs.req_kw)

    def _write(self, full: str, data: bytes) -> None:
        self.fs.pipe_file(full, data, chunksize=_PART_BYTES)

    _replace = _write

    def _create(self, full: str, data: bytes) -> None:
        pauses = [1.0, 0.3, 0.1, 0.05, 0.02]
        while self._conditional_writes is not False:
            try:
                self.fs.pipe_file(full, data, mode="create")
                return
            except OSError as error:
                status = _status(error)
                if status == 412:
                    raise Exists(full) from None
                if status == 501:
                    self._conditional_writes = False
                elif status == 409 and pauses:
                    # Another conditional write was under way, and may yet fail.
                    time.sleep(pauses.pop())
                else:
                    raise
        super()._create(full, data)

    def _delete(self, full: str) -> None:
        self.fs.call_s3("delete_object", Bucket=self._bucket, Key=self._key(full))

    def _children(self, full: str) -> list[str]:
        names = []
        for page in self._pages(full, Delimiter="/"):
            names += [item["Prefix"][:-1] for item in page.get("CommonPrefixes", ())]
            names += [item["Key"] for item in page.get("Contents", ())]
        return [name.rpartition("/")[2] for name in names if not name.endswith("/")]


class _Credentials:
    """The credentials that s3fs signs with, in the form of a Polars credential provider."""

    def __init__(self, fs: Any) -> None:
        self._fs = fs

    def __call__(self) -> tuple[dict[str, str], int | None]:
        fs = self._fs
        names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        given = zip(names, (fs.key, fs.secret, fs.token), strict=True)
        values, expiry = [fs.client_kwargs.get(name) or value for name, value in given], None
        if not values[0]:
            fs.connect()
            found = sync(fs.loop, fs.session.get_credentials)
            frozen = sync(fs.loop, found.get_frozen_credentials)
            values = [frozen.access_key, frozen.secret_key, frozen.token]
            expiry = int(time.time()) + _CREDENTIAL_REFRESH_SECONDS
        return {name: value for name, value in zip(names, values, strict=True) if value}, expiry


def _response(error: Exception) -> dict[str, Any]:
    # s3fs maps one status to different errors on different stores; botocore's is the cause.
    return getattr(error.__cause__, "response", None) or {}


def _status(error: Exception) -> int | None:
    return cast(int | None, _response(error).get("ResponseMetadata", {}).get("HTTPStatusCode"))
