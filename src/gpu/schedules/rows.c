// Norms, softmaxes and reductions. A group shares a long row; rows that are short, or that lie
// side by side in memory, get a thread each.
#include "gpu/schedules/collective.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "gpu/schedules/scores.h"
#include "ir/shapes.h"
#include "util/util.h"

enum { X = RIG_SRC, MASK, SINKS };
enum { EPSILON = RIG_OWN_NUMBERS };

typedef struct row {
    rig_point point;
    val address, length;
    val first, step; // of this thread's columns
    uint32_t width;  // how many it takes at a time: 1, or an aligned 4
    uint32_t partials;
    rig_mask_row mask;
    val gain, centre; // each element is multiplied by one and less the other; may be no values
} row;

typedef val term_fn(rig_kernel *k, val element);

static val itself(rig_kernel *k, val a) {
    (void)k;
    return a;
}

static val square(rig_kernel *k, val a) {
    return mul(k, a, a);
}

static val adjusted(rig_kernel *k, const row *r, val x, val column) {
    // If this were fused with the subtraction, the largest score less itself would not be zero.
    if (k->recipe->op == RIG_OP_SOFTMAX)
        x = rig_score_of(k, rounded_mul(k, x, float_number(k, RIG_SCORE_SCALE)),
                         rig_bias_of(k, &r->mask, column));
    x = r->gain ? mul(k, x, r->gain) : x;
    return r->centre ? sub(k, x, r->centre) : x;
}

static val element(rig_kernel *k, const row *r, val column) {
    return adjusted(k, r, rig_read(k, X, r->address, column), column);
}

static void read_elements(rig_kernel *k, const row *r, val column, val out[4]) {
    if (r->width == 1) {
        *out = element(k, r, column);
        return;
    }
    rig_read_many(k, X, r->address, column, 4, false, out);
    for (int i = 0; i < 4; i++)
        out[i] = adjusted(k, r, out[i], add_n(k, column, i));
}

static void combine(rig_kernel *k, const row *r, rig_combining how, val *values, uint32_t count) {
    if (k->recipe->is_cooperative)
        rig_combine_across(k, r->partials, how, values, count);
}

static val largest_of(rig_kernel *k, const row *r) {
    val largest = variable(k, real(k, -INFINITY));
    FOR(k, column, r->first, r->length, r->step) {
        set(k, largest, most(k, get(k, largest), element(k, r, column)));
    }
    largest = get(k, largest);
    combine(k, r, RIG_MAXIMA, &largest, 1);
    return largest;
}

// Sums one or two terms in a single pass over the row.
static void sum_terms(rig_kernel *k, const row *r, term_fn *const *terms, uint32_t count,
                      val *out) {
    val sums[2][2] = {{0}};
    for (uint32_t i = 0; i < count; i++)
        for (int half = 0; half <= k->recipe->is_long; half++)
            sums[i][half] = variable(k, real(k, 0));
    FOR(k, column, r->first, r->length, r->step) {
        val x[4] = {0};
        read_elements(k, r, column, x);
        for (uint32_t n = 0; n < r->width * count; n++) {
            val term = terms[n % count](k, x[n / count]);
            if (k->recipe->is_long)
                rig_add_compensated(k, sums[n % count], term);
            else
                add_to(k, sums[n % count][0], term);
        }
    }
    for (uint32_t i = 0; i < count; i++)
        out[i] = get(k, sums[i][0]);
    combine(k, r, RIG_SUMS, out, count);
}

static val sum_of(rig_kernel *k, const row *r, term_fn *term) {
    val sum;
    sum_terms(k, r, &term, 1, &sum);
    return sum;
}

static val per_element(rig_kernel *k, const row *r, val sum) {
    return divide(k, sum, to_float(k, r->length));
}

static void finish_row(rig_kernel *k, const row *r, term_fn *term, val factor) {
    FOR(k, column, r->first, r->length, r->step) {
        rig_point point = r->point;
        point.at[0] = column;
        val x[4] = {0};
        read_elements(k, r, column, x);
        for (uint32_t i = 0; i < r->width; i++)
            x[i] = mul(k, term(k, x[i]), factor);
        if (r->width == 1) {
            rig_epilogue(k, point, *x);
        } else {
            rig_evaluate_four(k, point, r->length, x);
            rig_store_four(k, point, r->length, x);
        }
    }
}

// Sets the row's centre to its mean. The second pass corrects the first's rounding, so that a
// constant row becomes exactly zero.
static val variance_of(rig_kernel *k, row *r) {
    r->centre = 0;
    r->centre = per_element(k, r, sum_of(k, r, itself));
    val sums[2];
    sum_terms(k, r, (term_fn *[]){itself, square}, 2, sums);
    val correction = per_element(k, r, sums[0]);
    r->centre = rounded_add(k, r->centre, correction);
    return magnitude(k, sub(k, per_element(k, r, sums[1]), square(k, correction)));
}

// The square of what a norm divides by, before an L2 norm's epsilon.
static val squared_size(rig_kernel *k, row *r, val epsilon) {
    if (k->recipe->kind == RIG_NORM_L2)
        return sum_of(k, r, square);
    return add(k,
               k->recipe->kind == RIG_NORM_LAYER ? variance_of(k, r)
                                                 : per_element(k, r, sum_of(k, r, square)),
               epsilon);
}

// A row whose squares overflow or vanish is measured again, times a power of two.
static void normalise(rig_kernel *k, row *r) {
    val epsilon = float_number(k, EPSILON), first = squared_size(k, r, epsilon);
    val squared = variable(k, first), gain = variable(k, real(k, 1));
    val centre = r->centre ? variable(k, r->centre) : 0;
    // As on a host, an L2 norm that is NaN gives way to its epsilon.
    bool is_l2 = k->recipe->kind == RIG_NORM_L2;
    val is_huge = is_l2 ? equal_n(k, as_word(k, first), rig_float_bits(INFINITY))
                        : is_not(k, is_finite(k, first));
    IF(k, bit_or(k, is_huge, less_n(k, first, 0x1p-80))) {
        r->gain = choose(k, is_huge, real(k, 0x1p-80F), real(k, 0x1p80F));
        val scaled = rounded_mul(k, rounded_mul(k, epsilon, r->gain), r->gain);
        set(k, squared, squared_size(k, r, most(k, scaled, least_n(k, epsilon, FLT_MIN))));
        set(k, gain, r->gain);
        if (centre)
            set(k, centre, r->centre);
    }
    r->gain = get(k, gain);
    r->centre = centre ? get(k, centre) : 0;
    val size = root(k, get(k, squared));
    if (is_l2)
        size = choose(k, is_nan(k, size), epsilon, most(k, size, mul(k, epsilon, r->gain)));
    finish_row(k, r, itself, reciprocal(k, size));
}

static void softmax(rig_kernel *k, row *r) {
    r->mask = rig_mask_row_of(k, MASK, r->point);
    r->centre = most_n(k, largest_of(k, r), RIG_LOWEST_SCORE);
    val sum = sum_of(k, r, exponential);
    finish_row(k, r, exponential, rig_normaliser(k, SINKS, r->point.at[2], r->centre, sum));
}

// A reduction's terms may cancel, so it keeps about 48 bits throughout, as a host's double would.
static val compensated_total(rig_kernel *k, const row *r) {
    val sum[2] = {variable(k, real(k, 0)), variable(k, real(k, 0))};
    FOR(k, column, r->first, r->length, r->step) {
        rig_add_compensated(k, sum, element(k, r, column));
    }
    val halves[2] = {get(k, sum[0]), get(k, sum[1])};
    combine(k, r, RIG_COMPENSATED_SUM, halves, 2);
    return k->recipe->kind == RIG_REDUCE_MEAN ? per_element(k, r, halves[0]) : halves[0];
}

// A sum that overflows on the way is added up again, scaled down.
static val total_of(rig_kernel *k, row *r) {
    val first = compensated_total(k, r), total = variable(k, first);
    IF(k, is_not(k, is_finite(k, first))) {
        r->gain = real(k, 0x1p-32F);
        set(k, total, rounded_mul_n(k, compensated_total(k, r), 0x1p32));
    }
    return get(k, total);
}

static void reduce(rig_kernel *k, row *r) {
    val total = k->recipe->kind == RIG_REDUCE_MAX ? largest_of(k, r) : total_of(k, r);
    IF(k, equal_n(k, r->first, 0)) {
        rig_epilogue(k, r->point, total);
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
    uint32_t width = form_of(k, X)->is_aligned ? 4 : 1;
    write_row(k, &(row){.point = rig_group_point(k),
                        .first = mul_n(k, leaf(k, RIG_K_THREAD), width),
                        .step = word(k, width * k->n_threads),
                        .width = width,
                        .partials = rig_share_for_combining(k, 2)});
}

static void write_own_rows(rig_kernel *k) {
    row r = {.first = word(k, 0), .step = word(k, 1), .width = 1};
    IF(k, rig_thread_point(k, &r.point)) {
        write_row(k, &r);
    }
}

const rig_schedule rig_shared_rows_schedule = {"row reduction", write_shared_rows};
static const rig_schedule own_rows = {"general reduction", write_own_rows};

// Of one thread's elements of a row.
enum { MOST_IN_A_PLAIN_SUM = 1024, LONGEST_SHARE = 8192 };

static uint32_t threads_for_a_row(const rig_gpu_limits *limits, int64_t length) {
    uint32_t n_threads = rig_tuning_of(limits)->row_threads;
    if (length <= 128)
        return (uint32_t)rig_min(n_threads, 32);
    while (length / n_threads > LONGEST_SHARE && n_threads < 1024)
        n_threads *= 4;
    return (uint32_t)rig_min(n_threads, 1024);
}

// At most, with those that only extreme rows need.
static int pass_count(const rig_node *node) {
    if (node->op == RIG_OP_REDUCE)
        return 2;
    return node->op == RIG_OP_NORM && node->params.norm.kind == RIG_NORM_LAYER ? 5 : 3;
}

// One token's norm spends its time waiting for loads, so it makes fewer.
static void take_fours(rig_draft *draft) {
    rig_draft_wide_loads(draft, X);
    if (draft->recipe.operands[X].is_aligned)
        rig_draft_wide_epilogue(draft);
}

rig_status rig_lower_rows(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const rig_tensor *x = node->src[0];
    int64_t length = x->shape[0];
    bool is_shared =
        length > 16 && (rig_has_packed_rows(x) || x->shape[1] < 64 || length > LONGEST_SHARE);
    uint32_t n_threads = lowering->tested ? lowering->tested->n_threads
                         : is_shared      ? threads_for_a_row(lowering->limits, length)
                                          : rig_tuning_of(lowering->limits)->group_threads;
    rig_draft draft;
    rig_draft_node(lowering, &draft, is_shared ? &rig_shared_rows_schedule : &own_rows, n_threads);
    int64_t share = is_shared ? rig_divide_up(length, draft.recipe.n_threads) : length;
    draft.recipe.is_long = node->op != RIG_OP_REDUCE && share > MOST_IN_A_PLAIN_SUM;
    draft.loop_steps = (double)share * pass_count(node);
    draft.recipe.op = node->op;
    draft.recipe.is_cooperative = is_shared;
    draft.bytes += 8 * (double)rig_elements(x);
    if (node->op == RIG_OP_SOFTMAX) {
        rig_draft_scores(&draft, &node->params.score, x->shape[2]);
    } else if (node->op == RIG_OP_NORM) {
        draft.recipe.kind = node->params.norm.kind;
        draft.numbers[EPSILON] = rig_float_bits(node->params.norm.eps);
        if (is_shared && !draft.recipe.is_compact && length > 2 * (int64_t)draft.recipe.n_threads)
            take_fours(&draft);
    } else {
        draft.recipe.kind = node->params.reduce.kind;
        draft.recipe.features &= ~RIG_GPU_SUBGROUPS;
    }
    int64_t grid[RIG_RANK] = {1, x->shape[1], x->shape[2], x->shape[3]};
    return (is_shared ? rig_launch_groups : rig_launch_threads)(lowering, &draft, grid);
}
