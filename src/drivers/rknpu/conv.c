// A convolution is a matmul whose rows are windows, named here by their place: x, y and image.
#include "drivers/rknpu/ops.h"
#include "drivers/rknpu/product.h"

static void read_taps(const rig_job *job, const rig_tensor *image, rig_row line, int64_t first,
                      int64_t step, int64_t count, float *out) {
    bool is_line_inside = line.i >= 0 && line.i < image->shape[1];
    if (is_line_inside && step == 1 && first >= 0 && first + count <= image->shape[0]) {
        rig_job_read(job, image, line, first, count, out);
        return;
    }
    for (int64_t i = 0, x = first; i < count; i++, x += step) {
        out[i] = 0;
        if (is_line_inside && x >= 0 && x < image->shape[0])
            rig_job_read(job, image, line, x, 1, &out[i]);
    }
}

static void read_window(const rig_npu_product *product, rig_row place, bool is_first, float *out,
                        int thread) {
    (void)is_first, (void)thread;
    const rig_node *node = product->nodes[0];
    const rig_window *w = &node->params.window;
    const int64_t *size = node->src[0]->shape;
    for (int64_t channel = 0; channel < size[2]; channel++) {
        for (int64_t y = 0; y < size[1]; y++, out += size[0]) {
            rig_row line = {place.j * w->stride[1] - w->pad[1] + y * w->dilation[1], channel,
                            place.k};
            read_taps(product->job, node->src[1], line, place.i * w->stride[0] - w->pad[0],
                      w->dilation[0], size[0], out);
        }
    }
}

// The result has a plane for each column of the block.
static void finish(rig_job *job, const rig_npu_block *block, int thread) {
    int64_t line_length = block->node->result->shape[0];
    for (int64_t first = 0, count; first < block->n_rows; first += count) {
        rig_row place = block->rows[first];
        count = rig_min(block->n_rows - first, line_length - place.i);
        for (int64_t c = 0; c < block->width; c++) {
            float line[RIG_NPU_BLOCK_HEIGHT];
            job->isa->take_every(block->values.first + first * block->values.pitch + c,
                                 block->values.pitch, line, count);
            rig_tile tile = {{place.j, block->column + c, place.k}, 1, place.i, count};
            rig_job_epilogue(job, block->node, tile, (rig_rows){line, 0}, thread);
        }
    }
}

rig_status rig_npu_run_conv(rig_npu *npu, rig_job *job, rig_node *const *node, rig_why *why) {
    const int64_t *shape = (*node)->result->shape;
    int64_t per_image = shape[0] * shape[1], n_places = per_image * shape[3];
    rig_npu_product p = {.npu = npu,
                         .job = job,
                         .n_members = 1,
                         .nodes = node,
                         .weights = {(*node)->packed},
                         .read = read_window,
                         .finish = finish};
    rig_carver measure = {0};
    rig_npu_carve_product(&p, n_places, &measure);
    if (!rig_job_reserve(job, measure.used, rig_npu_product_scratch(&p)))
        return rig_npu_no_scratch(*node, why);
    rig_npu_carve_product(&p, n_places, &(rig_carver){.base = job->shared});

    for (int64_t first = 0; first < n_places; first += p.height) {
        int count = (int)rig_min(p.height, n_places - first);
        for (int64_t i = first; i < first + count; i++)
            p.rows[i - first] = (rig_row){i % shape[0], i % per_image / shape[0], i / per_image};
        RIG_TRY(rig_npu_multiply(&p, 0, count, why));
    }
    return rig_npu_flush(&p, why);
}
