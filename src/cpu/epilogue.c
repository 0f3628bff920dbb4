// Interprets a node's expression a term at a time over pieces small enough to stay in cache.
#include "cpu/job.h"

static void read_repeating(const rig_job *job, const rig_tensor *arg, rig_row row, int64_t column,
                           int64_t width, float *out) {
    if (arg->shape[0] == 1) {
        rig_job_read(job, arg, row, 0, 1, out);
        rig_fill(out, out[0], width);
        return;
    }
    column = rig_wrap(column, arg->shape[0]);
    for (int64_t done = 0, count; done < width; done += count, column = 0) {
        count = rig_min(width - done, arg->shape[0] - column);
        rig_job_read(job, arg, row, column, count, out + done);
    }
}

static rig_rows read_arg(const rig_job *job, const rig_tensor *arg, rig_tile tile, float *spare) {
    rig_row first = rig_repeated_row(arg, tile.row);
    bool is_one_row = arg->shape[1] == 1;
    if (rig_has_float_rows(arg) && tile.column + tile.width <= arg->shape[0] &&
        (is_one_row || first.i + tile.n_rows <= arg->shape[1]))
        return (rig_rows){(const float *)rig_row_start(arg, first) + tile.column,
                          is_one_row ? 0 : arg->stride[1] / (int64_t)sizeof(float)};

    for (int64_t r = 0; r < (is_one_row ? 1 : tile.n_rows); r++) {
        rig_row row = {rig_wrap(first.i + r, arg->shape[1]), first.j, first.k};
        read_repeating(job, arg, row, tile.column, tile.width, spare + r * tile.width);
    }
    return (rig_rows){spare, is_one_row ? 0 : tile.width};
}

static void run_epilogue(rig_job *job, const rig_node *node, rig_tile tile, rig_rows result,
                         float *registers) {
    const rig_tensor *dst = node->dst;
    bool stores_directly =
        !node->rows && rig_has_float_rows(dst) && rig_same_shape(dst, node->result);
    rig_rows terms[RIG_MAX_TERMS], latest = result;
    for (int64_t i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        float *out = registers + i * RIG_REGISTER_LENGTH;
        if (term.kind == RIG_TERM_RESULT) {
            latest = result;
        } else if (term.kind == RIG_TERM_ARG) {
            latest = read_arg(job, node->arg[term.a], tile, out);
        } else if (term.kind == RIG_TERM_NUMBER) {
            rig_fill(out, term.number, tile.width);
            latest = (rig_rows){out, 0};
        } else if (i == node->n_terms - 1 && stores_directly) {
            job->isa->apply(term.fn, terms[term.a], terms[term.b],
                            (float *)rig_row_start(dst, tile.row) + tile.column,
                            dst->stride[1] / (int64_t)sizeof(float), tile.n_rows, tile.width);
            return;
        } else {
            job->isa->apply(term.fn, terms[term.a], terms[term.b], out, tile.width, tile.n_rows,
                            tile.width);
            latest = (rig_rows){out, tile.width};
        }
        terms[i] = latest;
    }
    rig_job_store(job, node, tile, latest);
}

void rig_job_epilogue(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values,
                      int thread) {
    if (node->n_terms == 0) {
        rig_job_store(job, node, tile, values);
        return;
    }
    int64_t height = RIG_REGISTER_LENGTH / rig_min(tile.width, RIG_REGISTER_LENGTH);
    for (int64_t r = 0; r < tile.n_rows; r += height) {
        for (int64_t c = 0; c < tile.width; c += RIG_REGISTER_LENGTH) {
            rig_tile piece = {{tile.row.i + r, tile.row.j, tile.row.k},
                              rig_min(height, tile.n_rows - r),
                              tile.column + c,
                              rig_min(RIG_REGISTER_LENGTH, tile.width - c)};
            rig_rows result = {values.first ? values.first + r * values.pitch + c : NULL,
                               values.pitch};
            run_epilogue(job, node, piece, result, rig_job_registers(job, thread));
        }
    }
}

void rig_job_epilogue_rows(rig_job *job, const rig_node *node, const rig_row *rows, rig_tile tile,
                           rig_rows values, int thread) {
    for (int64_t first = 0, end; first < tile.n_rows; first = end) {
        rig_row row = rows[first];
        for (end = first + 1; end < tile.n_rows; end++)
            if (rows[end].i != row.i + end - first || rows[end].j != row.j || rows[end].k != row.k)
                break;
        rig_job_epilogue(job, node, (rig_tile){row, end - first, tile.column, tile.width},
                         (rig_rows){values.first + first * values.pitch, values.pitch}, thread);
    }
}
