// Moves rows within a cache, in one launch. A thread owns its columns in every row, and holds all
// that move in scratch before it stores any. Usually none does, so there are few threads, and they
// end once they have read the ids.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "ir/shapes.h"
#include "util/util.h"

// The cache is both read and written, and is bound once.
enum { CACHE = RIG_DST, IDS = RIG_SRC + 1, HELD = RIG_EXTRA };
enum { FIRST_ROW = RIG_OWN_NUMBERS };

static uint32_t piece_size(const rig_recipe *recipe) {
    return recipe->operands[CACHE].is_aligned ? 16 : 4;
}

static val place_in(rig_kernel *k, rig_operand_id id, val row, val piece) {
    val start = rig_row_at(k, id, (rig_point){{0, row}});
    return add(k, divide_n(k, start, piece_size(k->recipe)), piece);
}

static val load_piece(rig_kernel *k, rig_operand_id id, val row, val piece) {
    return load(k, id, piece_size(k->recipe) == 16 ? RIG_K_QUAD : RIG_K_WORD,
                place_in(k, id, row, piece));
}

static void store_piece(rig_kernel *k, rig_operand_id id, val row, val piece, val bits) {
    instruction(k, RIG_K_STORE, RIG_K_NOTHING, place_in(k, id, row, piece), bits,
                form_of(k, id)->binding);
}

static val id_of(rig_kernel *k, val row) {
    return rig_read_index(k, IDS, (rig_point){{row}});
}

static val moves(rig_kernel *k, val row, val id) {
    return is_not(k, equal(k, id, add(k, number(k, FIRST_ROW), row)));
}

static void move_piece(rig_kernel *k, val thread, val piece) {
    val n_rows = length_of(k, IDS, 0), zero = word(k, 0);
    if (piece_size(k->recipe) == 16)
        zero = make_quad(k, (val[]){zero, zero, zero, zero});
    EACH(k, row, n_rows) {
        val id = id_of(k, row), is_real = rig_check_id(k, id, length_of(k, CACHE, 1));
        IF(k, bit_and(k, is_real, moves(k, row, id))) {
            store_piece(k, HELD, row, thread, load_piece(k, CACHE, id, piece));
        }
        IF(k, is_not(k, is_real)) {
            store_piece(k, HELD, row, thread, zero);
        }
    }
    EACH(k, row, n_rows) {
        IF(k, moves(k, row, id_of(k, row))) {
            store_piece(k, CACHE, add(k, number(k, FIRST_ROW), row), piece,
                        load_piece(k, HELD, row, thread));
        }
    }
}

static void write_reorder(rig_kernel *k) {
    rig_point point;
    val is_busy = rig_thread_point(k, &point), n_moving = variable(k, word(k, 0));
    EACH(k, row, length_of(k, IDS, 0)) {
        add_to(k, n_moving, or_zero(k, moves(k, row, id_of(k, row)), word(k, 1)));
    }
    IF(k, bit_and(k, is_busy, less(k, word(k, 0), get(k, n_moving)))) {
        val n_pieces = divide_n(k, length_of(k, CACHE, 0), piece_size(k->recipe) / 4.0);
        FOR(k, piece, point.at[0], n_pieces, length_of(k, RIG_GRID, 0)) {
            move_piece(k, point.at[0], piece);
        }
    }
}

static const rig_schedule schedule = {"reorder", write_reorder};

static rig_status lower_as_gather(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    rig_node gather = *node;
    gather.op = RIG_OP_GATHER;
    lowering->node = &gather;
    rig_status status = rig_lower_move(lowering);
    lowering->node = node;
    return status;
}

rig_status rig_lower_reorder(rig_lowering *lowering) {
    enum { MOST_PIECES = 32 }; // of a row, for one thread
    const rig_tensor *cache = lowering->node->src[0], *dst = lowering->node->dst;
    if (!rig_is_rows_of(dst, cache))
        return lower_as_gather(lowering);
    const rig_gpu_tuning *tuning = rig_tuning_of(lowering->limits);
    rig_draft draft;
    rig_begin_draft(lowering, &draft, &schedule, tuning->group_threads);
    rig_draft_tensor(&draft, CACHE, cache);
    rig_draft_wide_loads(&draft, CACHE);
    rig_draft_tensor(&draft, IDS, lowering->node->src[1]);
    rig_draft_status(lowering, &draft);

    int64_t width = piece_size(&draft.recipe) / 4, n_pieces = dst->shape[0] / width;
    int64_t n_rows = dst->shape[1];
    int64_t n_threads = rig_max(rig_min(tuning->busy_threads / n_rows, n_pieces),
                                rig_divide_up(n_pieces, MOST_PIECES));
    rig_operand held = rig_temporary(lowering, (int64_t[]){n_threads * width, n_rows, 1, 1});
    rig_draft_operand(&draft, HELD, &held);
    draft.operands[CACHE].is_written = draft.operands[HELD].is_written = true;
    draft.numbers[FIRST_ROW] = (uint32_t)((dst->offset - cache->offset) / cache->stride[1]);
    draft.bytes = 8 * (double)rig_elements(dst);
    draft.loop_steps = (double)(n_rows + 2) * (double)(2 * rig_divide_up(n_pieces, n_threads) + 1);
    return rig_launch_threads(lowering, &draft, (int64_t[]){n_threads, 1, 1, 1});
}
