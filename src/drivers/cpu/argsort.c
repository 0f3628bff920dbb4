// Sorts each row's positions by packing key and position into one integer.
#include "drivers/cpu/ops.h"
#include "util/half.h"

#include <stdlib.h>

// Maps floats to integers in the same order, with NaN last.
static uint32_t sortable(float value) {
    if (isnan(value))
        return UINT32_MAX;
    uint32_t bits = rig_float_bits(value + 0.0F); // the sum makes -0 and 0 equal
    return bits >> 31 ? ~bits : bits | 0x80000000U;
}

static int compare_items(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

// Routing and sampling want only a few, for which this beats qsort's calls through a pointer.
enum { MOST_INSERTED = 128 };

static void sort_smallest(uint64_t *items, int64_t count, int64_t n_wanted) {
    for (int64_t i = 1; i < count; i++) {
        uint64_t item = items[i];
        if (i >= n_wanted && item > items[n_wanted - 1])
            continue;
        int64_t place = rig_min(i, n_wanted - 1);
        for (; place > 0 && items[place - 1] > item; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

static void argsort_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    int64_t count = node->src[0]->shape[0];
    uint64_t *items = rig_job_scratch(job, thread);
    float sign = node->params.argsort.descending ? -1 : 1;
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        const float *x = rig_job_row(job, node->src[0], row, (float *)(items + count));
        for (int64_t i = 0; i < count; i++)
            items[i] = (uint64_t)sortable(sign * x[i]) << 32 | i;
        if (tile.width <= MOST_INSERTED)
            sort_smallest(items, count, tile.width);
        else
            qsort(items, count, sizeof *items, compare_items);
        char *out = rig_row_start(node->dst, row);
        for (int64_t i = 0; i < tile.width; i++)
            *(int32_t *)(out + i * node->dst->stride[0]) = (int32_t)(items[i] & INT32_MAX);
    }
}

bool rig_run_argsort(rig_job *job, const rig_node *node) {
    int64_t count = node->src[0]->shape[0], width = node->result->shape[0];
    if (!rig_job_reserve(job, 0, count * (sizeof(uint64_t) + sizeof(float))))
        return false;
    rig_job_for_tiles(job, node, width, 32 * count / width, argsort_tile);
    return true;
}
