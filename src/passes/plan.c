// Shares private memory among values whose lives do not overlap.
//
// Sizes are open, so values get numbered slots rather than offsets, and binding makes each slot as
// large as its largest value. Today's sizes only steer values towards slots that suit them.
#include "ir/layouts.h"
#include "passes/passes.h"

typedef struct life {
    int first, last; // kernels, counting from 1; 0 if the value is never used

    rig_value *next_born, *next_dying; // the lists that start in `moment`
} life;

typedef struct moment {
    rig_value *born, *dying;
} moment;

typedef struct free_slots {
    int *slots, count;
    size_t *sizes;              // by slot
    rig_texture_size *textures; // likewise
} free_slots;

// The most recently freed slots are the likeliest to be in cache, and to fit.
enum { SEARCH_LIMIT = 32 };

static void touch(life *lives, const rig_tensor *tensor, int kernel) {
    if (rig_is_external(tensor))
        return;
    life *each = &lives[tensor->value->id];
    if (each->first == 0)
        each->first = kernel;
    each->last = kernel;
}

// Time is counted in kernels, because joined nodes run at once. Returns how many there are.
static int trace_lives(const rig_compilation *unit, life *lives) {
    int kernel = 0;
    for (int i = 0; i < unit->graph->n_nodes; i++) {
        const rig_node *node = unit->graph->nodes[i];

        kernel += !node->joined && !rig_is_verified_with_previous(unit, i);
        rig_reads reads;
        rig_node_reads(node, &reads);
        for (int r = 0; r < reads.count; r++)
            touch(lives, reads.tensors[r], kernel);
        touch(lives, node->dst, kernel);
        for (int n = 1; rig_nth_dst(node, n); n++)
            touch(lives, rig_nth_dst(node, n), kernel);
    }
    return kernel;
}

// The smallest slot that is large enough, or failing that the largest.
static bool suits_better(size_t slot, size_t best, size_t wanted) {
    return best < wanted ? slot > best : slot >= wanted && slot < best;
}

// Takes the slot at `place` in the pool, or with -1 a new one.
static int claim(free_slots *pool, rig_slots *slots, int place) {
    if (place < 0)
        return slots->count++;
    int slot = pool->slots[place];
    pool->slots[place] = pool->slots[--pool->count];
    return slot;
}

static int take_slot(free_slots *pool, rig_slots *slots, size_t size) {
    int best = pool->count - 1;
    for (int i = best - 1; i >= 0 && i >= pool->count - SEARCH_LIMIT; i--)
        if (suits_better(pool->sizes[pool->slots[i]], pool->sizes[pool->slots[best]], size))
            best = i;
    int slot = claim(pool, slots, best);
    if (size > pool->sizes[slot])
        pool->sizes[slot] = size;
    return slot;
}

// Textures of different shapes share one that covers them both, if that is smaller than two.
static int take_texture(const rig_compilation *unit, free_slots *pool, rig_slots *slots,
                        const rig_tensor *tensor) {
    const rig_device_info *info = &unit->target->devices[RIG_ON_DEVICE]->info;
    rig_texture_size wanted = rig_texture_for(tensor, tensor->scope);
    int best = -1;
    int64_t least_growth = rig_texel_count(wanted);
    for (int i = pool->count - 1; i >= 0 && i >= pool->count - SEARCH_LIMIT; i--) {
        rig_texture_size old = pool->textures[pool->slots[i]], both = rig_covering(old, wanted);
        int64_t growth = rig_texel_count(both) - rig_texel_count(old);
        if (growth < least_growth && rig_texture_fits(info, both))
            best = i, least_growth = growth;
    }
    int slot = claim(pool, slots, best);
    pool->textures[slot] = rig_covering(pool->textures[slot], wanted);
    return slot;
}

static void assign_slots(rig_compilation *unit, rig_space space, const life *lives,
                         const moment *moments, int n_kernels) {
    int n_values = unit->graph->n_values;
    rig_slots *slots = &unit->plan->slots[space];
    free_slots pool = {.slots = RIG_NEW(&unit->scratch, int, n_values),
                       .sizes = RIG_NEW(&unit->scratch, size_t, n_values),
                       .textures = RIG_NEW(&unit->scratch, rig_texture_size, n_values)};
    if (!pool.slots || !pool.sizes || !pool.textures)
        return;
    slots->count = 0;
    for (int kernel = 1; kernel <= n_kernels; kernel++) {
        for (rig_value *value = moments[kernel].born; value; value = lives[value->id].next_born)
            if (slots->of_value[value->id] >= 0)
                slots->of_value[value->id] = space == RIG_TEXTURE_SPACE
                                                 ? take_texture(unit, &pool, slots, value->whole)
                                                 : take_slot(&pool, slots, value->size);
        for (rig_value *value = moments[kernel].dying; value; value = lives[value->id].next_dying)
            if (slots->of_value[value->id] >= 0)
                pool.slots[pool.count++] = slots->of_value[value->id];
    }
}

void rig_pass_plan(rig_compilation *unit) {
    const rig_graph *graph = unit->graph;
    life *lives = RIG_NEW(&unit->scratch, life, graph->n_values);
    moment *moments = RIG_NEW(&unit->scratch, moment, graph->n_nodes + 1);
    if (!lives || !moments)
        return;
    int n_kernels = trace_lives(unit, lives);
    for (int i = 0; i < graph->n_values; i++) {
        lives[i].next_born = moments[lives[i].first].born;
        lives[i].next_dying = moments[lives[i].last].dying;
        moments[lives[i].first].born = moments[lives[i].last].dying = graph->values[i];
    }
    for (rig_space space = RIG_HOST_SPACE; space < RIG_SPACE_COUNT; space++)
        if (unit->plan->slots[space].count > 0)
            assign_slots(unit, space, lives, moments, n_kernels);
}
