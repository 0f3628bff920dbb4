// The tensor unit, for F32 products whose second matrix is streamed. Each operation happens at
// once, and the model then insists on the wait that the real one would have needed.
#include "caches.h"
#include "lanes.h"

#include <inttypes.h>

#define ADDRESS_FIELD UINT64_C(0xffffffffffc0)

static uint64_t field(uint64_t value, int first, int count) {
    return value >> first & ((UINT64_C(1) << count) - 1);
}

static uint64_t lines_from(hart *h, uint64_t first, uint64_t count) {
    if (first + count > SCRATCHPAD_LINES)
        fault(h, "runs off the end of the scratchpad");
    return ((UINT64_C(1) << count) - 1) << first;
}

static void check_thread(hart *h) {
    if (h->id % 2 != 0)
        fault(h, "uses the tensor unit, which only a minion's first hart may");
}

void tensor_load(hart *h, uint64_t control, uint64_t stride) {
    tensor_unit *unit = &h->tensor;
    uint64_t first = field(control, 53, 6), count = field(control, 0, 4) + 1;
    bool is_streamed = field(control, 52, 1);
    check_thread(h);
    if (field(control, 59, 5) || field(control, 48, 4) || field(control, 4, 2) ||
        (stride & ~ADDRESS_FIELD))
        fault(h,
              "asks for the tensor load 0x%" PRIx64 " with stride %" PRIu64
              ", which is misaligned or not modelled",
              control, stride);
    if (is_streamed) {
        unit->n_streamed = (int)count;
    } else {
        uint64_t lines = lines_from(h, first, count);
        if (lines & (unit->in_use | unit->loading))
            fault(h, "loads scratchpad lines without waiting for their last use");
        unit->loading |= lines;
        unit->loaded |= lines;
    }
    float(*to)[LINE_FLOATS] = is_streamed ? unit->streamed : unit->scratchpad + first;
    for (uint64_t i = 0; i < count; i++)
        memcpy(to[i], readable(h, L2, (control & ADDRESS_FIELD) + i * stride), LINE_SIZE);
}

typedef struct product {
    float (*a)[LINE_FLOATS], (*b)[LINE_FLOATS], (*sums)[LINE_FLOATS];
    int depth;
    bool replaces;
} product;

// The unit skips a term with a factor of +0, so that zero times infinity is not NaN.
static void multiply_row_exactly(const product *p, int row) {
    for (int column = 0; column < LINE_FLOATS; column++) {
        float sum = p->replaces ? p->a[row][0] * p->b[0][column] : p->sums[row][column];
        for (int k = p->replaces; k < p->depth; k++)
            if (rig_float_bits(p->a[row][k]) != 0 && rig_float_bits(p->b[k][column]) != 0)
                sum = fmaf(p->a[row][k], p->b[k][column], sum);
        p->sums[row][column] = canonical(sum);
    }
}

// Skips nothing, which gives the same unless there is a NaN. Then it gives up.
static bool multiply_rows_quickly(const product *p, int first) {
    enum { AT_ONCE = 4 };
    float sums[AT_ONCE][LINE_FLOATS];
    for (int row = 0; row < AT_ONCE; row++)
        for (int column = 0; column < LINE_FLOATS; column++)
            sums[row][column] = p->replaces ? -0.0F : p->sums[first + row][column];
    for (int k = 0; k < p->depth; k++)
#pragma GCC unroll 4
        for (int row = 0; row < AT_ONCE; row++)
#pragma GCC unroll 2
            for (int column = 0; column < LINE_FLOATS; column++)
                sums[row][column] = fmaf(p->a[first + row][k], p->b[k][column], sums[row][column]);
    int has_nan = 0;
    for (int row = 0; row < AT_ONCE; row++)
        for (int column = 0; column < LINE_FLOATS; column++)
            has_nan |= isnan(sums[row][column]);
    if (!has_nan)
        memcpy(p->sums[first], sums, sizeof sums);
    return !has_nan;
}

void tensor_multiply(hart *h, uint64_t control) {
    tensor_unit *unit = &h->tensor;
    const uint64_t variable = UINT64_C(0xff) << 47 | 0x3f << 4 | 1;
    uint64_t first = field(control, 4, 6);
    int n_rows = (int)field(control, 51, 4) + 1, depth = (int)field(control, 47, 4) + 1;
    check_thread(h);
    if ((control & ~variable) != (UINT64_C(3) << 55 | 1 << 20))
        fault(h, "asks for the tensor multiply 0x%" PRIx64 ", which is not modelled", control);
    if (n_rows <= 4)
        fault(h, "multiplies only %d rows, which silicon gets wrong", n_rows);
    if (unit->n_streamed != depth)
        fault(h, "multiplies %d streamed lines, having streamed %d", depth, unit->n_streamed);
    uint64_t lines = lines_from(h, first, n_rows);
    if (lines & (~unit->loaded | unit->loading))
        fault(h, "multiplies scratchpad lines without waiting for their load");
    unit->in_use |= lines;
    unit->n_streamed = 0;
    h->is_multiplying = true;
    h->chip->outcome->tensor_operations++;

    product p = {unit->scratchpad + first, unit->streamed, (float(*)[LINE_FLOATS])h->f, depth,
                 control & 1};
    for (int row = 0; row < n_rows;)
        if (row + 4 <= n_rows && multiply_rows_quickly(&p, row))
            row += 4;
        else
            multiply_row_exactly(&p, row++);
}
