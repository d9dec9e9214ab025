"""The errors that callers see. Every message names the table and what is at fault."""


class LakehouseError(Exception):
    """The root of every error that this package raises."""

    names_table = False


class NotFoundError(LakehouseError):
    """A table, version or savepoint does not exist, or no longer does."""


class AlreadyExistsError(LakehouseError):
    """A table or savepoint of that name exists."""


class DataError(LakehouseError):
    """The rows given cannot be stored. Nothing was written."""


class DefinitionError(LakehouseError):
    """A schema, partitioning, option or statement is invalid."""


class ConflictError(LakehouseError):
    """Other writers kept winning until the retries ran out. Nothing was written."""


class StorageError(LakehouseError):
    """The storage failed, refused the call, or cannot commit safely."""


class CorruptionError(LakehouseError):
    """A file of the table is damaged or missing, or its format is newer than this release."""
