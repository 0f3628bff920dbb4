#include "drivers/rknpu/product.h"

#include "drivers/rknpu/layouts.h"
#include "drivers/rknpu/runs.h"

enum {
    SHORTEST_TILE = 8,
    BLOCK_WIDTH = 256,
    TASK_ELEMENTS = 16384,
    FIRST_C_ROLE = RIG_NPU_MOST_SEGMENTS
};

typedef struct tile {
    const rig_npu_product *product;
    int64_t matrix;
    const rig_row *rows;
    int n_rows, m;

    int member;
    const rig_npu_weight *weight;
    rig_npu_operand a;
    int rows_per_task;
    const rig_npu_memory *a_buffers[RIG_NPU_MOST_SEGMENTS];

    // One round: a slice for each core.
    int first_slice, n_runs, segment;
    rig_npu_run runs[RIG_NPU_MOST_CORES];
} tile;

static int64_t round_width(const rig_npu_product *p, const rig_npu_split *split) {
    return rig_min(split->padded_width, (int64_t)p->npu->n_cores * split->slice_width);
}

void rig_npu_carve_product(rig_npu_product *product, int64_t n_rows, rig_carver *shared) {
    const rig_npu_split *split = &product->weights[0]->split;
    product->height = (int)rig_min(n_rows, rig_npu_tallest_bucket(split) / split->pipeline->parts);
    int64_t widest = 0;
    for (int i = 0; i < product->n_members && split->n_segments > 1; i++)
        widest = rig_max(widest, round_width(product, &product->weights[i]->split));
    product->rows = rig_carve(shared, product->height * sizeof(rig_row));
    product->row_scales = rig_carve(shared, product->height * sizeof(float));
    product->partial_sums = rig_carve(shared, product->height * widest * sizeof(float));
}

size_t rig_npu_product_scratch(const rig_npu_product *product) {
    return rig_max((int64_t)rig_npu_writing_scratch(&product->weights[0]->split),
                   (int64_t)sizeof(float) * RIG_NPU_BLOCK_HEIGHT * BLOCK_WIDTH);
}

static void read_row(const void *source, int64_t row, float *out, int thread) {
    const tile *t = source;
    t->product->read(t->product, t->rows[row], t->member == 0, out, thread);
}

static void write_some_rows(void *data, int64_t task, int thread) {
    const tile *t = data;
    int64_t first = task * t->rows_per_task;
    rig_npu_write_rows(t->product->npu, t->product->job, &t->a, first,
                       rig_min(first + t->rows_per_task, t->n_rows), thread);
}

static rig_status write_activations(tile *t, rig_why *why) {
    const rig_npu_product *p = t->product;
    const rig_npu_weight *weight = t->weight;
    const rig_npu_split *split = &weight->split;
    t->a = (rig_npu_operand){.split = split,
                             .gains = rig_npu_gains_of(weight, t->matrix),
                             .rotation = weight->rotation,
                             .m = t->m,
                             .scales = p->row_scales,
                             .n_rows = t->n_rows,
                             .read = read_row,
                             .source = t};
    rig_npu_unpin_buffers(&p->npu->cache, weight->chunk ? NULL : weight->memory);
    for (int s = 0; s < split->n_segments; s++) {
        int64_t size =
            rig_npu_size(split->pipeline->type, (int64_t)t->m * rig_npu_segment_length(split, s));
        RIG_TRY(rig_npu_buffer_for(&p->npu->cache, weight->memory->domain, s, size,
                                   &t->a_buffers[s], why));
        t->a.segments[s] = t->a_buffers[s]->bytes;
    }
    t->rows_per_task =
        RIG_NPU_ROW_STEP * (int)rig_divide_up(TASK_ELEMENTS / RIG_NPU_ROW_STEP, split->length);
    p->job->context->parallel(p->job->context, rig_divide_up(t->n_rows, t->rows_per_task),
                              write_some_rows, t);
    for (int s = 0; s < split->n_segments; s++)
        RIG_TRY(rig_npu_sync(&p->npu->vendor, t->a_buffers[s], RKNN_SYNC_TO_DEVICE, why));
    return RIG_OK;
}

static void collect_block(const tile *t, int lane, int first_row, int column, int thread) {
    const rig_npu_product *p = t->product;
    const rig_npu_split *split = &t->weight->split;
    const rig_npu_run *run = &t->runs[lane];
    rig_npu_sums sums = {.shape = run->shape,
                         .bytes = run->operands[RKNN_C]->bytes,
                         .tile = p->npu->vendor.tiles[run->shape.type].c,
                         .parts = split->pipeline->parts,
                         .first_row = first_row,
                         .n_rows = (int)rig_min(RIG_NPU_BLOCK_HEIGHT, t->n_rows - first_row),
                         .first_column = column,
                         .width = (int)rig_min(BLOCK_WIDTH, run->shape.n - column)};
    int64_t pitch = split->n_segments > 1 ? round_width(p, split) : BLOCK_WIDTH;
    float *values = split->n_segments > 1 ? p->partial_sums + first_row * pitch +
                                                (int64_t)lane * split->slice_width + column
                                          : rig_job_scratch(p->job, thread);
    rig_npu_collect(&sums, t->segment > 0, values, pitch);
    if (t->segment < split->n_segments - 1)
        return;

    rig_npu_block block = {.node = p->nodes[t->member],
                           .rows = t->rows + first_row,
                           .n_rows = sums.n_rows,
                           .column = (t->first_slice + lane) * split->slice_width + column,
                           .width = (int)rig_min(sums.width, run->n_columns - column),
                           .values = {values, pitch}};
    const float *scales = t->weight->scales + t->matrix * split->padded_width + block.column;
    for (int r = 0; r < block.n_rows; r++)
        rig_npu_rescale(values + r * pitch, p->row_scales[first_row + r], scales, block.width);
    p->finish(p->job, &block, thread);
}

// A single row is not worth waking a thread for.
static int64_t collecting_tasks(const tile *t) {
    return t->n_rows == 1 ? 1 : t->n_runs * rig_divide_up(t->n_rows, RIG_NPU_BLOCK_HEIGHT);
}

static void collect_some(void *data, int64_t task, int thread) {
    const tile *t = data;
    int first = (int)(task % t->n_runs), end = t->n_rows == 1 ? t->n_runs : first + 1;
    for (int lane = first; lane < end; lane++)
        for (int column = 0; column < t->runs[lane].n_columns; column += BLOCK_WIDTH)
            collect_block(t, lane, (int)(task / t->n_runs) * RIG_NPU_BLOCK_HEIGHT, column, thread);
}

static rig_status ready_run(tile *t, int lane, rig_npu_memory *spare_view, rig_why *why) {
    rig_npu *npu = t->product->npu;
    const rig_npu_split *split = &t->weight->split;
    int slice = t->first_slice + lane;
    rig_npu_shape shape = {split->pipeline->type, t->m, rig_npu_segment_length(split, t->segment),
                           rig_npu_slice_width(split, slice), t->weight->memory->domain};
    rig_npu_run *run = &t->runs[lane];
    *run = (rig_npu_run){.shape = shape,
                         .core = npu->cores[lane],
                         .operands[RKNN_A] = t->a_buffers[t->segment],
                         .n_rows = t->n_rows * split->pipeline->parts,
                         .n_columns =
                             (int)rig_min(shape.n, split->width - slice * split->slice_width)};
    RIG_TRY(rig_npu_piece(t->weight, t->matrix, t->segment, slice, spare_view,
                          &run->operands[RKNN_B], why));
    return rig_npu_buffer_for(&npu->cache, shape.domain, FIRST_C_ROLE + lane,
                              (size_t)shape.m * shape.n * rig_npu_types[shape.type].result_size,
                              &run->operands[RKNN_C], why);
}

static rig_status run_round(tile *t, rig_why *why) {
    rig_npu *npu = t->product->npu;
    rig_npu_memory spare_views[RIG_NPU_MOST_CORES] = {0};
    rig_status status = RIG_OK;
    for (int lane = 0; lane < t->n_runs && status == RIG_OK; lane++)
        status = ready_run(t, lane, &spare_views[lane], why);
    if (status == RIG_OK)
        status = rig_npu_run_all(npu, t->runs, t->n_runs, why);
    for (int lane = 0; lane < t->n_runs; lane++)
        rig_npu_free(&npu->vendor, &spare_views[lane]);
    RIG_TRY(status);
    rig_context *context = t->product->job->context;
    context->parallel(context, collecting_tasks(t), collect_some, t);
    return RIG_OK;
}

static rig_status run_member(tile *t, rig_why *why) {
    const rig_npu_weight *last = t->weight, *weight = t->product->weights[t->member];
    int n_cores = t->product->npu->n_cores;
    t->weight = weight;
    if (!last || weight->gains || last->seed != weight->seed ||
        last->memory->domain != weight->memory->domain)
        RIG_TRY(write_activations(t, why));
    for (t->first_slice = 0; t->first_slice < weight->split.n_slices; t->first_slice += n_cores) {
        t->n_runs = (int)rig_min(n_cores, weight->split.n_slices - t->first_slice);
        for (t->segment = 0; t->segment < weight->split.n_segments; t->segment++)
            RIG_TRY(run_round(t, why));
    }
    return RIG_OK;
}

static int tallest_that_fits(const rig_npu_product *p) {
    int halvings = 0;
    for (int i = 0; i < p->n_members; i++)
        halvings = (int)rig_max(halvings, p->npu->halvings[p->weights[i]->memory->domain]);
    return RIG_NPU_TALLEST_TILE >> halvings;
}

// Shorter tiles need smaller buffers, so a domain with little room keeps to them from then on.
static bool shorten(const tile *t) {
    rig_npu *npu = t->product->npu;
    if (!npu->cache.is_out_of_room || t->m <= SHORTEST_TILE)
        return false;
    npu->cache.is_out_of_room = false;
    int *halvings = &npu->halvings[t->weight->memory->domain];
    while (rig_npu_bucket_for(RIG_NPU_TALLEST_TILE >> *halvings) >= t->m)
        ++*halvings;
    return true;
}

rig_status rig_npu_multiply(const rig_npu_product *product, int64_t matrix, int n_rows,
                            rig_why *why) {
    const rig_npu_split *split = &product->weights[0]->split;
    int parts = split->pipeline->parts;
    for (int done = 0; done < n_rows;) {
        tile t = {.product = product, .matrix = matrix, .rows = product->rows + done};
        t.m = rig_npu_next_bucket(
            product->npu, split,
            rig_min((int64_t)(n_rows - done) * parts, tallest_that_fits(product)));
        t.n_rows = (int)rig_min(t.m / parts, n_rows - done);
        rig_status status = RIG_OK;
        for (; t.member < product->n_members && status == RIG_OK; t.member++)
            status = run_member(&t, why);
        if (status == RIG_OK)
            done += t.n_rows;
        else if (!shorten(&t))
            return status;
    }
    return RIG_OK;
}
