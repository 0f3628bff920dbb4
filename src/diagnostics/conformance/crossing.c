// Changes one property of a node at a time, so that a failure names the property, and so that a
// driver that declines one is still tried on the rest. Nothing here knows any op's rules: a change
// that they forbid does not parse, and is dropped.
#include "diagnostics/conformance/catalogue.h"

#include "ir/expr.h"
#include "ir/ops.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Sums of products then stay near 1, where no function magnifies their rounding.
static const float magnitude_of_weights = 0.25F;

// A long axis is shortened to fit this, for the sake of simulators.
static const double most_operations = 4e6;

typedef struct crossing {
    rig_catalogue *catalogue;
    const rig_sketch *base;
    const char *form, *family;
    bool is_first;
    int64_t shape[RIG_RANK]; // of the base's result
    double operations;
    // What the next case must be like, or is dropped; and what runs before it.
    enum { ANY_RESULT, SAME_RESULT, EMPTY_RESULT } wanted;
    const rig_sketch *earlier;
} crossing;

static double tolerance_of(const rig_node *node) {
    rig_sum sum = rig_sum_of(node);
    rig_type stored = node->dst->type;
    bool is_product = sum.kind == RIG_SUM_OF_PRODUCTS || sum.kind == RIG_SUM_OF_ATTENTION;
    if (is_product)
        return rig_is_quantised(stored) ? 2 * RIG_AS_INT8 : RIG_AS_INT8; // it is rounded twice
    if (stored != RIG_TYPE_F32)
        return stored == RIG_TYPE_F16 ? RIG_AS_F16 : RIG_AS_INT8;
    bool only_moves = sum.kind == RIG_SUM_NONE && node->n_terms == 0 && node->src[0] &&
                      rig_is_float(node->src[0]->type);
    return only_moves ? RIG_EXACT : RIG_AS_F32;
}

static bool is_wanted(const crossing *c, const rig_node *node) {
    if (c->wanted == SAME_RESULT)
        return memcmp(node->result->shape, c->shape, sizeof c->shape) == 0;
    return (rig_elements(node->result) == 0) == (c->wanted == EMPTY_RESULT);
}

__attribute__((format(printf, 3, 4))) static void offer(crossing *c, const rig_sketch *sketch,
                                                        const char *format, ...) {
    char name[160], *text = rig_sketch_text(sketch);
    char *earlier = c->earlier ? rig_sketch_text(c->earlier) : NULL;
    int used = snprintf(name, sizeof name, "%s/%s/%s%s", rig_ops[sketch->op]->name, c->family,
                        c->form, sketch == c->base ? "" : ": ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name + used, sizeof name - used, format, arguments);
    va_end(arguments);
    rig_graph *graph = NULL;
    c->catalogue->arena.failed |= !text || (c->earlier && !earlier);
    if (text && rig_graph_parse(text, &graph, NULL) == RIG_OK && is_wanted(c, graph->nodes[0]))
        rig_add_case(c->catalogue,
                     (rig_test_case){name, text, earlier, tolerance_of(graph->nodes[0]),
                                     magnitude_of_weights, .is_shared = false});
    rig_graph_free(graph);
    free(text);
    free(earlier);
    c->wanted = ANY_RESULT;
    c->earlier = NULL;
}

static bool are_alike(const rig_operand *a, const rig_operand *b) {
    return a->type == b->type && memcmp(a->shape, b->shape, sizeof a->shape) == 0;
}

// Operands that are alike, as keys and values are, also change together.
static void change_type(crossing *c, int index, rig_type type) {
    const rig_operand *all = c->base->operands;
    rig_sketch s = *c->base;
    s.operands[index].type = type;
    offer(c, &s, "%s of %s", all[index].name, rig_formats[type]->name);
    if (index + 1 == s.n_operands || !are_alike(&all[index], &all[index + 1]))
        return;
    s.operands[index + 1].type = type;
    offer(c, &s, "%s and %s of %s", all[index].name, all[index + 1].name, rig_formats[type]->name);
}

static void vary_types(crossing *c) {
    c->family = "types";
    int n_variables = 0;
    for (int i = 0; i < c->base->n_operands; i++)
        n_variables += c->base->operands[i].role != RIG_ROLE_CONSTANT;
    for (int i = 0; i < c->base->n_operands; i++) {
        const rig_operand *operand = &c->base->operands[i];
        for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
            bool is_common =
                type <= RIG_TYPE_BF16 || type == RIG_TYPE_Q8_0 || type == RIG_TYPE_Q4_0;
            bool is_weight = c->is_first && operand->role == RIG_ROLE_CONSTANT;
            if (type != operand->type && !rig_is_integer(type) && (is_common || is_weight))
                change_type(c, i, type);
        }
        // A node of constants alone is folded, and never reaches the device.
        rig_sketch s = *c->base;
        bool is_constant = operand->role == RIG_ROLE_CONSTANT;
        s.operands[i].role = is_constant ? RIG_ROLE_INPUT : RIG_ROLE_CONSTANT;
        if (is_constant || (operand->role == RIG_ROLE_INPUT && n_variables > 1))
            offer(c, &s, "%s is %s", operand->name, is_constant ? "not constant" : "constant");
    }
}

static rig_sketch resized(const rig_sketch *base, int64_t old, int64_t fresh) {
    rig_sketch s = *base;
    for (int i = 0; i < s.n_operands; i++)
        for (int axis = 0; axis < RIG_RANK; axis++)
            s.operands[i].shape[axis] =
                s.operands[i].shape[axis] == old ? fresh : s.operands[i].shape[axis];
    return s;
}

static void vary_length(crossing *c, const rig_operand *operand, int axis) {
    int64_t length = operand->shape[axis];
    int64_t step = axis == 0 ? rig_formats[operand->type]->block_length : 1;
    int64_t added = axis < 2 && !rig_ops[c->base->op]->magnifies_errors ? 1024 : 4 * step;
    while (added > 2 * step && c->operations * (double)added > most_operations * (double)length)
        added /= 2;
    const int64_t others[] = {0, step, length + step, length + added};
    c->family = "sizes";
    for (size_t i = 0; i < RIG_COUNT_OF(others); i++) {
        rig_sketch s = resized(c->base, length, others[i]);
        c->wanted = others[i] ? ANY_RESULT : EMPTY_RESULT;
        if (others[i] != length)
            offer(c, &s, "axis %d of %s is %" PRId64 " long", axis, operand->name, others[i]);
    }
    c->family = "rebinding";
    rig_sketch s = resized(c->base, length, 2 * length);
    c->earlier = c->base;
    offer(c, &s, "axis %d of %s grows", axis, operand->name);
}

// Equal lengths stand for one size, and change together.
static void vary_sizes(crossing *c) {
    int64_t seen[RIG_MAX_OPERANDS * RIG_RANK + 1] = {1};
    int n_seen = 1;
    for (int i = 0; i < c->base->n_operands; i++) {
        for (int axis = 0; axis < RIG_RANK; axis++) {
            int at = 0;
            seen[n_seen] = c->base->operands[i].shape[axis];
            while (seen[at] != seen[n_seen])
                at++;
            if (at < n_seen)
                continue;
            n_seen++;
            vary_length(c, &c->base->operands[i], axis);
        }
    }
}

static void vary_strides(crossing *c) {
    c->family = "strides";
    for (int i = 0; i < c->base->n_operands; i++) {
        for (rig_arrangement how = RIG_PACKED + 1; how < RIG_ARRANGEMENT_COUNT; how++) {
            rig_sketch s = *c->base;
            s.operands[i].arrangement = how;
            if (rig_can_arrange(&s.operands[i], how))
                offer(c, &s, "%s %s", s.operands[i].name, rig_arrangement_names[how]);
        }
    }
}

static void shorten(crossing *c, int index, int axis, int64_t length) {
    const rig_operand *all = c->base->operands;
    rig_sketch s = *c->base;
    s.operands[index].shape[axis] = length;
    c->wanted = SAME_RESULT;
    offer(c, &s, "%s %s along axis %d", all[index].name, length == 1 ? "broadcast" : "in groups",
          axis);
}

static void vary_broadcasts(crossing *c) {
    c->family = "broadcasts";
    for (int i = 0; i < c->base->n_operands && c->base->n_operands > 1; i++) {
        for (int axis = 0; axis < RIG_RANK; axis++) {
            int64_t length = c->base->operands[i].shape[axis];
            if (length > 1)
                shorten(c, i, axis, 1);
            if (length > 2 && length % 2 == 0)
                shorten(c, i, axis, length / 2);
        }
    }
}

static rig_sketch with_epilogue(const crossing *c, const char *steps) {
    rig_sketch s = *c->base;
    snprintf(s.epilogue, sizeof s.epilogue, "%s", steps);
    if (strstr(steps, "arg"))
        rig_add_operand(&s, "arg", RIG_ROLE_INPUT, RIG_TYPE_F32, c->shape);
    return s;
}

static rig_operand *last_of(rig_sketch *s) {
    return &s->operands[s->n_operands - 1];
}

// A function that jumps, or has no value below zero, would magnify the op's own rounding.
static bool is_smooth(rig_fn fn) {
    return (fn >= RIG_FN_SIN && fn <= RIG_FN_HARDSWISH) || fn == RIG_FN_NEG || fn == RIG_FN_ABS;
}

static void vary_arguments(crossing *c) {
    rig_sketch s = with_epilogue(c, "add @ arg");
    rig_operand *arg = last_of(&s), whole = *arg;
    *arg = (rig_operand){"arg", RIG_ROLE_CONSTANT, RIG_TYPE_F32, .shape = {c->shape[0], 1, 1, 1}};
    offer(c, &s, "a bias");
    *arg = whole;
    arg->shape[0] = 1;
    offer(c, &s, "a value for each row");
    arg->shape[0] = c->shape[0] / 2;
    offer(c, &s, "an argument that repeats");
    *arg = whole;
    arg->type = RIG_TYPE_F16;
    offer(c, &s, "an argument of f16");
    *arg = whole;
    for (arg->arrangement = RIG_UNALIGNED_ROWS; arg->arrangement <= RIG_SPACED_ELEMENTS;
         arg->arrangement++)
        offer(c, &s, "an argument %s", rig_arrangement_names[arg->arrangement]);
}

static void vary_epilogues(crossing *c) {
    static const char *const epilogues[][2] = {
        {"a scale", "mul @ 0.5"},
        {"a residual", "add @ arg"},
        {"the result as second operand", "sub arg @"},
        {"the result twice", "mul @ 0.25, sub @ #"},
        {"a clamp", "max @ -0.5, min # 0.5"},
        {"a gate", "silu arg, mul # @"},
    };
    c->family = "epilogues";
    for (size_t i = 0; i < RIG_COUNT_OF(epilogues); i++) {
        rig_sketch s = with_epilogue(c, epilogues[i][1]);
        offer(c, &s, "%s", epilogues[i][0]);
    }
    vary_arguments(c);
    bool meets_all = c->is_first && (c->base->op == RIG_OP_MATMUL || c->base->op == RIG_OP_CONV);
    for (rig_fn fn = 0; fn < RIG_FN_COUNT; fn++) {
        rig_sketch s = *c->base;
        snprintf(s.epilogue, sizeof s.epilogue, "%s @", rig_fn_names[fn]);
        if (fn == RIG_FN_RELU || (meets_all && is_smooth(fn)))
            offer(c, &s, "%s", rig_fn_names[fn]);
    }
    c->family = "rebinding";
    rig_sketch before = with_epilogue(c, "mul @ 0.5"), after = with_epilogue(c, "mul @ -3");
    c->earlier = &before;
    offer(c, &after, "a number changes");
}

static rig_sketch storing_into(const crossing *c, rig_type type, const int64_t shape[RIG_RANK]) {
    rig_sketch s = *c->base;
    rig_add_operand(&s, "out", RIG_ROLE_STATE, type, shape);
    snprintf(s.store, sizeof s.store, "into out");
    return s;
}

// `shape` is that of what is stored.
static void scatter(crossing *c, const char *what, rig_type type, rig_type indices,
                    const int64_t shape[RIG_RANK], int64_t n_lists) {
    rig_sketch s = storing_into(c, type, shape);
    last_of(&s)->shape[1] += 3;
    rig_add_operand(&s, "cells", RIG_ROLE_INPUT, indices, (int64_t[]){shape[1], n_lists, 1, 1});
    snprintf(s.store, sizeof s.store, "into out rows cells");
    offer(c, &s, "%s", what);
}

static void vary_stores(crossing *c) {
    static const rig_type types[] = {RIG_TYPE_F16, RIG_TYPE_BF16, RIG_TYPE_Q8_0};
    const int64_t *n = c->shape, joined[RIG_RANK] = {n[0] * n[1], n[2], n[3], 1};
    c->family = "stores";
    rig_sketch s = *c->base;
    for (size_t i = 0; i < RIG_COUNT_OF(types); i++) {
        snprintf(s.store, sizeof s.store, "as %s", rig_formats[types[i]]->name);
        offer(c, &s, "converted to %s", rig_formats[types[i]]->name);
    }
    s = storing_into(c, RIG_TYPE_F32, n[1] > 1 ? joined : (int64_t[]){1, n[0], n[2], n[3]});
    offer(c, &s, "reshaped");
    s = storing_into(c, RIG_TYPE_F32, n);
    for (rig_arrangement how = RIG_PACKED; how < RIG_ARRANGEMENT_COUNT; how++) {
        last_of(&s)->arrangement = how;
        if (rig_can_arrange(last_of(&s), how))
            offer(c, &s, "over old contents %s", rig_arrangement_names[how]);
    }
    scatter(c, "scattered by i64", RIG_TYPE_F32, RIG_TYPE_I64, n, 1);
    scatter(c, "scattered by i32", RIG_TYPE_F32, RIG_TYPE_I32, n, n[2]);
    scatter(c, "scattered into a cache of f16", RIG_TYPE_F16, RIG_TYPE_I64, n[2] > 1 ? joined : n,
            1);
    s = with_epilogue(c, "add @ arg");
    snprintf(s.store, sizeof s.store, "as f16");
    offer(c, &s, "converted after an epilogue");
}

// Otherwise its name asks for samples that the op needs.
static bool takes_any_data(const rig_operand *operand) {
    return rig_is_float(operand->type) && strcmp(operand->name, "positive") != 0 &&
           strcmp(operand->name, "shifted") != 0 && strcmp(operand->name, "mask") != 0;
}

static void vary_overwrites(crossing *c) {
    c->family = "in place";
    rig_sketch all = with_epilogue(c, "add @ arg");
    for (int i = 0; i < all.n_operands; i++) {
        rig_sketch s = i < c->base->n_operands ? *c->base : all;
        rig_operand *operand = &s.operands[i];
        operand->role = RIG_ROLE_STATE;
        snprintf(s.store, sizeof s.store, "into %s", all.operands[i].name);
        if (memcmp(operand->shape, c->shape, sizeof c->shape) == 0 && takes_any_data(operand))
            offer(c, &s, "over %s", operand->name);
    }
}

static void vary_data(crossing *c) {
    static const char *const kinds[] = {"outliers", "zeros",   "tiny",
                                        "large",    "shifted", "negative"};
    c->family = "data";
    for (int i = 0; i < c->base->n_operands && !rig_ops[c->base->op]->magnifies_errors; i++) {
        rig_sketch s = *c->base;
        rig_operand *operand = &s.operands[i];
        if (!takes_any_data(operand))
            continue;
        for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++) {
            operand->data = kinds[k];
            offer(c, &s, "%s %s", kinds[k], operand->name);
        }
    }
}

void rig_cross(rig_catalogue *catalogue, const rig_sketch *sketch, const char *form,
               bool is_first) {
    crossing c = {catalogue, sketch, form, "alone", .is_first = is_first};
    char *text = rig_sketch_text(sketch);
    rig_graph *graph = NULL;
    bool is_read = text && rig_graph_parse(text, &graph, NULL) == RIG_OK;
    if (is_read) {
        memcpy(c.shape, graph->nodes[0]->result->shape, sizeof c.shape);
        c.operations = rig_node_operations(graph->nodes[0]);
    }
    rig_graph_free(graph);
    free(text);
    catalogue->arena.failed |= !is_read;
    if (!is_read)
        return;
    offer(&c, sketch, "%s", "");
    vary_epilogues(&c);
    vary_stores(&c);
    vary_strides(&c);
    vary_broadcasts(&c);
    vary_types(&c);
    vary_sizes(&c);
    vary_overwrites(&c);
    vary_data(&c);
}
