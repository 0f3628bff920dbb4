// The plain way from any type to floats. Tuned readers are checked against it.
#include "formats/formats.h"
#include "formats/unpack.h"

void rig_unpack_at(rig_type type, const void *row, int64_t first, rig_unpacked *out) {
    const rig_format *format = rig_formats[type];
    const char *block = (const char *)row + first / format->block_length * format->block_size;
    int number = (int)(first % format->block_length) / RIG_SUB_BLOCK;
    rig_sub_block sub = rig_unpack(type, block, number);
    memcpy(out->codes, &sub.codes, sizeof out->codes);
    for (int i = 0; i < RIG_SUB_BLOCK; i++)
        out->levels[i] = (int8_t)rig_level_of(format, out->codes[i]);
    out->factor = sub.factor;
    out->offset_factor = sub.offset_factor;
    out->scale_bits = rig_scale_bits(format, block, number);
    out->offset_bits = format->has_offset ? rig_half_at(block, format->offset_at) : 0;
    out->scale =
        format->scale_type == RIG_SCALE_E8M0
            ? rig_from_e8m0(out->scale_bits)
            : rig_from_f16(rig_scale_half(format, out->scale_bits)) * rig_scale_gain(format);
    out->scale *= (float)sub.factor;
    out->offset =
        format->has_offset ? rig_from_f16(out->offset_bits) * (float)sub.offset_factor : 0;
    for (int i = 0; i < RIG_SUB_BLOCK / 4; i++)
        out->indices[i] = (uint16_t)sub.indices[i];
    for (int i = 0; i < RIG_SUB_BLOCK / 8; i++) {
        unsigned eighth = format->grid.sign_bits == 7 ? __builtin_parity(sub.signs[i]) : 0;
        out->signs[i] = (uint8_t)(sub.signs[i] | eighth << 7);
    }
}

static void dequantize_sub_block(rig_type type, const void *row, int64_t first, float *out) {
    rig_unpacked sub;
    rig_unpack_at(type, row, first, &sub);
    for (int i = 0; i < RIG_SUB_BLOCK; i++)
        out[i] = sub.scale * (float)sub.levels[i];
    for (int i = 0; i < RIG_SUB_BLOCK && rig_formats[type]->has_offset; i++)
        out[i] += sub.offset;
}

static float plain_element(rig_type type, const void *element) {
    if (rig_is_integer(type))
        return (float)rig_index_at(type, element);
    if (type == RIG_TYPE_F32)
        return *(const float *)element;
    if (type == RIG_TYPE_F8_E4M3)
        return rig_from_e4m3(*(const uint8_t *)element);
    if (type == RIG_TYPE_OPAQUE)
        return NAN;
    return (type == RIG_TYPE_F16 ? rig_from_f16 : rig_from_bf16)(*(const uint16_t *)element);
}

void rig_dequantize(rig_type type, const void *source, float *out, int64_t count) {
    if (rig_is_quantised(type)) {
        for (int64_t first = 0; first < count; first += RIG_SUB_BLOCK)
            dequantize_sub_block(type, source, first, out + first);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        out[i] = plain_element(type, (const char *)source + i * rig_formats[type]->block_size);
}
