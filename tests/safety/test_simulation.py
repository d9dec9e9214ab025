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
    mutations.loser_combines_its_masks_with_the_winners: 30,
    mutations.settling_keeps_masks_that_a_rewrite_outdated: 423,
    mutations.write_ignores_an_alter: 24,
    mutations.write_ignores_a_restore: 364,
    mutations.write_ignores_changes_to_its_keys: 0,
    mutations.write_ignores_new_matches_of_its_predicate: 2,
    mutations.write_ignores_pending_commits: 100,
    mutations.compaction_carries_no_masks_over: 3,
    mutations.compaction_carries_no_patches_over: 38,
    mutations.write_ignores_patches: 48,
    mutations.compaction_ignores_a_restore: 254,
    mutations.compaction_ignores_another_rewrite: 983,
    mutations.compaction_orders_after_pending_logs: 123,
    mutations.predicate_erases_without_settling: 2,
    mutations.drop_range_does_not_settle: 22,
    mutations.drop_range_spares_shared_logs: 262,
    mutations.tombstones_expire_without_settling: 123,
    mutations.pending_logs_merge_past_a_neighbour: 41,
    mutations.merged_key_forgets_that_it_was_direct: 1,
    mutations.clean_deletes_before_it_commits: 66,
    mutations.clean_gives_uncommitted_files_no_grace: 417,
    mutations.stalled_write_is_not_staged_again: 27,
    mutations.restore_does_not_recheck_its_target: 346,
    mutations.savepoint_does_not_recheck_its_target: 166,
    mutations.commit_files_go_at_once: 67,
    mutations.stalled_writer_does_not_look_again: 627,
    mutations.idle_handle_does_not_open_afresh: 47,
    mutations.lost_reply_counts_as_a_lost_race: 10,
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
