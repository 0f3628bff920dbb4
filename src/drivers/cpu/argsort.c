// Sorts each row's positions. Where only the first few are wanted, elements that cannot be among
// them are passed over, and the rest are sorted a batch at a time.
#include "drivers/cpu/ops.h"
#include "util/half.h"

// Up to here it is quicker to count what comes before each key than to sort by digits.
enum { MOST_RANKED = 192, LEAST_BATCH = 32, RUN = 16 };

typedef struct items {
    int32_t *keys, *places;
} items;

// Maps floats to integers in the order asked for, with NaN last.
static rig_i32x4 keys_of(rig_f32x4 values, float sign) {
    rig_i32x4 bits = (rig_i32x4)(values * sign + 0.0F); // the sum makes -0 and 0 equal
    rig_i32x4 is_nan = (bits & INT32_MAX) > 0x7f800000;
    return ((bits ^ (bits >> 31 & INT32_MAX)) & ~is_nan) | (is_nan & INT32_MAX);
}

static void sort_by_digits(items all, int64_t count, items spare) {
    enum { DIGITS = 4, RADIX = 256 };
    uint32_t starts[DIGITS][RADIX] = {{0}};
    for (int64_t i = 0; i < count; i++)
        _Pragma("GCC unroll 4") for (int digit = 0; digit < DIGITS; digit++)
            starts[digit][((uint32_t)all.keys[i] ^ 1U << 31) >> 8 * digit & (RADIX - 1)]++;
    for (int digit = 0; digit < DIGITS; digit++) {
        uint32_t *start = starts[digit];
        for (uint32_t i = 0, total = 0; i < RADIX; i++) {
            total += start[i];
            start[i] = total - start[i];
        }
        for (int64_t i = 0; i < count; i++) {
            uint32_t to = start[((uint32_t)all.keys[i] ^ 1U << 31) >> 8 * digit & (RADIX - 1)]++;
            spare.keys[to] = all.keys[i];
            spare.places[to] = all.places[i];
        }
        items sorted = spare;
        spare = all;
        all = sorted;
    }
}

// Equal keys keep their order. The result may be in either array, and `spare` becomes the other.
static void sort(const rig_cpu_isa *isa, items *all, int64_t count, items *spare) {
    if (count > MOST_RANKED) {
        sort_by_digits(*all, count, *spare);
        return;
    }
    int32_t ranks[MOST_RANKED];
    isa->rank(all->keys, (int)count, ranks);
    items sorted = *spare;
    for (int64_t i = 0; i < count; i++) {
        sorted.keys[ranks[i]] = all->keys[i];
        sorted.places[ranks[i]] = all->places[i];
    }
    *spare = *all;
    *all = sorted;
}

// Fills up to three places too many.
static void take_all(const float *x, int64_t count, float sign, items out) {
    rig_i32x4 places = {0, 1, 2, 3};
    for (int64_t i = 0; i < count; i += 4, places += 4) {
        rig_f32x4 four = {0};
        if (i + 4 <= count)
            four = *(const rig_f32x4 *)(x + i);
        for (int lane = 0; lane < 3 && i + 4 > count; lane++)
            four[lane] = x[rig_min(i + lane, count - 1)];
        *(rig_i32x4 *)(out.keys + i) = keys_of(four, sign);
        *(rig_i32x4 *)(out.places + i) = places;
    }
}

// True if no element of a run comes before `bar`.
static bool has_none_before(const float *x, float sign, float bar) {
    rig_i32x4 is_before = {0};
    _Pragma("GCC unroll 4") for (int i = 0; i < RUN; i += 4) is_before |=
        *(const rig_f32x4 *)(x + i) * sign < bar;
    uint64_t halves[2];
    memcpy(halves, &is_before, sizeof halves);
    return (halves[0] | halves[1]) == 0;
}

static int64_t batch_size(const rig_node *node) {
    int64_t count = node->src[0]->shape[0];
    int64_t size = rig_max(2 * node->result->shape[0], LEAST_BATCH);
    return count <= MOST_RANKED || count < 2 * size ? count : size;
}

static const int32_t *select_first(const rig_job *job, const rig_node *node, const float *x,
                                   int64_t size, items best, items spare) {
    int64_t count = node->src[0]->shape[0], n_wanted = node->result->shape[0];
    float sign = node->params.argsort.descending ? -1 : 1;
    take_all(x, size, sign, best);
    sort(job->isa, &best, size, &spare);
    for (int64_t i = size; i < count;) {
        int64_t n_held = n_wanted;
        int32_t last_key = best.keys[n_wanted - 1];
        float bar = x[best.places[n_wanted - 1]] * sign;
        for (; i < count && n_held < size; i += RUN) {
            int64_t length = rig_min(RUN, count - i);
            if (length == RUN && last_key != INT32_MAX && has_none_before(x + i, sign, bar))
                continue;
            int32_t keys[RUN], places[RUN];
            take_all(x + i, length, sign, (items){keys, places});
            for (int64_t j = 0; j < length; j++) {
                best.keys[n_held] = keys[j];
                best.places[n_held] = (int32_t)(i + j);
                n_held += keys[j] < last_key;
            }
        }
        sort(job->isa, &best, n_held, &spare);
    }
    return best.places;
}

static void argsort_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    int64_t size = batch_size(node), room = size + RUN;
    int32_t *arrays = rig_job_scratch(job, thread);
    items best = {arrays, arrays + room}, spare = {arrays + 2 * room, arrays + 3 * room};
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        const float *x = rig_job_row(job, node->src[0], row, (float *)(arrays + 4 * room));
        rig_copy_strided(rig_row_start(node->dst, row), node->dst->stride[0],
                         (const char *)select_first(job, node, x, size, best, spare),
                         sizeof(int32_t), sizeof(int32_t), tile.width);
    }
}

bool rig_run_argsort(rig_job *job, const rig_node *node) {
    int64_t count = node->src[0]->shape[0], width = node->result->shape[0];
    if (!rig_job_reserve(job, 0, (4 * (batch_size(node) + RUN) + count) * sizeof(int32_t)))
        return false;
    rig_job_for_tiles(job, node, width, 16 * count / width, argsort_tile);
    return true;
}
