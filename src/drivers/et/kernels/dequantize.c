// From blocks as a file has them to floats, for gathers and casts. It uses each format's own
// unpacker, which is plain integer code.
#include "drivers/et/kernels/halves.h"
#include "drivers/et/kernels/kernels.h"
#include "drivers/et/panels.h"
#include "formats/unpack.h"

enum { VALUE, SCALE, OFFSET, FACTOR };

INLINE void apply_factor(vreg d, int factor) {
    v_set_bits(FACTOR, factor);
    v_from_int(FACTOR, FACTOR);
    v_mul(d, d, FACTOR);
}

INLINE void set_scale(const rig_format *format, uint16_t bits) {
    if (format->scale_type == RIG_SCALE_E8M0) {
        v_set(SCALE, rig_from_e8m0(bits));
        return;
    }
    v_set_bits(SCALE, rig_scale_half(format, bits));
    widen_half(SCALE);
    v_set(FACTOR, rig_scale_gain(format));
    v_mul(SCALE, SCALE, FACTOR);
}

INLINE void dequantize_as(rig_type type, const char *block, int number, float *out) {
    const rig_format *format = rig_format_of(type);
    rig_sub_block sub = rig_unpack(type, block, number);
    int32_t *levels = (int32_t *)out;
    UNROLLED for (int i = 0; i < RIG_SUB_BLOCK; i++) {
        levels[i] = rig_level_of(format, sub.codes[i]);
    }
    set_scale(format, rig_scale_bits(format, block, number));
    apply_factor(SCALE, sub.factor);
    if (format->has_offset) {
        v_set_bits(OFFSET, rig_half_at(block, format->offset_at));
        widen_half(OFFSET);
        apply_factor(OFFSET, sub.offset_factor);
    }
    keep_order();
    UNROLLED for (int i = 0; i < RIG_SUB_BLOCK; i += LANES) {
        v_load(VALUE, out + i);
        v_from_int(VALUE, VALUE);
        v_mul(VALUE, VALUE, SCALE);
        if (format->has_offset)
            v_add(VALUE, VALUE, OFFSET);
        v_store(VALUE, out + i);
    }
}

#define DEQUANTIZE_CASE(NAME, name)                                                                \
    case RIG_TYPE_##NAME:                                                                          \
        dequantize_as(RIG_TYPE_##NAME, block, number, out);                                        \
        break;

INLINE void dequantize_sub_block(uint8_t type, const char *block, int number, float *out) {
    switch (type) { RIG_EACH_FORMAT(DEQUANTIZE_CASE) }
}

// Copies bytes that the caches must not keep, and gives where the first now is.
static const char *fetch(uint64_t from, uint64_t size, char *buffer) {
    uint64_t first = from & -(uint64_t)ET_VECTOR;
    for (uint64_t at = first; at < from + size; at += ET_VECTOR) {
        v_load_via(VIA_L3, VALUE, at);
        v_store(VALUE, buffer + (at - first));
    }
    keep_order();
    return buffer + (from - first);
}

void load_blocks(hart *self, uint64_t row, uint64_t column, uint64_t count, float *buffer) {
    const et_operand *x = &self->command->src[0];
    uint64_t length = et_block_length(x), first = column / length;
    const char *block = (const char *)row + first * x->block_size;
    if (x->caching != ET_KEPT)
        block = fetch((uint64_t)block, (divide_up(column + count, length) - first) * x->block_size,
                      (char *)self->own->rows[1]);
    prepare_to_widen();
    for (uint64_t within = column % length; count > 0; count -= RIG_SUB_BLOCK) {
        dequantize_sub_block(x->format, block, within / RIG_SUB_BLOCK, buffer);
        buffer += RIG_SUB_BLOCK;
        if ((within += RIG_SUB_BLOCK) == length) {
            within = 0;
            block += x->block_size;
        }
    }
}
