"""A reader written from docs/format.md, with PyArrow and the standard library alone."""

import base64
import json
import struct
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def unseal(path):
    data = path.read_bytes()
    sealed = json.loads(data)
    assert zlib.crc32(data[27:-1]) == int(sealed["crc32"], 16)
    assert sealed["body"]["reader_version"] <= 1
    return sealed["body"]


def state_of(root, version):
    timeline = root / "_timeline" / unseal(root / "_timeline/table.json")["table_id"]
    if version is None:
        return unseal(min(timeline.glob("commits/*/[!.]*")))["state"]
    shard, rest = divmod(999_999_999_999 - version, 1000)
    commit = timeline / f"commits/{shard:09}/{rest:03}-v{version}.json"
    state = unseal(commit)["state"] if commit.exists() else None
    return state or unseal(timeline / f"kept/v{version}.json")["state"]


def arrow_rows(root, reference):
    return pa.ipc.open_file((root / reference["path"]).read_bytes()).read_all().to_pylist()


def roaring(data):
    cookie, count = struct.unpack_from("<II", data)
    has_runs, run_flags, at = cookie & 0xFFFF == 12347, 0, 8
    if has_runs:
        count = (cookie >> 16) + 1
        at = 4 + (count + 7) // 8
        run_flags = int.from_bytes(data[4:at], "little")
    headers = list(struct.iter_unpack("<HH", data[at : at + 4 * count]))
    at += 4 * count * (1 if has_runs and count < 4 else 2)
    for index, (high, last) in enumerate(headers):
        if run_flags >> index & 1:
            size = 2 + 4 * struct.unpack_from("<H", data, at)[0]
            runs = struct.iter_unpack("<HH", data[at + 2 : at + size])
            lows = [low for start, more in runs for low in range(start, start + more + 1)]
        elif last < 4096:
            size, lows = 2 * (last + 1), struct.unpack_from(f"<{last + 1}H", data, at)
        else:
            size, lows = 8192, [i for i in range(65536) if data[at + i // 8] >> i % 8 & 1]
        yield from (high << 16 | low for low in lows)
        at += size


def from_text(text, kind):
    name = kind if isinstance(kind, str) else kind["type"]
    if text is None or name in ("string", "categorical", "enum"):
        return text
    if name in ("list", "array", "struct", "map", "extension"):
        return pa.ipc.open_stream(base64.b64decode(text)).read_all().column(0)[0].as_py()
    if name in ("datetime", "duration"):
        unit = (
            pa.timestamp(kind["unit"], kind["zone"])
            if "zone" in kind
            else pa.duration(kind["unit"])
        )
        return pa.scalar(int(text), unit).as_py()
    if name in ("date", "time"):
        return pa.scalar(int(text), pa.date32() if name == "date" else pa.time64("ns")).as_py()
    if name == "decimal":
        return pa.scalar(text).cast(pa.decimal128(kind["precision"], kind["scale"])).as_py()
    parsers = {"b": bytes.fromhex if name == "binary" else "true".__eq__, "f": float}
    return parsers.get(name[0], int)(text)


def entries(root, file, columns, dead, patched):
    for position, stored in enumerate(pq.ParquetFile(root / file["path"]).read().to_pylist()):
        if (file["path"], position) not in dead:
            row = {}
            for column in columns:
                _, name, kind = column["history"][-1]
                then = [old for layout, old, _ in column["history"] if layout <= file["layout"]]
                row[name] = stored.get(then[-1]) if then else from_text(column.get("initial"), kind)
                row[name] = patched.get((column["id"], file["path"], position), row[name])
            yield row


def read(root, version=None):
    root = Path(root)
    state = state_of(root, version)
    definition, listed = state["definition"], state["files"]
    files = arrow_rows(root, listed["checkpoint"]) if listed["checkpoint"] else []
    files = [file for file in files if file["path"] not in listed["removed"]] + listed["added"]
    masks = [mask for reference in state["masks"] for mask in arrow_rows(root, reference)]
    recent = state["recent_masks"].items()
    masks += [{"path": path, "positions": base64.b64decode(text)} for path, text in recent]
    dead = {(mask["path"], at) for mask in masks for at in roaring(mask["positions"])}
    patched = {
        (patch["column"], cell["path"], cell["position"]): cell["value"]
        for patch in state["patches"]
        for cell in pq.ParquetFile(root / patch["path"]).read().to_pylist()
    }
    ordering = [name for name in definition["precombine"] if name not in definition["key"]]
    table = {}
    for file in sorted(files, key=lambda file: file["sequence"]):
        for row in entries(root, file, definition["schema"]["columns"], dead, patched):
            key = tuple(row[name] for name in definition["key"])
            rank = [(row[name] is not None, row[name]) for name in ordering]
            if key not in table or file["direct"] or rank >= table[key][0]:
                table[key] = (rank, None if file["kind"] == "deletes" else row)
    return [row for _, (_, row) in sorted(table.items(), key=lambda item: item[0]) if row]
