"""Racing actors give the result of a serial order, and would not with a simpler protocol."""

import os
import re

import pytest

from tests.safety import mutations
from tests.safety.simulation import CASTS, seeds_of, simulate

SEEDS = int(os.environ.get("LAKEHOUSE_SEEDS", 360))

# The seed from which each fault is sought, among seeds of the same cast. It is one that caught it,
# but a change to the product's storage calls changes what a seed does, so the search goes on.
SOUGHT_FROM = {
    mutations.loser_combines_its_masks_with_the_winners: 0,
    mutations.settling_keeps_masks_that_a_rewrite_outdated: 1029,
    mutations.write_ignores_an_alter: 31,
    mutations.write_ignores_a_restore: 139,
    mutations.write_ignores_changes_to_its_keys: 45,
    mutations.write_ignores_new_matches_of_its_predicate: 11,
    mutations.write_ignores_pending_commits: 45,
    mutations.compaction_carries_no_masks_over: 192,
    mutations.compaction_carries_no_patches_over: 8,
    mutations.write_ignores_patches: 8,
    mutations.compaction_ignores_a_restore: 139,
    mutations.compaction_ignores_another_rewrite: 984,
    mutations.compaction_orders_after_pending_logs: 138,
    mutations.predicate_erases_without_settling: 2,
    mutations.drop_range_does_not_settle: 704,
    mutations.drop_range_spares_shared_logs: 209,
    mutations.tombstones_expire_without_settling: 300,
    mutations.pending_logs_merge_past_a_neighbour: 1,
    mutations.merged_key_forgets_that_it_was_direct: 1,
    mutations.clean_deletes_before_it_commits: 6,
    mutations.clean_gives_uncommitted_files_no_grace: 448,
    mutations.stalled_write_is_not_staged_again: 349,
    mutations.restore_does_not_recheck_its_target: 6,
    mutations.savepoint_does_not_recheck_its_target: 87,
    mutations.commit_files_go_at_once: 268,
    mutations.stalled_writer_does_not_look_again: 925,
    mutations.idle_handle_does_not_open_afresh: 7,
    mutations.lost_reply_counts_as_a_lost_race: 81,
    mutations.create_overwrites: 0,
}
SOUGHT_IN = 1000


@pytest.mark.parametrize("cast", CASTS)
def test_racing_actors_give_the_result_of_a_serial_order(cast):
    for seed in seeds_of(cast, SEEDS):
        simulate(seed)


def test_a_seed_fixes_the_interleaving():
    def commits(seed):
        return re.findall(r"\w+ commits .*", "\n".join(simulate(seed)))

    for seed in range(len(CASTS)):
        assert commits(seed) == commits(seed)


@pytest.mark.parametrize("mutate", SOUGHT_FROM, ids=lambda mutate: mutate.__name__)
def test_the_simulation_catches_a_fault(mutate):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(AssertionError) as caught:
        mutate(patch)
        for step in range(SOUGHT_IN):
            simulate(seed := SOUGHT_FROM[mutate] + step * len(CASTS))
    # A mutation that no longer fits the code would fail as a bug, and prove nothing.
    assert not re.search("TypeError|AttributeError|KeyError", str(caught.value))
    simulate(seed)


def test_a_restore_whose_target_is_cleaned_under_it_reports_no_damage():
    trace = simulate(8358)
    assert any("restore ends: NotFoundError" in line for line in trace)
