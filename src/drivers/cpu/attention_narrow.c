// A few queries of one token: the case of decoding, which is bound by reading the cache.
#include "base/formulas.h"
#include "drivers/cpu/attention.h"

#include <string.h>

// A transposed cache is read along the keys, and needs longer runs of them.
enum { LONG_BLOCK = 4 * RIG_KEY_BLOCK };

typedef struct block {
    bool is_transposed;
    int n_keys; // that the mask lets through, or with a transposed cache that lie between those
    int64_t cells[LONG_BLOCK];
    float mask[LONG_BLOCK];
    const char *rows[LONG_BLOCK];
    float scores[RIG_NARROW_QUERIES][LONG_BLOCK];
    float runs[RIG_NARROW_QUERIES * LONG_BLOCK], sums[RIG_NARROW_QUERIES][RIG_KEY_BLOCK];
} block;

static void choose_keys(const rig_attention_task *task, int64_t first, int64_t count, block *b) {
    const rig_tensor *mask = task->node->src[3];
    if (mask)
        rig_job_read(task->job, mask, rig_repeated_row(mask, task->queries[0]), first, count,
                     b->mask);
    else
        rig_fill(b->mask, 0, count);
    while (count > 0 && b->mask[count - 1] == -INFINITY)
        count--;
    int n_keys = 0;
    for (int64_t i = 0; i < count; i++) {
        bool is_skipped = b->mask[i] == -INFINITY && !(b->is_transposed && n_keys > 0);
        int64_t cell = is_skipped ? -1 : rig_cell_of(task, first + i);
        b->cells[n_keys] = cell;
        b->mask[n_keys] = b->mask[i];
        n_keys += cell >= 0;
    }
    b->n_keys = n_keys;
}

// Moves the block's rows to `spare`, decoded, unless the kernels read their type as it is.
static rig_type make_readable(const rig_job *job, rig_type type, int n_rows, int64_t length,
                              float *spare, block *b) {
    if (type == RIG_TYPE_F16 || type == RIG_TYPE_F32)
        return type;
    for (int i = 0; i < n_rows; i++, spare += length) {
        job->isa->decode(type, b->rows[i], spare, length);
        b->rows[i] = (const char *)spare;
    }
    return RIG_TYPE_F32;
}

static rig_type point_at_cells(const rig_job *job, const rig_tensor *cache, const char *matrix,
                               float *spare, block *b) {
    for (int i = 0; i < b->n_keys; i++)
        b->rows[i] = matrix + b->cells[i] * cache->stride[1];
    return make_readable(job, cache->type, b->n_keys, cache->shape[0], spare, b);
}

// Each element of the result is a dot product with a run of the cache, just as a score is.
static void add_transposed_values(const rig_attention_task *task, float *spare, block *b) {
    const rig_cpu_isa *isa = task->job->isa;
    const rig_tensor *v = task->node->src[2];
    for (int64_t q = 0; q < task->n_queries; q++)
        memcpy(b->runs + q * b->n_keys, b->scores[q], b->n_keys * sizeof(float));
    for (int64_t done = 0; done < v->shape[0]; done += RIG_KEY_BLOCK) {
        int count = (int)rig_min(RIG_KEY_BLOCK, v->shape[0] - done);
        for (int i = 0; i < count; i++)
            b->rows[i] = task->values + (done + i) * v->stride[0] + b->cells[0] * v->stride[1];
        rig_type type = make_readable(task->job, v->type, count, b->n_keys, spare, b);
        isa->score_keys(type, b->rows, count, b->runs, task->n_queries, b->n_keys, b->sums[0],
                        RIG_KEY_BLOCK);
        for (int q = 0; q < task->n_queries; q++) {
            float *out = task->weighted + q * v->shape[0] + done;
            isa->bias(b->sums[q], 1, out, 1, out, count);
        }
    }
}

static void weigh(const rig_attention_task *task, int query, float slope, block *b) {
    const rig_cpu_isa *isa = task->job->isa;
    int64_t length = task->node->result->shape[0];
    float *scores = b->scores[query], *weighted = task->weighted + query * length;
    rig_cap_scores(isa, &task->node->params.score, scores, b->n_keys);
    float largest = isa->bias(scores, 1, b->mask, slope, scores, b->n_keys);
    if (largest > task->largest[query]) {
        float rescale = expf(task->largest[query] - largest);
        task->largest[query] = largest;
        task->sum[query] *= rescale;
        isa->bias(weighted, rescale, NULL, 0, weighted, length);
    }
    task->sum[query] +=
        isa->exponentiate(scores, rig_finite_or_zero(task->largest[query]), b->n_keys);
}

void rig_attend_narrow(const rig_attention_task *task, rig_carver *carver) {
    const rig_tensor *q = task->node->src[0], *k = task->node->src[1], *v = task->node->src[2];
    float *queries = rig_carve(carver, RIG_NARROW_QUERIES * q->shape[0] * sizeof(float));
    float *spare =
        rig_carve(carver, LONG_BLOCK * rig_max(k->shape[0], v->shape[0]) * sizeof(float));
    block *b = rig_carve(carver, sizeof *b);
    if (!carver->base)
        return;

    const rig_cpu_isa *isa = task->job->isa;
    const rig_score_params *params = &task->node->params.score;
    float slopes[RIG_NARROW_QUERIES] = {0};
    for (int i = 0; i < task->n_queries; i++) {
        float *query = queries + i * q->shape[0];
        isa->bias(rig_job_row(task->job, q, task->queries[i], query), rig_inner_scale(params), NULL,
                  0, query, q->shape[0]);
        slopes[i] = rig_head_slope(params, task->queries[i].j, q->shape[2]);
        task->largest[i] = -INFINITY;
        task->sum[i] = 0;
    }
    memset(task->weighted, 0, task->n_queries * v->shape[0] * sizeof(float));

    b->is_transposed = !rig_has_packed_rows(v);
    int64_t step = b->is_transposed ? LONG_BLOCK : RIG_KEY_BLOCK;
    for (int64_t first = task->first_key; first < task->end_key; first += step) {
        choose_keys(task, first, rig_min(step, task->end_key - first), b);
        if (b->n_keys == 0)
            continue;
        rig_type type = point_at_cells(task->job, k, task->keys, spare, b);
        isa->score_keys(type, b->rows, b->n_keys, queries, task->n_queries, k->shape[0],
                        b->scores[0], LONG_BLOCK);
        for (int i = 0; i < task->n_queries; i++)
            weigh(task, i, slopes[i], b);
        if (b->is_transposed) {
            add_transposed_values(task, spare, b);
            continue;
        }
        type = point_at_cells(task->job, v, task->values, spare, b);
        isa->add_values(type, b->rows, b->n_keys, b->scores[0], LONG_BLOCK, task->n_queries,
                        v->shape[0], task->weighted);
    }
}
