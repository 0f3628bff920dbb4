#include "gpu/schedules/operands.h"

#include "formats/f8_e4m3.h"
#include "formats/formats.h"
#include "gpu/schedules/blocks.h"

void rig_write_kernel(const rig_recipe *recipe, rig_kernel *k) {
    k->recipe = recipe;
    k->name = recipe->schedule->name;
    k->n_threads = recipe->n_threads;
    k->matrix_side = recipe->matrix_side;
    k->is_compact = recipe->is_compact;
    k->is_frugal = recipe->is_frugal;
    k->n_bindings = recipe->n_bindings;
    k->n_metadata_words = rig_metadata_words(recipe);
    for (rig_operand_id id = 0; id < RIG_RESULT; id++)
        if (recipe->operands[id].scope)
            k->texture_bindings |= 1U << recipe->operands[id].binding;
    // A recorded dispatch may be larger than the launch now is.
    IF(k, less(k, leaf(k, RIG_K_GROUP), number(k, RIG_GROUP_COUNT))) {
        recipe->schedule->write(k);
    }
}

val rig_wrap(rig_kernel *k, rig_operand_id id, int axis, val n, val *out_quotient) {
    val multiplier = recorded(k, id, offsetof(rig_record, reciprocal) + sizeof(uint32_t) * axis);
    val shift = field(k, recorded(k, id, offsetof(rig_record, shifts)), word(k, 8 * axis), 31);
    val quotient = shr(k, add(k, n, mul_high(k, n, multiplier)), shift);
    if (out_quotient)
        *out_quotient = quotient;
    return sub(k, n, mul(k, quotient, length_of(k, id, axis)));
}

rig_point rig_point_numbered(rig_kernel *k, rig_operand_id id, val flat) {
    rig_point point;
    for (int axis = 0; axis < RIG_RANK - 1; axis++)
        point.at[axis] = rig_wrap(k, id, axis, flat, &flat);
    point.at[RIG_RANK - 1] = flat;
    return point;
}

rig_point rig_group_point(rig_kernel *k) {
    return rig_point_numbered(k, RIG_GRID, leaf(k, RIG_K_GROUP));
}

val rig_thread_point(rig_kernel *k, rig_point *out_point) {
    val flat = mad_n(k, leaf(k, RIG_K_GROUP), k->n_threads, leaf(k, RIG_K_THREAD));
    *out_point = rig_point_numbered(k, RIG_GRID, flat);
    return less(k, flat, recorded(k, RIG_GRID, offsetof(rig_record, count)));
}

val rig_row_at(rig_kernel *k, rig_operand_id id, rig_point point) {
    val address = start_of(k, id);
    for (int axis = RIG_RANK - 1; axis > 0; axis--)
        if (point.at[axis])
            address = mad(k, point.at[axis], stride_of(k, id, axis), address);
    return address;
}

val rig_column_at(rig_kernel *k, rig_operand_id id, val row, val column) {
    int shift = __builtin_ctz(rig_formats[form_of(k, id)->type]->block_length);
    return mad(k, shr_n(k, column, shift), stride_of(k, id, 0), row);
}

val rig_half_of(rig_kernel *k, val bits, uint32_t n) {
    if (may_use(k, RIG_GPU_HALF_UNPACKING))
        return instruction(k, RIG_K_UNPACK_HALF, RIG_K_FLOAT, bits, 0, n);
    val half = shr_n(k, bits, 16 * n), size = bit_and_n(k, half, 0x7fff);
    val bias = choose(k, less_n(k, size, 0x7c00), word(k, 112 << 23), word(k, 224 << 23));
    val subnormal = as_word(k, mul_n(k, to_float(k, size), 0x1p-24));
    val unsigned_bits =
        choose(k, less_n(k, size, 0x400), subnormal, add(k, shl_n(k, size, 13), bias));
    return as_float(k, bit_or(k, unsigned_bits, shl_n(k, bit_and_n(k, half, 0x8000), 16)));
}

// Bytes n and n + 2 become F16s together. Only a NaN carries into the top of their exponents.
static val e4m3_of(rig_kernel *k, val bytes, uint32_t n) {
    val pair = n % 2 ? bytes : shl_n(k, bytes, 8);
    val sizes = field(k, pair, word(k, 1), 0x3f803f80);
    val nans = bit_and_n(k, add_n(k, sizes, 0x00800080), 0x40004000);
    val halves = bit_or(k, bit_or(k, sizes, nans), bit_and_n(k, pair, 0x80008000));
    return mul_n(k, rig_half_of(k, halves, n / 2), RIG_E4M3_OVER_F16);
}

val rig_float_in(rig_kernel *k, rig_type type, const val *words, uint32_t n) {
    if (type == RIG_TYPE_F32)
        return as_float(k, words[n]);
    if (type == RIG_TYPE_F8_E4M3)
        return e4m3_of(k, words[n / 4], n % 4);
    if (type == RIG_TYPE_F16)
        return rig_half_of(k, words[n / 2], n % 2);
    return as_float(k, n % 2 ? bit_and_n(k, words[n / 2], 0xffff0000) : shl_n(k, words[n / 2], 16));
}

val rig_read_short(rig_kernel *k, rig_operand_id id, val address) {
    return shr(k, load_word(k, id, address), shl_n(k, bit_and_n(k, address, 3), 3));
}

val rig_read_index(rig_kernel *k, rig_operand_id id, rig_point point) {
    val address = rig_column_at(k, id, rig_row_at(k, id, point), point.at[0]);
    val low = load_word(k, id, address);
    if (form_of(k, id)->type != RIG_TYPE_I64)
        return low;
    val high = load_word(k, id, add_n(k, address, 4));
    return choose(k, equal_n(k, high, 0), low, word(k, INT32_MAX));
}

static val read_i64(rig_kernel *k, rig_operand_id id, val address) {
    val low = load_word(k, id, address);
    val high = add(k, load_word(k, id, add_n(k, address, 4)), shr_n(k, low, 31));
    return mad_n(k, to_float(k, high), 0x1p32, to_float(k, low));
}

val rig_read(rig_kernel *k, rig_operand_id id, val row, val column) {
    rig_type type = form_of(k, id)->type;
    if (rig_is_quantised(type)) {
        rig_codes four = rig_read_codes(k, id, row, bit_and_n(k, column, ~3U));
        return rig_dequantize_code(k, &four, shl_n(k, bit_and_n(k, column, 3), 3));
    }
    val address = rig_column_at(k, id, row, column);
    if (type == RIG_TYPE_I64)
        return read_i64(k, id, address);
    if (type == RIG_TYPE_I32)
        return to_float(k, load_word(k, id, address));
    val bits = type == RIG_TYPE_F32 ? load_word(k, id, address) : rig_read_short(k, id, address);
    return rig_float_in(k, type, &bits, 0);
}

// As many as one load holds, or a part of that.
static void read_aligned(rig_kernel *k, rig_operand_id id, val row, val column, uint32_t count,
                         val *out) {
    rig_type type = form_of(k, id)->type;
    val address = mad_n(k, column, rig_formats[type]->block_size, row), words[4] = {0};
    uint32_t n_words = count * rig_formats[type]->block_size / 4;
    bool is_quad = n_words == 4;
    val quad = is_quad ? load(k, id, RIG_K_QUAD, shr_n(k, address, 4)) : 0;
    for (uint32_t i = 0; i < n_words; i++)
        words[i] = is_quad ? part(k, quad, i) : load_word(k, id, add_n(k, address, 4 * i));
    for (uint32_t i = 0; i < count; i++)
        out[i] = rig_float_in(k, type, words, i);
}

// Returns how many it read, which is as many of `count` as come cheaply together.
static uint32_t read_some(rig_kernel *k, rig_operand_id id, val row, val column, uint32_t count,
                          val *out) {
    const rig_operand_form *form = form_of(k, id);
    if (form->is_aligned) {
        count = form->type != RIG_TYPE_F32 && count >= 8 ? 8 : 4;
        read_aligned(k, id, row, column, count, out);
        return count;
    }
    if (!rig_is_quantised(form->type)) {
        *out = rig_read(k, id, row, column);
        return 1;
    }
    rig_codes four = rig_read_codes(k, id, row, column);
    for (uint32_t i = 0; i < 4; i++)
        out[i] = rig_dequantize_code(k, &four, word(k, 8 * i));
    return 4;
}

void rig_read_many(rig_kernel *k, rig_operand_id id, val row, val column, uint32_t count,
                   bool is_ragged, val *out) {
    for (uint32_t done = 0, n_read; done < count; done += n_read) {
        val at = add_n(k, column, done);
        val is_inside = is_ragged ? less(k, at, length_of(k, id, 0)) : 0;
        n_read = read_some(k, id, row, is_ragged ? or_zero(k, is_inside, at) : at, count - done,
                           out + done);
        for (uint32_t i = done; i < done + n_read && is_ragged; i++)
            out[i] = or_zero(k, is_inside, out[i]);
    }
}
