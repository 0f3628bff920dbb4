// Norm, softmax, reduce and the Hadamard transform, which each take one whole row at a time.
#include "cpu/scores.h"
#include "drivers/cpu/ops.h"
#include "ir/formulas.h"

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

typedef struct softmax {
    float *spare, *spare_mask;
    float slope, sink;
} softmax;

static void softmax_row(rig_job *job, const rig_node *node, rig_row row, float *out, void *data) {
    const softmax *s = data;
    const rig_score_params *params = &node->params.score;
    const rig_tensor *mask = node->src[1];
    int64_t width = node->result->shape[0];
    const float *x = rig_job_row(job, node->src[0], row, s->spare);
    float scale = rig_inner_scale(params);
    if (params->softcap != 0) {
        job->isa->bias(x, scale, NULL, 0, s->spare, width);
        rig_cap_scores(job->isa, params, s->spare, width);
        x = s->spare;
        scale = 1;
    }
    const float *biases =
        mask ? rig_job_row(job, mask, rig_repeated_row(mask, row), s->spare_mask) : NULL;
    float largest = job->isa->bias(x, scale, biases, s->slope, out, width);
    largest = rig_finite_or_zero(s->sink > largest ? s->sink : largest);
    float sum = job->isa->exponentiate(out, largest, RIG_EXP_UNDERFLOW, width);
    if (node->src[2])
        sum += expf(s->sink - largest);
    job->isa->bias(out, sum == 0 ? 0 : 1 / sum, NULL, 0, out, width);
}

static void softmax_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    float *spare = rig_job_scratch(job, thread);
    softmax s = {spare, spare + tile.width,
                 rig_head_slope(&node->params.score, tile.row.j, node->result->shape[2]),
                 rig_sink_of(node->src[2], tile.row.j)};
    rig_job_by_rows(job, node, tile, softmax_row, &s, spare, thread);
}

bool rig_run_softmax(rig_job *job, const rig_node *node) {
    return run_rows(job, node, 2, 3, softmax_tile);
}

static void reduce_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_tensor *x = node->src[0];
    float results[RIG_REGISTER_LENGTH], *spare = rig_job_scratch(job, thread);
    int64_t end = tile.row.i + tile.n_rows,
            at_once = rig_has_float_rows(x) ? RIG_REGISTER_LENGTH : 1;
    for (; tile.row.i < end; tile.row.i += RIG_REGISTER_LENGTH) {
        tile.n_rows = rig_min(RIG_REGISTER_LENGTH, end - tile.row.i);
        for (int64_t r = 0; r < tile.n_rows; r += at_once) {
            rig_row row = {tile.row.i + r, tile.row.j, tile.row.k};
            rig_rows rows = {rig_job_row(job, x, row, spare),
                             x->stride[1] / (int64_t)sizeof(float)};
            job->isa->reduce(node->params.reduce.kind, rows, rig_min(at_once, tile.n_rows),
                             x->shape[0], results + r);
        }
        rig_job_epilogue(job, node, tile, (rig_rows){results, 1}, thread);
    }
}

bool rig_run_reduce(rig_job *job, const rig_node *node) {
    return run_rows(job, node, 1, node->src[0]->shape[0], reduce_tile);
}

bool rig_is_hadamard(const rig_node *node) {
    if (node->op != RIG_OP_MATMUL || !node->params.matmul.hadamard)
        return false;
    int64_t size = node->src[0]->shape[0];
    return size == node->src[0]->shape[1] && size >= RIG_PANEL && (size & (size - 1)) == 0;
}

static void hadamard_row(rig_job *job, const rig_node *node, rig_row row, float *out, void *spare) {
    job->isa->hadamard(rig_job_row(job, node->src[1], row, spare), out, node->result->shape[0]);
}

static void hadamard_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    float *spare = rig_job_scratch(job, thread);
    rig_job_by_rows(job, node, tile, hadamard_row, spare, spare, thread);
}

bool rig_run_hadamard(rig_job *job, const rig_node *node) {
    return run_rows(job, node, 1, 2, hadamard_tile);
}
