#include "drivers/cpu/attention.h"

// Keys are split into stretches when there would otherwise be few tasks. That depends on sizes
// alone, never on the thread count, because it changes the order of the sums.
enum { ENOUGH_TASKS = 32, SHORTEST_STRETCH = 256, FEWEST_FOR_WIDE = 10 };

typedef struct attention {
    rig_job *job;
    const rig_node *node;
    int64_t n_keys, group; // `group` neighbouring heads use the same keys and values
    bool is_wide;
    int tile_height;
    int64_t tiles_per_token, tiles_per_group, n_tiles;
    int64_t stretch, n_stretches;
    int64_t partial_size; // floats
    float *partials;      // of every task if there are several stretches, else NULL
} attention;

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

static void share_out(attention *a) {
    const rig_tensor *q = a->node->src[0], *k = a->node->src[1], *v = a->node->src[2];
    const rig_tensor *mask = a->node->src[3], *cells = a->node->src[5];
    a->n_keys = cells ? cells->shape[0] : k->shape[1];
    a->group = common_divisor(q->shape[2] / k->shape[2], q->shape[2] / v->shape[2]);
    a->is_wide = a->group * q->shape[1] >= FEWEST_FOR_WIDE;
    if (a->is_wide) {
        a->tile_height = RIG_WIDE_QUERIES;
        a->tiles_per_group = rig_divide_up(a->group * q->shape[1], a->tile_height);
    } else {
        a->tile_height = mask && mask->shape[2] > 1 ? 1 : RIG_NARROW_QUERIES;
        a->tiles_per_token = rig_divide_up(a->group, a->tile_height);
        a->tiles_per_group = a->tiles_per_token * q->shape[1];
    }
    a->n_tiles = a->tiles_per_group * (q->shape[2] / a->group) * q->shape[3];
    int64_t stretch = rig_divide_up(a->n_keys, rig_divide_up(ENOUGH_TASKS, a->n_tiles));
    a->stretch = rig_divide_up(rig_max(stretch, 1), SHORTEST_STRETCH) * SHORTEST_STRETCH;
    a->n_stretches = rig_max(1, rig_divide_up(a->n_keys, a->stretch));
    a->partial_size = (int64_t)rig_align(a->tile_height * (2 + v->shape[0]));
}

static const char *matrix_for(const rig_tensor *cache, const rig_tensor *q, rig_row query) {
    return rig_row_start(cache, (rig_row){0, query.j / (q->shape[2] / cache->shape[2]),
                                          query.k / (q->shape[3] / cache->shape[3])});
}

// Within a group, queries are numbered head first, so that a tile spans few rows of the mask.
static void find_queries(const attention *a, int64_t tile, rig_attention_task *task) {
    const rig_tensor *q = a->node->src[0], *cells = a->node->src[5];
    int64_t group_number = tile / a->tiles_per_group, within = tile % a->tiles_per_group;
    int64_t first = within * a->tile_height, end = a->group * q->shape[1];
    if (!a->is_wide) {
        int64_t token = within / a->tiles_per_token;
        first = token * a->group + within % a->tiles_per_token * a->tile_height;
        end = (token + 1) * a->group;
    }
    int64_t n_groups = q->shape[2] / a->group;
    rig_row head = {0, group_number % n_groups * a->group, group_number / n_groups};
    task->n_queries = (int)rig_min(a->tile_height, end - first);
    for (int i = 0; i < task->n_queries; i++)
        task->queries[i] =
            (rig_row){(first + i) / a->group, head.j + (first + i) % a->group, head.k};
    task->job = a->job;
    task->node = a->node;
    task->keys = matrix_for(a->node->src[1], q, head);
    task->values = matrix_for(a->node->src[2], q, head);
    task->cells = cells ? rig_row_start(cells, (rig_row){head.k, 0, 0}) : NULL;
}

static void point_at(const attention *a, float *partial, rig_attention_task *task) {
    task->largest = partial;
    task->sum = partial + a->tile_height;
    task->weighted = task->sum + a->tile_height;
}

// `task` points at the first of the tile's partial results, which is also where they are summed.
static void merge_and_finish(const attention *a, const rig_attention_task *task, int thread) {
    const rig_cpu_isa *isa = a->job->isa;
    int64_t length = a->node->result->shape[0];
    for (int i = 0; i < task->n_queries; i++) {
        rig_row query = task->queries[i];
        float sink = rig_sink_of(a->node->src[4], query.j), largest = sink;
        for (int64_t s = 0; s < a->n_stretches; s++)
            largest = fmaxf(largest, task->largest[s * a->partial_size + i]);
        largest = rig_finite_or_zero(largest);

        float sum = expf(sink - largest);
        for (int64_t s = 0; s < a->n_stretches; s++) {
            float *weight = &task->largest[s * a->partial_size + i];
            *weight = expf(*weight - largest);
            sum += *weight * task->sum[s * a->partial_size + i];
        }
        float share = sum == 0 ? 0 : 1 / sum, *out = task->weighted + i * length;
        for (int64_t s = 0; s < a->n_stretches; s++)
            isa->bias(out + s * a->partial_size, share * task->largest[s * a->partial_size + i],
                      s > 0 ? out : NULL, 1, out, length);
        rig_job_finish(a->job, a->node, (rig_tile){{query.j, query.i, query.k}, 1, 0, length},
                       (rig_rows){out, 0}, thread);
    }
}

static void attend(void *data, int64_t number, int thread) {
    const attention *a = data;
    rig_attention_task task;
    find_queries(a, number / a->n_stretches, &task);
    task.first_key = number % a->n_stretches * a->stretch;
    task.end_key = rig_min(task.first_key + a->stretch, a->n_keys);

    rig_carver carver = {.base = rig_job_scratch(a->job, thread)};
    float *own = rig_carve(&carver, a->partial_size * sizeof(float));
    point_at(a, a->partials ? a->partials + number * a->partial_size : own, &task);
    (a->is_wide ? rig_attend_wide : rig_attend_narrow)(&task, &carver);
    if (!a->partials)
        merge_and_finish(a, &task, thread);
}

static void merge(void *data, int64_t tile, int thread) {
    const attention *a = data;
    rig_attention_task task;
    find_queries(a, tile, &task);
    point_at(a, a->partials + tile * a->n_stretches * a->partial_size, &task);
    merge_and_finish(a, &task, thread);
}

bool rig_run_attention(rig_job *job, const rig_node *node) {
    attention a = {.job = job, .node = node};
    share_out(&a);
    int64_t n_tasks = a.n_tiles * a.n_stretches;
    size_t partial_bytes = a.partial_size * sizeof(float);

    rig_carver per_thread = {0};
    rig_carve(&per_thread, partial_bytes);
    (a.is_wide ? rig_attend_wide : rig_attend_narrow)(&(rig_attention_task){.node = node},
                                                      &per_thread);
    if (!rig_job_reserve(job, a.n_stretches > 1 ? n_tasks * partial_bytes : 0, per_thread.used))
        return false;
    a.partials = a.n_stretches > 1 ? (float *)job->shared : NULL;

    job->context->parallel(job->context, n_tasks, attend, &a);
    if (a.partials)
        job->context->parallel(job->context, a.n_tiles, merge, &a);
    return true;
}

void rig_describe_attention(const rig_cpu_isa *isa, const rig_node *node, rig_choices *choices) {
    attention a = {.node = node};
    share_out(&a);
    rig_say(&choices->kernel, "%s in %s: %lld queries share their keys, and lanes pay from %d",
            a.is_wide ? "a query to a vector lane" : "dot products", isa->name,
            (long long)a.group * node->src[0]->shape[1], FEWEST_FOR_WIDE);
    rig_say(&choices->layout, "the cache is read where it is, and the scores are never stored");
}
