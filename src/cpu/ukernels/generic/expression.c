// The expression interpreter. A chunk of elements stays in registers through all of an expression's
// calls, so memory is read and written at an even pace, as it would be by a loop written for it.
#include "cpu/ukernels/generic/functions.h"
#include "ir/expr.h"
#include "util/util.h"

#include <stdalign.h>

enum { VECTORS = RIG_CHUNK / LANES, NO_CALL = RIG_FN_COUNT };

// Short cuts for where the second operand is a number, and so seldom NaN.
enum { AT_MOST = NO_CALL + 1, AT_LEAST, LEAKY_RELU };
#define EACH_SHORT_CUT(DEFINE)                                                                     \
    DEFINE(AT_MOST, vf_min(b, a))                                                                  \
    DEFINE(AT_LEAST, vf_max(b, a))                                                                 \
    DEFINE(LEAKY_RELU, vf_max(a, vf_all(0)) + vf_min(vf_all(0), a) * b)

// The chunk at column i is at first + (i & mask), so a mask of 0 gives the same one each time.
typedef struct operand {
    const float *first;
    int64_t mask, pitch;
} operand;

typedef struct call {
    int fn;
    operand a, b; // a.first is NULL if it is the result of the call before
    float *kept;  // where the result goes too, if a later call needs it
} call;

typedef struct program {
    alignas(RIG_ALIGNMENT) float chunks[RIG_MAX_TERMS][RIG_CHUNK]; // a splat's, or a kept result
    call calls[RIG_MAX_TERMS];
    int n_calls;
    uint8_t call_of[RIG_MAX_TERMS];
} program;

static operand operand_for(program *p, const rig_term *terms, const rig_operand *leaves, int term) {
    bool is_call = terms[term].kind == RIG_TERM_CALL;
    if (is_call)
        p->calls[p->call_of[term]].kept = p->chunks[term];
    if (is_call || leaves[term].is_splat)
        return (operand){p->chunks[term], 0, 0};
    return (operand){leaves[term].first, -1, leaves[term].pitch};
}

static bool is_call_of(const rig_term *term, rig_fn fn) {
    return term->kind == RIG_TERM_CALL && term->fn == fn;
}

static bool is_number(const rig_term *term) {
    return term->kind == RIG_TERM_NUMBER && !isnan(term->number);
}

// True for relu(x) + min(x, 0) * slope.
static bool is_leaky_relu(const rig_term *terms, const rig_term *sum) {
    const rig_term *above = &terms[sum->a], *below = &terms[sum->b];
    if (sum->fn != RIG_FN_ADD || !is_call_of(above, RIG_FN_RELU) || !is_call_of(below, RIG_FN_MUL))
        return false;
    const rig_term *least = &terms[below->a];
    return is_call_of(least, RIG_FN_MIN) && least->a == above->a && is_number(&terms[least->b]) &&
           terms[least->b].number == 0;
}

// Rewrites the terms with short cuts, and returns a bit for each that the last then needs.
static uint32_t choose_calls(const rig_term *terms, int n_terms, rig_term *chosen) {
    uint32_t needed = 1U << (n_terms - 1);
    for (int i = n_terms - 1; i >= 0; i--) {
        rig_term term = terms[i];
        if (term.kind != RIG_TERM_CALL)
            term = (rig_term){term.kind, NO_CALL, (uint8_t)i, (uint8_t)i, 0};
        else if (is_leaky_relu(terms, &term))
            term = (rig_term){term.kind, LEAKY_RELU, terms[term.a].a, terms[term.b].b, 0};
        else if ((term.fn == RIG_FN_MIN || term.fn == RIG_FN_MAX) && is_number(&terms[term.b]))
            term.fn = term.fn == RIG_FN_MIN ? AT_MOST : AT_LEAST;
        chosen[i] = term;
        if (needed >> i & 1)
            needed |= 1U << term.a | 1U << term.b;
    }
    return needed;
}

static void compile(const rig_term *terms, int n_terms, const rig_operand *leaves, program *p) {
    rig_term chosen[RIG_MAX_TERMS];
    uint32_t needed = choose_calls(terms, n_terms, chosen);
    p->n_calls = 0;
    for (int i = 0, last = -1; i < n_terms; i++) {
        if (!(needed >> i & 1) || (terms[i].kind != RIG_TERM_CALL && i < n_terms - 1))
            continue;
        call next = {.fn = chosen[i].fn};
        bool swaps = chosen[i].b == last && (next.fn == RIG_FN_ADD || next.fn == RIG_FN_MUL);
        int a = swaps ? chosen[i].b : chosen[i].a, b = swaps ? chosen[i].a : chosen[i].b;
        if (a != last)
            next.a = operand_for(p, terms, leaves, a);
        bool is_binary = next.fn > NO_CALL || rig_fn_is_binary(next.fn);
        next.b = is_binary ? operand_for(p, terms, leaves, b) : (operand){p->chunks[i], 0, 0};
        p->call_of[last = i] = (uint8_t)p->n_calls;
        p->calls[p->n_calls++] = next;
    }
}

INLINE void load_chunk(vf chunk[VECTORS], const float *from) {
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) chunk[v] = vf_load(from + v * LANES);
}

INLINE void store_chunk(float *to, const vf chunk[VECTORS]) {
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) vf_store(to + v * LANES, chunk[v]);
}

#define CALL_CASE(NAME, formula) CASE(RIG_FN_##NAME, formula)
#define CASE(fn, formula)                                                                          \
    case fn:                                                                                       \
        UNROLLED for (int64_t v = 0; v < VECTORS; v++) {                                           \
            vf a = chunk[v], b = vf_load(second + v * LANES);                                      \
            (void)b;                                                                               \
            chunk[v] = formula;                                                                    \
        }                                                                                          \
        break;

INLINE void run_call(int fn, vf chunk[VECTORS], const float *second) {
    alignas(RIG_ALIGNMENT) float spilt[RIG_CHUNK];
    switch (fn) {
        EACH_QUICK_FUNCTION(CALL_CASE)
        EACH_SHORT_CUT(CASE)
#if defined(RIG_WITH_AVX2) || defined(RIG_WITH_NEON)
        EACH_GATE(CALL_CASE)
#endif
    case NO_CALL:
        break;
    default:
        store_chunk(spilt, chunk);
        BASE(apply)(fn, spilt, spilt, spilt, RIG_CHUNK);
        load_chunk(chunk, spilt);
    }
}

#define RETURN_CALL(NAME, formula) RETURN(RIG_FN_##NAME, formula)
#define RETURN(number, formula)                                                                    \
    if (fn == (number))                                                                            \
        return formula;

INLINE vf call_fixed(int fn, vf a, vf b) {
    EACH_QUICK_FUNCTION(RETURN_CALL)
    EACH_SHORT_CUT(RETURN)
    return a;
}

// The first call, and then `next` of its result and a number.
INLINE void run_fixed(const program *p, int fn, int next, float *out, int64_t width) {
    operand a = p->calls[0].a, b = p->calls[0].b;
    vf number = next == NO_CALL ? vf_all(0) : vf_load(p->calls[1].b.first);
    for (int64_t i = 0; i < width; i += RIG_CHUNK) {
        const float *first = a.first + (i & a.mask), *second = b.first + (i & b.mask);
        UNROLLED for (int64_t at = 0; at < RIG_CHUNK; at += LANES) {
            vf result = call_fixed(fn, vf_load(first + at), vf_load(second + at));
            vf_store(out + i + at, call_fixed(next, result, number));
        }
    }
}

// These cost less than choosing them for each chunk would.
INLINE bool run_if_cheap(const program *p, float *out, int64_t width) {
    static const int cheap[][2] = {
        {NO_CALL, NO_CALL}, {RIG_FN_ADD, NO_CALL}, {RIG_FN_MUL, NO_CALL}, {AT_MOST, AT_LEAST}};
    if (p->n_calls < 1 || p->n_calls > 2 || !p->calls[0].a.first ||
        (p->n_calls == 2 && p->calls[1].a.first))
        return false;
    int next = p->n_calls == 2 ? p->calls[1].fn : NO_CALL;
    UNROLLED for (size_t i = 0; i < RIG_COUNT_OF(cheap); i++) {
        if (p->calls[0].fn == cheap[i][0] && next == cheap[i][1]) {
            run_fixed(p, cheap[i][0], cheap[i][1], out, width);
            return true;
        }
    }
    return false;
}

INLINE void run_row(const program *p, float *out, int64_t width) {
    const call *end = p->calls + p->n_calls;
    vf chunk[VECTORS] = {{0}};
    for (int64_t i = 0; i < width; i += RIG_CHUNK) {
        for (const call *each = p->calls; each < end; each++) {
            if (each->a.first)
                load_chunk(chunk, each->a.first + (i & each->a.mask));
            run_call(each->fn, chunk, each->b.first + (i & each->b.mask));
            if (each->kept)
                store_chunk(each->kept, chunk);
        }
        store_chunk(out + i, chunk);
    }
}

void BASE(evaluate)(const rig_term *terms, int n_terms, const rig_operand *leaves, float *out,
                    int64_t pitch, int64_t n_rows, int64_t width) {
    program p;
    compile(terms, n_terms, leaves, &p);
    uint32_t splats = 0;
    for (int i = 0; i < n_terms; i++)
        splats |= (uint32_t)(terms[i].kind != RIG_TERM_CALL && leaves[i].is_splat) << i;
    for (int64_t r = 0; r < n_rows; r++) {
        for (uint32_t left = splats; left; left &= left - 1) {
            int i = __builtin_ctz(left);
            vf value = vf_all(leaves[i].first[r * leaves[i].pitch]);
            UNROLLED for (int64_t v = 0; v < VECTORS; v++) vf_store(p.chunks[i] + v * LANES, value);
            splats &= ~((uint32_t)(leaves[i].pitch == 0) << i);
        }
        for (call *each = p.calls; each < p.calls + p.n_calls && r > 0; each++) {
            each->a.first = each->a.first ? each->a.first + each->a.pitch : NULL;
            each->b.first += each->b.pitch;
        }
        if (!run_if_cheap(&p, out + r * pitch, width))
            run_row(&p, out + r * pitch, width);
    }
}
