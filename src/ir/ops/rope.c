// Rotary position embedding.
#include "ir/formulas.h"
#include "ir/ops/op.h"

static bool has_sections(const rig_rope_params *rope, rig_why *why) {
    int64_t total = 0;
    for (int i = 0; i < 4; i++) {
        if (rope->sections[i] < 0)
            return rig_decline(why, "section %d is negative", i);
        total += rope->sections[i];
    }
    return (total > 0 && total <= INT32_MAX) || rig_decline(why, "this kind needs sections");
}

static bool rope_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_rope_params *rope = &node->params.rope;
    const rig_tensor *x = node->src[0], *freq_factors = node->src[2];
    if (rope->dims <= 0 || rope->dims % 2 != 0 || rope->first < 0)
        return rig_decline(why, "dims is %d and first is %d; needs even dims above 0, from 0 on",
                           (int)rope->dims, (int)rope->first);
    bool is_sectioned = rope->kind >= RIG_ROPE_SECTIONS;
    return is_choice(rope->kind, RIG_ROPE_RESTARTING, why) &&
           (!is_sectioned || has_sections(rope, why)) && has_floats(x, why) &&
           has_at_least(x, 0, (int64_t)rope->first + rope->dims, why) &&
           is_vector(node->src[1], RIG_TYPE_I32, x->shape[2] * (is_sectioned ? 4 : 1), why) &&
           (!freq_factors || is_vector(freq_factors, RIG_TYPE_F32, rope->dims / 2, why)) &&
           give_like(shape, x);
}

rig_rope_pair rig_rope_pair_at(const rig_rope_params *params, int pair) {
    if (params->kind < RIG_ROPE_SECTIONS)
        return (rig_rope_pair){0, pair};

    const int32_t *sections = params->sections;
    int place = pair % (sections[0] + sections[1] + sections[2] + sections[3]);
    if (params->kind == RIG_ROPE_INTERLEAVED)
        return (rig_rope_pair){place / 3 < sections[place % 3] ? place % 3 : 3, pair};

    int position = 0;
    for (; place >= sections[position]; position++)
        place -= sections[position];
    return (rig_rope_pair){position, params->kind == RIG_ROPE_RESTARTING ? place : pair};
}

double rig_rope_stretch_at(const rig_rope_params *params, int pair) {
    if (params->yarn == 0)
        return params->stretch;
    double along = ((double)pair - params->ramp_start) /
                   fmax(1e-3, (double)params->ramp_end - params->ramp_start);
    double ramp = 1 - fmin(1, fmax(0, along));
    return params->stretch + (1.0 - params->stretch) * params->yarn * ramp;
}

static bool rope_row(const rig_node *node, rig_row row, double *out, double *work) {
    (void)work;
    rig_ref_read_row(node->src[0], row, out);
    const rig_rope_params *params = &node->params.rope;
    for (int pair = 0; pair < params->dims / 2; pair++) {
        rig_rope_pair turn = rig_rope_pair_at(params, pair);
        int64_t position =
            rig_ref_index(node->src[1], row.j + turn.position * node->src[0]->shape[2], first_row);
        double divisor = node->src[2] ? rig_ref_element(node->src[2], pair, first_row) : 1;
        double angle = (double)position * pow(params->ratio, turn.power) / divisor *
                       rig_rope_stretch_at(params, pair);

        bool is_normal_mode = params->kind == RIG_ROPE_ADJACENT;
        double *a = out + params->first + (is_normal_mode ? 2 * pair : pair);
        double *b = a + (is_normal_mode ? 1 : params->dims / 2);
        double turned_a = *a * cos(angle) - *b * sin(angle);
        *b = params->gain * (*a * sin(angle) + *b * cos(angle));
        *a = params->gain * turned_a;
    }
    return true;
}

static void cases(rig_suite *suite) {
    static const char *const kinds[] = {
        "adjacent", "halves", "sections section0=4 section1=6 section2=6",
        "interleaved section0=6 section1=5 section2=5", "restarting section0=8 section1=8"};
    static const char *const variants[] = {
        "dims=64 ratio=0.75", "dims=20 first=6 ratio=0.4",
        "divisors dims=32 ratio=0.56 stretch=0.25 yarn=1 ramp_start=3 ramp_end=11 gain=1.14"};
    rig_begin_family(suite, "rope", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++)
        for (size_t v = 0; v < RIG_COUNT_OF(variants); v++)
            rig_case(suite,
                     "x = input %s [64,3,5,2]\n"
                     "at = input i32 [20]\n"
                     "positive = const f32 [16]\n"
                     "divisors = add positive 1\n"
                     "y = rope x at %s kind=%s\n"
                     "output y\n",
                     v == 1 ? "f16" : "f32", variants[v], kinds[k]);
    suite->tolerance = RIG_AS_F16;
    rig_case(suite, "x = input f32 [32,4,3]\n"
                    "at = input i32 [3]\n"
                    "cells = input i64 [3]\n"
                    "cache = state f16 [128,8]\n"
                    "r = rope x at kind=halves dims=32 ratio=0.56\n"
                    "flat = reshape r [128,3]\n"
                    "y = copy flat into cache rows cells\n");
}

const rig_op_info rig_op_rope = {
    .name = "rope",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 2,
    .n_sources = 3,
    .attributes = ATTRIBUTES(
        CHOICE("kind", rope.kind, "adjacent", "halves", "sections", "interleaved", "restarting"),
        INT("dims", rope.dims, 0), INT("first", rope.first, 0),
        INT("section0", rope.sections[0], 0), INT("section1", rope.sections[1], 0),
        INT("section2", rope.sections[2], 0), INT("section3", rope.sections[3], 0),
        FLOAT("ratio", rope.ratio, 1), FLOAT("stretch", rope.stretch, 1),
        FLOAT("yarn", rope.yarn, 0), FLOAT("ramp_start", rope.ramp_start, 0),
        FLOAT("ramp_end", rope.ramp_end, 0), FLOAT("gain", rope.gain, 1)),
    .in_place = RIG_OVER_ANY_OPERAND,
    .shape_rule = rope_shape,
    .reference_row = rope_row,
    .cases = cases,
    .forms = FORMS({"normal", "x = input f32 [64,3,5,2]\n"
                              "at = input i32 [5]\n"
                              "y = rope x at dims=64 ratio=0.75"},
                   {"neox", "x = input f32 [64,3,5,2]\n"
                            "at = input i32 [5]\n"
                            "shifted = const f32 [24]\n"
                            "y = rope x at shifted kind=halves dims=48 ratio=0.7"}),
};
