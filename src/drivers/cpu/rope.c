// Rotary position embedding. A tile holds heads of one token, which share their angles.
#include "drivers/cpu/ops.h"
#include "ir/formulas.h"

#include <string.h>

typedef struct frequency {
    double turns; // for each step of position
    int64_t first_position;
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
        frequencies[pair] = (frequency){turns, turn.position * node->src[0]->shape[2]};
    }
}

static void rope_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_rope_params *params = &node->params.rope;
    const frequency *frequencies = (const frequency *)job->shared;
    int n_pairs = params->dims / 2;
    float *sines = rig_job_scratch(job, thread), *cosines = sines + n_pairs;
    float *values = cosines + n_pairs;

    // Far into a context a float has too few bits for the angle, so whole turns go first.
    for (int pair = 0; pair < n_pairs; pair++) {
        int64_t position = rig_index_in(node->src[1], frequencies[pair].first_position + tile.row.j,
                                        (rig_row){0, 0, 0});
        double turns = (double)position * frequencies[pair].turns;
        double whole_turns = (turns + 0x1.8p52) - 0x1.8p52;
        sines[pair] = (float)(turns - whole_turns);
    }
    job->isa->sin_cos(sines, params->gain, sines, cosines, n_pairs);

    int64_t height = rig_max(1, RIG_REGISTER_LENGTH / tile.width);
    for (int64_t done = 0; done < tile.n_rows; done += height) {
        rig_tile piece = {{tile.row.i + done, tile.row.j, tile.row.k},
                          rig_min(height, tile.n_rows - done),
                          0,
                          tile.width};
        for (int64_t r = 0; r < piece.n_rows; r++) {
            float *out = values + r * tile.width;
            const float *x = rig_job_row(job, node->src[0],
                                         (rig_row){piece.row.i + r, tile.row.j, tile.row.k}, out);
            if (x != out && params->dims < tile.width)
                memcpy(out, x, tile.width * sizeof(float));
            job->isa->rotate(x + params->first, sines, cosines, params->kind == RIG_ROPE_ADJACENT,
                             out + params->first, n_pairs);
        }
        rig_job_epilogue(job, node, piece, (rig_rows){values, tile.width}, thread);
    }
}

bool rig_run_rope(rig_job *job, const rig_node *node) {
    int64_t width = node->result->shape[0], dims = node->params.rope.dims;
    if (!rig_job_reserve(job, dims / 2 * sizeof(frequency),
                         (dims + rig_max(width, RIG_REGISTER_LENGTH)) * sizeof(float)))
        return false;
    find_frequencies(node, (frequency *)job->shared);
    rig_job_for_tiles(job, node, width, 1, rope_tile);
    return true;
}
