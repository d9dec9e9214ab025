"""One commit, and the sealed JSON in which every timeline file is stored."""

import uuid
import zlib
from dataclasses import dataclass, field
from typing import Any

import orjson

from timeline import clock
from timeline.errors import Damaged, NewerFormat, Unstorable

FORMAT_VERSION = 1

_HEAD = b'{"crc32":"%08x","body":'
_BODY_START = len(_HEAD % 0)


@dataclass(frozen=True)
class Instant:
    """`state` is complete, so no reader replays commits. It is None once the version expired."""

    version: int
    time: int
    id: str
    action: str
    details: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] | None = None
    reader_version: int = FORMAT_VERSION
    writer_version: int = FORMAT_VERSION

    def followed_by(self, action: str, details: dict[str, Any], state: dict[str, Any]) -> "Instant":
        time = max(clock.now(), self.time + 1)
        return Instant(self.version + 1, time, uuid.uuid4().hex, action, details, state)

    def encode(self) -> bytes:
        return seal(self)

    @classmethod
    def from_body(cls, body: Any, path: str) -> "Instant":
        try:
            require_format(body["reader_version"], "read")
            return cls(**{name: body[name] for name in cls.__dataclass_fields__})
        except (KeyError, TypeError):
            raise Damaged(f"{path} is not a commit") from None


def require_format(needed: int, verb: str) -> None:
    if needed > FORMAT_VERSION:
        raise NewerFormat(
            f"it takes format version {needed} to {verb} this table, and this release knows "
            f"version {FORMAT_VERSION}: upgrade lakehouse-tables"
        )


def seal(value: Any) -> bytes:
    try:
        body = orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise Unstorable(f"a name, note or property cannot be stored: {error}") from None
    return _HEAD % zlib.crc32(body) + body + b"}"


def unseal(data: bytes, path: str) -> Any:
    body = data[_BODY_START:-1]
    if data[:_BODY_START] == _HEAD % zlib.crc32(body) and data.endswith(b"}"):
        try:
            return orjson.loads(body)
        except orjson.JSONDecodeError:
            pass
    raise Damaged(f"{path} is damaged: its checksum does not match")
