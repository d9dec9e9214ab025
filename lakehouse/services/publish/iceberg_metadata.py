"""One Iceberg metadata file. It holds a single snapshot, so it can expire as a whole."""

import secrets
import uuid
from typing import Any

import orjson
from pyiceberg.manifest import read_manifest_list, write_manifest_list
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from lakehouse.services.publish.iceberg import INDEX, METADATA, ROOT, Index
from lakehouse.services.publish.iceberg_manifests import Manifests
from lakehouse.services.publish.iceberg_schema import iceberg_schema
from lakehouse.services.publish.log import READ_ONLY
from lakehouse.services.publish.view import View
from timeline import clock

# Iceberg has no read-only flag. Without gc, engines refuse to expire or purge our files.
_PROPERTIES = {"comment": READ_ONLY, "gc.enabled": "false"}
_NO_PARTITION_FIELD = 999


def write_metadata(
    view: View, number: int, before: Any, index: Index, stamp: dict[str, str]
) -> bytes:
    """Stores the snapshot's files, and returns the metadata file that follows `before`."""
    ours, storage = view.snapshot.definition.schema, view.snapshot.objects.storage
    previous = TableMetadataV2.model_validate(before) if before else None
    parent = previous.current_snapshot() if previous else None
    location = f"{storage.uri}/{ROOT}"
    schema = iceberg_schema(ours, previous.current_schema_id if previous else 0)
    if previous and (previous.schema() != schema or previous.location != location):
        # Every entry is written anew: bounds follow the types, and paths are absolute.
        schema, index = iceberg_schema(ours, schema.schema_id + 1), {}

    snapshot_id = secrets.randbits(63)
    writer = Manifests(view, schema, number, snapshot_id)
    old = read_manifest_list(writer.io.new_input(parent.manifest_list)) if parent and index else ()
    manifests = writer.write(list(old), index)
    index_path = writer.new_path(METADATA, "index.json")
    storage.write(index_path, orjson.dumps(writer.index))
    output = writer.io.new_output(writer.io.uri(writer.new_path(METADATA, "list.avro")))
    parent_id = parent.snapshot_id if parent else None
    with write_manifest_list(2, output, snapshot_id, parent_id, number, "null") as manifest_list:
        if manifests:
            manifest_list.add_manifests(manifests)

    now = max(clock.now() // 1000, previous.last_updated_ms + 1 if previous else 0)
    summary = {**stamp, INDEX: index_path, **_totals(view)}
    logged = {"snapshot-id": snapshot_id, "timestamp-ms": now}
    snapshot = {
        **logged,
        "parent-snapshot-id": parent_id,
        "sequence-number": number,
        "manifest-list": output.location,
        "summary": {"operation": "overwrite", **summary},
        "schema-id": schema.schema_id,
    }
    body = {
        "location": location,
        "table-uuid": uuid.UUID(view.snapshot.objects.table_id),
        "last-updated-ms": now,
        "last-sequence-number": number,
        "last-column-id": max(schema.highest_field_id, previous.last_column_id if previous else 0),
        "schemas": [schema],
        "current-schema-id": schema.schema_id,
        "partition-specs": [UNPARTITIONED_PARTITION_SPEC],
        "last-partition-id": _NO_PARTITION_FIELD,
        "sort-orders": [UNSORTED_SORT_ORDER],
        "properties": _PROPERTIES,
        "current-snapshot-id": snapshot_id,
        "snapshots": [snapshot],
        "snapshot-log": [logged],
    }
    return TableMetadataV2.model_validate(body).model_dump_json().encode()


def _totals(view: View) -> dict[str, str]:
    totals = {
        "total-data-files": len(view.files),
        "total-records": sum(file.rows for file in view.files.values()),
        "total-delete-files": len(view.masks),
        "total-position-deletes": sum(len(mask.positions) for mask in view.masks.values()),
        "total-equality-deletes": 0,
    }
    return {name: str(total) for name, total in totals.items()}
