// Every tensor in the pool is F32 [16, n_rows], so any step can follow any other. The functions are
// smooth and keep values near 1, so that rounding differences stay small.
#include "diagnostics/conformance/random_graph.h"

#include "diagnostics/conformance/samples.h"
#include "util/text.h"
#include "util/util.h"

#include <string.h>

enum { MAX_POOL = 64 };

// @ is the step's number and $ the number of rows. A and B are earlier tensors, and W is an earlier
// one that may be written. Each step defines t@.
// NOLINTBEGIN(bugprone-suspicious-missing-comma): long steps span lines
static const char *const steps[] = {
    "t@ = tanh A\n",
    "t@ = add A B, mul %0 0.6\n",
    "t@ = mul A B, sin %0\n",
    "t@ = mul A gain\n",
    "t@ = glu A B\n",
    "t@ = norm A eps=0.1\n",
    "t@ = norm A kind=layer eps=0.1\n",
    "t@ = softmax A\n",
    "t@ = matmul w0 A\n",
    "m@ = matmul w0 A precise=1\nn@ = matmul w1 A precise=1\nt@ = glu m@ n@\n",
    "n@ = norm A eps=0.1\nm@ = matmul w1 n@ precise=1\nt@ = add m@ B\n",
    // A product with F16 may be rounded to 16 bits, which later steps would magnify.
    "m@ = matmul w0 A\nn@ = matmul w1 A\nx@ = glu m@ n@\noutput x@\nt@ = tanh B\n",
    "n@ = norm A eps=0.1\nm@ = matmul w1 n@\nx@ = add m@ B\noutput x@\nt@ = tanh B\n",
    "a@ = norm A eps=0.1\nb@ = norm A eps=0.1\nt@ = mul a@ b@, tanh %0\n",
    "r@ = reduce A kind=mean\nt@ = sub B r@\n",
    "t@ = rope A at dims=8 ratio=0.5\n",
    "p@ = permute A [1,0]\nc@ = copy p@\nt@ = permute c@ [1,0]\n",
    "p@ = permute A [1,0]\nt@ = copy p@ as f32 [16,$]\n",
    "c@ = copy A as f32 [8,2,$]\ne@ = cos c@\nt@ = reshape e@ [16,$]\n",
    "c@ = temp f32 [32,$]\nl@ = view c@ f32 [16,$] strides=[4,128]\n"
    "t@ = view c@ f32 [16,$] strides=[4,128] offset=64\nx@ = copy A into l@\ny@ = sin l@ into t@\n",
    "t@ = neg W into W\n",
    "c@ = copy A\nt@ = add W c@, tanh %0 into W\n",
    "s@ = copy A into cache rows cells\nt@ = gather cache ids\n",
    "k@ = copy A\ns@ = matmul cache k@\np@ = softmax s@ mask scale=0.5\nt@ = matmul values p@\n",
    "k@ = copy A\ns@ = matmul cache k@\nw@ = copy B into cache rows cells\np@ = softmax s@\n"
    "t@ = matmul values p@\n",
    "f@ = mul w0 gain, tanh %0\ng@ = permute f@ [1,0]\nh@ = copy g@\nt@ = matmul h@ A\n",
    "c@ = copy A as f32 [4,1,4,$]\nu@ = unfold c@ width=3 pad0=1\np@ = view u@ f32 [12,#]\n"
    "m@ = matmul p@ filters\nr@ = reshape m@ [4,$,4]\nq@ = permute r@ [0,2,1]\n"
    "t@ = copy q@ as f32 [16,$]\n",
    "c@ = copy A as f32 [4,1,4,$]\nw@ = reshape filters [3,1,4,4]\nv@ = conv w@ c@ width=3 pad0=1\n"
    "n@ = batch_norm v@ stat positive stat stat eps=0.5\nt@ = reshape n@ [16,$]\n",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static const char preamble[] =
    "t0 = input f32 [16,$]\nt1 = input f32 [16,$]\nt2 = state f32 [16,$]\n"
    "w0 = const f32 [16,16]\nw1 = const f16 [16,16]\ngain = const f32 [16]\n"
    "filters = const f32 [12,4]\nstat = const f32 [1,1,4]\npositive = const f32 [1,1,4]\n"
    "cache = state f32 [16,24]\nvalues = state f32 [24,16]\nmask = input f32 [24,$]\n"
    "at = input i32 [1]\ncells = input i64 [$]\nids = input i32 [$]\n";

typedef struct generator {
    rig_text text;
    uint64_t seed;
    int n_rows, count;
    bool is_plain[MAX_POOL]; // a whole value that a node computed
} generator;

// Recent tensors are likelier, which makes chains.
static int pick(generator *g) {
    int64_t back = rig_random_below(&g->seed, rig_random_below(&g->seed, 3) ? 2 : g->count);
    return g->count - 1 - (int)back;
}

static void expand(generator *g, const char *step) {
    int a = pick(g), b = pick(g), writable = (int)rig_max(pick(g), 2);
    for (const char *c = step; *c; c++) {
        if (strchr("ABW", *c))
            rig_text_add(&g->text, "t%d", *c == 'A' ? a : *c == 'B' ? b : writable);
        else if (strchr("@$#", *c))
            rig_text_add(&g->text, "%d", *c == '@' ? g->count : g->n_rows * (*c == '#' ? 4 : 1));
        else
            rig_text_add(&g->text, "%c", *c);
    }
}

char *rig_random_graph(uint64_t seed, int n_rows) {
    generator g = {.seed = seed, .n_rows = n_rows, .count = 3};
    expand(&g, preamble);
    for (int64_t end = 6 + rig_random_below(&g.seed, 14); g.count < end; g.count++) {
        const char *step = steps[rig_random_below(&g.seed, RIG_COUNT_OF(steps))];
        expand(&g, step);
        g.is_plain[g.count] = !strstr(step, "t@ = view") && !strstr(step, "t@ = reshape") &&
                              !strstr(step, "t@ = permute") && !strstr(step, "into W");
    }
    for (int i = 0; i < g.count; i++)
        if (g.is_plain[i] && rig_random_below(&g.seed, 4) == 0)
            rig_text_add(&g.text, "output t%d\n", i);
    rig_text_add(&g.text, "last = add t%d t%d\noutput last\n", g.count - 1, pick(&g));
    return rig_text_finish(&g.text);
}
