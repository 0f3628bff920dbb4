// Computes one element of a run on the processor, from the very bytes that the NPU reads.
#include "drivers/rknpu/layouts.h"
#include "drivers/rknpu/runs.h"
#include "util/half.h"
#include "util/util.h"

#include <math.h>
#include <string.h>

enum { CHUNK = 256 };

// Part of a row, as floats if it is F16 and otherwise as integers.
typedef struct chunk {
    float floats[CHUNK];
    int8_t integers[CHUNK];
} chunk;

static void read_chunk(const rig_npu *npu, const rig_npu_layout *layout, const char *bytes, int row,
                       int first, int count, chunk *out) {
    uint16_t codes[CHUNK];
    rig_npu_take_row(layout, bytes, row, first, count, (char *)codes);
    if (layout->bits == 16)
        npu->isa->dequantize(RIG_TYPE_F16, codes, out->floats, count);
    else if (layout->bits == 8)
        memcpy(out->integers, codes, count);
    for (int64_t i = 0; layout->bits == 4 && i < count / 2; i++) {
        uint8_t pair = ((const uint8_t *)codes)[i];
        out->integers[2 * i] = (int8_t)(((pair & 15) ^ 8) - 8);
        out->integers[2 * i + 1] = (int8_t)((pair >> 4 ^ 8) - 8);
    }
}

// The slack allows for an NPU that rounds its products to F16, and flushes subnormals.
static void add_floats(const float *a, const float *b, int count, rig_npu_spot_check *spot_check) {
    enum { LANES = 8 };
    float sums[LANES] = {0}, slacks[LANES] = {0};
    for (int first = 0; first < count; first += LANES) {
        for (int i = 0; i < LANES; i++) {
            float x = a[first + i], y = b[first + i];
            sums[i] += x * y;
            slacks[i] += 0x1p-10F * fabsf(x * y) + 0x1p-14F * (1 + fabsf(x) + fabsf(y));
        }
    }
    for (int i = 0; i < LANES; i++) {
        spot_check->expected += sums[i];
        spot_check->slack += slacks[i];
    }
}

static int32_t integer_sum(const int8_t *a, const int8_t *b, int count) {
    int32_t sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void rig_npu_predict(const rig_npu *npu, const rig_npu_run *run, rig_npu_spot_check *spot_check) {
    rig_npu_shape shape = run->shape;
    rig_npu_layout of_a = rig_npu_layout_of_a(&npu->vendor, shape.type, shape.m, shape.k);
    rig_npu_layout of_b = rig_npu_layout_of_b(&npu->vendor, shape.type, shape.k);
    chunk a = {0}, b = {0};
    spot_check->expected = spot_check->slack = 0;
    for (int first = 0; first < shape.k; first += CHUNK) {
        int count = (int)rig_min(CHUNK, shape.k - first);

        read_chunk(npu, &of_a, run->operands[RKNN_A]->bytes, spot_check->row, first, count, &a);
        read_chunk(npu, &of_b, run->operands[RKNN_B]->bytes, spot_check->column, first, count, &b);
        for (int i = 0; shape.type == RIG_NPU_F16_INT4 && i < count; i++)
            b.floats[i] = b.integers[i];
        if (of_a.bits == 16)
            add_floats(a.floats, b.floats, count, spot_check);
        else
            spot_check->expected += integer_sum(a.integers, b.integers, count);
    }
}

rig_status rig_npu_compare(const rig_npu *npu, const rig_npu_run *run,
                           const rig_npu_spot_check *spot_check, rig_why *why) {
    rig_npu_shape shape = run->shape;
    int64_t tile = npu->vendor.tiles[shape.type].c;
    int64_t at =
        (spot_check->column / tile * shape.m + spot_check->row) * tile + spot_check->column % tile;
    const char *c = run->operands[RKNN_C]->bytes;
    double found = shape.type == RIG_NPU_F16    ? (double)((const float *)c)[at]
                   : shape.type == RIG_NPU_INT8 ? (double)((const int32_t *)c)[at]
                   : shape.type == RIG_NPU_INT4 ? (double)((const int16_t *)c)[at]
                                                : (double)rig_from_f16(((const uint16_t *)c)[at]);
    if (fabs(found - spot_check->expected) <= spot_check->slack)
        return RIG_OK;
    return rig_fail(why, RIG_DEVICE_ERROR,
                    "core %d gave %.9g in an %s matmul of %d x %d x %d, where the answer is %.9g",
                    run->context->core, found, rig_npu_types[shape.type].name, shape.m, shape.k,
                    shape.n, spot_check->expected);
}
