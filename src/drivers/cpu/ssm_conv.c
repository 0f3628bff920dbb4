// A short convolution over each channel. The inputs run along time and the result along channels,
// so a prompt is summed with time in the lanes, and then transposed.
#include "drivers/cpu/ops.h"

enum { X, W, STATE };

// A task takes a band of channels through all of time, so no other touches their state. A tile of
// the band is transposed a strip at a time. PITCH keeps its rows in different cache sets.
enum { BAND = RIG_MAX_BLOCK_LENGTH, PITCH = BAND + 16, STRIP = 16, TILE_TOKENS = 64 };
enum { LANES = 4, FEWEST_FOR_LANES = 8, TASK_OUTPUTS = 2048 };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

typedef struct convolution {
    rig_job *job;
    const rig_node *node;
    int64_t n_taps, n_bands, bands_per_task;
} convolution;

static inline __attribute__((always_inline)) void
sum_one_token(rig_rows x, rig_rows w, int64_t n_taps, int64_t n_channels, float *out) {
    for (int64_t c = 0; c < n_channels; c++, x.first += x.pitch, w.first += w.pitch) {
        float sum = w.first[0] * x.first[0];
#pragma GCC unroll 4
        for (int64_t k = 1; k < n_taps; k++)
            sum += w.first[k] * x.first[k];
        out[c] = sum;
    }
}

// out[c * TILE_TOKENS + t], for at least LANES tokens. The last vector may overlap the one before.
static inline __attribute__((always_inline)) void sum_along_time(rig_rows x, rig_rows w,
                                                                 int64_t n_taps, int64_t n_channels,
                                                                 int64_t n_tokens,
                                                                 float *restrict out) {
    for (int64_t c = 0; c < n_channels; c++, x.first += x.pitch, w.first += w.pitch) {
        for (int64_t next = 0; next < n_tokens; next += LANES) {
            int64_t t = rig_min(next, n_tokens - LANES);
            lanes sum = w.first[0] * *(const lanes *)(x.first + t);
#pragma GCC unroll 4
            for (int64_t k = 1; k < n_taps; k++)
                sum += w.first[k] * *(const lanes *)(x.first + t + k);
            *(lanes *)(out + c * TILE_TOKENS + t) = sum;
        }
    }
}

static inline __attribute__((always_inline)) void sum_tile(const rig_cpu_isa *isa, rig_rows x,
                                                           rig_rows w, int64_t n_taps,
                                                           rig_tile tile, float *out) {
    if (tile.n_rows < FEWEST_FOR_LANES) {
        for (int64_t t = 0; t < tile.n_rows; t++, x.first++)
            sum_one_token(x, w, n_taps, tile.width, out + t * PITCH);
        return;
    }
    for (int64_t c = 0; c < tile.width; c += STRIP) {
        float strip[STRIP * TILE_TOKENS];
        int64_t n_channels = rig_min(STRIP, tile.width - c);
        sum_along_time((rig_rows){x.first + c * x.pitch, x.pitch},
                       (rig_rows){w.first + c * w.pitch, w.pitch}, n_taps, n_channels, tile.n_rows,
                       strip);
        isa->transpose(strip, TILE_TOKENS, n_channels, tile.n_rows, out + c, PITCH);
    }
}

static bool is_read_where_it_lies(const rig_tensor *tensor, const rig_tensor *before) {
    return !before && rig_has_float_rows(tensor);
}

// `count` rows of `tensor` as floats, each after the same row of `before` if that is not NULL.
static rig_rows read_band(const rig_job *job, const rig_tensor *tensor, const rig_tensor *before,
                          rig_row row, int64_t count, float *spare) {
    if (is_read_where_it_lies(tensor, before))
        return (rig_rows){(const float *)rig_row_start(tensor, row),
                          tensor->stride[1] / (int64_t)sizeof(float)};
    int64_t n_before = before ? before->shape[0] : 0, pitch = n_before + tensor->shape[0];
    for (int64_t c = 0; c < count; c++, row.i++) {
        if (before)
            rig_job_read(job, before, row, 0, n_before, spare + c * pitch);
        rig_job_read(job, tensor, row, 0, tensor->shape[0], spare + c * pitch + n_before);
    }
    return (rig_rows){spare, pitch};
}

static void run_band(const convolution *conv, rig_row first, int thread) {
    rig_job *job = conv->job;
    const rig_node *node = conv->node;
    int64_t width = rig_min(BAND, node->result->shape[0] - first.i);
    int64_t n_tokens = node->result->shape[1];
    float *sums = rig_job_scratch(job, thread), *spare = sums + (ptrdiff_t)TILE_TOKENS * PITCH;
    rig_rows w = read_band(job, node->src[W], NULL, (rig_row){first.i, 0, 0}, width, spare);
    rig_rows x =
        read_band(job, node->src[X], node->src[STATE], first, width, spare + BAND * conv->n_taps);

    for (int64_t t = 0; t < n_tokens; t += TILE_TOKENS) {
        rig_tile tile = {{t, first.j, 0}, rig_min(TILE_TOKENS, n_tokens - t), first.i, width};
        rig_rows inputs = {x.first + t, x.pitch};
        if (conv->n_taps == 4) // the usual lengths are unrolled
            sum_tile(job->isa, inputs, w, 4, tile, sums);
        else if (conv->n_taps == 3)
            sum_tile(job->isa, inputs, w, 3, tile, sums);
        else
            sum_tile(job->isa, inputs, w, conv->n_taps, tile, sums);
        rig_job_epilogue(job, node, tile, (rig_rows){sums, PITCH}, thread);
    }

    const rig_tensor *new_state = node->extra_dst[0];
    for (int64_t c = 0; new_state && c < width; c++, first.i++)
        rig_copy_strided(rig_row_start(new_state, first), new_state->stride[0],
                         (const char *)(x.first + c * x.pitch + n_tokens), sizeof(float),
                         sizeof(float), conv->n_taps - 1);
}

static void run_bands(void *data, int64_t task, int thread) {
    const convolution *conv = data;
    int64_t end =
        rig_min((task + 1) * conv->bands_per_task, conv->n_bands * conv->node->result->shape[2]);
    for (int64_t band = task * conv->bands_per_task; band < end; band++)
        run_band(conv, (rig_row){band % conv->n_bands * BAND, band / conv->n_bands, 0}, thread);
}

bool rig_run_ssm_conv(rig_job *job, const rig_node *node) {
    const int64_t *shape = node->result->shape;
    convolution conv = {job, node, .n_taps = node->src[W]->shape[0],
                        .n_bands = rig_divide_up(shape[0], BAND),
                        .bands_per_task = rig_divide_up(TASK_OUTPUTS, BAND * shape[1])};
    int64_t n_copied =
        is_read_where_it_lies(node->src[X], node->src[STATE]) ? 0 : conv.n_taps - 1 + shape[1];
    if (!rig_job_reserve(job, 0,
                         ((int64_t)TILE_TOKENS * PITCH + BAND * (conv.n_taps + n_copied)) *
                             sizeof(float)))
        return false;
    job->context->parallel(job->context,
                           rig_divide_up(conv.n_bands * shape[2], conv.bands_per_task), run_bands,
                           &conv);
    return true;
}
