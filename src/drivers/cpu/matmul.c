// A task multiplies one band of activation rows by a few dozen weight rows.
//
// With a few rows, the weights are streamed once through dot products. With more, each group of
// them is unpacked into cache-sized panels just before use. Each result comes from one task, summed
// in an order that only the sizes decide, so it does not depend on the number of threads.
#include "drivers/cpu/matmul.h"

#include "cpu/repacked.h"

#include <string.h>

enum {
    MAX_MEMBERS = 8,
    MAX_BAND_HEIGHT = 512,
    MIN_BAND_HEIGHT = 48,
    BAND_HEIGHT_STEP = 4, // whole register tiles
    TASKS_PER_THREAD = 8,
    GEMV_TASKS_PER_THREAD = 4,
    GEMV_TASK_BYTES = 128 << 10,
    GEMV_WIDTH_STEP = 32, // whole panels, and whole blocks of any quantised dst
    MAX_GEMV_WIDTH = 512,
    THIN_WIDTH = RIG_PANEL / 2,
};

typedef struct member {
    const rig_node *node;
    const rig_matmul_kernel *kernel;
    // A member that reads the one before it has no tasks, and follows that one tile by tile.
    int64_t n_tasks;
} member;

typedef struct product {
    rig_job *job;
    member members[MAX_MEMBERS];
    int n_members;
    rig_activations activations;
    rig_bands bands;
    int width; // weight rows in a task
    int64_t tasks_per_band;
    int tile_width;     // the most that any of the kernels has
    size_t panels_size; // likewise, for a tile
    // The bands' rows, one band after another: where each is in the result, and its activations.
    rig_row *rows;
    const char **x[RIG_FORM_COUNT];
    float *squares; // as in `activations`
} product;

typedef struct scratch {
    float *tile;
    void *panels;
    float *second_tile; // for rows that are done again
} scratch;

static scratch carve_scratch(const product *p, rig_carver *carver) {
    size_t height = p->bands.height;
    scratch s;
    s.tile = rig_carve(carver, height * rig_max(p->width, p->tile_width) * sizeof(float));
    s.panels = rig_carve(carver, p->panels_size);
    s.second_tile = rig_carve(carver, p->activations.wants[RIG_FORM_I16] * height * p->tile_width *
                                          sizeof(float));
    return s;
}

// A few rows of floats would leave most of a panel empty, however many activations they meet.
static bool takes_panels(const rig_matmul_kernel *kernel, const rig_node *node, int64_t n_rows) {
    bool is_thin =
        node->result->shape[0] <= THIN_WIDTH && kernel->gemv && kernel->gemv_form == RIG_FORM_F32;
    return n_rows > kernel->gemv_rows && !is_thin;
}

// Asks for the same share of the next task's weights as this group is of ours. Unpacking reads
// down the rows, which the hardware cannot predict.
static void prefetch_ahead(rig_weights weights, int64_t bytes_done, int64_t n_bytes, int part,
                           int n_parts) {
    int64_t size = weights.count * n_bytes / n_parts;
    int64_t start = weights.count * (weights.stride + bytes_done) + part * size;
    for (int64_t offset = 0; offset < size; offset += 4 * (int64_t)RIG_ALIGNMENT) {
        _Pragma("GCC unroll 4") for (int64_t line = 0; line < 4; line++)
            __builtin_prefetch(weights.first + start + offset + line * RIG_ALIGNMENT, 0, 2);
        __asm__ volatile(""); // GCC removes a function that does nothing but prefetch
    }
}

static int64_t row_size(const rig_matmul_kernel *kernel, rig_type type, int64_t length) {
    return kernel->layout == RIG_AS_STORED ? rig_row_size(type, length)
                                           : rig_repacked_row_size(rig_formats[type], length);
}

// With I16, also finds each weight row's largest scale.
static void gemm_panels(const product *p, const rig_matmul_kernel *kernel, rig_weights weights,
                        const char *const *x, int n_rows, scratch s, float *largest_scales) {
    const rig_cpu_isa *isa = p->job->isa;
    int64_t length = p->activations.x->shape[0];
    int64_t group_stride = rig_activations_group_stride(&p->activations, isa, kernel->gemm_form);
    int n_panels = (int)rig_divide_up(weights.count, kernel->panel_width);
    bool is_dense = weights.stride == row_size(kernel, weights.type, length);
    int64_t n_interleaved = kernel->layout == RIG_AS_STORED ? 1 : RIG_PANEL;
    if (kernel->gemm_form != RIG_FORM_I16 || length == 0)
        memset(s.tile, 0, sizeof(float) * n_rows * kernel->tile_width);
    for (int64_t done = 0; done < length; done += RIG_GROUP) {
        int count = (int)rig_min(RIG_GROUP, length - done);
        int64_t bytes_done = row_size(kernel, weights.type, done);
        int64_t n_bytes = row_size(kernel, weights.type, count);
        for (int64_t i = 0; i < n_panels; i++) {
            rig_weights panel = weights;
            panel.first += i * kernel->panel_width * weights.stride + n_interleaved * bytes_done;
            panel.count =
                (int)rig_min(kernel->panel_width, weights.count - i * kernel->panel_width);
            kernel->pack(panel, count, (char *)s.panels + i * kernel->panel_size);
            if (is_dense)
                prefetch_ahead(weights, bytes_done, n_bytes, (int)i, n_panels);
        }
        kernel->gemm(x, n_rows, done / RIG_GROUP * group_stride, s.panels, n_panels, count, s.tile);
        if (kernel->gemm_form == RIG_FORM_I16)
            isa->i16->raise_scales(s.panels, n_panels, largest_scales);
    }
}

// Repeats in F32 those rows of a tile that 16-bit integers got too roughly.
static void redo_inexact_rows(const product *p, const rig_band *band, rig_weights weights,
                              const float *largest_scales, int64_t pitch, scratch s) {
    const rig_cpu_isa *isa = p->job->isa;
    int rows[MAX_BAND_HEIGHT];
    int n_rows = isa->i16->find_inexact_rows(s.tile, p->squares + band->place, band->n_rows,
                                             largest_scales, weights.count, rows);
    if (n_rows == 0)
        return;
    const char *x[MAX_BAND_HEIGHT];
    for (int r = 0; r < n_rows; r++)
        x[r] = p->x[RIG_FORM_F32][band->place + rows[r]];
    const rig_matmul_kernel *exact = rig_matmul_kernel_for(isa, weights.type, RIG_AS_STORED, true);
    gemm_panels(p, exact, weights, x, n_rows, (scratch){.tile = s.second_tile, .panels = s.panels},
                NULL);
    for (int64_t r = 0; r < n_rows; r++)
        memcpy(s.tile + rows[r] * pitch, s.second_tile + r * exact->tile_width,
               weights.count * sizeof(float));
}

// Leaves the products in s->tile, and returns its pitch.
static int64_t compute_tile(const product *p, const member *m, const rig_band *band, int64_t column,
                            int width, const scratch *s) {
    const rig_tensor *w = m->node->src[0];
    const rig_cpu_isa *isa = p->job->isa;
    if (band->matrix < 0) {
        memset(s->tile, 0, width * sizeof(float));
        return 0;
    }
    bool is_packed = takes_panels(m->kernel, m->node, band->n_sharing);
    rig_form form = is_packed ? m->kernel->gemm_form : m->kernel->gemv_form;
    const char *const *x = p->x[form] + band->place;
    rig_weights weights = rig_weights_of(m->node, m->kernel->layout, band->matrix, column, width);

    if (is_packed) {
        float largest_scales[RIG_MAX_TILE_WIDTH] = {0};
        gemm_panels(p, m->kernel, weights, x, band->n_rows, *s, largest_scales);
        if (form == RIG_FORM_I16)
            redo_inexact_rows(p, band, weights, largest_scales, m->kernel->tile_width, *s);
        return m->kernel->tile_width;
    }
    m->kernel->gemv(weights, x, band->n_rows,
                    rig_activations_group_stride(&p->activations, isa, form), w->shape[0], s->tile);
    return width;
}

static void run_member(const product *p, const member *m, const rig_band *band, int64_t column,
                       const scratch *s, int thread) {
    int width = (int)rig_min(p->width, m->node->result->shape[0] - column);
    int64_t pitch = compute_tile(p, m, band, column, width, s);
    rig_job_epilogue_rows(p->job, m->node, p->rows + band->place,
                          (rig_tile){.n_rows = band->n_rows, .column = column, .width = width},
                          (rig_rows){s->tile, pitch}, thread);
}

static void run_task(void *data, int64_t task, int thread) {
    const product *p = data;
    const rig_band *band = &p->bands.items[task / p->tasks_per_band];
    scratch s = carve_scratch(p, &(rig_carver){.base = rig_job_scratch(p->job, thread)});

    const member *m = p->members;
    for (task %= p->tasks_per_band; task >= m->n_tasks; m++)
        task -= m->n_tasks;
    do
        run_member(p, m, band, task * p->width, &s, thread);
    while (++m < p->members + p->n_members && m->n_tasks == 0);
}

static bool reads_result_of(const rig_node *node, const rig_node *earlier) {
    for (int i = 0; i < node->n_args; i++)
        if (node->arg[i]->value == earlier->dst->value)
            return true;
    return false;
}

// Members share their bands, so they need as many matrices as the first.
static bool can_share_bands(const rig_node *first, const rig_node *node) {
    return node->joined && rig_elements(node->result) > 0 && !rig_is_hadamard(node) &&
           node->src[0]->shape[2] == first->src[0]->shape[2] &&
           node->src[0]->shape[3] == first->src[0]->shape[3];
}

// An expert may be given any number of the rows.
static int64_t most_rows(const rig_node *node) {
    return node->op == RIG_OP_MATMUL_ID ? rig_row_count(node->result) : rig_rows_per_matrix(node);
}

// A task is as wide as the narrowest tile.
static void make_room_for(product *p, const rig_matmul_kernel *kernel) {
    int64_t size = kernel->tile_width / kernel->panel_width * (int64_t)kernel->panel_size;
    p->panels_size = rig_max((int64_t)p->panels_size, size);
    p->tile_width = (int)rig_max(p->tile_width, kernel->tile_width);
    p->width = (int)rig_min(p->width ? p->width : kernel->tile_width, kernel->tile_width);
}

static void add_member(product *p, const rig_node *node) {
    const rig_matmul_kernel *kernel = rig_matmul_kernel_for(
        p->job->isa, node->src[0]->type, p->job->has_own_packing ? node->packed_layout : 0,
        rig_is_precise(node));
    member *m = &p->members[p->n_members++];
    *m = (member){.node = node, .kernel = kernel};
    bool may_pack = takes_panels(kernel, node, most_rows(node));
    p->activations.wants[kernel->gemm_form] |= may_pack;
    p->activations.wants[kernel->gemv_form] |= !may_pack || node->op == RIG_OP_MATMUL_ID;
    if (may_pack)
        make_room_for(p, kernel);
    if (may_pack && kernel->gemm_form == RIG_FORM_I16) {
        make_room_for(p,
                      rig_matmul_kernel_for(p->job->isa, node->src[0]->type, RIG_AS_STORED, true));
        p->activations.wants[RIG_FORM_F32] = true;
        p->activations.meets_float_weights |= rig_is_any_float(node->src[0]->type);
        p->activations.meets_quantised_weights |= rig_is_quantised(node->src[0]->type);
    }
}

static bool follows(const product *p, int i) {
    return i > 0 && reads_result_of(p->members[i].node, p->members[i - 1].node);
}

static int width_for_gemv(const product *p) {
    const rig_node *first = p->members[0].node;
    // Long tasks read memory faster, but every thread needs several.
    int64_t size = rig_max(1, rig_row_size(first->src[0]->type, first->src[0]->shape[0]));
    int64_t n_products = 0;
    for (int i = 0; i < p->n_members; i++)
        if (!follows(p, i))
            n_products += rig_elements(p->members[i].node->result) / rig_rows_per_matrix(first);
    int64_t width =
        rig_min(rig_divide_up(GEMV_TASK_BYTES, size),
                n_products / ((int64_t)GEMV_TASKS_PER_THREAD * p->job->context->n_threads));
    // Repacked weights are read a tile at a time, and prefetch the whole of the next.
    int64_t step = p->members[0].kernel->layout != RIG_AS_STORED && width > GEMV_WIDTH_STEP
                       ? rig_max(GEMV_WIDTH_STEP, p->members[0].kernel->tile_width)
                       : GEMV_WIDTH_STEP;
    return (int)rig_min(MAX_GEMV_WIDTH, step * rig_max(1, rig_divide_up(width, step)));
}

// Tall bands unpack the weights less often, but every thread needs several tasks.
static int choose_height(const product *p) {
    const rig_node *first = p->members[0].node;
    int64_t n_rows = rig_row_count(first->result), per_matrix = rig_rows_per_matrix(first);
    int n_threads = p->job->context->n_threads;
    int64_t n_bands =
        rig_divide_up(n_threads > 1 ? TASKS_PER_THREAD * n_threads : 1, p->tasks_per_band);
    int64_t height =
        rig_max(MIN_BAND_HEIGHT, rig_min(MAX_BAND_HEIGHT, rig_divide_up(n_rows, n_bands)));
    if (first->op == RIG_OP_MATMUL_ID)
        return (int)rig_min(height, n_rows);
    height = rig_divide_up(per_matrix, rig_divide_up(per_matrix, height));
    return (int)rig_min(per_matrix, rig_divide_up(height, BAND_HEIGHT_STEP) * BAND_HEIGHT_STEP);
}

static void share_out(product *p) {
    if (p->width == 0)
        p->width = width_for_gemv(p);
    for (int i = 0; i < p->n_members; i++) {
        member *m = &p->members[i];
        if (!follows(p, i))
            m->n_tasks = rig_divide_up(m->node->result->shape[0], p->width);
        p->tasks_per_band += m->n_tasks;
    }
    p->bands = (rig_bands){.node = p->members[0].node, .height = choose_height(p)};
}

static size_t carve_shared(product *p, char *base) {
    rig_carver carver = {.base = base};
    rig_activations_carve(&p->activations, p->job->isa, &carver);
    rig_bands_carve(&p->bands, &carver);
    size_t n_rows = rig_row_count(p->bands.node->result);
    p->rows = rig_carve(&carver, n_rows * sizeof *p->rows);
    if (p->activations.squares)
        p->squares = rig_carve(&carver, n_rows * sizeof *p->squares);
    for (rig_form form = 0; form < RIG_FORM_COUNT; form++)
        if (p->activations.wants[form])
            p->x[form] = rig_carve(&carver, n_rows * sizeof *p->x[form]);
    return carver.used;
}

static void list_rows(product *p) {
    for (const rig_band *band = p->bands.items; band < p->bands.items + p->bands.count; band++)
        rig_band_rows(&p->bands, band, p->rows + band->place);
    const rig_tensor *x = p->activations.x;
    int64_t n_rows = rig_row_count(p->bands.node->result);
    for (rig_form form = 0; form < RIG_FORM_COUNT; form++)
        for (int64_t r = 0; r < n_rows && p->x[form]; r++)
            p->x[form][r] = rig_activations_row(&p->activations, p->job->isa, form,
                                                rig_repeated_row(x, p->rows[r]));
    for (int64_t r = 0; r < n_rows && p->squares; r++)
        p->squares[r] = p->activations.squares[rig_row_number(x, rig_repeated_row(x, p->rows[r]))];
}

int rig_run_matmuls(rig_job *job, rig_node *const *nodes, int n_nodes) {
    int n_taken = nodes[0]->op == RIG_OP_NORM;
    const rig_node *first = nodes[n_taken];
    product p = {.job = job,
                 .activations = {.x = first->src[1], .norm = n_taken ? nodes[0] : NULL}};
    do
        add_member(&p, nodes[n_taken++]);
    while (n_taken < n_nodes && p.n_members < MAX_MEMBERS &&
           can_share_bands(first, nodes[n_taken]));
    share_out(&p);

    rig_carver per_thread = {0};
    carve_scratch(&p, &per_thread);
    size_t one_row = first->src[1]->shape[0] * sizeof(float);
    if (!rig_job_reserve(job, carve_shared(&p, NULL),
                         per_thread.used > one_row ? per_thread.used : one_row))
        return 0;
    carve_shared(&p, job->shared);

    rig_bands_find(&p.bands, job);
    rig_activations_prepare(&p.activations, job);
    list_rows(&p);
    job->context->parallel(job->context, p.bands.count * p.tasks_per_band, run_task, &p);
    return n_taken;
}

void rig_describe_matmul(const rig_cpu_isa *isa, const rig_node *node, rig_choices *choices) {
    rig_type type = node->src[0]->type;
    const rig_matmul_kernel *kernel =
        rig_matmul_kernel_for(isa, type, node->packed_layout, rig_is_precise(node));
    long long n_rows = rig_rows_per_matrix(node);
    bool is_packed = takes_panels(kernel, node, n_rows);
    rig_say(&choices->kernel, "%s %s in %s: each matrix meets %lld row%s, and panels pay from %d",
            rig_formats[type]->name, is_packed ? "panels" : "dot products", isa->name, n_rows,
            n_rows == 1 ? "" : "s", kernel->gemv_rows + 1);
    if (!is_packed && n_rows > kernel->gemv_rows)
        rig_say(&choices->kernel, "%s dot products in %s: there are too few outputs for a panel",
                rig_formats[type]->name, isa->name);
    rig_why why = {"there was no memory for a copy"};
    if (kernel->layout == RIG_AS_STORED) {
        rig_layout_for_weight(isa, node, &why);
        rig_say(&choices->layout, "the weights stay as they are stored, since %s", why.text);
    } else {
        rig_say(&choices->layout, "the weights were repacked once, with a row to a vector lane");
    }
    rig_form form = is_packed ? kernel->gemm_form : kernel->gemv_form;
    if (form == RIG_FORM_I16)
        rig_say(&choices->precision,
                "16-bit integers in groups of 256, which multiply faster than F32; results that "
                "would err by 0.1%% are done again in F32");
    else if (form != RIG_FORM_F32)
        rig_say(
            &choices->precision,
            "activations rounded to 8 bits in blocks of 32, as ggml does for quantised weights");
    else
        rig_say(&choices->precision, "F32 throughout, because %s",
                rig_is_any_float(type) ? "the weights are floats" : "the node asks for it");
}
