// Sorts an indexed matmul's slots by expert, so that each expert's weights are read once a tile.
// A group for each expert: its threads count their own stretch of the slots, and then list it.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

enum { IDS = RIG_SRC, LISTS = RIG_EXTRA };

static val uses(rig_kernel *k, val slot, val expert) {
    val id = rig_read_index(k, IDS, rig_point_numbered(k, IDS, slot));
    val n_experts = sub_n(k, length_of(k, LISTS, 1), 1);
    return equal(k, choose(k, rig_check_id(k, id, n_experts), id, n_experts), expert);
}

static void write_lists(rig_kernel *k) {
    val thread = leaf(k, RIG_K_THREAD), expert = leaf(k, RIG_K_GROUP);
    val n_slots = recorded(k, IDS, offsetof(rig_record, count));
    val stretch = divide_n(k, add_n(k, n_slots, k->n_threads - 1), k->n_threads);
    val first = mul(k, thread, stretch), end = least(k, add(k, first, stretch), n_slots);
    val count = variable(k, word(k, 0)), list = rig_row_at(k, LISTS, (rig_point){{0, expert}});
    FOR(k, slot, first, end, word(k, 1)) {
        add_to(k, count, or_zero(k, uses(k, slot, expert), word(k, 1)));
    }
    uint32_t counts = rig_kernel_share(k, RIG_K_WORD, k->n_threads);
    store_shared(k, counts, thread, get(k, count));
    barrier(k);

    set(k, count, word(k, 0));
    EACH(k, earlier, thread) {
        add_to(k, count, load_shared(k, counts, earlier));
    }
    FOR(k, slot, first, end, word(k, 1)) {
        IF(k, uses(k, slot, expert)) {
            add_to(k, count, word(k, 1));
            rig_store_word(k, LISTS, mad_n(k, get(k, count), 4, list), slot);
        }
    }
    IF(k, equal_n(k, thread, k->n_threads - 1)) {
        rig_store_word(k, LISTS, list, get(k, count));
    }
}

static const rig_schedule schedule = {"expert lists", write_lists};

rig_status rig_launch_expert_lists(rig_lowering *lowering, rig_operand *out_lists) {
    const rig_tensor *ids = lowering->node->src[2];
    int64_t n_lists = lowering->node->src[0]->shape[2] + 1;
    *out_lists = rig_temporary(lowering, (int64_t[]){rig_elements(ids) + 1, n_lists, 1, 1});
    rig_draft draft;
    rig_begin_draft(lowering, &draft, &schedule, 64);
    rig_draft_tensor(&draft, IDS, ids);
    rig_draft_operand(&draft, LISTS, out_lists);
    rig_draft_status(lowering, &draft);
    draft.operands[LISTS].is_written = true;
    draft.operations = 64 * (double)n_lists * (double)rig_elements(ids);
    draft.loop_steps = 2.0 * (double)rig_elements(ids) / draft.recipe.n_threads;
    return rig_launch_groups(lowering, &draft, (int64_t[]){n_lists, 1, 1, 1});
}
