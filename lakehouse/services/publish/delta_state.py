"""What a Delta log holds at one version, and that as a checkpoint."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

Action = dict[str, Any]

_TEXTS, _PAIRS = pa.list_(pa.string()), pa.map_(pa.string(), pa.string())
_MAPS = {"options", "configuration", "partitionValues", "tags"}
_VECTOR = {
    **dict.fromkeys(("storageType", "pathOrInlineDv"), pa.string()),
    **dict.fromkeys(("offset", "sizeInBytes"), pa.int32()),
    "cardinality": pa.int64(),
}
_FILE = {"path": pa.string(), "dataChange": pa.bool_(), "deletionVector": pa.struct(_VECTOR)}
_ACTIONS = {
    "protocol": {
        **dict.fromkeys(("minReaderVersion", "minWriterVersion"), pa.int32()),
        **dict.fromkeys(("readerFeatures", "writerFeatures"), _TEXTS),
    },
    "metaData": {
        **dict.fromkeys(("id", "description", "schemaString"), pa.string()),
        "format": pa.struct({"provider": pa.string(), "options": _PAIRS}),
        "partitionColumns": _TEXTS,
        "configuration": _PAIRS,
    },
    "add": {
        **_FILE,
        **dict.fromkeys(("size", "modificationTime"), pa.int64()),
        **dict.fromkeys(("partitionValues", "tags"), _PAIRS),
        "stats": pa.string(),
    },
    "remove": {**_FILE, "deletionTimestamp": pa.int64()},
    "txn": {"appId": pa.string(), "version": pa.int64()},
}


@dataclass
class State:
    protocol: Action | None = None
    metadata: Action | None = None
    adds: dict[str, Action] = field(default_factory=dict)  # By path, as the log spells it.

    def apply(self, actions: Iterable[Action]) -> None:
        """Our commits remove a file before they add it again with another vector."""
        for action in actions:
            self.protocol = action.get("protocol") or self.protocol
            self.metadata = action.get("metaData") or self.metadata
            if removed := action.get("remove"):
                del self.adds[removed["path"]]
            if added := action.get("add"):
                self.adds[added["path"]] = added


def encode_checkpoint(state: State) -> bytes:
    """With no tombstones: they serve VACUUM, and `clean` alone deletes our files."""
    import pyarrow.parquet as pq  # Slow to import, and every `clean` imports this module.

    adds = ({"add": {**add, "dataChange": False}} for add in state.adds.values())
    actions = [{"protocol": state.protocol}, {"metaData": state.metadata}, *adds]
    schema = pa.schema({name: pa.struct(fields) for name, fields in _ACTIONS.items()})
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(actions, schema), buffer)
    return buffer.getvalue()


def decode_checkpoint(data: bytes) -> list[Action]:
    import pyarrow.parquet as pq

    rows = pq.ParquetFile(pa.BufferReader(data)).read().to_pylist()
    return [_with_dicts(row) for row in rows]


def _with_dicts(fields: Action) -> Action:
    """Arrow gives a map as a list of pairs."""
    for name, value in fields.items():
        if isinstance(value, dict):
            _with_dicts(value)
        elif name in _MAPS and value is not None:
            fields[name] = dict(value)
    return fields
