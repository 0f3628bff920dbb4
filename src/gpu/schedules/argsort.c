// Each element counts those that go before it. That is quadratic, but stable and free of barriers,
// and the rows that models sort are their experts.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

#include <inttypes.h>

enum { LONGEST_ROW = 4096 };

// A word that sorts as the element does, with NaN last and both zeros alike.
static val key_at(rig_kernel *k, val row, val column) {
    val bits = as_word(k, rig_read(k, RIG_SRC, row, column)), middle = word(k, 0x80000000);
    val size = bit_and_n(k, bits, INT32_MAX), is_above = less(k, bits, middle);
    val key = choose(k, k->recipe->kind ? is_not(k, is_above) : is_above, add(k, middle, size),
                     sub(k, middle, size));
    return choose(k, less_n(k, size, 0x7f800001), key, word(k, UINT32_MAX - 1));
}

static void write_argsort(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val row = rig_row_at(k, RIG_SRC, point), own = point.at[0];
        val key = key_at(k, row, own), rank = variable(k, word(k, 0));
        EACH(k, other, length_of(k, RIG_SRC, 0)) {
            val bound = add(k, key, or_zero(k, less(k, other, own), word(k, 1)));
            add_to(k, rank, or_zero(k, less(k, key_at(k, row, other), bound), word(k, 1)));
        }
        point.at[0] = get(k, rank);
        IF(k, less(k, point.at[0], length_of(k, RIG_RESULT, 0))) {
            rig_store_pieces(k, point, word(k, 0), &own, 1);
        }
    }
}

static const rig_schedule schedule = {"argsort", write_argsort};

rig_status rig_lower_argsort(rig_lowering *lowering) {
    const rig_tensor *x = lowering->node->src[0];
    if (x->shape[0] > LONGEST_ROW)
        return rig_fail(lowering->why, RIG_UNSUPPORTED,
                        "rows are %" PRId64 " long, and the GPU sorts at most %d", x->shape[0],
                        LONGEST_ROW);
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, 64);
    draft.recipe.kind = lowering->node->params.argsort.descending != 0;
    draft.operations += 16 * (double)rig_elements(x) * (double)x->shape[0];
    draft.loop_steps = (double)x->shape[0];
    return rig_launch_threads(lowering, &draft, x->shape);
}
