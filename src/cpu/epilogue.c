// Readies the operands of a node's expression, and stores what it gives.
//
// The interpreter takes rows of whole chunks. Where the operands and dst are rows of floats, it
// runs on them where they lie. The rest of a tile goes through registers, a piece at a time, and
// narrow pieces are run as one row.
#include "cpu/job.h"

// False unless the argument's part of the tile is rows of floats.
static bool find_in_place(const rig_tensor *arg, rig_tile tile, rig_operand *out) {
    rig_row first = rig_repeated_row(arg, tile.row);
    int64_t column = rig_wrap(tile.column, arg->shape[0]);
    bool is_splat = arg->shape[0] == 1, is_one_row = arg->shape[1] == 1;
    if (!rig_has_float_rows(arg) || (!is_splat && column + tile.width > arg->shape[0]) ||
        (!is_one_row && first.i + tile.n_rows > arg->shape[1]))
        return false;
    *out = (rig_operand){(const float *)rig_row_start(arg, first) + column,
                         is_one_row ? 0 : arg->stride[1] / (int64_t)sizeof(float), is_splat};
    return true;
}

static bool find_leaf(const rig_node *node, const rig_term *term, rig_tile tile, rig_rows result,
                      rig_operand *out) {
    if (term->kind == RIG_TERM_ARG)
        return find_in_place(node->arg[term->a], tile, out);
    *out = term->kind == RIG_TERM_RESULT ? (rig_operand){result.first, result.pitch, false}
                                         : (rig_operand){&term->number, 0, true};
    return true;
}

// Reads one repeat of the argument along each axis, and copies that.
static void read_repeating(const rig_job *job, const rig_tensor *arg, rig_tile tile, float *out) {
    int64_t height = rig_min(tile.n_rows, arg->shape[1]),
            width = rig_min(tile.width, arg->shape[0]);
    rig_tile part = {rig_repeated_row(arg, tile.row), 0, 0, 0};
    for (int64_t r = 0; r < height; r += part.n_rows, part.row.i = 0) {
        part.n_rows = rig_min(height - r, arg->shape[1] - part.row.i);
        part.column = rig_wrap(tile.column, arg->shape[0]);
        for (int64_t c = 0; c < width; c += part.width, part.column = 0) {
            part.width = rig_min(width - c, arg->shape[0] - part.column);
            rig_job_read_tile(job, arg, part, out + r * tile.width + c, tile.width);
        }
    }
    int64_t row_size = tile.width * (int64_t)sizeof(float);
    for (; width < tile.width; width *= 2)
        rig_copy_strided((char *)(out + width), row_size, (const char *)out, row_size,
                         rig_min(width, tile.width - width) * (int64_t)sizeof(float), height);
    for (; height < tile.n_rows; height *= 2)
        memcpy(out + height * tile.width, out, rig_min(height, tile.n_rows - height) * row_size);
}

// Copies rows so that each follows the last.
static void join_rows(rig_operand from, rig_tile tile, float *out) {
    int64_t size = tile.width * (int64_t)sizeof(float);
    if (!from.is_splat || tile.width == 1) {
        rig_copy_strided((char *)out, size, (const char *)from.first,
                         from.pitch * (int64_t)sizeof(float), size, tile.n_rows);
        return;
    }
    for (int64_t r = 0; r < tile.n_rows; r++, out += tile.width) {
        float value = from.first[r * from.pitch];
        for (int64_t i = 0; i + 4 < tile.width; i += 4)
            *(rig_f32x4 *)(out + i) = (rig_f32x4){value, value, value, value};
        if (tile.width >= 4)
            *(rig_f32x4 *)(out + tile.width - 4) = (rig_f32x4){value, value, value, value};
        else
            out[0] = out[1] = out[tile.width - 1] = value;
    }
}

static void run_piece(rig_job *job, const rig_node *node, rig_tile tile, rig_rows result,
                      float *registers) {
    bool is_one_row = tile.width % RIG_CHUNK != 0;
    int64_t count = tile.n_rows * tile.width, padded = rig_divide_up(count, RIG_CHUNK) * RIG_CHUNK;
    rig_operand leaves[RIG_MAX_TERMS];
    for (int64_t i = 0; i < node->n_terms; i++) {
        const rig_term *term = &node->terms[i];
        rig_operand *leaf = &leaves[i];
        if (term->kind == RIG_TERM_CALL)
            continue;
        bool is_in_place = find_leaf(node, term, tile, result, leaf);
        if (is_in_place &&
            (!is_one_row || (leaf->is_splat ? leaf->pitch == 0 || tile.n_rows == 1
                                            : leaf->pitch == tile.width && count == padded)))
            continue;
        float *own = registers + i * RIG_REGISTER_LENGTH;
        if (count < padded)
            rig_fill(own + padded - RIG_CHUNK, 1, RIG_CHUNK);
        if (is_in_place)
            join_rows(*leaf, tile, own);
        else
            read_repeating(job, node->arg[term->a], tile, own);
        *leaf = (rig_operand){own, tile.width, false};
    }

    int64_t pitch;
    float *out = rig_floats_of_dst(node, tile, &pitch);
    bool is_stored = out && (!is_one_row || (pitch == tile.width && count == padded));
    if (!is_stored) {
        out = registers + (ptrdiff_t)(node->n_terms - 1) * RIG_REGISTER_LENGTH;
        pitch = tile.width;
    }
    job->isa->evaluate(node->terms, node->n_terms, leaves, out, pitch, is_one_row ? 1 : tile.n_rows,
                       is_one_row ? padded : tile.width);
    if (!is_stored)
        rig_job_store(job, node, tile, (rig_rows){out, pitch});
}

static bool run_in_place(rig_job *job, const rig_node *node, rig_tile tile, rig_rows result) {
    rig_operand leaves[RIG_MAX_TERMS];
    int64_t pitch;
    float *out = tile.width % RIG_CHUNK == 0 ? rig_floats_of_dst(node, tile, &pitch) : NULL;
    for (int i = 0; i < node->n_terms && out; i++)
        if (node->terms[i].kind != RIG_TERM_CALL &&
            !find_leaf(node, &node->terms[i], tile, result, &leaves[i]))
            return false;
    if (out)
        job->isa->evaluate(node->terms, node->n_terms, leaves, out, pitch, tile.n_rows, tile.width);
    return out != NULL;
}

static void run_columns(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values,
                        int thread) {
    if (run_in_place(job, node, tile, values))
        return;
    int64_t height = RIG_REGISTER_LENGTH / rig_min(tile.width, RIG_REGISTER_LENGTH);
    for (int64_t r = 0; r < tile.n_rows; r += height) {
        for (int64_t c = 0; c < tile.width; c += RIG_REGISTER_LENGTH) {
            rig_tile piece = {{tile.row.i + r, tile.row.j, tile.row.k},
                              rig_min(height, tile.n_rows - r),
                              tile.column + c,
                              rig_min(RIG_REGISTER_LENGTH, tile.width - c)};
            rig_rows result = {values.first ? values.first + r * values.pitch + c : NULL,
                               values.pitch};
            run_piece(job, node, piece, result, rig_job_registers(job, thread));
        }
    }
}

void rig_job_epilogue(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values,
                      int thread) {
    if (node->n_terms == 0) {
        rig_job_store(job, node, tile, values);
        return;
    }
    int64_t left_over = tile.width % RIG_CHUNK, whole = tile.width - left_over;
    if (whole > 0)
        run_columns(job, node, (rig_tile){tile.row, tile.n_rows, tile.column, whole}, values,
                    thread);
    if (left_over > 0)
        run_columns(job, node, (rig_tile){tile.row, tile.n_rows, tile.column + whole, left_over},
                    (rig_rows){values.first ? values.first + whole : NULL, values.pitch}, thread);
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
