// The card of driver.c, grown until it runs a Llama such as SmolLM2 whole. docs/tutorial.md gets
// here one op at a time.
//
//     cc -O2 -shared -fPIC transformer.c -o libtransformer.so -lm
//     outrigger check --device ./libtransformer.so
#include <outrigger/driver.h>

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const rig_services *outrigger;

// ---- Opening and memory, as in driver.c -------------------------------------------------------

static rig_status open_card(const rig_services *services, int index, void **out_device,
                            rig_device_info *info, rig_why *why) {
    if (index > 0)
        return rig_fail(why, RIG_NOT_FOUND, "there is one example card, so no number %d", index);
    outrigger = services;
    snprintf(info->description, sizeof info->description, "a card that runs a transformer");
    info->own_memory = true;
    info->launch_seconds = 20e-6;
    info->seconds_per_byte = 1 / 8e9;
    info->simulated = true; // so `explain` goes by the quotes, and not by this stand-in's speed
    *out_device = NULL;
    return RIG_OK;
}

static void close_card(void *device) {
    (void)device;
}

static rig_status alloc_block(void *device, size_t size, void **out_block, rig_why *why) {
    (void)device;
    *out_block = malloc(size);
    return *out_block ? RIG_OK
                      : rig_fail(why, RIG_NO_MEMORY, "the card has no room for %zu bytes", size);
}

static void free_block(void *device, void *block) {
    (void)device;
    free(block);
}

static char *on_card(rig_address address) {
    return (char *)address.block + address.offset;
}

static rig_status upload(void *device, rig_address to, const void *from, size_t size,
                         rig_why *why) {
    (void)device, (void)why;
    memcpy(on_card(to), from, size);
    return RIG_OK;
}

static rig_status download(void *device, void *to, rig_address from, size_t size, rig_why *why) {
    (void)device, (void)why;
    memcpy(to, on_card(from), size);
    return RIG_OK;
}

// ---- Kernels ----------------------------------------------------------------------------------
//
// Each computes row [i,j,k] of its op's result, as floats. `scratch` has room for a row of each
// source, and for a score for each key. It returns false if an index is out of range.

typedef bool kernel_fn(const rig_node *node, int64_t i, int64_t j, int64_t k, float *out,
                       float *scratch);

// One call serves every type, quantised or not.
static void read_row(const rig_tensor *x, int64_t i, int64_t j, int64_t k, float *out) {
    const char *row = on_card(x->device) + rig_row_offset(x, i, j, k);
    outrigger->dequantize(x->type, row, out, x->shape[0]);
}

static int32_t read_index(const rig_tensor *ids, int64_t at, int64_t i, int64_t j) {
    return ((const int32_t *)(on_card(ids->device) + rig_row_offset(ids, i, j, 0)))[at];
}

// Several of x's matrices, side by side, share one of w's, as query heads share their keys.
static void read_grouped(const rig_tensor *w, int64_t i, const rig_tensor *x, int64_t j, int64_t k,
                         float *out) {
    read_row(w, i, j / (x->shape[2] / w->shape[2]), k / (x->shape[3] / w->shape[3]), out);
}

static float dot(const float *a, const float *b, int64_t length) {
    float sum = 0;
    for (int64_t n = 0; n < length; n++)
        sum += a[n] * b[n];
    return sum;
}

static bool matmul(const rig_node *node, int64_t i, int64_t j, int64_t k, float *out,
                   float *scratch) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    float *activations = scratch, *weights = scratch + x->shape[0];
    read_row(x, i, j, k, activations);
    for (int64_t n = 0; n < w->shape[1]; n++) {
        read_grouped(w, n, x, j, k, weights);
        out[n] = dot(weights, activations, w->shape[0]);
    }
    return true;
}

static bool norm(const rig_node *node, int64_t i, int64_t j, int64_t k, float *out,
                 float *scratch) {
    int64_t length = node->src[0]->shape[0];
    read_row(node->src[0], i, j, k, scratch);
    double squares = 0; // a float would overflow
    for (int64_t n = 0; n < length; n++)
        squares += (double)scratch[n] * scratch[n];
    double scale = 1 / sqrt(squares / (double)length + node->params.norm.eps);
    for (int64_t n = 0; n < length; n++)
        out[n] = (float)(scratch[n] * scale);
    return true;
}

// The angle is a double because a position of thousands would leave a float few digits.
static bool rope(const rig_node *node, int64_t i, int64_t j, int64_t k, float *out,
                 float *scratch) {
    (void)scratch;
    const rig_rope_params *rope = &node->params.rope;
    bool is_neox = rope->kind == RIG_ROPE_HALVES;
    double angle = read_index(node->src[1], j, 0, 0);
    read_row(node->src[0], i, j, k, out);
    for (int64_t pair = 0; pair < rope->dims / 2; pair++, angle *= rope->ratio) {
        float *a = &out[is_neox ? pair : 2 * pair], *b = a + (is_neox ? rope->dims / 2 : 1);
        float cosine = (float)cos(angle), sine = (float)sin(angle), first = *a;
        *a = first * cosine - *b * sine;
        *b = first * sine + *b * cosine;
    }
    return true;
}

// The result has its heads before its tokens, and q has them after.
static bool attention(const rig_node *node, int64_t head, int64_t token, int64_t k, float *out,
                      float *scratch) {
    const rig_tensor *q = node->src[0], *keys = node->src[1], *values = node->src[2];
    const rig_tensor *mask = node->src[3];
    int64_t n_keys = keys->shape[1], width = values->shape[0];
    float *scores = scratch, *query = scores + n_keys, *row = query + q->shape[0];
    read_row(q, token, head, k, query);
    read_row(mask, token, head % mask->shape[2], k % mask->shape[3], scores);
    float largest = -INFINITY, total = 0;
    for (int64_t s = 0; s < n_keys; s++) {
        if (scores[s] == -INFINITY) // a hidden cell of the cache may hold anything
            continue;
        read_grouped(keys, s, q, head, k, row);
        scores[s] += node->params.score.scale * dot(query, row, q->shape[0]);
        largest = fmaxf(largest, scores[s]);
    }
    memset(out, 0, width * sizeof *out);
    for (int64_t s = 0; s < n_keys; s++) {
        if (scores[s] == -INFINITY)
            continue;
        float weight = expf(scores[s] - largest);
        read_grouped(values, s, q, head, k, row);
        for (int64_t n = 0; n < width; n++)
            out[n] += weight * row[n];
        total += weight;
    }
    for (int64_t n = 0; n < width && total != 0; n++)
        out[n] /= total;
    return true;
}

// The store, which the epilogue does, is all that there is to a copy.
static bool copy(const rig_node *node, int64_t i, int64_t j, int64_t k, float *out,
                 float *scratch) {
    (void)scratch;
    read_row(node->src[0], i, j, k, out);
    return true;
}

static bool gather(const rig_node *node, int64_t i, int64_t j, int64_t k, float *out,
                   float *scratch) {
    (void)scratch;
    const rig_tensor *table = node->src[0];
    int32_t id = read_index(node->src[1], i, j, k);
    if (id < -1 || id >= table->shape[1])
        return false;
    if (id == -1)
        memset(out, 0, table->shape[0] * sizeof *out);
    else
        read_row(table, id, j, k, out);
    return true;
}

static kernel_fn *const kernels[RIG_OP_COUNT] = {
    [RIG_OP_MATMUL] = matmul,       [RIG_OP_NORM] = norm, [RIG_OP_ROPE] = rope,
    [RIG_OP_ATTENTION] = attention, [RIG_OP_COPY] = copy, [RIG_OP_GATHER] = gather,
};

// ---- Accepting --------------------------------------------------------------------------------

// What the kernels above leave out.
static const char *what_is_lacking(const rig_node *node) {
    const rig_rope_params *rope = &node->params.rope;
    const rig_score_params *score = &node->params.score;
    switch (node->op) {
    case RIG_OP_NORM:
        return node->params.norm.kind != RIG_NORM_RMS ? "any norm but RMS" : NULL;
    case RIG_OP_ROPE:
        if (rope->kind > RIG_ROPE_HALVES || rope->first != 0 || node->src[2])
            return "sections, offsets or frequency factors in a rope";
        return rope->stretch != 1 || rope->gain != 1 ? "a rope that is stretched or scaled" : NULL;
    case RIG_OP_ATTENTION:
        if (!node->src[3] || node->src[4] || node->src[5])
            return "attention with sinks or cells, or without a mask";
        return score->max_bias != 0 || score->softcap != 0 ? "ALiBi or a soft cap" : NULL;
    case RIG_OP_COPY:
    case RIG_OP_GATHER: {
        rig_type from = node->src[0]->type, to = node->dst->type;
        bool is_quantised = outrigger->format(from)->block_length > 1;
        bool would_change =
            from == RIG_TYPE_I32 || from == RIG_TYPE_I64 || (is_quantised && to == from);
        return would_change ? "moving what a trip through floats would change" : NULL;
    }
    default:
        return NULL;
    }
}

static double operations_of(const rig_node *node) {
    double each = 1 + node->n_terms;
    if (node->op == RIG_OP_MATMUL)
        each += 2 * (double)node->src[0]->shape[0];
    if (node->op == RIG_OP_ATTENTION)
        each += 4 * (double)node->src[1]->shape[1];
    return each * (double)rig_elements(node->result);
}

static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device;
    if (node->op != RIG_OP_MAP && (node->op >= RIG_OP_COUNT || !kernels[node->op]))
        return rig_decline(why, "the card has no kernel for this op");
    if (what_is_lacking(node))
        return rig_decline(why, "the card cannot do %s", what_is_lacking(node));
    for (int i = 0; i < RIG_MAX_SOURCES; i++) {
        const rig_tensor *x = node->src[i];
        if (x && x->shape[0] > 1 && x->stride[0] != outrigger->format(x->type)->block_size)
            return rig_decline(why, "the card needs packed rows, and %s has gaps", x->name);
    }
    offer->seconds = operations_of(node) / 4e11;
    return true;
}

// ---- Running ----------------------------------------------------------------------------------

typedef struct job {
    const rig_node *node;
    float *values, *scratch;
    int64_t scratch_length; // for each thread
    atomic_bool has_bad_index;
} job;

static void compute_row(void *data, int64_t row, int thread) {
    job *work = data;
    const int64_t *shape = work->node->result->shape;
    int64_t i = row % shape[1], j = row / shape[1] % shape[2], k = row / shape[1] / shape[2];
    if (!kernels[work->node->op](work->node, i, j, k, work->values + row * shape[0],
                                 work->scratch + thread * work->scratch_length))
        work->has_bad_index = true;
}

// The epilogue works at `host` addresses. This card's memory can be mapped there; one that cannot
// would download these tensors first, and upload dst afterwards.
static rig_tensor *mapped(const rig_tensor *tensor, rig_tensor *room) {
    if (!tensor)
        return NULL;
    *room = *tensor;
    room->host = on_card(tensor->device);
    return room;
}

static rig_status finish(rig_node node, const float *values, rig_context *context, rig_why *why) {
    rig_tensor args[RIG_MAX_ARGS], dst, rows;
    for (int i = 0; i < node.n_args; i++)
        node.arg[i] = mapped(node.arg[i], &args[i]);
    node.dst = mapped(node.dst, &dst);
    node.rows = mapped(node.rows, &rows);
    return context->epilogue(context, &node, values, why);
}

static rig_status run_node(const rig_node *node, rig_context *context, rig_why *why) {
    int64_t count = rig_elements(node->result);
    if (count == 0)
        return RIG_OK;
    if (node->op == RIG_OP_MAP)
        return finish(*node, NULL, context, why);
    job work = {.node = node};
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        work.scratch_length += node->src[i] ? node->src[i]->shape[0] : 0;
    work.values = context->workspace(context, (count + context->n_threads * work.scratch_length) *
                                                  sizeof(float));
    if (!work.values)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to compute %s", node->name);
    work.scratch = work.values + count;
    context->parallel(context, count / node->result->shape[0], compute_row, &work);
    if (work.has_bad_index)
        return rig_fail(why, RIG_INVALID, "%s was given an index that is out of range", node->name);
    return finish(*node, work.values, context, why);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)device, (void)program;
    for (int i = 0; i < region->n_nodes; i++) {
        if (context->should_stop(context))
            return rig_fail(why, RIG_STOPPED, "the application asked to stop");
        RIG_TRY(run_node(region->nodes[i], context, why));
        if (context->kernel_done)
            context->kernel_done(context, i + 1);
    }
    return RIG_OK;
}

const rig_driver *rig_driver_entry(void) {
    static const rig_driver driver = {
        .version = RIG_DRIVER_VERSION,
        .name = "example",
        .open = open_card,
        .close = close_card,
        .accept = accept,
        .alloc = alloc_block,
        .free = free_block,
        .upload = upload,
        .download = download,
        .run = run,
    };
    return &driver;
}
