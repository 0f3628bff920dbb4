// A few queries of one token: the case of decoding, which is bound by reading the cache.
#include "base/formulas.h"
#include "drivers/cpu/attention.h"

#include <string.h>

typedef struct block {
    int n_keys; // that the mask lets through
    int64_t cells[RIG_KEY_BLOCK];
    float mask[RIG_KEY_BLOCK];
    const char *rows[RIG_KEY_BLOCK];
    float scores[RIG_NARROW_QUERIES][RIG_KEY_BLOCK];
} block;

static void choose_keys(const rig_attention_task *task, int64_t first, block *b) {
    const rig_tensor *mask = task->node->src[3];
    int64_t count = rig_min(RIG_KEY_BLOCK, task->end_key - first);
    if (mask)
        rig_job_read(task->job, mask, rig_repeated_row(mask, task->queries[0]), first, count,
                     b->mask);
    else
        memset(b->mask, 0, sizeof b->mask);
    int n_keys = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t cell = b->mask[i] == -INFINITY ? -1 : rig_cell_of(task, first + i);
        b->cells[n_keys] = cell;
        b->mask[n_keys] = b->mask[i];
        n_keys += cell >= 0;
    }
    b->n_keys = n_keys;
}

// Points at the block's rows of a cache, decoded into `spare` unless the kernels read its type.
static rig_type point_at_rows(const rig_job *job, const rig_tensor *cache, const char *matrix,
                              float *spare, block *b) {
    for (int i = 0; i < b->n_keys; i++)
        b->rows[i] = matrix + b->cells[i] * cache->stride[1];
    if (cache->type == RIG_TYPE_F16 || cache->type == RIG_TYPE_F32)
        return cache->type;
    for (int i = 0; i < b->n_keys; i++, spare += cache->shape[0]) {
        job->isa->decode(cache->type, b->rows[i], spare, cache->shape[0]);
        b->rows[i] = (const char *)spare;
    }
    return RIG_TYPE_F32;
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
        rig_carve(carver, RIG_KEY_BLOCK * rig_max(k->shape[0], v->shape[0]) * sizeof(float));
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

    for (int64_t first = task->first_key; first < task->end_key; first += RIG_KEY_BLOCK) {
        choose_keys(task, first, b);
        if (b->n_keys == 0)
            continue;
        rig_type type = point_at_rows(task->job, k, task->keys, spare, b);
        isa->score_keys(type, b->rows, b->n_keys, queries, task->n_queries, k->shape[0],
                        b->scores[0], RIG_KEY_BLOCK);
        for (int i = 0; i < task->n_queries; i++)
            weigh(task, i, slopes[i], b);
        type = point_at_rows(task->job, v, task->values, spare, b);
        isa->add_values(type, b->rows, b->n_keys, b->scores[0], RIG_KEY_BLOCK, task->n_queries,
                        v->shape[0], task->weighted);
    }
}
