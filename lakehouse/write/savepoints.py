"""Names for versions, and going back to one. Each attempt checks its target anew."""

from collections.abc import Callable
from dataclasses import replace

from lakehouse.errors import AlreadyExistsError, DefinitionError
from lakehouse.format.limits import MAX_NAME_LENGTH
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import AsOf, Store
from lakehouse.format.transaction import Proposal, Transaction
from lakehouse.write.committing import WriteResult


def savepoint(store: Store, name: str, as_of: AsOf | None) -> int:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise DefinitionError(f"a savepoint's name has from 1 to {MAX_NAME_LENGTH} characters")

    def add(snapshot: Snapshot) -> Snapshot:
        if name in snapshot.savepoints:
            raise AlreadyExistsError(f"the savepoint {name!r} already exists")
        version = snapshot.version if as_of is None else store.version_at(as_of, snapshot)
        return replace(snapshot, savepoints={**snapshot.savepoints, name: version})

    return _commit(store, "savepoint", "savepoint", add).savepoints[name]


def delete_savepoint(store: Store, name: str) -> None:
    def remove(snapshot: Snapshot) -> Snapshot:
        store.version_at(str(name), snapshot)
        return replace(
            snapshot, savepoints={k: v for k, v in snapshot.savepoints.items() if k != name}
        )

    _commit(store, "savepoint", "delete_savepoint", remove)


def restore(store: Store, to: AsOf) -> WriteResult:
    def go_back(snapshot: Snapshot) -> Snapshot:
        past = store.at(store.version_at(to, snapshot), snapshot)
        now = snapshot.definition
        schema = replace(past.definition.schema, next_id=now.schema.next_id)
        draft = replace(
            snapshot,
            definition=replace(past.definition, schema=schema, properties=now.properties),
            files=past.files,
            mask_objects=past.mask_objects,
            recent_masks=past.recent_masks,
            patch_objects=past.patch_objects,
            settled_through=past.settled_through,
            batches=past.batches,
            restores=snapshot.restores + 1,
        )
        return draft if past.pending else draft.marked_settled()

    return WriteResult(_commit(store, "restore", "restore", go_back).version)


def _commit(
    store: Store, action: str, operation: str, change: Callable[[Snapshot], Snapshot]
) -> Snapshot:
    with Transaction(store) as transaction:
        return transaction.run(lambda snapshot: Proposal(change(snapshot), action, operation))
