// The NPU's native layouts. In A and B alike, a group of rows is interleaved a few bytes at a time.
#ifndef RIG_DRIVERS_RKNPU_LAYOUTS_H
#define RIG_DRIVERS_RKNPU_LAYOUTS_H

#include "drivers/rknpu/vendor.h"

typedef struct rig_npu_layout {
    int bits;
    int group;  // rows
    int atom;   // elements that stay together
    int length; // of a row
} rig_npu_layout;

static inline rig_npu_layout rig_npu_layout_of_a(const rig_npu_vendor *vendor, rig_npu_type type,
                                                 int m, int k) {
    return (rig_npu_layout){rig_npu_types[type].a_bits, m, vendor->tiles[type].a, k};
}

static inline rig_npu_layout rig_npu_layout_of_b(const rig_npu_vendor *vendor, rig_npu_type type,
                                                 int k) {
    return (rig_npu_layout){rig_npu_types[type].b_bits, vendor->tiles[type].n,
                            vendor->tiles[type].k, k};
}

// The rows are in one group, and `pitch` bytes apart in `codes`.
void rig_npu_put_rows(const rig_npu_layout *layout, char *bytes, int64_t first_row, int n_rows,
                      const char *codes, int64_t pitch);
void rig_npu_take_row(const rig_npu_layout *layout, const char *bytes, int64_t row, int first,
                      int count, char *out_codes);

// Part of a run's C. With two `parts`, row r is 15 times C's row 2r plus its row 2r + 1.
typedef struct rig_npu_sums {
    rig_npu_shape shape;
    const char *bytes;
    int tile, parts;
    int first_row, n_rows, first_column, width; // columns in whole tiles
} rig_npu_sums;

// Writes the sums to `out` as rows of floats, or with `adds` adds them to what is there.
void rig_npu_collect(const rig_npu_sums *sums, bool adds, float *out, int64_t pitch);
// values[i] *= factor * factors[i]
void rig_npu_rescale(float *values, float factor, const float *factors, int64_t count);

#endif
