// A value's state depends on no other's, so a task takes a strip of one head's values through every
// token. The strip stays in the nearest cache, and memory sees one read and one write of it.
#include "drivers/cpu/axes.h"
#include "drivers/cpu/ops.h"

#include <math.h>
#include <string.h>

enum { STRIP_FLOATS = 4096, NARROWEST_STRIP = 32, TASK_FLOATS = 32768 };
// From here it pays to turn a strip so that its values are in the lanes, and no sum crosses them.
enum { FEWEST_TOKENS_TO_TURN = 8, FEWEST_VALUES_TO_TURN = 16, TOKEN_BATCH = 16 };

typedef struct recurrence {
    rig_job *job;
    const rig_node *node;
    int64_t n_keys, n_values;
    int64_t strip, n_strips; // values in each, and how many a head has
    int64_t band, n_bands;   // the same for heads, where one is too small a strip
    int64_t bands_per_task;
    const rig_node *by_token; // its epilogue, with a row for each token; or NULL
} recurrence;

typedef struct scratch {
    float *state, *turned, *decays, *product, *results, *probed;
} scratch;

static size_t carve(const recurrence *r, void *base, scratch *s) {
    rig_carver carver = {base, 0};
    s->state = rig_carve(&carver, r->band * r->strip * r->n_keys * sizeof(float));
    s->turned = rig_carve(&carver, r->strip * r->n_keys * sizeof(float));
    s->decays = rig_carve(&carver, rig_max(r->band, TOKEN_BATCH + 1) * r->n_keys * sizeof(float));
    s->product = rig_carve(&carver, r->n_keys * sizeof(float));
    s->probed = rig_carve(&carver, r->strip * sizeof(float));
    s->results = rig_carve(&carver, rig_max(r->band, TOKEN_BATCH) * r->strip * sizeof(float));
    return carver.used;
}

static const float *operand(const recurrence *r, int source, rig_row row) {
    const rig_tensor *tensor = r->node->src[source];
    return (const float *)rig_row_start(tensor, rig_repeated_row(tensor, row));
}

static void apply(const recurrence *r, rig_fn fn, const float *a, const float *b, float *out,
                  int64_t count) {
    r->job->isa->apply(fn, a, b, out, count);
}

static void scale(const recurrence *r, const float *x, float factor, float *out, int64_t count) {
    if (count == 1)
        *out = *x * factor;
    else
        r->job->isa->bias(x, factor, NULL, 0, out, count);
}

// The gates that are logarithms, for `count` heads of one token, or tokens of one head.
static void find_decays(const recurrence *r, rig_row row, bool by_token, int64_t count,
                        float *out) {
    rig_recurrence_kind kind = r->node->params.recurrence.kind;
    int64_t n_gates = r->node->src[RIG_REC_GATE]->shape[0];
    if (kind > RIG_RECURRENCE_MAMBA)
        return;
    for (int64_t i = 0; i < count; i++, row.i += !by_token, row.j += by_token)
        scale(r, operand(r, RIG_REC_GATE, row),
              kind == RIG_RECURRENCE_MAMBA ? *operand(r, RIG_REC_A, row) : 1, out + i * n_gates,
              n_gates);
    apply(r, RIG_FN_EXP, out, out, out, count * n_gates);
}

// `decays` are this head's, from find_decays(). `product` is room for one vector.
static rig_recurrence_step step_of(const recurrence *r, rig_row row, const float *decays,
                                   float *product) {
    rig_recurrence_kind kind = r->node->params.recurrence.kind;
    rig_row keyed = {rig_key_head(r->node, row.i), row.j, row.k};
    rig_recurrence_step step = {.query = operand(r, RIG_REC_Q, keyed),
                                .key = operand(r, RIG_REC_K, keyed),
                                .rate = 1,
                                .reads_old_state = kind == RIG_RECURRENCE_RWKV6,
                                .n_keys = r->n_keys};
    if (kind > RIG_RECURRENCE_MAMBA) {
        step.decays = operand(r, RIG_REC_GATE, row);
        step.probe = kind == RIG_RECURRENCE_RWKV7 ? operand(r, RIG_REC_A, row) : NULL;
        step.feedback = step.probe ? operand(r, RIG_REC_B, row) : NULL;
        return step;
    }
    step.rate = *operand(r, RIG_REC_A, row);
    step.decay = decays[0];
    step.decays = r->node->src[RIG_REC_GATE]->shape[0] > 1 ? decays : NULL;
    if (kind == RIG_RECURRENCE_DELTA && step.decays)
        apply(r, RIG_FN_MUL, step.key, decays, product, r->n_keys);
    if (kind == RIG_RECURRENCE_DELTA)
        step.erase = step.decays ? product : step.key;
    return step;
}

// RWKV 6 weighs the current token by a vector of its own.
static void add_bonus(const recurrence *r, rig_row row, const rig_recurrence_step *step,
                      const float *values, int64_t width, float *product, float *results) {
    apply(r, RIG_FN_MUL, step->key, operand(r, RIG_REC_A, row), product, r->n_keys);
    apply(r, RIG_FN_MUL, step->query, product, product, r->n_keys);
    float weight = (float)r->job->isa->sum(product, r->n_keys);
    for (int64_t j = 0; j < width; j++)
        results[j] += weight * values[j];
}

// Where the states of a tile's values are. Each head's are `head_pitch` after the last's.
typedef struct place {
    float *first;
    int64_t pitch, head_pitch;
} place;

static place place_in(const recurrence *r, const rig_tensor *state, int64_t age, rig_tile tile) {
    bool is_transposed = rig_has_transposed_state(r->node);
    int64_t head_pitch = r->n_keys * r->n_values;
    float *row = (float *)rig_row_start(state, (rig_row){tile.row.k, age, 0});
    return (place){row + tile.row.i * head_pitch + tile.column * (is_transposed ? 1 : r->n_keys),
                   is_transposed ? r->n_values : r->n_keys, head_pitch};
}

static void run_token(const recurrence *r, rig_tile tile, place from, place to, scratch s) {
    const rig_node *node = r->node;
    rig_recur_fn *recur =
        rig_has_transposed_state(node) ? r->job->isa->recur_transposed : r->job->isa->recur;
    find_decays(r, tile.row, false, tile.n_rows, s.decays);
    for (int64_t h = 0; h < tile.n_rows; h++, tile.row.i++) {
        rig_recurrence_step step =
            step_of(r, tile.row, s.decays + h * node->src[RIG_REC_GATE]->shape[0], s.product);
        const float *values = operand(r, RIG_REC_V, tile.row) + tile.column;
        float *results = s.results + h * tile.width;
        recur(&step, values, tile.width, from.first + h * from.head_pitch, from.pitch,
              to.first + h * to.head_pitch, to.pitch, results);
        if (step.reads_old_state)
            add_bonus(r, tile.row, &step, values, tile.width, s.product, results);
    }
    scale(r, s.results, node->params.recurrence.scale, s.results, tile.n_rows * tile.width);
}

static void prefetch(const rig_tensor *tensor, rig_row row, int64_t column, int64_t width) {
    if (!rig_has_float_rows(tensor) || column + width > tensor->shape[0])
        return;
    const float *first =
        (const float *)rig_row_start(tensor, rig_repeated_row(tensor, row)) + column;
    for (int64_t i = 0; i < width; i += RIG_ALIGNMENT / sizeof(float))
        __builtin_prefetch(first + i);
    __asm__ volatile(""); // GCC removes a function that does nothing but prefetch
}

// A head's tokens lie too far apart for the hardware to follow.
static void prefetch_token(const recurrence *r, rig_tile tile) {
    const rig_node *node = r->node;
    rig_row later = {tile.row.i, rig_min(tile.row.j + 2, node->result->shape[2] - 1), tile.row.k};
    prefetch(node->src[RIG_REC_V], later, tile.column, tile.width);
    later.i = rig_key_head(node, later.i);
    prefetch(node->src[RIG_REC_K], later, 0, r->n_keys);
    prefetch(node->src[RIG_REC_Q], later, 0, r->n_keys);
    for (int i = 0; i < node->n_args; i++)
        prefetch(node->arg[i], tile.row, tile.column, tile.width);
    if (r->by_token)
        prefetch(node->dst, tile.row, tile.column, tile.width);
}

// Scales and stores the results of the `count` tokens of one head that end with the tile's.
static void finish_tokens(const recurrence *r, rig_tile tile, int64_t count, float *results,
                          int thread) {
    scale(r, results, r->node->params.recurrence.scale, results, count * tile.width);
    if (r->by_token)
        tile = (rig_tile){
            {tile.row.j + 1 - count, tile.row.i, tile.row.k}, count, tile.column, tile.width};
    rig_job_epilogue(r->job, r->by_token ? r->by_token : r->node, tile,
                     (rig_rows){results, tile.width}, thread);
}

// Takes a strip of one head through the first `n_tokens`, with a row for each key.
static void run_turned(const recurrence *r, rig_tile tile, int64_t n_tokens, const float *from,
                       float *to, scratch s, int thread) {
    const rig_cpu_isa *isa = r->job->isa;
    int64_t n_gates = r->node->src[RIG_REC_GATE]->shape[0], width = tile.width;
    isa->transpose(from, r->n_keys, width, r->n_keys, s.turned, width);
    find_decays(r, tile.row, true, 1, s.decays);
    rig_recurrence_step next = step_of(r, tile.row, s.decays, s.product);
    if (next.erase || next.probe) { // a step that changes nothing gives the first token's products
        const float *probe = next.erase ? next.erase : next.probe;
        rig_fill(s.results, 0, width);
        isa->recur_transposed(&(rig_recurrence_step){probe, probe, .decay = 1, .n_keys = r->n_keys},
                              s.results, width, s.turned, width, s.turned, width, s.probed);
    }
    for (int64_t t = 0; t < n_tokens; t++, tile.row.j++) {
        if (t % TOKEN_BATCH == 0) {
            find_decays(r, tile.row, true, rig_min(TOKEN_BATCH + 1, n_tokens - t), s.decays);
            next.decays = next.decays && !next.probe ? s.decays : next.decays;
        }
        rig_recurrence_step step = next;
        if (t + 1 < n_tokens)
            next = step_of(r, (rig_row){tile.row.i, t + 1, tile.row.k},
                           s.decays + (t % TOKEN_BATCH + 1) * n_gates, s.product);
        step.probed = s.probed;
        step.next_probe = next.erase ? next.erase : next.probe;
        prefetch_token(r, tile);
        int64_t n_waiting = r->by_token ? t % TOKEN_BATCH : 0;
        isa->recur_transposed(&step, operand(r, RIG_REC_V, tile.row) + tile.column, width, s.turned,
                              width, s.turned, width, s.results + n_waiting * width);
        if (!r->by_token || n_waiting + 1 == TOKEN_BATCH || t + 1 == n_tokens)
            finish_tokens(r, tile, n_waiting + 1, s.results, thread);
    }
    isa->transpose(s.turned, width, r->n_keys, width, to, r->n_keys);
}

// Each token's state goes straight to its snapshot if it has one, and the next reads it there.
static void run_tile(const recurrence *r, rig_tile tile, int thread) {
    const rig_node *node = r->node;
    const rig_tensor *new_state = node->extra_dst[0];
    scratch s;
    carve(r, rig_job_scratch(r->job, thread), &s);
    place nearby = {s.state, rig_has_transposed_state(node) ? tile.width : r->n_keys,
                    tile.width * r->n_keys};
    place from = place_in(r, node->src[RIG_REC_STATE], 0, tile);
    int64_t n_tokens = node->result->shape[2];
    int64_t n_unsaved = n_tokens - (new_state ? new_state->shape[2] : 0);
    if (!rig_has_transposed_state(node) && n_unsaved >= FEWEST_TOKENS_TO_TURN &&
        tile.width >= FEWEST_VALUES_TO_TURN) {
        for (int64_t h = 0; h < tile.n_rows; h++)
            run_turned(r, (rig_tile){{tile.row.i + h, 0, tile.row.k}, 1, tile.column, tile.width},
                       n_unsaved, from.first + h * from.head_pitch,
                       nearby.first + h * nearby.head_pitch, s, thread);
        from = nearby;
        tile.row.j = n_unsaved;
    }
    for (int64_t age = n_tokens - 1 - tile.row.j; age >= 0; age--, tile.row.j++) {
        place to =
            new_state && age < new_state->shape[2] ? place_in(r, new_state, age, tile) : nearby;
        run_token(r, tile, from, to, s);
        rig_job_epilogue(r->job, node, tile, (rig_rows){s.results, tile.width}, thread);
        from = to;
    }
}

static int64_t count_tiles(const recurrence *r) {
    return r->n_strips * r->n_bands * r->node->result->shape[3];
}

static void run_tiles(void *data, int64_t task, int thread) {
    const recurrence *r = data;
    int64_t end = rig_min((task + 1) * r->bands_per_task, count_tiles(r));
    for (int64_t number = task * r->bands_per_task; number < end; number++) {
        int64_t column = number % r->n_strips * r->strip, band = number / r->n_strips;
        int64_t head = band % r->n_bands * r->band;
        run_tile(r,
                 (rig_tile){{head, 0, band / r->n_bands},
                            rig_min(r->band, r->node->result->shape[1] - head),
                            column,
                            rig_min(r->strip, r->n_values - column)},
                 thread);
    }
}

bool rig_run_recurrence(rig_job *job, const rig_node *node) {
    const int64_t *shape = node->result->shape;
    recurrence r = {job, node, .n_keys = node->src[RIG_REC_K]->shape[0], .n_values = shape[0]};
    rig_simplified room;
    r.by_token = shape[2] >= FEWEST_TOKENS_TO_TURN ? rig_epilogue_along_axis_2(node, &room) : NULL;
    r.strip = rig_min(NARROWEST_STRIP * rig_divide_up(STRIP_FLOATS / NARROWEST_STRIP, r.n_keys),
                      r.n_values);
    r.n_strips = rig_divide_up(r.n_values, r.strip);
    r.band = rig_max(STRIP_FLOATS / 2 / (r.strip * r.n_keys), 1);
    r.n_bands = rig_divide_up(shape[1], r.band);
    r.bands_per_task = rig_divide_up(TASK_FLOATS / shape[2] + 1, r.band * r.strip * r.n_keys);
    if (!rig_job_reserve(job, 0, carve(&r, NULL, &(scratch){0})))
        return false;
    job->context->parallel(job->context, rig_divide_up(count_tiles(&r), r.bands_per_task),
                           run_tiles, &r);
    return true;
}
