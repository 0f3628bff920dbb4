// Every copy, cast and scatter: the store does the work.
#include "ir/ops/op.h"

static bool copy_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    (void)why;
    return give_like(shape, node->src[0]);
}

static bool copy_row(const rig_node *node, rig_row row, double *out, double *work) {
    (void)work;
    rig_ref_read_row(node->src[0], row, out);
    return true;
}

static void copies(rig_suite *suite) {
    rig_begin_family(suite, "copies", RIG_EXACT);
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
        const char *name = rig_formats[type]->name;
        rig_case(
            suite,
            "x = input %s [512,3,2]\np = permute x [0,2,1]\ny = copy p as %s [256,12]\noutput y\n",
            name, name);
        if (!rig_is_quantised(type))
            rig_case(suite,
                     "x = input %s [300,37,2]\np = permute x [1,0,2]\ny = copy p as %s\noutput y\n",
                     name, name);
    }
    rig_case(
        suite,
        "x = input f32 [6,5,4,3]\np = permute x [2,3,0,1]\ny = copy p as f32 [9,40]\noutput y\n");
    rig_case(suite, "x = input f32 [7,5]\n"
                    "s = state f16 [32,7]\n"
                    "v = view s f16 [7,5] strides=[64,2] offset=6\n"
                    "y = copy x into v\n");
}

static void casts(rig_suite *suite) {
    for (rig_type type = RIG_TYPE_F16; type < RIG_TYPE_COUNT; type++) {
        const char *name = rig_formats[type]->name;
        rig_begin_family(suite, "casts", RIG_AS_F32);
        rig_case(suite, "x = input %s [768,3]\ny = copy x as f32\noutput y\n", name);
        suite->tolerance = rig_is_quantised(type) ? RIG_AS_INT8 : RIG_EXACT;
        if (rig_can_quantize(type))
            rig_case(suite, "wide = input f32 [96,5,2]\ny = copy wide as %s\noutput y\n", name);
    }
}

static void scatters(rig_suite *suite) {
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
        rig_begin_family(suite, "scatter", rig_is_quantised(type) ? RIG_AS_INT8 : RIG_EXACT);
        if (rig_can_quantize(type) && !rig_is_integer(type))
            rig_case(suite,
                     "x = input f32 [64,5,4]\n"
                     "at = input %s [5,2]\n"
                     "cache = state %s [64,11,4]\n"
                     "y = copy x into cache rows at\n",
                     type % 2 ? "i64" : "i32", rig_formats[type]->name);
    }
    // One element a row, as a transposed cache is written.
    rig_begin_family(suite, "scatter", RIG_EXACT);
    rig_case(suite, "x = input f32 [1,96]\nat = input i64 [96]\ncache = state f16 [1,512]\ny = "
                    "copy x into cache rows at\n");
}

static void cases(rig_suite *suite) {
    copies(suite);
    casts(suite);
    scatters(suite);
}

const rig_op_info rig_op_copy = {
    .name = "copy",
    .class = RIG_CLASS_INJECTIVE,
    .n_required = 1,
    .n_sources = 1,
    .in_place = RIG_OVER_ANY_OPERAND,
    .shape_rule = copy_shape,
    .reference_row = copy_row,
    .cases = cases,
    .forms = FORMS({"floats", "x = input f32 [64,5,4,2]\ny = copy x"}),
};
