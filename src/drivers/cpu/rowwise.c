// Norm, softmax and reduce, which each take one whole row at a time.
#include "cpu/scores.h"
#include "drivers/cpu/ops.h"
#include "ir/formulas.h"

static void store_row(rig_job *job, const rig_node *node, rig_row row, const float *values,
                      int thread) {
    rig_job_epilogue(job, node, (rig_tile){row, 1, 0, node->result->shape[0]},
                     (rig_rows){values, 0}, thread);
}

static bool run_rows(rig_job *job, const rig_node *node, int n_spare_rows, int64_t effort,
                     rig_tile_fn *compute) {
    if (!rig_job_reserve(job, 0, n_spare_rows * rig_max(node->src[0]->shape[0], 1) * sizeof(float)))
        return false;
    rig_job_for_tiles(job, node, node->result->shape[0], effort, compute);
    return true;
}

bool rig_run_norm(rig_job *job, const rig_node *node) {
    return run_rows(job, node, 1, 1, rig_norm_tile);
}

static void softmax_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_score_params *params = &node->params.score;
    const rig_tensor *mask = node->src[1];
    float *values = rig_job_scratch(job, thread), *spare = values + tile.width;
    float slope = rig_head_slope(params, tile.row.j, node->result->shape[2]);
    float sink = rig_sink_of(node->src[2], tile.row.j);
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        const float *x = rig_job_row(job, node->src[0], row, values);
        float scale = rig_inner_scale(params);
        if (params->softcap != 0) {
            job->isa->bias(x, scale, NULL, 0, values, tile.width);
            rig_cap_scores(job->isa, params, values, tile.width);
            x = values;
            scale = 1;
        }
        const float *biases =
            mask ? rig_job_row(job, mask, rig_repeated_row(mask, row), spare) : NULL;
        float largest = fmaxf(sink, job->isa->bias(x, scale, biases, slope, values, tile.width));
        largest = rig_finite_or_zero(largest);
        float sum = job->isa->exponentiate(values, largest, RIG_EXP_UNDERFLOW, tile.width) +
                    expf(sink - largest);
        job->isa->bias(values, sum == 0 ? 0 : 1 / sum, NULL, 0, values, tile.width);
        store_row(job, node, row, values, thread);
    }
}

bool rig_run_softmax(rig_job *job, const rig_node *node) {
    return run_rows(job, node, 2, 3, softmax_tile);
}

static void reduce_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_tensor *x = node->src[0];
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        float *spare = rig_job_scratch(job, thread);
        const float *values = rig_job_row(job, x, row, spare);
        rig_reduce_kind kind = node->params.reduce.kind;
        double result = kind == RIG_REDUCE_MAX
                            ? job->isa->bias(values, 1, NULL, 0, spare, x->shape[0])
                            : job->isa->sum(values, x->shape[0]);
        if (kind == RIG_REDUCE_MEAN)
            result /= (double)x->shape[0];
        store_row(job, node, row, &(float){(float)result}, thread);
    }
}

bool rig_run_reduce(rig_job *job, const rig_node *node) {
    return run_rows(job, node, 1, node->src[0]->shape[0], reduce_tile);
}
