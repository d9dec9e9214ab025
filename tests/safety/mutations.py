"""Simpler forms of the protocol that lose or duplicate rows. Each function puts one in."""

from dataclasses import replace

from lakehouse.format.store import Store
from lakehouse.read.settle import settle
from lakehouse.services import cleaning, compaction, pending
from lakehouse.services.carrying import Carrier
from lakehouse.write import altering, committing, edit, savepoints
from timeline import archive, log
from timeline.storage import Storage


def _wrap(patch, owner, name, wrapper):
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _carry_writes_over(patch, *unseen):
    """A write that lost a race sees each of these fields as they were."""

    def carried_over(original, write, snapshot):
        old = {name: getattr(write._basis or snapshot, name) for name in unseen}
        return original(write, replace(snapshot, **old))

    _wrap(patch, committing.Write, "_carried_over", carried_over)


def loser_combines_its_masks_with_the_winners(patch):
    first_drafts = {}

    def draft(original, write, transaction, snapshot, eager, resources):
        result = original(write, transaction, snapshot, eager, resources)
        first = first_drafts.setdefault(write, result)
        if first.pending or snapshot.pending or not result.pending:
            return result
        return result.with_masks(first.recent_masks, result.files.all()).marked_settled()

    _wrap(patch, edit.Edit, "draft", draft)


def settling_keeps_masks_that_a_rewrite_outdated(patch):
    patch.setattr(pending, "_only_grew", lambda basis, snapshot: True)


def write_ignores_an_alter(patch):
    _carry_writes_over(patch, "definition")


def write_ignores_a_restore(patch):
    _carry_writes_over(patch, "restores", "rows_version")


def write_ignores_changes_to_its_keys(patch):
    def invalidates(original, write, basis, newer):
        return original(replace(write, read_keys=()), basis, newer)

    _wrap(patch, committing, "invalidates", invalidates)


def write_ignores_new_matches_of_its_predicate(patch):
    def invalidates(original, write, basis, newer):
        return original(replace(write, read_where=None), basis, newer)

    _wrap(patch, committing, "invalidates", invalidates)


def write_ignores_pending_commits(patch):
    def invalidates(original, write, basis, newer):
        recent = [file.path for file in newer.pending if file.path not in basis.files]
        return original(write, basis, replace(newer, files=newer.files.change(removed=recent)))

    _wrap(patch, committing, "invalidates", invalidates)


def compaction_carries_no_masks_over(patch):
    patch.setattr(Carrier, "_carry", lambda *_: None)


def compaction_carries_no_patches_over(patch):
    patch.setattr(Carrier, "_carry_patches", lambda *_: None)


def write_ignores_patches(patch):
    def invalidates(original, write, basis, newer):
        return original(write, basis, replace(newer, patch_objects=basis.patch_objects))

    _wrap(patch, committing, "invalidates", invalidates)


def compaction_ignores_a_restore(patch):
    def onto(original, carrier, snapshot):
        draft = original(carrier, replace(snapshot, restores=carrier._basis.restores))
        return draft and replace(draft, restores=snapshot.restores)

    _wrap(patch, Carrier, "onto", onto)


def compaction_ignores_another_rewrite(patch):
    def carry(original, carrier, snapshot, result):
        moved = {path: rows for path, rows in result.moved.items() if path in snapshot.files}
        original(carrier, snapshot, replace(result, moved=moved))

    _wrap(patch, Carrier, "_carry", carry)
    patch.setattr(Carrier, "_unopposed", lambda carrier, _: carrier._results)


def compaction_orders_after_pending_logs(patch):
    def onto(original, carrier, snapshot):
        if draft := original(carrier, snapshot):
            outputs = draft.files.without(snapshot.files)
            files = draft.files.change(removed=[file.path for file in outputs])
            return replace(draft, files=files).with_runs([outputs]) if draft.pending else draft
        return None

    _wrap(patch, Carrier, "onto", onto)


def predicate_erases_without_settling(patch):
    def where(original, snapshot, predicate):
        settled = snapshot.files.change(removed=[file.path for file in snapshot.pending])
        erasure = original(replace(snapshot, files=settled).marked_settled(), predicate)
        erasure.scan.snapshot = snapshot
        return erasure

    original = edit.Erasure.where
    patch.setattr(edit.Erasure, "where", staticmethod(lambda *args: where(original, *args)))


def drop_range_does_not_settle(patch):
    patch.setattr("lakehouse.write.repartitioning.settle", lambda snapshot: snapshot)


def drop_range_spares_shared_logs(patch):
    def without_range(original, snapshot, *bounds):
        return replace(original(snapshot, *bounds), recent_masks=settle(snapshot).recent_masks)

    _wrap(patch, altering, "without_range", without_range)


def tombstones_expire_without_settling(patch):
    def without_tombstones(original, settled, age):
        return original(unsettled[settled], age)

    def remember(original, snapshot):
        unsettled[result := original(snapshot)] = snapshot
        return result

    unsettled = {}
    _wrap(patch, compaction, "settle", remember)
    _wrap(patch, compaction, "_without_tombstones", without_tombstones)


def pending_logs_merge_past_a_neighbour(patch):
    def due(original, snapshot, fanout):
        files = original(snapshot, fanout)
        return [file for file in files if file.sequence != files[-1].sequence - 1]

    _wrap(patch, pending, "_due", due)


def merged_key_forgets_that_it_was_direct(patch):
    def merge(original, snapshot, inputs):
        last = inputs[-1].sequence
        inputs = [replace(file, direct=file.direct and file.sequence == last) for file in inputs]
        return original(snapshot, inputs)

    _wrap(patch, pending, "_merge", merge)


def clean_deletes_before_it_commits(patch):
    def garbage(original, sweep, snapshot):
        snapshot, files = original(sweep, snapshot)
        sweep._store.storage.delete(files)
        return snapshot, files

    _wrap(patch, cleaning.Sweep, "garbage", garbage)


def clean_gives_uncommitted_files_no_grace(patch):
    patch.setattr(cleaning, "written_at", lambda _, path: None if "_timeline" in path else -1)


def stalled_write_is_not_staged_again(patch):
    _carry_writes_over(patch, "strays_before")


def restore_does_not_recheck_its_target(patch):
    def commit(original, store, action, operation, change):
        first = change(store.latest())

        def unchecked(snapshot):
            cutoffs = ("version", "oldest_version", "strays_before", "savepoints")
            return replace(first, **{name: getattr(snapshot, name) for name in cutoffs})

        return original(store, action, operation, unchecked if action == "restore" else change)

    _wrap(patch, savepoints, "_commit", commit)


def savepoint_does_not_recheck_its_target(patch):
    def commit(original, store, action, operation, change):
        change(first := store.latest())

        def unchecked(snapshot):
            draft = change(replace(snapshot, oldest_version=first.oldest_version))
            return replace(draft, oldest_version=snapshot.oldest_version)

        return original(store, action, operation, unchecked if action == "savepoint" else change)

    _wrap(patch, savepoints, "_commit", commit)


def commit_files_go_at_once(patch):
    patch.setattr(archive, "_COMMIT_FILE_LIFETIME", 0)


def stalled_writer_does_not_look_again(patch):
    patch.setattr(Store, "is_current", lambda *_: True)


def idle_handle_does_not_open_afresh(patch):
    def newest(original, timeline, known=None):
        return known if known and known.state else original(timeline, known)

    _wrap(patch, log.Timeline, "newest", newest)


def lost_reply_counts_as_a_lost_race(patch):
    patch.setattr(log, "_same_commit", lambda *_: False)


def create_overwrites(patch):
    patch.setattr(Storage, "_create", Storage._replace)
