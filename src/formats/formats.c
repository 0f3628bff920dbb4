#include "formats/formats.h"

#include "formats/unpack.h"

#include <strings.h>

#define PLAIN(name, size, number) (&(const rig_format){name, 1, size, .number_in_gguf = (number)})

const rig_format *const rig_formats[RIG_TYPE_COUNT] = {
    [RIG_TYPE_OPAQUE] = PLAIN("opaque", 1, -1),   [RIG_TYPE_F32] = PLAIN("f32", 4, 0),
    [RIG_TYPE_F16] = PLAIN("f16", 2, 1),          [RIG_TYPE_BF16] = PLAIN("bf16", 2, 30),
    [RIG_TYPE_I32] = PLAIN("i32", 4, 26),         [RIG_TYPE_I64] = PLAIN("i64", 8, 27),
    [RIG_TYPE_F8_E4M3] = PLAIN("f8_e4m3", 1, 43), RIG_EACH_FORMAT(RIG_LIST_FORMAT)};

rig_type rig_type_named(const char *name) {
    for (int type = 0; type < RIG_TYPE_COUNT; type++)
        if (strcasecmp(name, rig_formats[type]->name) == 0)
            return (rig_type)type;
    return RIG_TYPE_OPAQUE;
}

rig_type rig_type_numbered(int number_in_gguf) {
    for (int type = 0; type < RIG_TYPE_COUNT; type++)
        if (rig_formats[type]->number_in_gguf == number_in_gguf)
            return (rig_type)type;
    return RIG_TYPE_OPAQUE;
}

static void split_scale(uint16_t scale, uint8_t *words) {
    for (int i = 0; i < 4; i++)
        words[2 * i + 1] = (uint8_t)((words[2 * i + 1] & 15) | scale >> 4 * i << 4);
}

// Each keeps its own last two bits, so that they differ, and none is zero.
static void set_sub_block_scales(float scale, int count, uint8_t *scales) {
    int bits = rig_to_e4m3(2 * fabsf(scale));
    for (int i = 0; i < count; i++)
        scales[i] = (uint8_t)(bits < 4 ? 1 + scales[i] % 4 : bits - scales[i] % 4);
}

void rig_set_block_scales(rig_type type, void *block, float scale, float offset) {
    const rig_format *format = rig_formats[type];
    uint8_t *bytes = block, *own = bytes + format->scale_at;
    uint16_t half = rig_to_f16(ldexpf(scale, format->scale_shift));
    if (format->scale_type == RIG_SCALE_E8M0)
        *own = (uint8_t)((rig_float_bits(scale) >> 23) + 1);
    else if (format->scale_type == RIG_SCALE_UE4M3)
        set_sub_block_scales(scale, format->block_length / RIG_SUB_BLOCK, own);
    else if (format->has_split_scale)
        split_scale(half, own);
    else
        memcpy(own, &half, sizeof half);
    if (format->has_offset)
        memcpy(bytes + format->offset_at, &(uint16_t){rig_to_f16(offset)}, sizeof(uint16_t));
}
