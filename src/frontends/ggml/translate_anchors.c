// ggml's ops that have an op of ours to match.
#include "frontends/ggml/translate.h"
#include "util/util.h"

#include <math.h>
#include <string.h>

bool rig_from_plain(rig_translation *t, int op) {
    return rig_emit_with(t, op, &(rig_params){.words = {0}});
}

// Parameter 0 is the lowest precision of the sums, and 1 is a hint. 3 is the lowest precision to
// which the activations may be rounded.
bool rig_from_matmul(rig_translation *t, int op) {
    enum { PRECISION_F16 = 20, PRECISION_Q8 = 30, HINT_HADAMARD = 1 };
    const int32_t *words = t->from->params.ints;
    rig_params params = {.words = {0}};
    params.matmul.f16_sums = words[0] == PRECISION_F16;
    params.matmul.hadamard = op == RIG_OP_MATMUL && words[1] == HINT_HADAMARD;
    params.matmul.precise = words[3] > 0 && words[3] < PRECISION_Q8;
    if (words[3] > 0 && words[3] <= PRECISION_Q8)
        params.matmul.bits = words[3] < PRECISION_F16 ? 32 : params.matmul.precise ? 16 : 8;
    return (uint32_t)words[1] <= HINT_HADAMARD && words[2] == 0 && rig_emit_with(t, op, &params);
}

bool rig_from_norm(rig_translation *t, int kind) {
    rig_params params = {.words = {0}};
    params.norm = (rig_norm_params){kind, t->from->params.floats[0]};
    return rig_emit_with(t, RIG_OP_NORM, &params);
}

bool rig_from_reduce(rig_translation *t, int kind) {
    rig_params params = {.words = {0}};
    params.reduce.kind = kind;
    return rig_emit_with(t, RIG_OP_REDUCE, &params);
}

bool rig_from_softmax(rig_translation *t, int variant) {
    (void)variant;
    const float *floats = t->from->params.floats;
    rig_params params = {.words = {0}};
    params.score = (rig_score_params){floats[0], floats[1], 0};
    return rig_emit_with(t, RIG_OP_SOFTMAX, &params);
}

// Parameter 3 asks for F32 sums, and 4 is a hint.
bool rig_from_attention(rig_translation *t, int variant) {
    (void)variant;
    const float *floats = t->from->params.floats;
    rig_params params = {.words = {0}};
    params.score = (rig_score_params){floats[0], floats[1], floats[2]};
    return rig_emit_with(t, RIG_OP_ATTENTION, &params);
}

static int rope_kind(int mode) {
    switch (mode) {
    case 0:
        return RIG_ROPE_ADJACENT;
    case 2:
        return RIG_ROPE_HALVES;
    case 8:
        return RIG_ROPE_SECTIONS;
    case 24:
        return RIG_ROPE_RESTARTING;
    case 40:
        return RIG_ROPE_INTERLEAVED;
    default:
        return -1;
    }
}

// The pair that makes `n_turns` turns over the context that the model was trained with.
static float pair_with_turns(int dims, int context, float base, float n_turns) {
    return (float)dims * logf((float)context / (n_turns * 2 * (float)RIG_PI)) / (2 * logf(base));
}

bool rig_from_rope(rig_translation *t, int variant) {
    (void)variant;
    enum {
        DIMS = 1,
        MODE,
        KEEPS_FRACTIONS,
        CONTEXT,
        BASE,
        STRETCH,
        YARN,
        GAIN,
        FAST,
        SLOW,
        SECTIONS,
        FIRST = 15
    };
    const int32_t *ints = t->from->params.ints;
    const float *floats = t->from->params.floats;
    rig_params params = {.words = {0}};
    rig_rope_params *rope = &params.rope;
    *rope = (rig_rope_params){.kind = rope_kind(ints[MODE]),
                              .dims = ints[DIMS],
                              .first = ints[FIRST],
                              .ratio = powf(floats[BASE], -2.F / (float)ints[DIMS]),
                              .stretch = floats[STRETCH],
                              .yarn = floats[YARN],
                              .gain = floats[GAIN]};
    if (rope->kind >= RIG_ROPE_SECTIONS)
        memcpy(rope->sections, ints + SECTIONS, sizeof rope->sections);
    if (rope->kind == RIG_ROPE_RESTARTING)
        rope->dims *= 2;
    if (rope->yarn != 0) {
        float start = pair_with_turns(ints[DIMS], ints[CONTEXT], floats[BASE], floats[FAST]);
        float end = pair_with_turns(ints[DIMS], ints[CONTEXT], floats[BASE], floats[SLOW]);
        rope->ramp_start = fmaxf(0, ints[KEEPS_FRACTIONS] ? start : floorf(start));
        rope->ramp_end = fminf((float)ints[DIMS] - 1, ints[KEEPS_FRACTIONS] ? end : ceilf(end));
        rope->gain *= 1 + 0.1F * logf(1 / rope->stretch);
    }
    return ints[0] == 0 && rig_emit_with(t, RIG_OP_ROPE, &params);
}

static bool emit_argsort(rig_translation *t, int32_t descending) {
    rig_params params = {.words = {0}};
    params.argsort.descending = descending;
    return (uint32_t)descending <= 1 && rig_emit_with(t, RIG_OP_ARGSORT, &params);
}

bool rig_from_argsort(rig_translation *t, int variant) {
    (void)variant;
    return emit_argsort(t, t->from->params.ints[0]);
}

bool rig_from_top_k(rig_translation *t, int variant) {
    (void)variant;
    return emit_argsort(t, 1);
}
