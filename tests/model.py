"""The rules of a table, on plain dicts, one row at a time."""

import copy
from dataclasses import dataclass, field


class Refused(Exception):
    pass


@dataclass
class Model:
    """Columns are known by ids that outlive renames. Each write works on a copy and returns it."""

    names: dict  # Column id to name. "id" is the key.
    precombine: tuple = ()
    defaults: dict = field(default_factory=dict)
    initials: dict = field(default_factory=dict)
    not_null: frozenset = frozenset()
    rows: dict = field(default_factory=dict)
    tombstones: dict = field(default_factory=dict)
    batch: int = -1

    def copy(self):
        return copy.deepcopy(self)

    def order(self, row):
        return tuple((row.get(c) is not None, row.get(c) or 0) for c in self.precombine)

    def wins(self, row):
        held = self.rows.get(row["id"]) or self.tombstones.get(row["id"])
        return held is None or self.order(row) >= self.order(held)

    def check_given(self, row):
        if any(row.get(column, 0) is None for column in self.not_null):
            raise Refused

    def complete(self, row):
        return {column: row.get(column, self.defaults.get(column)) for column in self.names}

    def put(self, row):
        whole = self.complete({**self.rows.get(row["id"], {}), **row})
        self.check_given(whole)
        self.rows[row["id"]] = whole
        self.tombstones.pop(row["id"], None)

    def upsert(self, row):
        self.check_given(row)
        if any(column not in row for column in self.precombine) or self.wins(row):
            self.put(row)

    def insert(self, row):
        self.check_given(self.complete(row))
        if row["id"] in self.rows:
            raise Refused
        self.put(row)

    def update(self, row):
        self.check_given(row)
        if row["id"] not in self.rows:
            raise Refused
        self.put(row)

    def delete(self, row):
        self.rows.pop(row["id"], None)
        self.tombstones.pop(row["id"], None)

    def ordered_delete(self, row):
        if all(row.get(column) is None for column in self.precombine):
            self.delete(row)
        elif self.wins(row):
            self.rows.pop(row["id"], None)
            self.tombstones[row["id"]] = row

    def winners(self, rows):
        """New rows, with duplicates resolved among themselves."""
        alone = Model(self.names, self.precombine, self.defaults, not_null=self.not_null)
        for row in rows:
            alone.upsert(self.complete(row))
        return list(alone.rows.values())

    def named(self, row):
        return {self.names.get(column, column): value for column, value in row.items()}

    def table(self):
        return [self.named(self.complete(row)) for _, row in sorted(self.rows.items())]

    def changes_since(self, old):
        found = []
        for key in sorted({*old.rows, *self.rows}):
            before, after = old.rows.get(key), self.rows.get(key)
            before = before and {c: before.get(c, self.initials.get(c)) for c in self.names}
            if before != after:
                kinds = ("update_preimage", "update_postimage")
                kinds = kinds if before and after else ("delete", "insert")
                pairs = zip((before, after), kinds, strict=True)
                found += [{**self.named(row), "_change_type": kind} for row, kind in pairs if row]
        return sorted(found, key=lambda row: (row["id"], row["_change_type"]))
