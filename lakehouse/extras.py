"""Imports of optional packages."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakehouse.errors import LakehouseError


class MissingExtraError(LakehouseError, ImportError):
    """A feature needs a package that is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this feature needs the package {error.name!r}: "
            f"pip install 'lakehouse-tables[{extra}]'"
        ) from None
