"""Changes to a table's definition. None rewrites data."""

from collections.abc import Callable
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

from lakehouse.boundary import guarded
from lakehouse.errors import DefinitionError
from lakehouse.format import ranges
from lakehouse.format.definition import Definition, Property
from lakehouse.format.partitioning import Level, renamed
from lakehouse.format.schema import Schema
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Proposal, Transaction
from lakehouse.write.batch_ids import BatchId, Producer
from lakehouse.write.committing import WriteResult
from lakehouse.write.repartitioning import without_range

Step = Callable[[Definition], Definition]


class Alteration:
    """Collects changes, which apply in order in one commit when the `with` block ends."""

    def __init__(self, store: Store, batch_id: BatchId | None) -> None:
        self._store = store
        self._producer = Producer.of(batch_id)
        latest = store.latest()
        # A replayed change no longer fits the table, and will be skipped.
        replayed = self._producer and self._producer.name in latest.batches
        self._preview = None if replayed else latest.definition
        self._steps: list[tuple[Step, tuple[Any, Any] | None]] = []
        self.result: WriteResult | None = None

    def add_column(
        self, name: str, dtype: Any, default: Any = None, not_null: bool = False
    ) -> None:
        """Existing rows read `default`."""

        def add(schema: Schema) -> Schema:
            schema = schema.add({name: dtype})
            column = schema[name].with_default(default)
            if not_null and column.default is None:
                raise DefinitionError(f"the new not-null column {name!r} needs a default")
            return schema.put(replace(column, initial=column.default, not_null=not_null))

        self._add(lambda definition: replace(definition, schema=add(definition.schema)))

    def drop_column(self, name: str) -> None:
        def drop(definition: Definition) -> Definition:
            roles = {
                "key": definition.key,
                "precombine": definition.precombine,
                "partition": definition.partitioning.columns,
            }
            for role in (role for role, names in roles.items() if name in names):
                raise DefinitionError(f"the {role} column {name!r} cannot be dropped")
            return replace(definition, schema=definition.schema.drop(name))

        self._add(drop)

    def rename_column(self, name: str, new_name: str) -> None:
        self._add(
            lambda definition: replace(
                definition,
                schema=definition.schema.rename(name, new_name),
                key=renamed(definition.key, name, new_name),
                precombine=renamed(definition.precombine, name, new_name),
                partitioning=definition.partitioning.rename(name, new_name),
            )
        )

    def widen_column(self, name: str, dtype: Any) -> None:
        """To a type that holds every value of the present one."""

        def widen(definition: Definition) -> Definition:
            schema = definition.schema.widen(name, dtype)
            old, new = definition.schema[name].dtype, schema[name].dtype
            same_text = (old.is_integer(), getattr(old, "scale", 0)) == (
                new.is_integer(),
                getattr(new, "scale", 0),
            )
            if not same_text and name in (*definition.key, *definition.partitioning.columns):
                raise DefinitionError(
                    f"column {name!r} is a key or partition column: it can gain digits, "
                    f"but not turn from {old} to {new}"
                )
            return replace(definition, schema=schema)

        self._add(widen)

    def set_default(self, name: str, value: Any) -> None:
        """For rows written from now on. None removes the default."""

        def change(definition: Definition) -> Definition:
            if name in definition.key:
                raise DefinitionError(f"the key column {name!r} cannot have a default")
            column = definition.schema[name].with_default(value)
            return replace(definition, schema=definition.schema.put(column))

        self._add(change)

    def set_property(self, name: str, value: Property | None) -> None:
        self._add(lambda definition: definition.with_property(name, value))

    def add_range(self, lower: Any, upper: Any) -> None:
        def add(definition: Definition) -> Definition:
            if (level := definition.partitioning.bounded) is None:
                raise DefinitionError("the table has no Range with bounds or splits to add to")
            types = level.types(definition.schema)
            bounds = [*level.bounds, *ranges.encode_bounds([(lower, upper)], types)]
            return _with_bounds(definition, level, ranges.sorted_bounds(bounds, types))

        self._add(add)

    def drop_range(self, lower: Any, upper: Any) -> None:
        """Deletes the range's rows. The bounds must be exactly those of a range."""

        def drop(definition: Definition) -> Definition:
            level, place = definition.partitioning.find_range(lower, upper, definition.schema)
            if level.every is not None:
                return definition
            index = place.item()
            return _with_bounds(definition, level, level.bounds[:index] + level.bounds[index + 1 :])

        self._add(drop, (lower, upper))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if kind is None:
            with guarded(self._store.storage), Transaction(self._store) as transaction:
                version = transaction.run(self._propose).version
            replayed = bool(self._producer) and not transaction.committed
            self.result = WriteResult(version, replayed=replayed)

    def _add(self, step: Step, dropped_range: tuple[Any, Any] | None = None) -> None:
        with guarded(self._store.storage):
            if self.result:
                raise DefinitionError("this alteration is already committed: start another")
            self._preview = self._preview and step(self._preview)
        self._steps.append((step, dropped_range))

    def _propose(self, snapshot: Snapshot) -> Proposal | None:
        producer = self._producer
        if producer.is_replay(snapshot) if producer else not self._steps:
            return None
        draft = snapshot
        for step, dropped_range in self._steps:
            if dropped_range:
                draft = without_range(draft, *dropped_range)
            draft = replace(draft, definition=step(draft.definition))
        return Proposal(producer.recorded(draft) if producer else draft, "alter", "alter")


def _with_bounds(
    definition: Definition, level: Level, bounds: tuple[ranges.Bounds, ...]
) -> Definition:
    partitioning = definition.partitioning.put(level, replace(level, bounds=bounds))
    return replace(definition, partitioning=partitioning)
