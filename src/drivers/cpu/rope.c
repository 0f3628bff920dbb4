// Rotary position embedding. A tile holds heads of one token, which share their angles.
#include "drivers/cpu/ops.h"
#include "ir/formulas.h"

#include <string.h>

typedef struct frequency {
    double turns;        // for each step of position
    int64_t position_at; // bytes from a token's first position to the one that turns this pair
} frequency;

static void find_frequencies(const rig_node *node, frequency *frequencies) {
    const rig_rope_params *params = &node->params.rope;
    const rig_tensor *freq_factors = node->src[2];
    double ratio_power = 1;
    for (int pair = 0, power = 0; pair < params->dims / 2; pair++) {
        rig_rope_pair turn = rig_rope_pair_at(params, pair);
        if (turn.power < power) {
            power = 0;
            ratio_power = 1;
        }
        for (; power < turn.power; power++)
            ratio_power *= params->ratio;
        double turns = ratio_power * rig_rope_stretch_at(params, pair) * (0.5 / RIG_PI);
        if (freq_factors)
            turns /= *(const float *)(freq_factors->host + pair * freq_factors->stride[0]);
        frequencies[pair] =
            (frequency){turns, turn.position * node->src[0]->shape[2] * node->src[1]->stride[0]};
    }
}

// `data` is the sines, then the cosines, and then room for a row.
static void rope_row(rig_job *job, const rig_node *node, rig_row row, float *out, void *data) {
    const rig_rope_params *params = &node->params.rope;
    int n_pairs = params->dims / 2;
    float *sines = data, *cosines = sines + params->dims;
    const float *x = rig_job_row(job, node->src[0], row, cosines + params->dims);
    if (x != out && params->dims < node->result->shape[0])
        memcpy(out, x, node->result->shape[0] * sizeof(float));
    job->isa->rotate(x + params->first, sines, cosines, params->kind == RIG_ROPE_ADJACENT,
                     out + params->first, n_pairs);
}

static void rope_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_rope_params *params = &node->params.rope;
    const frequency *frequencies = (const frequency *)job->shared;
    int n_pairs = params->dims / 2;
    float *sines = rig_job_scratch(job, thread), *cosines = sines + params->dims;
    bool is_normal_mode = params->kind == RIG_ROPE_ADJACENT;
    const rig_tensor *positions = node->src[1];
    const char *own = positions->host + tile.row.j * positions->stride[0];

    // Far into a context a float has too few bits for the angle, so whole turns go first.
    for (int64_t pair = 0; pair < n_pairs; pair++) {
        const char *position = own + frequencies[pair].position_at;
        double turns = *(const int32_t *)position * frequencies[pair].turns;
        double whole_turns = (turns + 0x1.8p52) - 0x1.8p52;
        float angle = (float)(turns - whole_turns);
        sines[pair << is_normal_mode] = -angle;
        sines[(pair << is_normal_mode) + is_normal_mode] = angle;
    }
    job->isa->sin_cos(sines, params->gain, sines, cosines, n_pairs << is_normal_mode);
    rig_job_by_rows(job, node, tile, rope_row, sines, cosines + params->dims, thread);
}

bool rig_run_rope(rig_job *job, const rig_node *node) {
    int64_t width = node->result->shape[0], dims = node->params.rope.dims;
    if (!rig_job_reserve(job, dims / 2 * sizeof(frequency), (2 * dims + width) * sizeof(float)))
        return false;
    find_frequencies(node, (frequency *)job->shared);
    rig_job_for_tiles(job, node, width, 1, rope_tile);
    return true;
}
