"""What can go wrong below a table."""


class TimelineError(Exception):
    """The root of this package's errors."""


class Missing(TimelineError):
    """There is no such file."""


class Exists(TimelineError):
    """The name is taken."""


class Damaged(TimelineError):
    """A file is not as it was written."""


class NewerFormat(Damaged):
    """A file needs a format version that this release does not know."""


class Unstorable(TimelineError):
    """A value has no JSON form."""


class StorageFailure(TimelineError):
    """A storage call failed. If it was a write, it may still have landed."""
