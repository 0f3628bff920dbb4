// Quantised elements, from GGUF's own blocks or from a packed weight.
#ifndef RIG_CODEGEN_SCHEDULES_BLOCKS_H
#define RIG_CODEGEN_SCHEDULES_BLOCKS_H

#include "codegen/packing.h"
#include "codegen/schedules/operands.h"

// Four elements, each of which is scale * a signed byte + offset. The offset may be no value.
typedef struct rig_codes {
    val bytes, scale, offset;
} rig_codes;

// From GGUF's blocks. `column` is a multiple of 4.
rig_codes rig_read_codes(rig_kernel *k, rig_operand_id id, val row, val column);

static inline val rig_decode_code(rig_kernel *k, const rig_codes *codes, val shift) {
    return mad(k, to_float(k, signed_byte(k, codes->bytes, shift)), codes->scale, codes->offset);
}

// 32 elements of a weight: `codes` if `type` is quantised, and otherwise floats packed in `words`.
typedef struct rig_run {
    rig_type type;
    val words[RIG_RUN];
    rig_codes codes[RIG_RUN / 4];
} rig_run;

// Run number `run` of the row at point.at[1] of the weight in RIG_SRC, whether packed or not.
void rig_read_run(rig_kernel *k, rig_point point, val run, rig_run *out);

#endif
