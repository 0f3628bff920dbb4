#include "cpu/bands.h"
#include "drivers/rknpu/ops.h"
#include "drivers/rknpu/product.h"
#include "drivers/rknpu/timeline.h"

static bool overlap(const rig_tensor *a, const rig_tensor *b) {
    return a->host < b->host + rig_extent(b) && b->host < a->host + rig_extent(a);
}

static bool overwrites_input_of(const rig_node *writer, const rig_node *norm) {
    for (int i = 0; i < norm->n_args; i++)
        if (overlap(writer->dst, norm->arg[i]))
            return true;
    return overlap(writer->dst, norm->src[0]);
}

static bool can_follow(const rig_node *first, const rig_node *node) {
    const rig_npu_weight *a = first->packed, *b = node->packed;
    return node->joined && a && b && a->split.pipeline == b->split.pipeline &&
           node->src[0]->shape[2] == first->src[0]->shape[2] &&
           node->src[0]->shape[3] == first->src[0]->shape[3];
}

int rig_npu_group_size(rig_node *const *nodes, int n_nodes) {
    int first = nodes[0]->op == RIG_OP_NORM, end = first + 1;
    if (first && (n_nodes == 1 || !nodes[1]->packed))
        return 1;
    while (end < rig_min(n_nodes, first + RIG_NPU_MOST_MEMBERS) &&
           can_follow(nodes[first], nodes[end]))
        end++;
    // A group must not overwrite its input, or the CPU could not redo it after an NPU failure.
    for (int i = 0; first && i < end; i++)
        if (overwrites_input_of(nodes[i], nodes[0]))
            return 1;
    return end;
}

static void read_row(const rig_npu_product *product, rig_row row, bool is_first, float *out,
                     int thread) {
    const rig_tensor *x = product->nodes[0]->src[1];
    row = rig_repeated_row(x, row);
    if (product->norm && is_first)
        rig_norm_tile(product->job, product->norm, (rig_tile){row, 1, 0, x->shape[0]}, thread);
    rig_job_read(product->job, x, row, 0, x->shape[0], out);
}

static void finish(rig_job *job, const rig_npu_block *block, int thread) {
    rig_job_epilogue_rows(
        job, block->node, block->rows,
        (rig_tile){.n_rows = block->n_rows, .column = block->column, .width = block->width},
        block->values, thread);
}

static void finish_zeros(const rig_npu_product *p, int n_rows) {
    static const float zeros[RIG_REGISTER_LENGTH];
    int64_t width = p->nodes[0]->result->shape[0];
    for (int64_t column = 0; column < width; column += RIG_REGISTER_LENGTH) {
        rig_tile tile = {.n_rows = n_rows,
                         .column = column,
                         .width = rig_min(RIG_REGISTER_LENGTH, width - column)};
        rig_job_epilogue_rows(p->job, p->nodes[0], p->rows, tile, (rig_rows){zeros, 0}, 0);
    }
}

typedef struct matmuls {
    rig_npu_product product;
    rig_bands bands;
    rig_npu_weight loose; // one matrix of a weight that is not constant
    int64_t loose_matrix;
} matmuls;

static size_t carve(matmuls *all, char *base) {
    rig_carver carver = {.base = base};
    const rig_node *node = all->product.nodes[0];
    rig_npu_carve_product(&all->product, rig_row_count(node->result), &carver);
    all->bands = (rig_bands){.node = node, .height = all->product.height};
    rig_bands_carve(&all->bands, &carver);
    all->loose.scales = rig_carve(&carver, all->loose.split.padded_width * sizeof(float));
    return carver.used;
}

static rig_status pack_loose(matmuls *all, int64_t matrix, rig_why *why) {
    rig_npu *npu = all->product.npu;
    if (all->loose.memory && all->loose_matrix == matrix)
        return RIG_OK;
    RIG_TRY(rig_npu_flush(&all->product, why));
    if (!all->loose.memory)
        RIG_TRY(rig_npu_take_buffer(&npu->cache, npu->home_domain,
                                    rig_npu_matrix_size(&all->loose.split), &all->loose.memory,
                                    why));
    rig_npu_write_weight(&all->loose, all->product.job, all->product.nodes[0], matrix);
    rig_npu_note_rows(&npu->vendor.calls, all->loose.split.width, all->loose.split.length, 4);
    all->loose_matrix = matrix;
    return rig_npu_send(&npu->vendor, all->loose.memory, why);
}

static rig_status run_band(matmuls *all, const rig_band *band, rig_why *why) {
    rig_npu_product *p = &all->product;
    rig_band_rows(&all->bands, band, p->rows);
    if (band->matrix < 0) {
        finish_zeros(p, band->n_rows);
        return RIG_OK;
    }
    if (p->nodes[0]->packed)
        return rig_npu_multiply(p, band->matrix, band->n_rows, why);
    RIG_TRY(pack_loose(all, band->matrix, why));
    return rig_npu_multiply(p, 0, band->n_rows, why);
}

rig_status rig_npu_run_matmuls(rig_npu *npu, rig_job *job, rig_node *const *nodes, int n_nodes,
                               rig_why *why) {
    bool has_norm = nodes[0]->op == RIG_OP_NORM;
    matmuls all = {.product = {.npu = npu,
                               .job = job,
                               .n_members = n_nodes - has_norm,
                               .nodes = nodes + has_norm,
                               .read = read_row,
                               .finish = finish,
                               .norm = has_norm ? nodes[0] : NULL}};
    rig_npu_product *p = &all.product;
    for (int i = 0; i < p->n_members; i++)
        p->weights[i] = p->nodes[i]->packed ? p->nodes[i]->packed : &all.loose;
    if (!p->nodes[0]->packed)
        all.loose = (rig_npu_weight){
            .npu = npu,
            .split = rig_npu_split_of(npu, &rig_npu_pipelines[RIG_W16A16], p->nodes[0]),
            .n_matrices = 1};
    if (!rig_job_reserve(job, carve(&all, NULL), rig_npu_product_scratch(p)))
        return rig_npu_no_scratch(nodes[0], why);
    carve(&all, job->shared);

    rig_bands_find(&all.bands, job);
    for (int64_t i = 0; i < all.bands.count; i++)
        RIG_TRY(run_band(&all, &all.bands.items[i], why));
    return rig_npu_flush(p, why);
}
