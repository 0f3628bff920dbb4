#include "drivers/cpu/attention.h"

// Keys are split into stretches when there would otherwise be few tasks. That depends on sizes
// alone, never on the thread count, because it changes the order of the sums.
enum { ENOUGH_TASKS = 32, SHORTEST_STRETCH = 256, FEWEST_FOR_PREFILL = 10 };
enum { TASKS_PER_THREAD = 6, BUNDLE_BYTES = 2048 };

typedef struct attention {
    rig_job *job;
    const rig_node *node;
    int64_t n_keys, group; // `group` neighbouring heads use the same keys and values
    bool is_prefill;
    int tile_height;
    int64_t tiles_per_token, tiles_per_group, n_tiles;
    int64_t stretch, n_stretches;
    int64_t bundle, n_bundles; // a task is one stretch for a bundle of tiles
    int64_t partial_size;      // floats
    float *partials;           // of every task if there are several stretches, else NULL
} attention;

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

static void count_tiles(attention *a, int height) {
    const rig_tensor *q = a->node->src[0];
    a->tile_height = height;
    a->tiles_per_token = rig_divide_up(a->group, height);
    a->tiles_per_group = a->is_prefill ? rig_divide_up(a->group * q->shape[1], height)
                                       : a->tiles_per_token * q->shape[1];
    a->n_tiles = a->tiles_per_group * (q->shape[2] / a->group) * q->shape[3];
}

// Neighbouring heads lie side by side in the cache. Narrow tiles are bound by reading it, so a
// bundle of them goes through it together, which uses every line that the hardware fetches.
static int64_t largest_bundle(const attention *a) {
    const rig_tensor *k = a->node->src[1];
    int64_t n_heads = BUNDLE_BYTES / rig_max(rig_row_size(k->type, k->shape[0]), 1);
    return a->is_prefill ? 1
                         : rig_min(rig_min(RIG_MOST_DECODE_TILES, a->n_tiles),
                                   rig_max(n_heads, 1) * a->tiles_per_group);
}

static void cut_keys(attention *a) {
    const rig_tensor *q = a->node->src[0], *k = a->node->src[1], *v = a->node->src[2];
    const rig_tensor *mask = a->node->src[3], *cells = a->node->src[5];
    a->n_keys = cells ? cells->shape[0] : k->shape[1];
    a->group = common_divisor(q->shape[2] / k->shape[2], q->shape[2] / v->shape[2]);
    a->is_prefill = a->group * q->shape[1] >= FEWEST_FOR_PREFILL;
    int decode_height = mask && mask->shape[2] > 1 ? 1 : RIG_DECODE_QUERIES;
    count_tiles(a, a->is_prefill ? RIG_TILE_WIDTH : decode_height);
    int64_t n_bundles = rig_divide_up(a->n_tiles, largest_bundle(a));
    int64_t stretch = rig_divide_up(a->n_keys, rig_divide_up(ENOUGH_TASKS, n_bundles));
    a->stretch = rig_divide_up(rig_max(stretch, 1), SHORTEST_STRETCH) * SHORTEST_STRETCH;
    a->n_stretches = rig_max(1, rig_divide_up(a->n_keys, a->stretch));
}

// Large tasks go through the cache fewer times, but every thread needs several. Their size does
// not change any sum.
static void size_tasks(attention *a, int n_threads) {
    int64_t wanted = (int64_t)TASKS_PER_THREAD * n_threads;
    int64_t n_together = rig_max(1, a->n_tiles * a->n_stretches / wanted);
    if (a->is_prefill) {
        int64_t n_queries = a->group * a->node->src[0]->shape[1];
        // Each tile rounds the keys and values anew, but its own sums must stay in cache.
        int64_t tallest = RIG_MOST_PREFILL_QUERIES / (a->node->result->shape[0] > 64 ? 2 : 1);
        int64_t n_tiles = rig_divide_up(n_queries, rig_min(n_together * RIG_TILE_WIDTH, tallest));
        count_tiles(a, (int)rig_divide_up(n_queries, n_tiles * RIG_PANEL) * RIG_PANEL);
    }
    a->bundle = rig_min(n_together, largest_bundle(a));
    a->n_bundles = rig_divide_up(a->n_tiles, a->bundle);
    a->bundle = rig_divide_up(a->n_tiles, a->n_bundles);
    a->partial_size = (int64_t)rig_align(a->tile_height * (2 + a->node->src[2]->shape[0]));
}

static const char *matrix_for(const rig_tensor *cache, const rig_tensor *q, rig_row query) {
    return rig_row_start(cache, (rig_row){0, query.j / (q->shape[2] / cache->shape[2]),
                                          query.k / (q->shape[3] / cache->shape[3])});
}

static void find_queries(const attention *a, int64_t number, rig_attention_tile *tile) {
    const rig_tensor *q = a->node->src[0], *cells = a->node->src[5];
    int64_t group_number = number / a->tiles_per_group, within = number % a->tiles_per_group;
    int64_t first = within * a->tile_height, end = a->group * q->shape[1];
    if (!a->is_prefill) {
        int64_t token = within / a->tiles_per_token;
        first = token * a->group + within % a->tiles_per_token * a->tile_height;
        end = (token + 1) * a->group;
    }
    int64_t n_groups = q->shape[2] / a->group;
    rig_row head = {0, group_number % n_groups * a->group, group_number / n_groups};
    tile->head = head;
    tile->group = a->group;
    tile->first_query = first;
    tile->n_queries = (int)rig_min(a->tile_height, end - first);
    tile->job = a->job;
    tile->node = a->node;
    tile->keys = matrix_for(a->node->src[1], q, head);
    tile->values = matrix_for(a->node->src[2], q, head);
    tile->cells = cells ? rig_row_start(cells, (rig_row){head.k, 0, 0}) : NULL;
}

static void point_at(const attention *a, float *partial, rig_attention_tile *tile) {
    tile->largest = partial;
    tile->sum = partial + a->tile_height;
    tile->weighted = tile->sum + a->tile_height;
}

// `tile` points at the first of the tile's partial results, which is also where they are summed.
static void merge_and_store(const attention *a, const rig_attention_tile *tile, int thread) {
    const rig_cpu_isa *isa = a->job->isa;
    int64_t length = a->node->result->shape[0];
    for (int i = 0; i < tile->n_queries; i++) {
        rig_row query = rig_query_of(tile, i);
        float sink = rig_sink_of(a->node->src[4], query.j), largest = sink;
        for (int64_t s = 0; s < a->n_stretches; s++)
            largest = fmaxf(largest, tile->largest[s * a->partial_size + i]);
        largest = rig_finite_or_zero(largest);

        float sum = expf(sink - largest);
        for (int64_t s = 0; s < a->n_stretches; s++) {
            float *weight = &tile->largest[s * a->partial_size + i];
            *weight = expf(*weight - largest);
            sum += *weight * tile->sum[s * a->partial_size + i];
        }
        float share = sum == 0 ? 0 : 1 / sum, *out = tile->weighted + i * length;
        for (int64_t s = 0; s < a->n_stretches; s++)
            isa->bias(out + s * a->partial_size, share * tile->largest[s * a->partial_size + i],
                      s > 0 ? out : NULL, 1, out, length);
        rig_job_epilogue(a->job, a->node, (rig_tile){{query.j, query.i, query.k}, 1, 0, length},
                         (rig_rows){out, 0}, thread);
    }
}

rig_cache_rows rig_readable_rows(const rig_job *job, rig_cache_rows rows, int n_rows,
                                 int64_t length, float *spare) {
    if (rows.type == RIG_TYPE_F16 || rows.type == RIG_TYPE_F32)
        return rows;
    for (int i = 0; i < n_rows; i++) {
        __builtin_prefetch(rows.later + i * rows.later_stride, 0, 2);
        job->isa->dequantize(rows.type, rig_cache_row(rows, i), spare + i * length, length);
    }
    return rig_float_rows(spare, length);
}

static float *carve_partials(const attention *a, rig_carver *carver) {
    return rig_carve(carver, a->bundle * a->partial_size * sizeof(float));
}

// Lanes multiply a hidden value by zero, which does not hide an infinity or a NaN, and that may be
// another sequence's. So a query that comes out with one is done again by itself, skipping those.
static void redo_spoilt_queries(const rig_attention_tile *tile, const rig_carver *carver) {
    const rig_cpu_isa *isa = tile->job->isa;
    int64_t length = tile->node->result->shape[0];
    if (!tile->node->src[3] || isfinite(isa->sum(tile->weighted, tile->n_queries * length)))
        return;
    rig_attention_tile alone = *tile;
    alone.n_queries = 1;
    for (int i = 0; i < tile->n_queries; i++) {
        alone.first_query = tile->first_query + i;
        alone.largest = tile->largest + i;
        alone.sum = tile->sum + i;
        alone.weighted = tile->weighted + i * length;
        if (!isfinite(isa->sum(alone.weighted, length)))
            rig_attend_decode(&alone, 1, &(rig_carver){carver->base, carver->used});
    }
}

// The two kinds of tile take turns in the same scratch memory.
static size_t measure_scratch(const attention *a) {
    rig_attention_tile tile = {.job = a->job, .node = a->node, .n_queries = a->tile_height};
    rig_carver for_decode = {0};
    carve_partials(a, &for_decode);
    rig_carver for_prefill = for_decode;
    rig_attend_decode(&tile, (int)a->bundle, &for_decode);
    if (a->is_prefill)
        rig_attend_prefill(&tile, &for_prefill);
    return for_prefill.used > for_decode.used ? for_prefill.used : for_decode.used;
}

static void attend(void *data, int64_t task, int thread) {
    const attention *a = data;
    rig_carver carver = {.base = rig_job_scratch(a->job, thread)};
    float *own = carve_partials(a, &carver);
    int64_t first = task / a->n_stretches * a->bundle, stretch = task % a->n_stretches;
    int n_tiles = (int)rig_min(a->bundle, a->n_tiles - first);
    rig_attention_tile tiles[RIG_MOST_DECODE_TILES];
    for (int i = 0; i < n_tiles; i++) {
        find_queries(a, first + i, &tiles[i]);
        tiles[i].first_key = stretch * a->stretch;
        tiles[i].end_key = rig_min(tiles[i].first_key + a->stretch, a->n_keys);
        int64_t place = a->partials ? (first + i) * a->n_stretches + stretch : i;
        point_at(a, (a->partials ? a->partials : own) + place * a->partial_size, &tiles[i]);
    }
    if (!a->is_prefill)
        rig_attend_decode(tiles, n_tiles, &carver);
    for (int i = 0; i < n_tiles && a->is_prefill; i++) {
        rig_attend_prefill(&tiles[i], &(rig_carver){carver.base, carver.used});
        redo_spoilt_queries(&tiles[i], &carver);
    }
    for (int i = 0; i < n_tiles && !a->partials; i++)
        merge_and_store(a, &tiles[i], thread);
}

static void merge(void *data, int64_t number, int thread) {
    const attention *a = data;
    rig_attention_tile tile;
    find_queries(a, number, &tile);
    point_at(a, a->partials + number * a->n_stretches * a->partial_size, &tile);
    merge_and_store(a, &tile, thread);
}

bool rig_run_attention(rig_job *job, const rig_node *node) {
    attention a = {.job = job, .node = node};
    cut_keys(&a);
    size_tasks(&a, job->context->n_threads);

    size_t partial_bytes = a.n_tiles * a.n_stretches * a.partial_size * sizeof(float);
    if (!rig_job_reserve(job, a.n_stretches > 1 ? partial_bytes : 0, measure_scratch(&a)))
        return false;
    a.partials = a.n_stretches > 1 ? (float *)job->shared : NULL;

    job->context->parallel(job->context, a.n_bundles * a.n_stretches, attend, &a);
    if (a.partials)
        job->context->parallel(job->context, a.n_tiles, merge, &a);
    return true;
}

void rig_describe_attention(const rig_cpu_isa *isa, const rig_node *node, rig_choices *choices) {
    attention a = {.node = node};
    cut_keys(&a);
    rig_say(&choices->kernel, "%s in %s: %lld queries share their keys, and lanes pay from %d",
            a.is_prefill ? "a query to a vector lane" : "dot products", isa->name,
            (long long)a.group * node->src[0]->shape[1], FEWEST_FOR_PREFILL);
    rig_say(&choices->layout, "the cache is read where it is, and the scores are never stored");
    if (a.is_prefill && isa->i16 && rig_may_round_attention(node))
        rig_say(&choices->precision,
                "16-bit integers for unmasked blocks of keys where that errs by "
                "under 0.1%%, and F32 for the rest");
}
