// A short convolution over each channel, with the channels in the vector lanes.
#include "drivers/cpu/ops.h"

enum { X, W, STATE };

// A task takes a band of channels through all of time, so no other touches their state. PITCH keeps
// a tile's rows in different cache sets.
enum {
    BAND = RIG_MAX_BLOCK_LENGTH,
    PITCH = BAND + RIG_PANEL,
    TILE_TOKENS = 32,
    TASK_OUTPUTS = 2048
};

typedef struct convolution {
    rig_job *job;
    const rig_node *node;
    int64_t n_taps, n_bands, bands_per_task;
} convolution;

// A tensor [time,C,B] as [C,time,B].
static rig_tensor by_channel(const rig_tensor *x) {
    return (rig_tensor){.type = x->type,
                        .shape = {x->shape[1], x->shape[0], x->shape[2], 1},
                        .stride = {x->stride[1], x->stride[0], x->stride[2]},
                        .host = x->host};
}

static void read_times(const rig_job *job, const rig_tensor *x, rig_tile tile, int64_t first,
                       int64_t count, float *out) {
    rig_tensor turned = by_channel(x);
    tile.row.i = first;
    tile.n_rows = count;
    rig_job_read_tile(job, &turned, tile, out, PITCH);
}

// A channel's inputs are its state, if there is one, and then its x.
static void read_inputs(const convolution *conv, rig_tile tile, float *out) {
    const rig_tensor *state = conv->node->src[STATE];
    int64_t n_held = state ? state->shape[0] : 0, count = tile.n_rows + conv->n_taps - 1;
    int64_t n_old = rig_max(0, n_held - tile.row.i);
    if (n_old > 0)
        read_times(conv->job, state, tile, tile.row.i, n_old, out);
    read_times(conv->job, conv->node->src[X], tile, tile.row.i + n_old - n_held, count - n_old,
               out + n_old * PITCH);
}

static void run_band(const convolution *conv, rig_tile tile, int thread) {
    rig_job *job = conv->job;
    const rig_node *node = conv->node;
    int64_t n_taps = conv->n_taps, n_kept = n_taps - 1, n_tokens = node->result->shape[1];
    float *sums = rig_job_scratch(job, thread), *weights = sums + (ptrdiff_t)TILE_TOKENS * PITCH;
    float *inputs = weights + n_taps * PITCH;
    if (tile.width % RIG_PANEL != 0)
        rig_fill(weights, 0, (2 * n_taps + TILE_TOKENS) * PITCH);
    read_times(job, node->src[W], (rig_tile){.column = tile.column, .width = tile.width}, 0, n_taps,
               weights);

    // A window one tap wide, since each tap's weights are a row of their own.
    rig_taps taps = {RIG_WINDOW_WEIGHTED, {1, n_taps}, {0, PITCH}, PITCH, .weights_pitch = PITCH};
    for (; tile.row.i < n_tokens; tile.row.i += TILE_TOKENS) {
        tile.n_rows = rig_min(TILE_TOKENS, n_tokens - tile.row.i);
        read_inputs(conv, tile, inputs);
        for (int64_t c = 0; c < tile.width; c += RIG_PANEL) {
            taps.weights = weights + c;
            job->isa->slide(&taps, inputs + c, tile.n_rows, sums + c, PITCH);
        }
        rig_job_epilogue(job, node, tile, (rig_rows){sums, PITCH}, thread);
    }
    if (!node->extra_dst[0])
        return;
    rig_tensor new_state = by_channel(node->extra_dst[0]);
    tile.row.i = 0;
    rig_copy_blocks(
        job->isa, rig_blocks_of(&new_state, tile),
        (rig_strided){(char *)(inputs + tile.n_rows * PITCH), sizeof(float), PITCH * sizeof(float)},
        sizeof(float), tile.width, n_kept);
}

static void run_bands(void *data, int64_t task, int thread) {
    const convolution *conv = data;
    const int64_t *shape = conv->node->result->shape;
    int64_t end = rig_min((task + 1) * conv->bands_per_task, conv->n_bands * shape[2]);
    for (int64_t band = task * conv->bands_per_task; band < end; band++) {
        int64_t column = band % conv->n_bands * BAND;
        run_band(
            conv,
            (rig_tile){{0, band / conv->n_bands, 0}, 0, column, rig_min(BAND, shape[0] - column)},
            thread);
    }
}

bool rig_run_ssm_conv(rig_job *job, const rig_node *node) {
    const int64_t *shape = node->result->shape;
    convolution conv = {job, node, .n_taps = node->src[W]->shape[0],
                        .n_bands = rig_divide_up(shape[0], BAND),
                        .bands_per_task = rig_divide_up(TASK_OUTPUTS, BAND * shape[1])};
    if (!rig_job_reserve(job, 0, 2 * (TILE_TOKENS + conv.n_taps) * PITCH * sizeof(float)))
        return false;
    job->context->parallel(job->context,
                           rig_divide_up(conv.n_bands * shape[2], conv.bands_per_task), run_bands,
                           &conv);
    return true;
}
