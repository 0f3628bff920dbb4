#include "gpu/schedules/epilogue.h"

#include "formats/formats.h"
#include "gpu/schedules/functions.h"

static rig_point in_argument(rig_kernel *k, rig_operand_id id, rig_point point) {
    for (int axis = 0; axis < RIG_RANK && form_of(k, id)->wraps; axis++)
        point.at[axis] = rig_wrap(k, id, axis, point.at[axis], NULL);
    return point;
}

static val read_argument(rig_kernel *k, rig_operand_id id, rig_point point) {
    point = in_argument(k, id, point);
    return rig_read(k, id, rig_row_at(k, id, point), point.at[0]);
}

val rig_evaluate(rig_kernel *k, rig_point point, val result, const val *arguments) {
    val values[RIG_MAX_TERMS] = {0}, last = result;
    for (uint32_t i = 0; i < k->recipe->n_terms; i++) {
        rig_term term = k->recipe->terms[i];
        if (term.kind == RIG_TERM_RESULT)
            last = result;
        else if (term.kind == RIG_TERM_ARG)
            last = arguments && arguments[term.a] ? arguments[term.a]
                                                  : read_argument(k, RIG_ARG + term.a, point);
        else if (term.kind == RIG_TERM_NUMBER)
            last = float_number(k, rig_first_term_number(k->recipe) + term.a);
        else
            last = rig_call(k, term.fn, values[term.a], values[term.b]);
        values[i] = last;
    }
    return last;
}

void rig_evaluate_four(rig_kernel *k, rig_point point, val end, val values[4]) {
    val arguments[4][RIG_MAX_ARGS] = {{0}}, first = point.at[0];
    for (rig_operand_id id = RIG_ARG; id < RIG_DST; id++) {
        if (!form_of(k, id)->is_aligned)
            continue;
        rig_point own = in_argument(k, id, point);
        val four[4];
        rig_read_many(k, id, rig_row_at(k, id, own), own.at[0], 4, false, four);
        for (int i = 0; i < 4; i++)
            arguments[i][id - RIG_ARG] = four[i];
    }
    for (int i = 0; i < 4; i++) {
        point.at[0] = within(k, add_n(k, first, i), end);
        values[i] = rig_evaluate(k, point, values[i], arguments[i]);
    }
}

// Drops `n_bits`, rounding to nearest and ties to even.
static val rounded_off(rig_kernel *k, val bits, uint32_t n_bits) {
    val half = add_n(k, field(k, bits, word(k, n_bits), 1), (1U << (n_bits - 1)) - 1);
    return shr_n(k, add(k, bits, half), n_bits);
}

val rig_half_bits(rig_kernel *k, val a) {
    val bits = as_word(k, a), size = bit_and_n(k, bits, INT32_MAX);
    val normal = least_n(k, rounded_off(k, sub_n(k, size, 112 << 23), 13), 0x7c00);
    val subnormal = to_word(k, round_even(k, mul_n(k, magnitude(k, a), 0x1p24)));
    val half = choose(k, less_n(k, size, 113 << 23), subnormal, normal);
    half = choose(k, is_nan(k, a), word(k, 0x7e00), half);
    return bit_or(k, half, field(k, bits, word(k, 16), 0x8000));
}

// As rig_to_e4m3().
static val e4m3_bits(rig_kernel *k, val a) {
    val size = least_n(k, magnitude_bits(k, a), rig_float_bits(448));
    val normal = rounded_off(k, sub_n(k, size, 120 << 23), 20);
    val subnormal = to_word(k, round_even(k, mul_n(k, as_float(k, size), 0x1p9)));
    val bits = bit_or(k, choose(k, less_n(k, size, 121 << 23), subnormal, normal),
                      field(k, as_word(k, a), word(k, 24), 0x80));
    return choose(k, is_nan(k, a), word(k, 0x7f), bits);
}

static val encode(rig_kernel *k, rig_type type, val a) {
    if (type == RIG_TYPE_F8_E4M3)
        return e4m3_bits(k, a);
    if (type == RIG_TYPE_F16)
        return rig_half_bits(k, a);
    if (type == RIG_TYPE_I32) {
        val fits = less_n(k, a, 0x1p31);
        return choose(k, fits, to_word(k, most_n(k, a, -0x1p31)), word(k, INT32_MAX));
    }
    val bits = as_word(k, a);
    if (type == RIG_TYPE_F32)
        return bits;
    return choose(k, is_nan(k, a), bit_or_n(k, shr_n(k, bits, 16), 0x40), rounded_off(k, bits, 16));
}

void rig_store(rig_kernel *k, rig_point point, val value) {
    val bits = encode(k, form_of(k, RIG_DST)->type, value);
    rig_store_pieces(k, point, word(k, 0), &bits, 1);
}

void rig_epilogue(rig_kernel *k, rig_point point, val value) {
    rig_store(k, point, rig_evaluate(k, point, value, NULL));
}

uint32_t rig_piece_size(rig_type type) {
    return type == RIG_TYPE_F32 || rig_is_integer(type) ? 4 : 2 - rig_formats[type]->block_size % 2;
}

static void access(rig_kernel *k, rig_k_op op, rig_operand_id id, val element, val bits) {
    instruction(k, op, RIG_K_NOTHING, element, bits, form_of(k, id)->binding);
}

void rig_store_word(rig_kernel *k, rig_operand_id id, val address, val bits) {
    access(k, RIG_K_STORE, id, shr_n(k, address, 2), bits);
}

void rig_store_quad(rig_kernel *k, rig_operand_id id, val address, const val parts[4]) {
    access(k, RIG_K_STORE, id, shr_n(k, address, 4), make_quad(k, parts));
}

void rig_store_four(rig_kernel *k, rig_point point, val end, const val values[4]) {
    val first = point.at[0];
    if (form_of(k, RIG_DST)->is_aligned) {
        val address = mad_n(k, first, 4, rig_row_at(k, RIG_DST, point));
        rig_store_quad(k, RIG_DST, address, values);
        return;
    }
    FOR(k, column, first, least(k, add_n(k, first, 4), end), word(k, 1)) {
        val value = values[3];
        for (int i = 0; i < 3; i++)
            value = choose(k, equal(k, column, add_n(k, first, i)), values[i], value);
        point.at[0] = column;
        rig_store(k, point, value);
    }
}

// Stores one or two bytes. The rest of the word may be another thread's.
static void store_narrow(rig_kernel *k, val address, val bits, uint32_t size) {
    if (size == 2 && may_use(k, RIG_GPU_SHORT_STORES)) {
        access(k, RIG_K_STORE_SHORT, RIG_DST, shr_n(k, address, 1), bits);
        return;
    }
    val element = shr_n(k, address, 2), shift = shl_n(k, bit_and_n(k, address, 3), 3);
    val mask = word(k, (1U << 8 * size) - 1);
    access(k, RIG_K_ATOMIC_AND, RIG_DST, element, bit_xor_n(k, shl(k, mask, shift), UINT32_MAX));
    access(k, RIG_K_ATOMIC_OR, RIG_DST, element, shl(k, bit_and(k, bits, mask), shift));
}

static void store_at(rig_kernel *k, rig_point point, val offset, const val *pieces, int count) {
    uint32_t size = rig_piece_size(form_of(k, RIG_DST)->type);
    val first = rig_column_at(k, RIG_DST, rig_row_at(k, RIG_DST, point), point.at[0]);
    for (int i = 0; i < count; i++) {
        val address = add(k, first, add_n(k, offset, i * size));
        if (size == 4)
            rig_store_word(k, RIG_DST, address, pieces[i]);
        else
            store_narrow(k, address, pieces[i], size);
    }
}

static rig_point in_shape_of_dst(rig_kernel *k, rig_point point) {
    val flat = point.at[RIG_RANK - 1];
    for (int axis = RIG_RANK - 2; axis >= 0; axis--)
        flat = mad(k, flat, length_of(k, RIG_RESULT, axis), point.at[axis]);
    return rig_point_numbered(k, RIG_DST, flat);
}

void rig_store_pieces(rig_kernel *k, rig_point point, val offset, const val *pieces, int count) {
    if (k->recipe->reshapes)
        point = in_shape_of_dst(k, point);
    if (!has_operand(k, RIG_ROWS)) {
        store_at(k, point, offset, pieces, count);
        return;
    }
    rig_point among_rows = {{point.at[1], rig_wrap(k, RIG_ROWS, 1, point.at[2], NULL),
                             rig_wrap(k, RIG_ROWS, 2, point.at[3], NULL)}};
    point.at[1] = rig_read_index(k, RIG_ROWS, among_rows);
    val is_in_range = less(k, point.at[1], number(k, RIG_DST_ROW_COUNT));
    IF(k, is_in_range) {
        store_at(k, point, offset, pieces, count);
    }
    IF(k, is_not(k, is_in_range)) {
        rig_report_bad_index(k);
    }
}

void rig_report_bad_index(rig_kernel *k) {
    rig_store_word(k, RIG_STATUS, start_of(k, RIG_STATUS), number(k, RIG_NODE_NUMBER));
}

val rig_check_id(rig_kernel *k, val id, val end) {
    IF(k, less(k, end, add_n(k, id, 1))) {
        rig_report_bad_index(k);
    }
    return less(k, id, end);
}
