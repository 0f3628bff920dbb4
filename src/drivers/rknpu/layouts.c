// The loops here are left to the compiler to vectorise, and have constant lengths for that.
#include "drivers/rknpu/layouts.h"

#include "drivers/rknpu/vectors.h"
#include "util/half.h"

#include <string.h>

static int64_t offset_of_row(const rig_npu_layout *layout, int64_t row) {
    int64_t within = row % layout->group;
    return ((row - within) * layout->length + within * layout->atom) * layout->bits / 8;
}

// Neighbouring rows share cache lines, so they are written together.
INLINE void interleave(char *to, int64_t step, const char *from, int64_t pitch, int n_rows,
                       int64_t n_atoms, int64_t size) {
    for (int64_t i = 0; i < n_atoms; i++)
        for (int64_t r = 0; r < n_rows; r++)
            memcpy(to + i * step + r * size, from + r * pitch + i * size, size);
}

void rig_npu_put_rows(const rig_npu_layout *layout, char *bytes, int64_t first_row, int n_rows,
                      const char *codes, int64_t pitch) {
    int64_t size = layout->atom * layout->bits / 8, step = size * layout->group;
    int64_t n_atoms = layout->length / layout->atom;
    char *to = bytes + offset_of_row(layout, first_row);
    if (size == 16)
        interleave(to, step, codes, pitch, n_rows, n_atoms, 16);
    else if (size == 32)
        interleave(to, step, codes, pitch, n_rows, n_atoms, 32);
    else
        interleave(to, step, codes, pitch, n_rows, n_atoms, size);
}

void rig_npu_take_row(const rig_npu_layout *layout, const char *bytes, int64_t row, int first,
                      int count, char *out_codes) {
    int64_t size = layout->atom * layout->bits / 8, step = size * layout->group;
    const char *from = bytes + offset_of_row(layout, row) + first / layout->atom * step;
    for (int64_t i = 0; i < count / layout->atom; i++)
        memcpy(out_codes + i * size, from + i * step, size);
}

INLINE void collect_tile(const char *restrict from, rig_npu_type type, int parts, int tile,
                         bool adds, float *restrict out) {
    const int16_t *shorts = (const int16_t *)from;
#pragma GCC unroll 1
    for (int i = 0; i < tile; i++) {
        float sum = type == RIG_NPU_F16        ? ((const float *)from)[i]
                    : type == RIG_NPU_INT8     ? (float)((const int32_t *)from)[i]
                    : type == RIG_NPU_F16_INT4 ? rig_from_f16((uint16_t)shorts[i])
                    : parts == 1               ? (float)shorts[i]
                                               : (float)(15 * shorts[i] + shorts[tile + i]);
        out[i] = adds ? out[i] + sum : sum;
    }
}

INLINE void collect(rig_npu_sums s, rig_npu_type type, int parts, int tile, bool adds, float *out,
                    int64_t pitch) {
    int64_t size = tile * (int64_t)(type >= RIG_NPU_INT4 ? sizeof(int16_t) : sizeof(float));
    for (int64_t column = 0; column < s.width; column += tile) {
        const char *from =
            s.bytes +
            ((s.first_column + column) / tile * s.shape.m + (int64_t)s.first_row * parts) * size;
        for (int64_t r = 0; r < s.n_rows; r++)
            collect_tile(from + r * parts * size, type, parts, tile, adds,
                         out + r * pitch + column);
    }
}

INLINE void collect_as_needed(rig_npu_sums s, bool adds, float *out, int64_t pitch) {
    rig_npu_type type = s.shape.type;
    if (type == RIG_NPU_F16 && s.tile == 4)
        collect(s, RIG_NPU_F16, 1, 4, adds, out, pitch);
    else if (type == RIG_NPU_INT8 && s.tile == 4)
        collect(s, RIG_NPU_INT8, 1, 4, adds, out, pitch);
    else if (type == RIG_NPU_INT4 && s.tile == 8 && s.parts == 1)
        collect(s, RIG_NPU_INT4, 1, 8, adds, out, pitch);
    else if (type == RIG_NPU_INT4 && s.tile == 8)
        collect(s, RIG_NPU_INT4, 2, 8, adds, out, pitch);
    else if (type == RIG_NPU_F16_INT4 && s.tile == 8)
        collect(s, RIG_NPU_F16_INT4, 1, 8, adds, out, pitch);
    else
        collect(s, type, s.parts, s.tile, adds, out, pitch);
}

void rig_npu_collect(const rig_npu_sums *sums, bool adds, float *out, int64_t pitch) {
    if (adds)
        collect_as_needed(*sums, true, out, pitch);
    else
        collect_as_needed(*sums, false, out, pitch);
}

void rig_npu_rescale(float *restrict values, float factor, const float *restrict factors,
                     int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = values[i] * factors[i] * factor;
}
