// IQ4_NL: d times one of sixteen levels, which lie closer together near zero.
#ifndef RIG_FORMATS_IQ4_NL_H
#define RIG_FORMATS_IQ4_NL_H

#include "formats/format.h"

typedef struct rig_iq4_nl {
    uint16_t d;
    uint8_t low[16];
} rig_iq4_nl;

static const int8_t rig_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};

RIG_INLINE rig_sub_block rig_unpack_iq4_nl(const rig_iq4_nl *block, int sub) {
    return (rig_sub_block){.codes = rig_nibbles(block->low, sub)};
}

static inline void rig_quantize_iq4_nl(const float *values, void *out) {
    rig_iq4_nl *block = out;
    block->d = rig_quantize_to_levels(values, rig_iq4_levels, block->low);
}

static const rig_format rig_format_iq4_nl = {
    .name = "iq4_nl",
    .block_length = 32,
    .block_size = sizeof(rig_iq4_nl),
    .number_in_gguf = 20,
    .code_bits = 4,
    .levels = rig_iq4_levels,
    .largest_level = 127,
    .scale_at = offsetof(rig_iq4_nl, d),
    .quantize = rig_quantize_iq4_nl,
};

#endif
