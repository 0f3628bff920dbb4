// Reads elements, and takes a node through its three steps a row at a time.
#include "ir/reference.h"

#include "ir/ops.h"
#include "util/util.h"

#include <stdatomic.h>
#include <string.h>

static char *row_start(const rig_tensor *tensor, rig_row row) {
    return tensor->host + rig_row_offset(tensor, row.i, row.j, row.k);
}

double rig_ref_element(const rig_tensor *tensor, int64_t column, rig_row row) {
    float block[RIG_MAX_BLOCK_LENGTH];
    int length = rig_formats[tensor->type]->block_length;
    rig_dequantize(tensor->type, row_start(tensor, row) + column / length * tensor->stride[0],
                   block, length);
    return block[column % length];
}

int64_t rig_ref_index(const rig_tensor *tensor, int64_t column, rig_row row) {
    return rig_index_at(tensor->type, row_start(tensor, row) + column * tensor->stride[0]);
}

void rig_ref_read_row(const rig_tensor *tensor, rig_row row, double *out) {
    float chunk[RIG_MAX_BLOCK_LENGTH];
    int64_t step = rig_has_packed_rows(tensor) ? RIG_MAX_BLOCK_LENGTH
                                               : rig_formats[tensor->type]->block_length;
    for (int64_t column = 0; column < tensor->shape[0]; column += step) {
        int64_t count = rig_min(step, tensor->shape[0] - column);
        const char *first =
            row_start(tensor, row) + rig_blocks(tensor->type, column) * tensor->stride[0];
        rig_dequantize(tensor->type, first, chunk, count);
        for (int64_t i = 0; i < count; i++)
            out[column + i] = chunk[i];
    }
}

rig_row rig_ref_repeated(const rig_tensor *tensor, rig_row row) {
    return (rig_row){row.i % tensor->shape[1], row.j % tensor->shape[2], row.k % tensor->shape[3]};
}

// Where the block that starts with element number `flat` of the result goes. NULL if a row index
// is out of range.
static char *destination(const rig_node *node, int64_t flat) {
    const rig_tensor *dst = node->dst;
    rig_tensor stored = *dst;
    if (node->rows)
        stored.shape[1] = node->rows->shape[0];
    rig_row row = rig_row_numbered(&stored, flat / dst->shape[0]);
    if (node->rows) {
        row.i = rig_ref_index(node->rows, row.i,
                              rig_ref_repeated(node->rows, (rig_row){row.j, row.k, 0}));
        if (row.i < 0 || row.i >= dst->shape[1])
            return NULL;
    }
    return row_start(dst, row) + rig_blocks(dst->type, flat % dst->shape[0]) * dst->stride[0];
}

static bool store_row(const rig_node *node, int64_t number, const double *values) {
    rig_type type = node->dst->type;
    int64_t width = node->result->shape[0];
    int length = rig_formats[type]->block_length;
    for (int64_t column = 0; column < width; column += length) {
        char *to = destination(node, number * width + column);
        if (!to)
            return false;
        float block[RIG_MAX_BLOCK_LENGTH];
        for (int i = 0; i < length; i++)
            block[i] = (float)values[column + i];
        if (rig_ops[node->op]->gives_indices) // too many bits for a float
            *(int32_t *)to = (int32_t)values[column];
        else
            rig_quantize(type, block, to, length);
    }
    return true;
}

static bool move_row(const rig_node *node, int64_t number) {
    const rig_tensor *source = node->src[0];
    rig_row row = rig_row_numbered(node->result, number);
    if (node->op == RIG_OP_GATHER)
        row.i = rig_ref_index(node->src[1], row.i, (rig_row){row.j, row.k, 0});
    if (row.i < -1 || row.i >= source->shape[1])
        return false;
    const rig_format *type = rig_formats[source->type];
    for (int64_t block = 0; block < source->shape[0] / type->block_length; block++) {
        char *to = destination(node, number * source->shape[0] + block * type->block_length);
        if (!to)
            return false;
        if (row.i == -1)
            memset(to, 0, type->block_size);
        else
            memmove(to, row_start(source, row) + block * source->stride[0], type->block_size);
    }
    return true;
}

typedef struct job {
    const rig_node *node;
    int64_t rows_per_task;
    double *memory;
    int64_t doubles_per_thread;
    double *results[1 + RIG_MAX_EXTRA_DSTS]; // for an op with a reference_whole
    atomic_bool has_bad_index;
} job;

static bool run_row(const job *work, int64_t number, double *values) {
    const rig_node *node = work->node;
    if ((node->op == RIG_OP_COPY || node->op == RIG_OP_GATHER) && node->n_terms == 0 &&
        node->src[0]->type == node->dst->type)
        return move_row(node, number);
    rig_row row = rig_row_numbered(node->result, number);
    const rig_op_info *op = rig_ops[node->op];
    int64_t width = node->result->shape[0];
    if (op->reference_whole)
        values = work->results[0] + number * width;
    else if (op->reference_row && !op->reference_row(node, row, values, values + width))
        return false;
    for (int64_t column = 0; op->reference_element && column < width; column++)
        values[column] = op->reference_element(node, column, row);
    rig_ref_apply_expression(node, row, values);
    return store_row(node, number, values);
}

static void run_rows(void *data, int64_t task, int thread) {
    job *work = data;
    int64_t end = rig_min((task + 1) * work->rows_per_task, rig_row_count(work->node->result));
    for (int64_t number = task * work->rows_per_task; number < end; number++)
        if (!run_row(work, number, work->memory + thread * work->doubles_per_thread))
            work->has_bad_index = true;
}

static int64_t work_size(const rig_node *node) {
    if (rig_ops[node->op]->work_size)
        return rig_ops[node->op]->work_size(node);
    return node->src[0] ? 2 * node->src[0]->shape[0] : 0;
}

static void store_extra(const rig_tensor *dst, const double *values) {
    for (int64_t i = 0; i < rig_elements(dst); i++) {
        char *row = row_start(dst, rig_row_numbered(dst, i / dst->shape[0]));
        *(float *)(row + i % dst->shape[0] * dst->stride[0]) = (float)values[i];
    }
}

// Nothing is stored until all is computed, so a reference need not mind a state that is in place.
static bool compute_whole(job *work, double *space) {
    const rig_node *node = work->node;
    for (int n = 0; rig_nth_dst(node, n); n++) {
        work->results[n] = space;
        space += rig_elements(n ? rig_nth_dst(node, n) : node->result);
    }
    if (!rig_ops[node->op]->reference_whole(node, work->results, work->memory))
        return false;
    for (int n = 1; rig_nth_dst(node, n); n++)
        store_extra(rig_nth_dst(node, n), work->results[n]);
    return true;
}

rig_status rig_ref_run_node(const rig_node *node, rig_context *context, rig_why *why) {
    int64_t n_rows = rig_row_count(node->result);
    job work = {.node = node,
                .rows_per_task = rig_divide_up(n_rows, 1024),
                .doubles_per_thread = node->result->shape[0] + work_size(node)};
    bool is_whole = rig_ops[node->op]->reference_whole != NULL;
    int64_t for_threads = context->n_threads * work.doubles_per_thread, for_results = 0;
    for (int n = 0; is_whole && rig_nth_dst(node, n); n++)
        for_results += rig_elements(n ? rig_nth_dst(node, n) : node->result);
    work.memory = context->workspace(context, (for_threads + for_results) * sizeof(double));
    if (!work.memory)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to compute %s", node->name);
    work.has_bad_index = is_whole && !compute_whole(&work, work.memory + for_threads);
    if (!work.has_bad_index)
        context->parallel(context, rig_divide_up(n_rows, work.rows_per_task), run_rows, &work);
    if (work.has_bad_index)
        return rig_fail(why, RIG_INVALID, "%s was given an index that is out of range", node->name);
    return RIG_OK;
}
