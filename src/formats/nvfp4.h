// NVFP4: MXFP4's floats of four bits, with a scale of eight bits for each 16 of them.
#ifndef RIG_FORMATS_NVFP4_H
#define RIG_FORMATS_NVFP4_H

#include "formats/mxfp4.h"

typedef struct rig_nvfp4 {
    uint8_t scales[4];
    uint8_t low[4][8]; // byte i has code i in its low half and code i + 8 in its high
} rig_nvfp4;

RIG_INLINE rig_sub_block rig_unpack_nvfp4(const rig_nvfp4 *block, int sub) {
    uint64_t both;
    memcpy(&both, block->low[sub], sizeof both);
    return (rig_sub_block){.codes = (rig_u8x16)(rig_u64x2){both, both >> 4} & 15};
}

static const rig_format rig_format_nvfp4 = {
    .name = "nvfp4",
    .block_length = 64,
    .block_size = sizeof(rig_nvfp4),
    .number_in_gguf = 40,
    .code_bits = 4,
    .levels = rig_fp4_levels,
    .largest_level = 12,
    .scale_type = RIG_SCALE_UE4M3,
    .scale_at = offsetof(rig_nvfp4, scales),
};

#endif
