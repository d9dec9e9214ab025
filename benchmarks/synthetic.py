"""Metadata that would take hours to grow by real writes. The rows that get read are real."""

import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import deltalake
import orjson
from deltalake.transaction import AddAction

from lakehouse.format.store import Store
from lakehouse.format.transaction import Proposal, Transaction
from timeline import connect

FILES_PER_PARTITION = 10
ROWS_PER_FILE = 1000
_DELTA_CHECKPOINT_INTERVAL = 100  # Its default.


def _absent_files(files: int) -> list[tuple[int, int, int]]:
    """The partition, first id and last id of each. Partition 0 and its ids are the real ones."""
    numbers = range(FILES_PER_PARTITION, files)
    return [
        (each // FILES_PER_PARTITION, each * ROWS_PER_FILE, (each + 1) * ROWS_PER_FILE - 1)
        for each in numbers
    ]


def add_files(path: Path, files: int) -> None:
    """To a table of the columns id and part, partitioned by part."""
    store = Store.open(connect(path, None, False))
    snapshot = store.latest()
    real, schema = snapshot.files.all()[0], snapshot.definition.schema
    ids, parts = str(schema["id"].id), str(schema["part"].id)
    absent = (
        replace(
            real,
            path=f"part={part}/{uuid.uuid4().hex}.parquet",
            tablet=f"part={part}",
            first_key=(str(first),),
            last_key=(str(last),),
            stats=real.stats | {ids: [str(first), str(last), 0], parts: [str(part), str(part), 0]},
        )
        for part, first, last in _absent_files(files)
    )
    draft = replace(snapshot, files=snapshot.files.change(absent))
    with Transaction(store) as transaction:
        transaction.run(lambda _: Proposal(draft, "commit", "upsert", checkpoint=True))


def add_delta_files(path: Path, files: int) -> None:
    def action(part: int, first: int, last: int) -> AddAction:
        bounds = {"minValues": {"id": first}, "maxValues": {"id": last}, "nullCount": {"id": 0}}
        stats = orjson.dumps({"numRecords": ROWS_PER_FILE, **bounds}).decode()
        name = f"part={part}/{uuid.uuid4().hex}.parquet"
        return AddAction(name, 10_000, {"part": str(part)}, 0, True, stats)

    table = deltalake.DeltaTable(path)
    actions = [action(*each) for each in _absent_files(files)]
    table.create_write_transaction(actions, "append", table.schema(), partition_by=["part"])
    deltalake.DeltaTable(path).create_checkpoint()


def add_commits(path: Path, last_version: int) -> None:
    """Copies of the newest commit, which holds the table's whole state as each commit does."""
    store = Store.open(connect(path, None, False))
    newest, _ = store.head()
    for version in range(newest.version + 1, last_version + 1):
        copy = replace(newest, version=version, time=newest.time + version, id=uuid.uuid4().hex)
        file = path / store.timeline.paths.commit(version)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(copy.encode())


def add_delta_commits(path: Path, last_version: int) -> None:
    """Commits that change nothing, and checkpoints as often as deltalake writes them."""
    table, log = deltalake.DeltaTable(path), path / "_delta_log"
    table.create_checkpoint()
    (checkpoint,) = log.glob("*.checkpoint.parquet")
    pointer = orjson.loads((log / "_last_checkpoint").read_bytes())
    began = next(table.history(1))["timestamp"]
    for version in range(table.version() + 1, last_version + 1):
        info = {"commitInfo": {"timestamp": began + version, "operation": "MERGE"}}
        (log / f"{version:020}.json").write_bytes(orjson.dumps(info))
        if (version + 1) % _DELTA_CHECKPOINT_INTERVAL == 0:
            shutil.copy(checkpoint, log / f"{version:020}.checkpoint.parquet")
            pointer["version"] = version
    (log / "_last_checkpoint").write_bytes(orjson.dumps(pointer))
