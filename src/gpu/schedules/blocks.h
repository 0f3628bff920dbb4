// Quantised elements, from GGUF's own blocks or from a packed weight.
#ifndef RIG_GPU_SCHEDULES_BLOCKS_H
#define RIG_GPU_SCHEDULES_BLOCKS_H

#include "gpu/packing.h"
#include "gpu/schedules/operands.h"

// The points of a packed weight's grid. No op that has such a weight has this many sources.
enum { RIG_CODEBOOK = RIG_ARG - 1 };

// Four elements, each of which is scale * a signed byte + offset. The offset may be no value.
typedef struct rig_codes {
    val bytes, scale, offset;
} rig_codes;

// False if a kernel can read this type only once it is packed.
bool rig_can_read_as_stored(rig_type type);
// The levels of four codes, a byte each.
val rig_levels_of(rig_kernel *k, val bytes, rig_type type);
// From GGUF's blocks. `column` is a multiple of 4.
rig_codes rig_read_codes(rig_kernel *k, rig_operand_id id, val row, val column);

static inline val rig_dequantize_code(rig_kernel *k, const rig_codes *codes, val shift) {
    return mad(k, to_float(k, signed_byte(k, codes->bytes, shift)), codes->scale, codes->offset);
}

// 32 elements of a row of the weight in RIG_SRC. A packed, quantised one is loaded all at once, and
// any other as its elements are wanted.
typedef struct rig_run {
    val row, lane; // the row's address; if it is packed, its band's and its place in that
    val number;
    bool has_codes;
    struct {
        val low[2], high[3], extra, scales, outer[2];
    } words; // as they were loaded
    rig_codes codes[RIG_RUN / 4];
} rig_run;

// Run number `number` of the row at axes 1 to 3 of `point`.
void rig_read_run(rig_kernel *k, rig_point point, val number, rig_run *out);
// Its two halves, for a kernel that has other work to do while the loads are in flight. With
// `keeps_bias`, the packed format's bias is still to be taken from each byte.
void rig_fetch_run(rig_kernel *k, rig_point point, val number, rig_run *out);
void rig_unpack_run(rig_kernel *k, rig_run *run, bool keeps_bias);

#define RIG_STEP 8

// RIG_STEP elements from `first`, which is a multiple of that.
void rig_read_weights(rig_kernel *k, const rig_run *run, val first, val out[RIG_STEP]);
// Quad number `n` of a packed run's floats or low bits.
val rig_packed_quad(rig_kernel *k, const rig_run *run, val n);

#endif
