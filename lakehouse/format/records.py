"""Records of the timeline as dataclasses."""

from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def from_fields(kind: type[T], body: dict[str, Any], **decoded: Any) -> T:
    """Passes over unknown fields, which a later release may add without locking readers out."""
    known = _names(kind)  # type: ignore[arg-type]
    return kind(**{name: value for name, value in body.items() if name in known} | decoded)


@cache
def _names(kind: Any) -> frozenset[str]:
    return frozenset(each.name for each in fields(kind))
