// One function over an array.
#include "cpu/ukernels/generic/functions.h"

// Covers a whole number of vectors.
typedef void vector_loop(const float *first, const float *second, float *out, int64_t count);

#define DEFINE_LOOP(NAME, formula)                                                                 \
    static void loop_##NAME(const float *first, const float *second, float *out, int64_t count) {  \
        for (int64_t i = 0; i < count; i += LANES) {                                               \
            vf a = vf_load(first + i), b = vf_load(second + i);                                    \
            (void)b;                                                                               \
            vf_store(out + i, formula);                                                            \
        }                                                                                          \
    }
#define EACH_FUNCTION(DO) EACH_QUICK_FUNCTION(DO) EACH_GATE(DO) EACH_SLOW_FUNCTION(DO)
EACH_FUNCTION(DEFINE_LOOP)

#define LIST_LOOP(NAME, formula) [RIG_FN_##NAME] = loop_##NAME,
static vector_loop *const loops[RIG_FN_COUNT] = {EACH_FUNCTION(LIST_LOOP)};

void BASE(apply)(rig_fn fn, const float *a, const float *b, float *out, int64_t count) {
    int64_t left_over = count % LANES, whole = count - left_over;
    loops[fn](a, b, out, whole);
    if (left_over == 0)
        return;
    float last_a[LANES], last_b[LANES];
    vf_store(last_a, vf_load_some(a + whole, left_over, 1));
    vf_store(last_b, vf_load_some(b + whole, left_over, 1));
    loops[fn](last_a, last_b, last_a, LANES);
    vf_store_some(out + whole, vf_load(last_a), left_over);
}
