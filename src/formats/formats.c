#include "formats/formats.h"

#include "formats/unpack.h"

#include <strings.h>

#define PLAIN(name, size, number) (&(const rig_format){name, 1, size, .number_in_gguf = (number)})

const rig_format *const rig_formats[RIG_TYPE_COUNT] = {[RIG_TYPE_OPAQUE] = PLAIN("opaque", 1, -1),
                                                       [RIG_TYPE_F32] = PLAIN("f32", 4, 0),
                                                       [RIG_TYPE_F16] = PLAIN("f16", 2, 1),
                                                       [RIG_TYPE_BF16] = PLAIN("bf16", 2, 30),
                                                       [RIG_TYPE_I32] = PLAIN("i32", 4, 26),
                                                       [RIG_TYPE_I64] = PLAIN("i64", 8, 27),
                                                       RIG_EACH_FORMAT(RIG_LIST_FORMAT)};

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

void rig_set_block_scales(rig_type type, void *block, float scale, float offset) {
    const rig_format *format = rig_formats[type];
    char *bytes = block;
    if (format->scale_type == RIG_SCALE_E8M0)
        bytes[format->scale_at] = (char)((rig_float_bits(scale) >> 23) + 1);
    else
        memcpy(bytes + format->scale_at, &(uint16_t){rig_to_f16(scale)}, sizeof(uint16_t));
    if (format->has_offset)
        memcpy(bytes + format->offset_at, &(uint16_t){rig_to_f16(offset)}, sizeof(uint16_t));
}
