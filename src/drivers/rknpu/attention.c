// Attention as two F16 matmuls for each block of keys, with a running softmax between them on the
// processor. The second matmul is too narrow to split, so each core takes a tile of queries of its
// own. Shapes stay small whatever the context's length: large ones make the library abort.
#include "cpu/scores.h"
#include "drivers/rknpu/layouts.h"
#include "drivers/rknpu/operands.h"
#include "drivers/rknpu/ops.h"
#include "drivers/rknpu/runs.h"
#include "drivers/rknpu/timeline.h"
#include "ir/formulas.h"

enum { QUERIES, KEYS, SCORES, WEIGHTS, VALUES, SUMS, N_BUFFERS };
enum { BAND = 32, SHORTEST_BLOCK = 64 }; // a task takes a band of rows

typedef struct unit {
    const struct attention *all;
    rig_row head;  // of k and v
    int64_t first; // among the queries that share it, which are numbered head first
    int n_queries;
    const rig_npu_memory *buffers[N_BUFFERS];
    float *query_scales, *key_scales, *weight_scales, *value_scales;
    float *largest, *sum, *rescale, *weighted;
} unit;

typedef struct attention {
    rig_npu *npu;
    rig_job *job;
    const rig_node *node;
    int64_t group, first_key;
    int m, n_keys, n_units;
    rig_npu_split scoring, weighing; // of this block's two matmuls
    size_t band_offset;              // of a band's floats in a thread's scratch
    unit units[RIG_NPU_MOST_CORES];
    rig_npu_run runs[RIG_NPU_MOST_CORES];
    void (*stage)(const unit *u, int first, int thread);
} attention;

static rig_row query_at(const unit *u, int64_t row) {
    int64_t group = u->all->group, number = u->first + row;
    return (rig_row){number / group, u->head.j * group + number % group, u->head.k};
}

// The row of a cache for a key. k and v may have fewer sequences than q.
static rig_row key_at(const unit *u, const rig_tensor *cache, int64_t key) {
    int64_t sharing = u->all->node->src[0]->shape[3] / cache->shape[3];
    return (rig_row){u->all->first_key + key, u->head.j, u->head.k / sharing};
}

static float *band_of(const attention *a, int thread) {
    return (float *)((char *)rig_job_scratch(a->job, thread) + a->band_offset);
}

static void write_band(const unit *u, int buffer, rig_npu_operand operand, int first, int end,
                       int thread) {
    operand.segments[0] = u->buffers[buffer]->bytes;
    operand.source = u;
    rig_npu_write_rows(u->all->npu, u->all->job, &operand, first, rig_min(first + BAND, end),
                       thread);
}

static void collect_band(const unit *u, int buffer, int width, int first, float *out) {
    const attention *a = u->all;
    rig_npu_sums sums = {.shape = {.type = RIG_NPU_F16, .m = a->m},
                         .bytes = u->buffers[buffer]->bytes,
                         .tile = a->npu->vendor.tiles[RIG_NPU_F16].c,
                         .parts = 1,
                         .first_row = first,
                         .n_rows = (int)rig_min(BAND, u->n_queries - first),
                         .width = width};
    rig_npu_collect(&sums, false, out, width);
}

// ---- Stages -----------------------------------------------------------------------------------

static void read_query(const void *source, int64_t row, float *out, int thread) {
    (void)thread;
    const unit *u = source;
    const rig_tensor *q = u->all->node->src[0];
    rig_job_read(u->all->job, q, query_at(u, row), 0, q->shape[0], out);
    u->largest[row] = -INFINITY;
    u->sum[row] = 0;
    rig_fill(u->weighted + row * u->all->weighing.width, 0, u->all->weighing.width);
}

static void write_queries(const unit *u, int first, int thread) {
    rig_npu_operand operand = {.split = &u->all->scoring,
                               .m = u->all->m,
                               .scales = u->query_scales,
                               .n_rows = u->n_queries,
                               .read = read_query};
    write_band(u, QUERIES, operand, first, u->n_queries, thread);
}

static void read_key(const void *source, int64_t row, float *out, int thread) {
    (void)thread;
    const unit *u = source;
    const rig_tensor *k = u->all->node->src[1];
    rig_job_read(u->all->job, k, key_at(u, k, row), 0, k->shape[0], out);
}

static void write_keys(const unit *u, int first, int thread) {
    rig_npu_operand operand = {.split = &u->all->scoring,
                               .scales = u->key_scales,
                               .n_rows = u->all->n_keys,
                               .read = read_key};
    write_band(u, KEYS, operand, first, u->all->scoring.width, thread);
}

// One infinite value would ruin its channel's scale, and so every query's result. Its key's scale
// becomes NaN instead, which affects only the queries that see that key. Other channels' threads
// may be writing the same scale.
static void blame_keys_for_infinities(const unit *u, float *channel) {
    if (isfinite(u->all->job->isa->sum(channel, u->all->n_keys)))
        return;
    for (int64_t key = 0; key < u->all->n_keys; key++) {
        if (isfinite(channel[key]))
            continue;
        channel[key] = 0;
        __atomic_store(&u->key_scales[key], &(float){NAN}, __ATOMIC_RELAXED);
    }
}

static void read_channel(const void *source, int64_t row, float *out, int thread) {
    const unit *u = source;
    const attention *a = u->all;
    rig_tensor v = *a->node->src[2];
    if (rig_has_packed_rows(&v)) {
        a->job->isa->take_every(band_of(a, thread) + row % BAND, BAND, out, a->n_keys);
    } else {
        rig_row at = key_at(u, &v, 0);
        rig_set_axes(&v, v.offset,
                     (rig_axis[]){rig_axis_of(&v, 1), rig_axis_of(&v, 0), rig_axis_of(&v, 2),
                                  rig_axis_of(&v, 3)});
        rig_job_read(a->job, &v, (rig_row){row, at.j, at.k}, at.i, a->n_keys, out);
    }
    blame_keys_for_infinities(u, out);
    rig_fill(out + a->n_keys, 0, a->weighing.length - a->n_keys);
}

static void write_values(const unit *u, int first, int thread) {
    const attention *a = u->all;
    const rig_tensor *v = a->node->src[2];
    for (int64_t key = 0; rig_has_packed_rows(v) && first < v->shape[0] && key < a->n_keys; key++)
        rig_job_read(a->job, v, key_at(u, v, key), first, rig_min(BAND, v->shape[0] - first),
                     band_of(a, thread) + key * BAND);
    rig_npu_operand operand = {.split = &a->weighing,
                               .scales = u->value_scales,
                               .n_rows = v->shape[0],
                               .read = read_channel};
    write_band(u, VALUES, operand, first, a->weighing.padded_width, thread);
}

// Turns a query's scores into weights, relative to the largest that it has seen.
static void read_weights(const void *source, int64_t row, float *out, int thread) {
    const unit *u = source;
    const attention *a = u->all;
    const rig_cpu_isa *isa = a->job->isa;
    const rig_score_params *params = &a->node->params.score;
    const rig_tensor *mask = a->node->src[3];
    rig_row query = query_at(u, row);
    float *scores = band_of(a, thread) + row % BAND * a->scoring.width;
    rig_npu_rescale(scores, u->query_scales[row] * rig_inner_scale(params), u->key_scales,
                    a->n_keys);
    rig_cap_scores(isa, params, scores, a->n_keys);
    if (mask)
        rig_job_read(a->job, mask, rig_repeated_row(mask, query), a->first_key, a->n_keys, out);
    bool has_bad_key = mask && isnan(isa->sum(u->key_scales, a->n_keys));
    for (int64_t key = 0; has_bad_key && key < a->n_keys; key++)
        scores[key] = out[key] == -INFINITY ? 0 : scores[key];
    float slope = rig_head_slope(params, query.j, a->node->src[0]->shape[2]);
    float largest =
        fmaxf(u->largest[row], isa->bias(scores, 1, mask ? out : NULL, slope, out, a->n_keys));
    u->rescale[row] = expf(u->largest[row] - rig_finite_or_zero(largest));
    u->sum[row] =
        u->sum[row] * u->rescale[row] +
        isa->exponentiate(out, rig_finite_or_zero(largest), RIG_NEGLIGIBLE_SCORE, a->n_keys);
    u->largest[row] = largest;
    rig_fill(out + a->n_keys, 0, a->weighing.length - a->n_keys);
}

static void write_weights(const unit *u, int first, int thread) {
    const attention *a = u->all;
    collect_band(u, SCORES, a->scoring.width, first, band_of(a, thread));
    rig_npu_operand operand = {.split = &a->weighing,
                               .m = a->m,
                               .scales = u->weight_scales,
                               .n_rows = u->n_queries,
                               .read = read_weights};
    write_band(u, WEIGHTS, operand, first, u->n_queries, thread);
}

static void add_sums(const unit *u, int first, int thread) {
    const attention *a = u->all;
    int64_t width = a->weighing.width;
    float *sums = band_of(a, thread);
    collect_band(u, SUMS, a->weighing.padded_width, first, sums);
    for (int64_t row = first; row < rig_min(first + BAND, u->n_queries); row++) {
        float *weighted = u->weighted + row * width;
        rig_npu_rescale(sums, u->weight_scales[row], u->value_scales, width);
        a->job->isa->bias(weighted, u->rescale[row], sums, 1, weighted, width);
        sums += a->weighing.padded_width;
    }
}

static void finish_queries(const unit *u, int first, int thread) {
    const attention *a = u->all;
    int64_t width = a->weighing.width;
    for (int64_t row = first; row < rig_min(first + BAND, u->n_queries); row++) {
        rig_row query = query_at(u, row);
        float sink = rig_sink_of(a->node->src[4], query.j), *out = u->weighted + row * width;
        float largest = rig_finite_or_zero(fmaxf(sink, u->largest[row]));
        float share = expf(u->largest[row] - largest);
        float sum = share * u->sum[row] + expf(sink - largest);
        a->job->isa->bias(out, sum == 0 ? 0 : share / sum, NULL, 0, out, width);
        rig_job_epilogue(a->job, a->node, (rig_tile){{query.j, query.i, query.k}, 1, 0, width},
                         (rig_rows){out, 0}, thread);
    }
}

// ---- Rounds -----------------------------------------------------------------------------------

static void run_task(void *data, int64_t task, int thread) {
    const attention *a = data;
    a->stage(&a->units[task % a->n_units], (int)(task / a->n_units) * BAND, thread);
}

// `work` is how many elements of each row are rounded, collected or exponentiated.
static void run_stage(attention *a, void (*stage)(const unit *, int, int), int n_rows, int work) {
    a->stage = stage;
    a->job->context->parallel(a->job->context, a->n_units * rig_divide_up(n_rows, BAND), run_task,
                              a);
    rig_npu_note_rows(&a->npu->vendor.calls, (int64_t)a->n_units * n_rows, work, sizeof(float));
}

static rig_status send(attention *a, int buffer, rig_why *why) {
    for (int i = 0; i < a->n_units; i++)
        RIG_TRY(rig_npu_send(&a->npu->vendor, a->units[i].buffers[buffer], why));
    return RIG_OK;
}

// Starts to multiply buffers `first` and `first` + 1 into buffer `first` + 2, on every core.
static rig_status multiply(attention *a, int first, const rig_npu_split *split, rig_why *why) {
    RIG_TRY(send(a, first + 1, why));
    for (int i = 0; i < a->n_units; i++) {
        const unit *u = &a->units[i];
        a->runs[i] = (rig_npu_run){
            .shape = {RIG_NPU_F16, a->m, split->padded_length, split->padded_width,
                      a->npu->home_domain},
            .place = i,
            .operands = {u->buffers[first], u->buffers[first + 1], u->buffers[first + 2]},
            .n_rows = u->n_queries,
            .n_columns = split->width};
    }
    return rig_npu_submit_all(a->npu, a->runs, a->n_units, why);
}

static void start_block(attention *a, int64_t first_key) {
    const rig_npu_pipeline *halves = &rig_npu_pipelines[RIG_W16A16];
    a->first_key = first_key;
    a->n_keys = (int)rig_min(RIG_NPU_KEY_BLOCK, a->node->src[1]->shape[1] - first_key);
    int bucket = rig_npu_bucket_for(rig_max(a->n_keys, SHORTEST_BLOCK));
    a->scoring = rig_npu_split_for(a->npu, halves, (int)a->node->src[0]->shape[0], bucket, true);
    a->weighing = rig_npu_split_for(a->npu, halves, bucket, (int)a->node->result->shape[0], true);
}

static rig_status attend(attention *a, rig_why *why) {
    int head = a->scoring.length, width = a->weighing.width;
    run_stage(a, write_queries, a->m, head);
    RIG_TRY(send(a, QUERIES, why));
    for (int64_t key = 0; key < a->node->src[1]->shape[1]; key += RIG_NPU_KEY_BLOCK) {
        start_block(a, key);
        run_stage(a, write_keys, a->scoring.width, head);
        RIG_TRY(multiply(a, QUERIES, &a->scoring, why));
        run_stage(a, write_values, a->weighing.padded_width, a->n_keys);
        RIG_TRY(rig_npu_await(a->npu, a->runs, a->n_units, why));
        run_stage(a, write_weights, a->m, 3 * a->n_keys);
        RIG_TRY(send(a, WEIGHTS, why));
        RIG_TRY(multiply(a, WEIGHTS, &a->weighing, why));
        RIG_TRY(rig_npu_await(a->npu, a->runs, a->n_units, why));
        run_stage(a, add_sums, a->m, width);
    }
    run_stage(a, finish_queries, a->m, width);
    return RIG_OK;
}

// This function and the next size memory for the first block of keys, which is the longest.
static size_t carve(attention *a, char *base) {
    rig_carver carver = {.base = base};
    size_t per_query = a->m * sizeof(float);
    for (unit *u = a->units; u < a->units + a->npu->n_cores; u++) {
        u->all = a;
        u->query_scales = rig_carve(&carver, per_query);
        u->weight_scales = rig_carve(&carver, per_query);
        u->largest = rig_carve(&carver, per_query);
        u->sum = rig_carve(&carver, per_query);
        u->rescale = rig_carve(&carver, per_query);
        u->weighted = rig_carve(&carver, per_query * a->weighing.width);
        u->key_scales = rig_carve(&carver, a->scoring.width * sizeof(float));
        u->value_scales = rig_carve(&carver, a->weighing.padded_width * sizeof(float));
    }
    return carver.used;
}

static rig_status find_buffers(attention *a, rig_why *why) {
    size_t m = a->m, head = a->scoring.padded_length, n_keys = a->scoring.width;
    size_t width = a->weighing.padded_width;
    const size_t sizes[N_BUFFERS] = {2 * m * head,   2 * n_keys * head,  4 * m * n_keys,
                                     2 * m * n_keys, 2 * width * n_keys, 4 * m * width};
    for (int i = 0; i < a->npu->n_cores * N_BUFFERS; i++)
        RIG_TRY(rig_npu_take_buffer(&a->npu->cache, a->npu->home_domain, sizes[i % N_BUFFERS],
                                    &a->units[i / N_BUFFERS].buffers[i % N_BUFFERS], why));
    return RIG_OK;
}

rig_status rig_npu_run_attention(rig_npu *npu, rig_job *job, const rig_node *node, rig_why *why) {
    const int64_t *q = node->src[0]->shape, n_heads = node->src[1]->shape[2];
    attention a = {.npu = npu, .job = job, .node = node, .group = q[2] / n_heads};
    int64_t per_head = a.group * q[1], n_tiles = rig_divide_up(per_head, RIG_NPU_QUERY_TILE);
    int64_t height = rig_divide_up(per_head, n_tiles), n_units = n_tiles * n_heads * q[3];
    a.m = rig_npu_bucket_for(height);
    start_block(&a, 0);
    a.band_offset = rig_npu_writing_scratch(&a.scoring) + rig_npu_writing_scratch(&a.weighing);
    size_t band_size = sizeof(float) * BAND * rig_max(a.scoring.width, a.weighing.padded_width);
    if (!rig_job_reserve(job, carve(&a, NULL), a.band_offset + band_size))
        return rig_npu_no_scratch(node, why);
    carve(&a, job->shared);
    RIG_TRY(find_buffers(&a, why));

    for (int64_t first = 0; first < n_units; first += npu->n_cores) {
        a.n_units = (int)rig_min(npu->n_cores, n_units - first);
        for (int i = 0; i < a.n_units; i++) {
            unit *u = &a.units[i];
            int64_t head = (first + i) / n_tiles;
            u->head = (rig_row){0, head % n_heads, head / n_heads};
            u->first = (first + i) % n_tiles * height;
            u->n_queries = (int)rig_min(height, per_head - u->first);
        }
        RIG_TRY(attend(&a, why));
    }
    npu->vendor.services->count("npu_attentions", 1);
    return RIG_OK;
}
