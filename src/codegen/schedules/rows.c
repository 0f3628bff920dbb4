// Norms, softmaxes and reductions. A group shares a long row; rows that are short, or that lie
// side by side in memory, get a thread each.
#include "base/shapes.h"
#include "codegen/schedules/collective.h"
#include "codegen/schedules/finish.h"
#include "codegen/schedules/schedules.h"
#include "codegen/schedules/scores.h"

enum { X = RIG_SRC, MASK, SINKS };
enum { EPSILON = RIG_OWN_NUMBERS };

typedef struct row {
    rig_point point;
    val address, length;
    val first, step; // of this thread's columns
    uint32_t partials;
    rig_mask_row mask;
    val centre; // is taken from each element; may be no value
} row;

typedef val term_fn(rig_kernel *k, const row *r, val column);

static val element(rig_kernel *k, const row *r, val column) {
    val x = rig_read(k, X, r->address, column);
    if (k->recipe->op == RIG_OP_SOFTMAX)
        x = rig_score_of(k, mul(k, x, float_number(k, RIG_SCORE_SCALE)),
                         rig_bias_of(k, &r->mask, column));
    return r->centre ? sub(k, x, r->centre) : x;
}

static val square(rig_kernel *k, const row *r, val column) {
    val x = element(k, r, column);
    return mul(k, x, x);
}

static val weight(rig_kernel *k, const row *r, val column) {
    return exponential(k, element(k, r, column));
}

static val over_row(rig_kernel *k, const row *r, rig_combining how, term_fn *term) {
    val total = variable(k, real(k, how == RIG_SUMS ? 0 : -INFINITY));
    FOR(k, column, r->first, r->length, r->step) {
        set(k, total, combine(k, how, get(k, total), term(k, r, column)));
    }
    total = get(k, total);
    if (k->recipe->is_cooperative)
        rig_combine_across(k, r->partials, how, &total, 1);
    return total;
}

static val mean_of(rig_kernel *k, const row *r, term_fn *term) {
    return divide(k, over_row(k, r, RIG_SUMS, term), to_float(k, r->length));
}

static void finish_row(rig_kernel *k, const row *r, term_fn *term, val factor) {
    FOR(k, column, r->first, r->length, r->step) {
        rig_point point = r->point;
        point.at[0] = column;
        rig_finish(k, point, mul(k, term(k, r, column), factor));
    }
}

static void normalise(rig_kernel *k, row *r) {
    val epsilon = float_number(k, EPSILON);
    if (k->recipe->kind == RIG_NORM_LAYER)
        r->centre = mean_of(k, r, element);
    val size = k->recipe->kind == RIG_NORM_L2
                   ? most(k, root(k, over_row(k, r, RIG_SUMS, square)), epsilon)
                   : root(k, add(k, mean_of(k, r, square), epsilon));
    finish_row(k, r, element, reciprocal(k, size));
}

static void softmax(rig_kernel *k, row *r) {
    r->mask = rig_mask_row_of(k, MASK, r->point);
    r->centre = most_n(k, over_row(k, r, RIG_MAXIMA, element), RIG_LOWEST_SCORE);
    val sum = over_row(k, r, RIG_SUMS, weight);
    finish_row(k, r, weight, rig_normaliser(k, SINKS, r->point.at[2], r->centre, sum));
}

static void reduce(rig_kernel *k, const row *r) {
    rig_reduce_kind kind = k->recipe->kind;
    val total = kind == RIG_REDUCE_MEAN
                    ? mean_of(k, r, element)
                    : over_row(k, r, kind == RIG_REDUCE_MAX ? RIG_MAXIMA : RIG_SUMS, element);
    IF(k, equal_n(k, r->first, 0)) {
        rig_finish(k, r->point, total);
    }
}

static void write_row(rig_kernel *k, row *r) {
    r->address = rig_row_at(k, X, r->point);
    r->length = length_of(k, X, 0);
    if (k->recipe->op == RIG_OP_NORM)
        normalise(k, r);
    else if (k->recipe->op == RIG_OP_SOFTMAX)
        softmax(k, r);
    else
        reduce(k, r);
}

static void write_shared_rows(rig_kernel *k) {
    write_row(k, &(row){.point = rig_group_point(k),
                        .first = leaf(k, RIG_K_THREAD),
                        .step = word(k, k->n_threads),
                        .partials = rig_share_for_combining(k, 1)});
}

static void write_own_rows(rig_kernel *k) {
    row r = {.first = word(k, 0), .step = word(k, 1)};
    IF(k, rig_thread_point(k, &r.point)) {
        write_row(k, &r);
    }
}

static const rig_schedule shared_rows = {"row reduction", write_shared_rows};
static const rig_schedule own_rows = {"general reduction", write_own_rows};

rig_status rig_lower_rows(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const rig_tensor *x = node->src[0];
    const rig_gpu_tuning *tuning = rig_tuning_of(lowering->limits);
    bool is_shared = x->shape[0] > 16 && (rig_has_packed_rows(x) || x->shape[1] < 64);
    uint32_t n_threads = !is_shared                                       ? tuning->group_threads
                         : x->shape[0] <= 128 && tuning->row_threads > 32 ? 32
                                                                          : tuning->row_threads;
    rig_draft draft;
    rig_draft_node(lowering, &draft, is_shared ? &shared_rows : &own_rows, n_threads);
    draft.recipe.op = node->op;
    draft.recipe.is_cooperative = is_shared;
    draft.bytes += 8 * (double)rig_elements(x);
    if (node->op == RIG_OP_SOFTMAX) {
        rig_draft_scores(&draft, &node->params.score, x->shape[2]);
    } else if (node->op == RIG_OP_NORM) {
        draft.recipe.kind = node->params.norm.kind;
        draft.numbers[EPSILON] = rig_float_bits(node->params.norm.eps);
    } else {
        draft.recipe.kind = node->params.reduce.kind;
    }
    int64_t grid[RIG_RANK] = {1, x->shape[1], x->shape[2], x->shape[3]};
    return (is_shared ? rig_launch_groups : rig_launch_threads)(lowering, &draft, grid);
}
