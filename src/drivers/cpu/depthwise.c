// Pools and depthwise convolutions. A task has a panel of channels in the vector lanes, so neither
// small planes, strides nor borders leave any idle.
#include "drivers/cpu/window.h"

enum { TASK_PIXELS = 512 }; // inputs or outputs, which then stay in the nearer caches

typedef struct sliding {
    rig_job *job;
    const rig_node *node;
    const rig_window *window;
    const rig_tensor *filters; // NULL for a pool
    // A window that is one row high takes its lanes from the rows, and these swap axes 1 and 2.
    bool is_swapped;
    rig_tensor x;
    int64_t shape[3];
    int64_t block[2], n_blocks[2]; // of outputs across and down
    int64_t n_panels;
} sliding;

typedef struct task {
    int64_t channel, n_channels, batch;
    rig_span outputs[2], inputs[2];
    // Each is pixels of RIG_PANEL channels, but `planes`, which has a channel after another.
    float *in, *out, *weights, *planes;
} task;

static int64_t length_of(rig_span span) {
    return span.end - span.first;
}

static int64_t reach(const rig_window *window, int axis, int64_t n_outputs) {
    return (n_outputs - 1) * window->stride[axis] +
           (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
}

static size_t carve(const sliding *s, void *base, task *t) {
    int64_t n_in = 1, n_out = s->block[0] * s->block[1];
    int64_t n_taps = s->filters ? (int64_t)s->window->size[0] * s->window->size[1] : 0;
    for (int axis = 0; axis < 2; axis++)
        n_in *= rig_min(reach(s->window, axis, s->block[axis]), s->x.shape[axis]);
    rig_carver carver = {base, 0};
    const size_t pixel = RIG_PANEL * sizeof(float);
    t->in = rig_carve(&carver, n_in * pixel);
    t->out = rig_carve(&carver, n_out * pixel);
    t->weights = rig_carve(&carver, n_taps * pixel);
    t->planes = rig_carve(&carver, rig_max(rig_max(n_in, n_out), n_taps) * pixel);
    return carver.used;
}

// `planes` has a tile of the first channel, and the next is `stride` bytes on, after `n_copies`.
static void read_into_lanes(const sliding *s, const task *t, rig_tensor planes, rig_tile tile,
                            int64_t stride, int64_t n_copies, float *out) {
    const rig_cpu_isa *isa = s->job->isa;
    int64_t count = tile.n_rows * tile.width;
    if (t->n_channels < RIG_PANEL)
        rig_fill(out, 0, count * RIG_PANEL);
    if (planes.type != RIG_TYPE_F32 || n_copies > 1) {
        for (int64_t c = 0; c < t->n_channels; c++) {
            rig_job_read_tile(s->job, &planes, tile, t->planes + c * count, tile.width);
            planes.host += (c + 1) % n_copies == 0 ? stride : 0;
        }
        isa->transpose(t->planes, count, t->n_channels, count, out, RIG_PANEL);
        return;
    }
    rig_strided rows = rig_blocks_of(&planes, tile);
    int64_t run = rows.pitch == tile.width * rows.step ? count : tile.width;
    for (int64_t done = 0; done < count; done += run, rows.first += rows.pitch)
        rig_copy_blocks(isa,
                        (rig_strided){(char *)(out + done * RIG_PANEL), sizeof(float),
                                      RIG_PANEL * sizeof(float)},
                        (rig_strided){rows.first, stride, rows.step}, sizeof(float), t->n_channels,
                        run);
}

static void read_operands(const sliding *s, const task *t) {
    int64_t n_copies = s->shape[2] / s->x.shape[2];
    rig_tile inputs = {{t->inputs[1].first, t->channel / n_copies, t->batch},
                       length_of(t->inputs[1]),
                       t->inputs[0].first,
                       length_of(t->inputs[0])};
    if (inputs.n_rows > 0 && inputs.width > 0)
        read_into_lanes(s, t, s->x, inputs, s->x.stride[2], n_copies, t->in);
    if (s->filters)
        read_into_lanes(s, t, *s->filters,
                        (rig_tile){{0, 0, t->channel}, s->window->size[1], 0, s->window->size[0]},
                        s->filters->stride[3], 1, t->weights);
}

// Outputs whose windows have the same taps inside the image go together.
static void slide_along_row(const sliding *s, const task *t, int64_t row, float *out) {
    const rig_window *window = s->window;
    rig_pool_kind pool = s->node->params.pool.kind;
    int64_t pitch = length_of(t->inputs[0]) * RIG_PANEL;
    rig_span down = rig_taps_inside(&s->x, window, 1, row);
    rig_taps taps = {
        .kind = s->filters             ? RIG_WINDOW_WEIGHTED
                : pool == RIG_POOL_MAX ? RIG_WINDOW_MAX
                                       : RIG_WINDOW_MEAN,
        .step = {(int64_t)window->dilation[0] * RIG_PANEL, window->dilation[1] * pitch},
        .stride = (int64_t)window->stride[0] * RIG_PANEL,
        .weights_pitch = (int64_t)window->size[0] * RIG_PANEL,
        .divisor = (float)window->size[0] * (float)window->size[1]};
    int64_t top = rig_window_start(window, 1, row) + down.first * window->dilation[1];
    for (int64_t i = t->outputs[0].first, count; i < t->outputs[0].end; i += count) {
        rig_span across = rig_taps_inside(&s->x, window, 0, i);
        int64_t left = rig_window_start(window, 0, i) + across.first * window->dilation[0];
        count = 1;
        if (length_of(across) == window->size[0])
            count = rig_min(t->outputs[0].end - i,
                            (s->x.shape[0] - left - reach(window, 0, 1)) / window->stride[0] + 1);
        taps.count[0] = length_of(across);
        taps.count[1] = taps.count[0] ? length_of(down) : 0;
        if (!s->filters && pool == RIG_POOL_MEAN_INSIDE)
            taps.divisor = (float)rig_max(1, taps.count[0] * taps.count[1]);
        const float *x = t->in;
        if (taps.count[1] > 0) {
            x += (top - t->inputs[1].first) * pitch + (left - t->inputs[0].first) * RIG_PANEL;
            if (s->filters)
                taps.weights =
                    t->weights + down.first * taps.weights_pitch + across.first * RIG_PANEL;
        }
        s->job->isa->slide(&taps, x, count, out + (i - t->outputs[0].first) * RIG_PANEL, RIG_PANEL);
    }
}

static void finish(const sliding *s, const task *t, int thread) {
    rig_tile tile = {{t->outputs[1].first, t->channel, t->batch},
                     length_of(t->outputs[1]),
                     t->outputs[0].first,
                     length_of(t->outputs[0])};
    int64_t count = tile.n_rows * tile.width;
    s->job->isa->transpose(t->out, RIG_PANEL, count, t->n_channels, t->planes, count);
    if (s->is_swapped) {
        tile.row = (rig_row){tile.row.j, tile.row.i, tile.row.k};
        tile.n_rows = t->n_channels;
    }
    for (int64_t c = 0; c < (s->is_swapped ? 1 : t->n_channels); c++, tile.row.j++)
        rig_job_epilogue(s->job, s->node, tile, (rig_rows){t->planes + c * count, tile.width},
                         thread);
}

static void run_task(void *data, int64_t number, int thread) {
    const sliding *s = data;
    task t;
    carve(s, rig_job_scratch(s->job, thread), &t);
    for (int axis = 0; axis < 2; number /= s->n_blocks[axis++]) {
        int64_t first = number % s->n_blocks[axis] * s->block[axis];
        t.outputs[axis] = (rig_span){first, rig_min(first + s->block[axis], s->shape[axis])};
        int64_t start = rig_window_start(s->window, axis, first);
        int64_t end = start + reach(s->window, axis, length_of(t.outputs[axis]));
        t.inputs[axis] = (rig_span){rig_max(start, 0), rig_min(end, s->x.shape[axis])};
    }
    t.channel = number % s->n_panels * RIG_PANEL;
    t.n_channels = rig_min(RIG_PANEL, s->shape[2] - t.channel);
    t.batch = number / s->n_panels;
    read_operands(s, &t);
    for (int64_t r = 0; r < length_of(t.outputs[1]); r++)
        slide_along_row(s, &t, t.outputs[1].first + r,
                        t.out + r * length_of(t.outputs[0]) * RIG_PANEL);
    finish(s, &t, thread);
}

static bool run_sliding(sliding s) {
    const rig_window *window = s.window;
    const int64_t *shape = s.node->result->shape;
    for (int axis = 0; axis < (int)RIG_COUNT_OF(s.shape); axis++)
        s.shape[axis] = shape[axis];
    s.is_swapped = !s.filters && window->size[1] == 1 && window->stride[1] == 1 &&
                   window->pad[1] == 0 && shape[1] > shape[2];
    if (s.is_swapped) {
        rig_set_axes(&s.x, 0,
                     (rig_axis[]){rig_axis_of(&s.x, 0), rig_axis_of(&s.x, 2), rig_axis_of(&s.x, 1),
                                  rig_axis_of(&s.x, 3)});
        s.shape[1] = shape[2];
        s.shape[2] = shape[1];
    }
    s.block[0] =
        rig_min(s.shape[0], RIG_CHUNK * rig_divide_up(TASK_PIXELS / RIG_CHUNK, window->stride[0]));
    // Tall blocks read less of the image twice.
    s.block[1] = rig_max(window->size[1] / window->stride[1],
                         TASK_PIXELS / (s.block[0] * window->stride[0]) / window->stride[1]);
    s.block[1] = s.is_swapped ? 1 : rig_max(1, rig_min(s.block[1], s.shape[1]));
    for (int axis = 0; axis < 2; axis++)
        s.n_blocks[axis] = rig_divide_up(s.shape[axis], s.block[axis]);
    s.n_panels = rig_divide_up(s.shape[2], RIG_PANEL);
    if (!rig_job_reserve(s.job, 0, carve(&s, NULL, &(task){0})))
        return false;
    s.job->context->parallel(s.job->context, s.n_blocks[0] * s.n_blocks[1] * s.n_panels * shape[3],
                             run_task, &s);
    return true;
}

bool rig_run_pool(rig_job *job, const rig_node *node) {
    return run_sliding((sliding){job, node, &node->params.pool.window, .x = *node->src[0]});
}

bool rig_run_depthwise(rig_job *job, const rig_node *node) {
    return run_sliding(
        (sliding){job, node, &node->params.window, node->src[0], .x = *node->src[1]});
}
