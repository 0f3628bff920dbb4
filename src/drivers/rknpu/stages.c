#include "drivers/rknpu/stages.h"

#include "drivers/rknpu/bindings.h"
#include "drivers/rknpu/layouts.h"
#include "drivers/rknpu/timeline.h"

// The number of places is a multiple of any number of lanes.
enum { TASK_ELEMENTS = 8192, N_PLACES = 24 };

typedef struct rounding {
    const rig_npu_product *product;
    const rig_npu_tile *tile;
    bool is_first;
    int rows_per_task;
    rig_npu_operand a;
} rounding;

static void read_row(const void *source, int64_t row, float *out, int thread) {
    const rounding *r = source;
    r->product->read(r->product, r->tile->rows[row], r->is_first, out, thread);
}

static void round_some_rows(void *data, int64_t task, int thread) {
    const rounding *r = data;
    int64_t first = task * r->rows_per_task;
    rig_npu_write_rows(r->product->npu, r->product->job, &r->a, first,
                       rig_min(first + r->rows_per_task, r->tile->n_rows), thread);
}

rig_status rig_npu_round_tile(const rig_npu_product *product, int member, rig_npu_tile *tile,
                              rig_why *why) {
    rig_npu *npu = product->npu;
    const rig_npu_weight *weight = product->weights[member];
    const rig_npu_split *split = &weight->split;
    rounding r = {product,
                  tile,
                  member == 0,
                  RIG_NPU_ROW_STEP *
                      (int)rig_divide_up(TASK_ELEMENTS / RIG_NPU_ROW_STEP, split->length),
                  {.split = split,
                   .channels = rig_npu_channels_of(weight, tile->matrix),
                   .outliers = tile->outliers,
                   .rotation = weight->rotation,
                   .m = tile->m,
                   .scales = tile->scales,
                   .n_rows = tile->n_rows,
                   .read = read_row,
                   .source = &r}};
    tile->n_holders = 1;
    memset(tile->buffers, 0, sizeof tile->buffers);
    for (int s = 0; s < split->n_segments; s++) {
        int64_t count = (int64_t)tile->m * rig_npu_segment_length(split, s);
        RIG_TRY(rig_npu_take_buffer(&npu->cache, weight->memory->domain,
                                    rig_npu_size_in_a(split->pipeline->type, count),
                                    &tile->buffers[s], why));
        r.a.segments[s] = tile->buffers[s]->bytes;
    }
    rig_context *context = product->job->context;
    context->parallel(context, rig_divide_up(tile->n_rows, r.rows_per_task), round_some_rows, &r);
    rig_npu_note_rows(&npu->vendor.calls, tile->n_rows, split->length,
                      sizeof(float) + (double)rig_npu_size_in_a(split->pipeline->type, 2) / 2);
    for (int s = 0; s < split->n_segments; s++)
        RIG_TRY(rig_npu_send(&npu->vendor, tile->buffers[s], why));
    return RIG_OK;
}

void rig_npu_release_tile(rig_npu_tile *tile) {
    if (--tile->n_holders == 0)
        for (int s = 0; s < RIG_NPU_MOST_SEGMENTS; s++)
            rig_npu_return_buffer(tile->buffers[s]);
}

static const rig_npu_weight *weight_of(const rig_npu_stage *stage) {
    return stage->product->weights[stage->member];
}

static rig_status ready_run(rig_npu_stage *stage, int slice, int segment, int place, rig_why *why) {
    const rig_npu_weight *weight = weight_of(stage);
    const rig_npu_split *split = &weight->split;
    const rig_npu_tile *tile = stage->tile;
    rig_npu_shape shape = {split->pipeline->type, tile->m, rig_npu_segment_length(split, segment),
                           rig_npu_slice_width(split, slice), weight->memory->domain};
    rig_npu_memory *spare = &stage->spare_views[stage->n_runs];
    rig_npu_run *run = &stage->runs[stage->n_runs++];
    *spare = (rig_npu_memory){0};
    *run = (rig_npu_run){
        .shape = shape,
        .place = weight->n_matrices > 1 ? rig_npu_lane_at(weight->npu, place) : place,
        .operands[RKNN_A] = tile->buffers[segment],
        .n_rows = tile->n_rows * split->pipeline->parts,
        .n_columns = (int)rig_min(shape.n, split->width - slice * split->slice_width)};
    RIG_TRY(
        rig_npu_piece(weight, tile->matrix, segment, slice, spare, &run->operands[RKNN_B], why));
    run->context = rig_npu_own_context(weight, slice * split->n_segments + segment, run);
    return rig_npu_take_buffer(&weight->npu->cache, shape.domain,
                               rig_npu_size_in_c(shape.type, (int64_t)shape.m * shape.n),
                               &run->operands[RKNN_C], why);
}

rig_status rig_npu_start_stage(rig_npu_product *product, rig_npu_tile *tile, int member,
                               int first_slice, rig_npu_stage *out_stage, rig_why *why) {
    const rig_npu_split *split = &product->weights[member]->split;
    out_stage->product = product;
    out_stage->tile = tile;
    out_stage->member = member;
    out_stage->first_slice = first_slice;
    out_stage->n_slices =
        (int)rig_min(rig_npu_slices_per_stage(product->npu, split), split->n_slices - first_slice);
    out_stage->n_runs = 0;
    tile->n_holders++;
    for (int i = 0; i < out_stage->n_slices * split->n_segments; i++) {
        RIG_TRY(ready_run(out_stage, first_slice + i / split->n_segments, i % split->n_segments,
                          product->place, why));
        product->place = (product->place + 1) % N_PLACES;
    }
    for (int i = 0; i < out_stage->n_runs; i++)
        RIG_TRY(rig_npu_submit(product->npu, &out_stage->runs[i], why));
    return RIG_OK;
}

static void collect_block(const rig_npu_stage *stage, int slice, int first_row, int column,
                          int thread) {
    const rig_npu_product *p = stage->product;
    const rig_npu_tile *tile = stage->tile;
    const rig_npu_weight *weight = weight_of(stage);
    const rig_npu_split *split = &weight->split;
    const rig_npu_run *runs = stage->runs + (int64_t)slice * split->n_segments;
    if (column >= runs->n_columns)
        return;
    float *values = rig_job_scratch(p->job, thread);
    rig_npu_sums sums = {.shape = runs->shape,
                         .tile = p->npu->vendor.tiles[runs->shape.type].c,
                         .parts = split->pipeline->parts,
                         .first_row = first_row,
                         .n_rows = (int)rig_min(RIG_NPU_BLOCK_HEIGHT, tile->n_rows - first_row),
                         .first_column = column,
                         .width = (int)rig_min(RIG_NPU_BLOCK_WIDTH, runs->shape.n - column)};
    for (int s = 0; s < split->n_segments; s++) {
        sums.bytes = runs[s].operands[RKNN_C]->bytes;
        rig_npu_collect(&sums, s > 0, values, RIG_NPU_BLOCK_WIDTH);
    }

    rig_npu_block block = {.node = p->nodes[stage->member],
                           .rows = tile->rows + first_row,
                           .n_rows = sums.n_rows,
                           .column = (stage->first_slice + slice) * split->slice_width + column,
                           .width = (int)rig_min(sums.width, runs->n_columns - column),
                           .values = {values, RIG_NPU_BLOCK_WIDTH}};
    const float *scales = weight->scales + tile->matrix * split->padded_width + block.column;
    for (int64_t r = 0; r < block.n_rows; r++)
        rig_npu_rescale(values + r * RIG_NPU_BLOCK_WIDTH, tile->scales[first_row + r], scales,
                        block.width);
    if (weight->channels)
        rig_npu_add_outliers(
            p->job->isa, rig_npu_channels_of(weight, tile->matrix), split,
            tile->outliers + first_row,
            (rig_tile){.n_rows = block.n_rows, .column = block.column, .width = block.width},
            values, RIG_NPU_BLOCK_WIDTH);
    p->finish(p->job, &block, thread);
}

// Blocks are numbered down the rows first, which is how C lies in memory.
static void collect_numbered_block(void *data, int64_t number, int thread) {
    const rig_npu_stage *stage = data;
    int64_t n_down = rig_divide_up(stage->tile->n_rows, RIG_NPU_BLOCK_HEIGHT);
    int64_t n_across = rig_divide_up(stage->runs->n_columns, RIG_NPU_BLOCK_WIDTH);
    collect_block(stage, (int)(number / n_down / n_across),
                  (int)(number % n_down) * RIG_NPU_BLOCK_HEIGHT,
                  (int)(number / n_down % n_across) * RIG_NPU_BLOCK_WIDTH, thread);
}

rig_status rig_npu_collect_stage(rig_npu_stage *stage, rig_why *why) {
    rig_npu *npu = stage->product->npu;
    RIG_TRY(rig_npu_await(npu, stage->runs, stage->n_runs, why));
    int n_rows = stage->tile->n_rows;
    int64_t n_blocks = stage->n_slices * rig_divide_up(n_rows, RIG_NPU_BLOCK_HEIGHT) *
                       rig_divide_up(stage->runs->n_columns, RIG_NPU_BLOCK_WIDTH);
    rig_context *context = stage->product->job->context;
    // A single row is not worth waking a thread for.
    for (int64_t i = 0; n_rows == 1 && i < n_blocks; i++)
        collect_numbered_block(stage, i, 0);
    if (n_rows > 1)
        context->parallel(context, n_blocks, collect_numbered_block, stage);
    // Each sum is read from C. For each result, an argument is read and a float written.
    double bytes_each = (double)rig_npu_size_in_c(stage->runs->shape.type, 1) +
                        2.0 * sizeof(float) * stage->n_slices / stage->n_runs;
    for (int i = 0; i < stage->n_runs; i++)
        rig_npu_note_rows(&npu->vendor.calls, n_rows, stage->runs[i].n_columns, bytes_each);
    return RIG_OK;
}

void rig_npu_release_stage(rig_npu_stage *stage) {
    for (int i = 0; i < stage->n_runs; i++) {
        rig_npu_return_buffer(stage->runs[i].operands[RKNN_C]);
        rig_npu_free(&stage->product->npu->vendor, &stage->spare_views[i]);
    }
    rig_npu_release_tile(stage->tile);
}
