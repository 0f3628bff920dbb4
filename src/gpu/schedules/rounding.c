#include "gpu/schedules/rounding.h"

#include "gpu/schedules/collective.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/functions.h"
#include "util/util.h"

enum { X = RIG_SRC };
enum { N_PADDED = RIG_OWN_NUMBERS };

val rig_largest_of(rig_kernel *k, const val *x, int count) {
    val largest = magnitude_bits(k, x[0]);
    for (int i = 1; i < count; i++)
        largest = most(k, largest, magnitude_bits(k, x[i]));
    return largest;
}

// Packing may round either way, so this first rounds to the nearest of F16's 11 bits.
static val to_eleven_bits(rig_kernel *k, val a) {
    return as_float(k, bit_and_n(k, add_n(k, as_word(k, a), 0x1000), ~0x1fffU));
}

val rig_nearest_halves(rig_kernel *k, val a, val b) {
    return pack_halves(k, to_eleven_bits(k, a), to_eleven_bits(k, b));
}

val rig_gain_at(rig_kernel *k, val exponent, val *out_reciprocal) {
    val below = sub_n(k, most_n(k, exponent, 27), 14);
    *out_reciprocal = as_float(k, shl_n(k, below, 23));
    return as_float(k, shl_n(k, sub(k, word(k, 254), below), 23));
}

// ---- 8 bits -----------------------------------------------------------------------------------

// A host rounds these too, in runs of 32 or 256, and the products are exact. So no data makes this
// coarser than the host, and it needs no check. A NaN or an infinity reaches the scale.
static void round_to_bytes(rig_kernel *k, const val *x, val out[4 * RIG_ROUNDED_QUADS]) {
    val bits = most_n(k, rig_largest_of(k, x, RIG_RUN), rig_float_bits(0x1p-119F));
    val largest = as_float(k, bits), *last = out + RIG_RUN / 4, sum = word(k, 0);
    val per_step = rig_call(k, RIG_FN_DIV, real(k, 127), largest);
    for (int j = 0; j < RIG_RUN / 4; j++) {
        out[j] = word(k, 0);
        for (int i = 0; i < 4; i++) {
            val code = to_word(k, round_even(k, mul(k, x[4 * j + i], per_step)));
            out[j] = bit_or(k, out[j], shl_n(k, bit_and_n(k, code, 255), 8 * i));
            sum = add(k, sum, code);
        }
        if (j < RIG_RUN / 8)
            last[RIG_FIRST_HALF_SUM] = sum;
    }
    last[RIG_RUN_SCALE] = mul_n(k, largest, 1.0 / 127);
    last[RIG_CODE_SUM] = sum;
    last[RIG_RUN_SUM] = mul(k, last[RIG_RUN_SCALE], to_float(k, sum));
}

static void write_bytes(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val x[RIG_RUN], words[4 * RIG_ROUNDED_QUADS];
        rig_read_many(k, X, rig_row_at(k, X, point), mul_n(k, point.at[0], RIG_RUN), RIG_RUN, false,
                      x);
        round_to_bytes(k, x, words);
        val first = mad_n(k, point.at[0], 16 * RIG_ROUNDED_QUADS, rig_row_at(k, RIG_DST, point));
        for (size_t i = 0; i < RIG_ROUNDED_QUADS; i++)
            rig_store_quad(k, RIG_DST, add_n(k, first, 16.0 * (double)i), &words[4 * i]);
    }
}

// ---- F16 --------------------------------------------------------------------------------------

// Within this many binades of the row's largest, a run still keeps as many bits as a host gives it.
enum { WIDEST_RANGE = 30 };

// Gives the biased exponent of the row's largest element, and whether F16 can hold the row.
static val measure_row(rig_kernel *k, val row, val *out_fits) {
    val highest = variable(k, word(k, 0)), lowest = variable(k, word(k, 255));
    FOR(k, column, mul_n(k, leaf(k, RIG_K_THREAD), RIG_RUN), length_of(k, X, 0),
        word(k, RIG_RUN * k->n_threads)) {
        val x[RIG_RUN];
        rig_read_many(k, X, row, column, RIG_RUN, k->recipe->is_ragged, x);
        val largest = rig_largest_of(k, x, RIG_RUN), exponent = shr_n(k, largest, 23);
        set(k, highest, most(k, get(k, highest), exponent));
        set(k, lowest,
            choose(k, equal_n(k, largest, 0), get(k, lowest), least(k, get(k, lowest), exponent)));
    }
    val ends[] = {to_float(k, get(k, highest)), negative(k, to_float(k, get(k, lowest)))};
    rig_combine_across(k, rig_share_for_combining(k, 2), RIG_MAXIMA, ends, 2);
    *out_fits = bit_and(k, less_n(k, ends[0], 255),
                        less_n(k, add(k, most_n(k, ends[0], 27), ends[1]), WIDEST_RANGE + 1));
    return to_word(k, ends[0]);
}

static void write_halves(rig_kernel *k) {
    rig_point point = rig_group_point(k);
    val row = rig_row_at(k, X, point), out = rig_row_at(k, RIG_DST, point);
    val thread = leaf(k, RIG_K_THREAD), fits, scale;
    val gain = rig_gain_at(k, measure_row(k, row, &fits), &scale);
    FOR(k, column, mul_n(k, thread, 8), number(k, N_PADDED), word(k, 8 * k->n_threads)) {
        val x[8], words[4];
        rig_read_many(k, X, row, column, 8, true, x);
        for (size_t i = 0; i < 4; i++)
            words[i] = rig_nearest_halves(k, mul(k, x[2 * i], gain), mul(k, x[2 * i + 1], gain));
        rig_store_quad(k, RIG_DST, mad_n(k, column, 2, add_n(k, out, 16 * RIG_HALVES_HEADER_QUADS)),
                       words);
    }
    IF(k, equal_n(k, thread, 0)) {
        rig_store_word(k, RIG_DST, out,
                       choose(k, fits, as_word(k, scale), word(k, rig_float_bits(NAN))));
    }
}

static const rig_schedule to_bytes = {"rounding to 8 bits", write_bytes};
static const rig_schedule to_halves = {"rounding to F16", write_halves};

rig_status rig_launch_rounding(rig_lowering *lowering, rig_matmul_arithmetic arithmetic) {
    if (lowering->rounded.extent > 0 && lowering->rounded_for == arithmetic)
        return RIG_OK;
    const rig_tensor *x = lowering->node->src[1];
    bool is_bytes = arithmetic == RIG_IN_INT8;
    int64_t n_runs = rig_divide_up(x->shape[0], RIG_RUN);
    int64_t n_padded = rig_divide_up(x->shape[0], RIG_HALVES_PADDING) * RIG_HALVES_PADDING;
    int64_t n_quads =
        is_bytes ? n_runs * RIG_ROUNDED_QUADS : RIG_HALVES_HEADER_QUADS + n_padded / 8;
    int64_t shape[RIG_RANK] = {4 * n_quads, x->shape[1], x->shape[2], x->shape[3]};
    lowering->rounded = rig_temporary(lowering, shape);
    lowering->rounded_for = arithmetic;

    rig_draft draft;
    rig_begin_draft(lowering, &draft, is_bytes ? &to_bytes : &to_halves,
                    is_bytes ? 64 : rig_tuning_of(lowering->limits)->row_threads);
    rig_draft_tensor(&draft, X, x);
    rig_draft_wide_loads(&draft, X);
    rig_draft_operand(&draft, RIG_DST, &lowering->rounded);
    draft.operands[RIG_DST].is_written = true;
    draft.recipe.is_ragged = x->shape[0] % RIG_RUN != 0;
    draft.numbers[N_PADDED] = (uint32_t)n_padded;
    draft.bytes = 3 * (double)lowering->rounded.extent;
    shape[0] = is_bytes ? n_runs : 1;
    return (is_bytes ? rig_launch_threads : rig_launch_groups)(lowering, &draft, shape);
}
