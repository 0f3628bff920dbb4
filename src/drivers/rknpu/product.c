#include "drivers/rknpu/product.h"

#include "drivers/rknpu/bindings.h"
#include "drivers/rknpu/stages.h"

enum { USUAL_STAGES = 3, MOST_STAGES = RIG_NPU_MOST_LANES, SHORTEST_TILE = 8 };

void rig_npu_carve_product(rig_npu_product *product, int64_t n_rows, rig_carver *shared) {
    const rig_npu_split *split = &product->weights[0]->split;
    product->height = (int)rig_min(n_rows, rig_npu_tallest_bucket(split) / split->pipeline->parts);
    product->rows = rig_carve(shared, product->height * sizeof(rig_row));
    product->tiles = rig_carve(shared, MOST_STAGES * sizeof(rig_npu_tile));
    product->stages = rig_carve(shared, MOST_STAGES * sizeof(rig_npu_stage));
}

size_t rig_npu_product_scratch(const rig_npu_product *product) {
    return rig_max((int64_t)rig_npu_writing_scratch(&product->weights[0]->split),
                   (int64_t)sizeof(float) * RIG_NPU_BLOCK_HEIGHT * RIG_NPU_BLOCK_WIDTH);
}

static rig_npu_stage *stage_at(const rig_npu_product *p, int64_t number) {
    return &p->stages[number % MOST_STAGES];
}

static void abandon_stages(rig_npu_product *p) {
    rig_npu_drain(&p->npu->vendor.lanes);
    while (p->n_finished < p->n_started)
        rig_npu_release_stage(stage_at(p, p->n_finished++));
}

static rig_status finish_oldest(rig_npu_product *p, rig_why *why) {
    rig_status status = rig_npu_collect_stage(stage_at(p, p->n_finished), why);
    if (status == RIG_OK)
        rig_npu_release_stage(stage_at(p, p->n_finished++));
    else
        abandon_stages(p);
    return status;
}

rig_status rig_npu_flush(rig_npu_product *product, rig_why *why) {
    while (product->n_finished < product->n_started)
        RIG_TRY(finish_oldest(product, why));
    return RIG_OK;
}

// More than the usual stages are under way if they are too small to give every lane a run, and
// fewer if they would take too many buffers.
static bool is_full(const rig_npu_product *p) {
    int n_runs = 0;
    for (int64_t i = p->n_finished; i < p->n_started; i++)
        n_runs += stage_at(p, i)->n_runs;
    return n_runs > RIG_NPU_MOST_SEGMENTS || (p->n_started - p->n_finished >= USUAL_STAGES &&
                                              n_runs >= RIG_NPU_LANES_PER_CORE * p->npu->n_cores);
}

static rig_status start_stages(rig_npu_product *p, rig_npu_tile *tile, int member, rig_why *why) {
    for (int slice = 0; slice < p->weights[member]->split.n_slices;) {
        rig_npu_stage *stage = stage_at(p, p->n_started);
        rig_status status = rig_npu_start_stage(p, tile, member, slice, stage, why);
        if (status != RIG_OK) {
            rig_npu_drain(&p->npu->vendor.lanes);
            rig_npu_release_stage(stage);
            return status;
        }
        slice += stage->n_slices;
        for (p->n_started++; is_full(p);)
            RIG_TRY(finish_oldest(p, why));
    }
    return RIG_OK;
}

static bool shares_rounding(const rig_npu_weight *a, const rig_npu_weight *b) {
    return !b->channels && a->seed == b->seed && a->memory->domain == b->memory->domain;
}

static rig_status start_tile(rig_npu_product *p, int64_t matrix, const rig_row *rows, int n_rows,
                             int m, rig_why *why) {
    // A weight's pieces keep their places, and so their contexts. Experts take turns.
    if (p->weights[0]->n_matrices == 1)
        p->place = 0;
    rig_status status = RIG_OK;
    for (int member = 0; member < p->n_members && status == RIG_OK;) {
        rig_npu_tile *tile = &p->tiles[p->n_tiles++ % MOST_STAGES];
        tile->matrix = matrix;
        tile->n_rows = n_rows;
        tile->m = m;
        memcpy(tile->rows, rows, n_rows * sizeof *rows);
        const rig_npu_weight *first = p->weights[member];
        status = rig_npu_round_tile(p, member, tile, why);
        for (int start = member; status == RIG_OK && member < p->n_members &&
                                 (member == start || shares_rounding(first, p->weights[member]));
             member++)
            status = start_stages(p, tile, member, why);
        rig_npu_release_tile(tile);
    }
    return status;
}

static int tallest_that_fits(const rig_npu_product *p) {
    int halvings = 0;
    for (int i = 0; i < p->n_members; i++)
        halvings = (int)rig_max(halvings, p->npu->halvings[p->weights[i]->memory->domain]);
    return RIG_NPU_TALLEST_TILE >> halvings;
}

// Weights give up their contexts first. After that, shorter tiles need smaller buffers, and a
// domain with little room keeps to them from then on.
static bool find_room(const rig_npu_product *p, int m) {
    rig_npu *npu = p->npu;
    if (rig_npu_unbind_all(npu))
        return true;
    for (int i = 0; i < p->n_members && m > SHORTEST_TILE; i++) {
        int *halvings = &npu->halvings[p->weights[i]->memory->domain];
        while (rig_npu_bucket_for(RIG_NPU_TALLEST_TILE >> *halvings) >= m)
            ++*halvings;
    }
    return m > SHORTEST_TILE;
}

rig_status rig_npu_multiply(rig_npu_product *product, int64_t matrix, int n_rows, rig_why *why) {
    const rig_npu_split *split = &product->weights[0]->split;
    rig_npu_cache *cache = &product->npu->cache;
    int parts = split->pipeline->parts;
    for (int done = 0; done < n_rows;) {
        int m = rig_npu_next_bucket(
            product->npu, split,
            rig_min((int64_t)(n_rows - done) * parts, tallest_that_fits(product)));
        int count = (int)rig_min(m / parts, n_rows - done);
        rig_status status = start_tile(product, matrix, product->rows + done, count, m, why);
        if (status == RIG_OK) {
            done += count;
            continue;
        }
        if (!cache->is_out_of_room) {
            abandon_stages(product);
            return status;
        }
        RIG_TRY(rig_npu_flush(product, why));
        if (!find_room(product, m))
            return status;
        cache->is_out_of_room = false;
    }
    return RIG_OK;
}
