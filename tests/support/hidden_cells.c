#include "support/hidden_cells.h"

#include "diagnostics/conformance/samples.h"
#include "formats/formats.h"
#include "util/util.h"

#include <math.h>

// Nobody sees the cells before FIRST_SEEN, and only the last query of several sees SHARED.
enum { HEAD = 64, MOST_QUERIES = 32, N_KEYS = 64, FIRST_SEEN = 2, SHARED = 40 };

typedef struct problem {
    rig_program *program;
    int n_queries;
    rig_type cache_type;
    float q[MOST_QUERIES][HEAD], mask[MOST_QUERIES][N_KEYS], k[N_KEYS][HEAD], v[N_KEYS][HEAD];
} problem;

static bool sees(const problem *p, int query, int key) {
    return key == SHARED ? query > 0 && query == p->n_queries - 1 : key >= FIRST_SEEN;
}

static void solve(const problem *p, float out[MOST_QUERIES][HEAD]) {
    expect_ok(rig_program_write(p->program, "q", p->q, p->n_queries * sizeof *p->q, &last_why));
    expect_ok(
        rig_program_write(p->program, "mask", p->mask, p->n_queries * sizeof *p->mask, &last_why));
    for (int i = 0; i < 2; i++) {
        float cache[N_KEYS * HEAD];
        rig_quantize(p->cache_type, i ? p->v[0] : p->k[0], cache, RIG_COUNT_OF(cache));
        expect_ok(rig_program_write(p->program, i ? "v" : "k", cache,
                                    rig_row_size(p->cache_type, RIG_COUNT_OF(cache)), &last_why));
    }
    expect_ok(rig_program_run(p->program, &last_why));
    expect_ok(rig_program_read(p->program, "y", out, p->n_queries * sizeof *out, &last_why));
}

static void pose(problem *p, rig_device *device, const char *attributes) {
    const char *type = rig_formats[p->cache_type]->name;
    char text[256];
    snprintf(text, sizeof text,
             "q = input f32 [%d,%d]\nmask = input f32 [%d,%d]\nk = state %s [%d,%d]\n"
             "v = state %s [%d,%d]\ny = attention q k v mask scale=0.2 %s\noutput y\n",
             HEAD, p->n_queries, N_KEYS, p->n_queries, type, HEAD, N_KEYS, type, HEAD, N_KEYS,
             attributes);
    p->program = compiled(device, text);
    assert_int_equal(node_named(p->program, "y")->notes->place, RIG_ON_DEVICE);
    uint64_t seed = 7;
    for (int key = 0; key < N_KEYS; key++) {
        for (int i = 0; i < HEAD; i++) {
            p->q[key % MOST_QUERIES][i] = rig_random_float(&seed);
            p->k[key][i] = rig_random_float(&seed);
            p->v[key][i] = rig_random_float(&seed);
        }
        for (int query = 0; query < p->n_queries; query++)
            p->mask[query][key] = sees(p, query, key) ? 0 : -INFINITY;
    }
}

static void expect_contained(problem *p, float clean[MOST_QUERIES][HEAD], float cache[N_KEYS][HEAD],
                             int key, float bad) {
    enum { CHANNEL = 35 };
    float found[MOST_QUERIES][HEAD], kept = cache[key][CHANNEL];
    cache[key][CHANNEL] = bad;
    solve(p, found);
    cache[key][CHANNEL] = kept;
    for (int query = 0; query < p->n_queries; query++) {
        if (sees(p, query, key))
            assert_false(isfinite(found[query][CHANNEL]));
        else
            for (int i = 0; i < HEAD; i++)
                assert_true(fabsf(found[query][i] - clean[query][i]) < 1e-6F);
    }
}

int expect_hidden_cells_to_be_ignored(rig_device *device, int n_queries, rig_type cache_type,
                                      const char *attributes) {
    static const int keys[] = {0, 1, SHARED};
    problem p = {.n_queries = n_queries, .cache_type = cache_type};
    float clean[MOST_QUERIES][HEAD];
    pose(&p, device, attributes);
    solve(&p, clean);
    int n_runs = 1;
    for (int i = 0; i < 3; i++, n_runs += 3) {
        expect_contained(&p, clean, p.v, keys[i], -INFINITY);
        expect_contained(&p, clean, p.v, keys[i], NAN);
        expect_contained(&p, clean, p.k, keys[i], NAN);
    }
    return n_runs;
}
