#include "gpu/schedules/collective.h"

#include "util/util.h"

// How many threads do the first round of the work where there are no subgroups.
enum { GATHERERS = 8 };

static uint32_t most_partials(const rig_recipe *recipe) {
    bool has_subgroups = recipe->features & RIG_GPU_SUBGROUPS;
    return (uint32_t)rig_divide_up(recipe->n_threads, has_subgroups ? RIG_SMALLEST_SUBGROUP : 1);
}

size_t rig_combining_size(const rig_recipe *recipe, uint32_t count) {
    return sizeof(float) * most_partials(recipe) * count;
}

uint32_t rig_share_for_combining(rig_kernel *k, uint32_t count) {
    return rig_kernel_share(k, RIG_K_WORD, most_partials(k->recipe) * count);
}

// Knuth's two-sum gives the rounding error exactly. An infinity would make that a NaN.
void rig_add_compensated(rig_kernel *k, const val sum[2], val a) {
    val old = get(k, sum[0]), high = rounded_add(k, old, a), taken = rounded_sub(k, high, old);
    val error =
        rounded_add(k, rounded_sub(k, old, rounded_sub(k, high, taken)), rounded_sub(k, a, taken));
    val low = or_zero(k, is_finite(k, high), rounded_add(k, get(k, sum[1]), error));
    val nearest = rounded_add(k, high, low);
    set(k, sum[0], nearest);
    set(k, sum[1],
        or_zero(k, is_finite(k, nearest), rounded_sub(k, low, rounded_sub(k, nearest, high))));
}

typedef struct partials {
    uint32_t array, count;
    rig_combining how;
} partials;

static val place(rig_kernel *k, val partial, uint32_t value) {
    return add_n(k, partial, value * most_partials(k->recipe));
}

static void put(rig_kernel *k, const partials *p, val partial, const val *values) {
    for (uint32_t i = 0; i < p->count; i++)
        store_shared(k, p->array, place(k, partial, i), as_word(k, values[i]));
}

// Combines partials `first`, `first + step` and so on, below `end`.
static void collect(rig_kernel *k, const partials *p, val first, val end, uint32_t step, val *out) {
    val totals[RIG_MOST_COMBINED] = {0};
    for (uint32_t i = 0; i < p->count; i++)
        totals[i] = variable(k, as_float(k, load_shared(k, p->array, place(k, first, i))));
    FOR(k, partial, add_n(k, first, step), end, word(k, step)) {
        for (uint32_t i = 0; i < p->count; i++) {
            val next = as_float(k, load_shared(k, p->array, place(k, partial, i)));
            if (p->how == RIG_COMPENSATED_SUM)
                rig_add_compensated(k, totals, next);
            else
                set(k, totals[i], (p->how == RIG_SUMS ? add : most)(k, get(k, totals[i]), next));
        }
    }
    for (uint32_t i = 0; i < p->count; i++)
        out[i] = get(k, totals[i]);
}

// These two leave some partials in shared memory, and give how many.
static val narrow_by_subgroups(rig_kernel *k, const partials *p, val *values) {
    rig_k_op op = p->how == RIG_SUMS ? RIG_K_SUBGROUP_SUM : RIG_K_SUBGROUP_MAX;
    for (uint32_t i = 0; i < p->count; i++)
        values[i] = instruction(k, op, RIG_K_FLOAT, values[i], 0, 0);
    IF(k, instruction(k, RIG_K_SUBGROUP_ELECT, RIG_K_BOOL, 0, 0, 0)) {
        put(k, p, leaf(k, RIG_K_SUBGROUP), values);
    }
    return leaf(k, RIG_K_SUBGROUP_COUNT);
}

static val narrow_in_memory(rig_kernel *k, const partials *p, val *values) {
    val thread = leaf(k, RIG_K_THREAD);
    put(k, p, thread, values);
    if (k->n_threads <= 2 * GATHERERS)
        return word(k, k->n_threads);
    barrier(k);
    IF(k, less_n(k, thread, GATHERERS)) {
        collect(k, p, thread, word(k, k->n_threads), GATHERERS, values);
        put(k, p, thread, values);
    }
    return word(k, GATHERERS);
}

void rig_combine_across(rig_kernel *k, uint32_t array, rig_combining how, val *values,
                        uint32_t count) {
    partials p = {array, count, how};
    val end =
        (may_use(k, RIG_GPU_SUBGROUPS) ? narrow_by_subgroups : narrow_in_memory)(k, &p, values);
    barrier(k);
    collect(k, &p, word(k, 0), end, 1, values);
    barrier(k);
}
