// Convolution as a matrix product whose panels are read straight from the image, so that nothing
// the size of the unfolded image is ever stored. Neighbouring outputs sit in the vector lanes,
// which is the order in which the result wants them, and the filters are broadcast.
#include "drivers/cpu/window.h"

#include <string.h>

enum { TASKS_PER_THREAD = 4, FEWEST_FILTERS = 48, MOST_FILTERS = 384 };

typedef struct convolution {
    rig_job *job;
    const rig_node *node;
    const rig_matmul_kernel *kernel;
    int64_t depth; // elements in a filter
    const char *filters;
    int64_t filter_stride;
    int64_t n_groups, filters_per_group, n_pixels;
    int64_t n_strips, n_bands, height; // a task is one strip of pixels for one band of filters
} convolution;

typedef struct task {
    int64_t batch, first_channel, first_filter;
    int n_filters, n_pixels;
    // The strip's pixels, cut where the output's rows end.
    struct run {
        int64_t oy, ox;
        int at, count;
    } runs[RIG_TILE_WIDTH];
    int n_runs;
} task;

static void find_task(const convolution *c, int64_t number, task *t) {
    int64_t strip = number % c->n_strips, band = number / c->n_strips % c->n_bands;
    int64_t image = number / c->n_strips / c->n_bands, group = image % c->n_groups;
    t->batch = image / c->n_groups;
    t->first_channel = group * c->node->src[0]->shape[2];
    t->first_filter = group * c->filters_per_group + band * c->height;
    t->n_filters = (int)rig_min(c->height, c->filters_per_group - band * c->height);
    t->n_pixels = (int)rig_min(RIG_TILE_WIDTH, c->n_pixels - strip * RIG_TILE_WIDTH);
    t->n_runs = 0;
    int64_t width = c->node->result->shape[0];
    for (int at = 0; at < t->n_pixels; at += t->runs[t->n_runs++].count) {
        int64_t pixel = strip * RIG_TILE_WIDTH + at, ox = pixel % width;
        t->runs[t->n_runs] =
            (struct run){pixel / width, ox, at, (int)rig_min(t->n_pixels - at, width - ox)};
    }
}

// Reads `count` elements of a row, `step` apart from `column` on. Those outside x are zeros.
static void read_padded(const rig_job *job, const rig_tensor *x, rig_row row, int64_t column,
                        int64_t step, int64_t count, float *out) {
    rig_span inside = {0, 0};
    if (row.i >= 0 && row.i < x->shape[1])
        inside = rig_span_inside(column, step, count, x->shape[0]);
    rig_fill(out, 0, inside.first);
    rig_fill(out + inside.end, 0, count - inside.end);
    if (inside.first == inside.end)
        return;
    const char *first = rig_row_start(x, row) + (column + inside.first * step) * x->stride[0];
    if (x->type == RIG_TYPE_F32) {
        job->isa->take_every((const float *)first, step * (x->stride[0] >> 2), out + inside.first,
                             inside.end - inside.first);
        return;
    }
    rig_tensor run = {.type = x->type,
                      .shape = {inside.end - inside.first},
                      .stride = {step * x->stride[0]},
                      .host = (char *)first};
    rig_job_read(job, &run, (rig_row){0, 0, 0}, 0, run.shape[0], out + inside.first);
}

static void pack_panels(const convolution *c, const task *t, int64_t first, int count,
                        char *panels) {
    const rig_window *window = &c->node->params.window;
    int64_t kx = first % window->size[0], ky = first / window->size[0] % window->size[1];
    int64_t channel = t->first_channel + first / window->size[0] / window->size[1];
    float taps[RIG_TILE_PANELS][RIG_PANEL] = {{0}};
    for (int k = 0; k < count; k++) {
        for (const struct run *run = t->runs; run < t->runs + t->n_runs; run++)
            read_padded(c->job, c->node->src[1],
                        (rig_row){rig_window_start(window, 1, run->oy) + ky * window->dilation[1],
                                  channel, t->batch},
                        rig_window_start(window, 0, run->ox) + kx * window->dilation[0],
                        window->stride[0], run->count, (float *)taps + run->at);
        for (int panel = 0; panel < RIG_TILE_PANELS; panel++)
            memcpy(panels + panel * c->kernel->panel_size + k * sizeof taps[0], taps[panel],
                   sizeof taps[0]);
        if (++kx < window->size[0])
            continue;
        kx = 0;
        ky = ky + 1 < window->size[1] ? ky + 1 : 0;
        channel += ky == 0;
    }
}

static void finish(const convolution *c, const task *t, const float *tile, int thread) {
    int64_t width = c->node->result->shape[0];
    for (int first = 0, end; first < t->n_runs; first = end) {
        const struct run *run = &t->runs[first];
        for (end = first + 1;
             end < t->n_runs && run->count == width && t->runs[end].count == width;)
            end++;
        for (int64_t f = 0; f < t->n_filters; f++)
            rig_job_epilogue(
                c->job, c->node,
                (rig_tile){
                    {run->oy, t->first_filter + f, t->batch}, end - first, run->ox, run->count},
                (rig_rows){tile + f * RIG_TILE_WIDTH + run->at, width}, thread);
    }
}

typedef struct scratch {
    float *tile;
    char *panels;
    const char **filters;
} scratch;

static scratch carve_scratch(const convolution *c, rig_carver *carver) {
    scratch s;
    s.tile = rig_carve(carver, c->height * RIG_TILE_WIDTH * sizeof(float));
    s.panels = rig_carve(carver, RIG_TILE_PANELS * c->kernel->panel_size);
    s.filters = rig_carve(carver, c->height * sizeof(char *));
    return s;
}

static void run_task(void *data, int64_t number, int thread) {
    const convolution *c = data;
    task t;
    find_task(c, number, &t);
    scratch s = carve_scratch(c, &(rig_carver){.base = rig_job_scratch(c->job, thread)});
    for (int f = 0; f < t.n_filters; f++)
        s.filters[f] = c->filters + (t.first_filter + f) * c->filter_stride;
    memset(s.tile, 0, sizeof(float) * t.n_filters * RIG_TILE_WIDTH);
    for (int64_t done = 0; done < c->depth; done += RIG_GROUP) {
        int count = (int)rig_min(RIG_GROUP, c->depth - done);
        pack_panels(c, &t, done, count, s.panels);
        c->kernel->gemm(s.filters, t.n_filters, done * (int64_t)sizeof(float), s.panels,
                        (int)rig_divide_up(t.n_pixels, RIG_PANEL), count, s.tile);
    }
    finish(c, &t, s.tile, thread);
}

static void dequantize_filter(void *data, int64_t filter, int thread) {
    (void)thread;
    const convolution *c = data;
    const rig_tensor *w = c->node->src[0];
    float *out = (float *)c->job->shared + filter * c->depth;
    if (rig_is_packed(w)) {
        c->job->isa->dequantize(w->type, rig_row_start(w, (rig_row){0, 0, filter}), out, c->depth);
        return;
    }
    for (int64_t r = 0; r < w->shape[1] * w->shape[2]; r++)
        rig_job_read(c->job, w, (rig_row){r % w->shape[1], r / w->shape[1], filter}, 0, w->shape[0],
                     out + r * w->shape[0]);
}

static bool is_depthwise(const rig_node *node) {
    return node->src[0]->shape[2] == 1 && node->src[0]->shape[3] <= 2 * node->src[1]->shape[2];
}

void rig_describe_conv(const rig_cpu_isa *isa, const rig_node *node, rig_choices *choices) {
    rig_say(&choices->kernel,
            is_depthwise(node) ? "channels in the lanes in %s, since each filter sees only one"
                               : "a matrix product in %s, since filters share their inputs",
            isa->name);
    rig_say(&choices->layout, "the image is read where it is, and never unfolded");
}

bool rig_run_conv(rig_job *job, const rig_node *node) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    const int64_t *shape = node->result->shape;
    convolution c = {job,
                     node,
                     job->isa->float_kernels,
                     .depth = w->shape[0] * w->shape[1] * w->shape[2],
                     .n_groups = x->shape[2] / w->shape[2],
                     .n_pixels = shape[0] * shape[1]};
    c.filters_per_group = w->shape[3] / c.n_groups;
    if (is_depthwise(node))
        return rig_run_depthwise(job, node);

    // Tall bands read the image less often, but every thread needs several tasks.
    c.n_strips = rig_divide_up(c.n_pixels, RIG_TILE_WIDTH);
    int64_t per_band = c.n_strips * c.n_groups * shape[3];
    int64_t wanted = rig_divide_up((int64_t)TASKS_PER_THREAD * job->context->n_threads, per_band);
    c.height =
        rig_max(FEWEST_FILTERS, rig_min(MOST_FILTERS, rig_divide_up(c.filters_per_group, wanted)));
    c.n_bands = rig_divide_up(c.filters_per_group, c.height);

    bool is_ready = w->type == RIG_TYPE_F32 && rig_is_packed(w);
    rig_carver per_thread = {0};
    carve_scratch(&c, &per_thread);
    if (!rig_job_reserve(job, is_ready ? 0 : rig_elements(w) * sizeof(float), per_thread.used))
        return false;
    c.filters = is_ready ? w->host : job->shared;
    c.filter_stride = c.depth * (int64_t)sizeof(float);
    job->context->parallel(job->context, is_ready ? 0 : w->shape[3], dequantize_filter, &c);
    job->context->parallel(job->context, per_band * c.n_bands, run_task, &c);
    return true;
}
