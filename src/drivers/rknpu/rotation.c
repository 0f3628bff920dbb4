// Random signs, then a Hadamard transform of each block, then a small dense matrix across the
// blocks. That last step is what saves padding the row to a power of two.
#include "drivers/rknpu/rotation.h"

#include "drivers/rknpu/vectors.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

// The dense step costs a multiplication for each block, so rows are padded a little to have few.
enum { SHORTEST_BLOCK = 32, MOST_BLOCKS = 24 };

struct rig_npu_rotation {
    int64_t length, block, n_blocks;
    float mixing[MOST_BLOCKS][MOST_BLOCKS];
    float signs[];
};

int64_t rig_npu_rotatable_length(int64_t length) {
    int64_t block = SHORTEST_BLOCK;
    while (rig_divide_up(length, block) > MOST_BLOCKS)
        block *= 2;
    return rig_divide_up(length, block) * block;
}

rig_npu_rotation *rig_npu_rotation_new(int length, uint64_t seed) {
    rig_npu_rotation *self = malloc(sizeof *self + length * sizeof(float));
    if (!self)
        return NULL;
    self->length = length;
    self->block = length & -length;
    self->n_blocks = length / self->block;
    float gain = 1 / sqrtf((float)length);
    for (int i = 0; i < length; i++)
        self->signs[i] = rig_mix(rig_mix(seed, i + 1), i) >> 40 & 1 ? gain : -gain;
    // Hartley's matrix is orthogonal at any size, and no entry is far above the average.
    for (int i = 0; i < self->n_blocks; i++) {
        for (int j = 0; j < self->n_blocks; j++) {
            double angle = 2 * RIG_PI * i * j / (double)self->n_blocks;
            self->mixing[i][j] = (float)(cos(angle) + sin(angle));
        }
    }
    return self;
}

INLINE quad within_quad(quad a) {
    a = (quad){a[1], a[0], a[3], a[2]} + a * (quad){1, -1, 1, -1};
    return (quad){a[2], a[3], a[0], a[1]} + a * (quad){1, 1, -1, -1};
}

INLINE void butterflies(quad a, quad b, quad c, quad d, stored_quad *out, int64_t step) {
    out[0] = (a + b) + (c + d);
    out[step] = (a - b) + (c - d);
    out[2 * step] = (a + b) - (c + d);
    out[3 * step] = (a - b) - (c - d);
}

// Lengths and steps count quads.
static void hadamard(stored_quad *x, const stored_quad *signs, int64_t length) {
    for (int64_t i = 0; i < length; i += 4)
        butterflies(within_quad(x[i] * signs[i]), within_quad(x[i + 1] * signs[i + 1]),
                    within_quad(x[i + 2] * signs[i + 2]), within_quad(x[i + 3] * signs[i + 3]),
                    x + i, 1);
    int64_t step = 4;
    for (; 4 * step <= length; step *= 4)
        for (stored_quad *group = x; group < x + length; group += 4 * step)
            for (stored_quad *at = group; at < group + step; at++)
                butterflies(at[0], at[step], at[2 * step], at[3 * step], at, step);
    for (int64_t i = 0; step < length && i < step; i++) {
        quad a = x[i], b = x[i + step];
        x[i] = a + b;
        x[i + step] = a - b;
    }
}

static void mix_blocks(const rig_npu_rotation *self, const stored_quad *x, stored_quad *out) {
    enum { WIDTH = SHORTEST_BLOCK / 4 };
    int64_t block = self->block / 4;
    for (int64_t first = 0; first < block; first += WIDTH) {
        for (int64_t to = 0; to < self->n_blocks; to++) {
            quad sums[WIDTH] = {0};
            for (int64_t from = 0; from < self->n_blocks; from++)
                for (int i = 0; i < WIDTH; i++)
                    sums[i] += self->mixing[to][from] * x[from * block + first + i];
            for (int i = 0; i < WIDTH; i++)
                out[to * block + first + i] = sums[i];
        }
    }
}

float *rig_npu_rotate(const rig_npu_rotation *rotation, float *values, float *spare) {
    for (int64_t first = 0; first < rotation->length; first += rotation->block)
        hadamard((stored_quad *)(values + first), (const stored_quad *)(rotation->signs + first),
                 rotation->block / 4);
    if (rotation->n_blocks == 1)
        return values;
    mix_blocks(rotation, (const stored_quad *)values, (stored_quad *)spare);
    return spare;
}
