"""Input past these limits is refused."""

MAX_COLUMNS = 10_000
MAX_NAME_LENGTH = 1_024
MAX_NESTING = 32
MAX_KEY_COLUMNS = 32
MAX_KEY_BYTES = 16_384  # Of one string or binary key value.
MAX_PARTITION_LEVELS = 6
MAX_BUCKETS = 65_536
MAX_RANGES = 10_000
MAX_TABLETS_PER_WRITE = 100_000
MAX_NOTE_LENGTH = 1_000_000  # Of a batch id's note or a property: each commit repeats it.
