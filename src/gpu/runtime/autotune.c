// Chooses the tile for each shape of matmul or attention and each class of batch, by a contest
// whose winner is kept on disk. Every tile has the same arithmetic, so only the order of sums is at
// stake.
#include "gpu/runtime/cache_file.h"
#include "gpu/runtime/contest.h"
#include "gpu/runtime/trial.h"
#include "gpu/schedules/attention.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

enum { SMALLEST_CUT_BATCH = 32, LARGEST_RESULT = 32 << 20, N_KEYS = 512, MOST_ATTENTIONS = 4 };

// What one run of a contest may take on the slowest device of the class.
static const double most_planned_seconds = 0.25;

// The batch that stands for a class: 1, 4, 8, 32, 128 or 512 tokens.
static int64_t class_of_batch(const rig_node *node) {
    int64_t n_tokens = node->src[node->op == RIG_OP_MATMUL]->shape[1], size = 1;
    while (size < n_tokens && size < 512)
        size *= size == 4 ? 2 : 4;
    return size;
}

static bool is_tuned(const rig_gpu *gpu, const rig_node *node) {
    const int64_t *out = node->result->shape;
    bool is_plain_matmul =
        node->op == RIG_OP_MATMUL && node->packed && !node->rule && out[2] * out[3] == 1;
    return gpu->autotunes && rig_elements(node->result) > 0 && !rig_why_blocked(gpu, node) &&
           (is_plain_matmul || (node->op == RIG_OP_ATTENTION && !node->src[RIG_CELLS]));
}

static int tiles_for(const rig_gpu *gpu, const rig_node *node, rig_matmul_tile *out) {
    rig_lowering lowering = {.limits = &gpu->limits, .node = node, .is_bound = true};
    return (node->op == RIG_OP_MATMUL ? rig_matmul_tiles : rig_attention_tiles)(&lowering, out);
}

// Nodes with the same key share a contest. It is 0 for a node that has none.
static uint64_t key_of(const rig_gpu *gpu, const rig_node *node) {
    rig_matmul_tile tiles[RIG_MOST_TILES];
    if (!is_tuned(gpu, node) || tiles_for(gpu, node, tiles) < 2)
        return 0;
    bool is_matmul = node->op == RIG_OP_MATMUL;
    uint64_t key = rig_mix(rig_mix(node->op, tiles->arithmetic), class_of_batch(node));
    for (int i = 0; i <= (is_matmul ? RIG_SRC : RIG_VALUES); i++) {
        const rig_tensor *operand = node->src[i];
        key = rig_mix(rig_mix(rig_mix(key, operand->type), operand->shape[0]),
                      operand->shape[is_matmul ? 1 : 2]);
    }
    return key | 1;
}

static const rig_matmul_tile *tile_with(const rig_gpu *gpu, uint64_t key) {
    for (const rig_tuned *each = gpu->tuned; each; each = each->next)
        if (each->key == key)
            return &each->tile;
    return NULL;
}

const rig_matmul_tile *rig_tuned_tile(const rig_gpu *gpu, const rig_node *node) {
    return gpu->tuned ? tile_with(gpu, key_of(gpu, node)) : NULL;
}

static void add_node(rig_contest *c, const rig_node *like) {
    bool is_matmul = like->op == RIG_OP_MATMUL;
    int n = c->region.n_nodes++;
    c->region.nodes = c->pointers;
    c->pointers[n] = &c->nodes[n];
    c->nodes[n] = (rig_node){.op = like->op,
                             .name = "a trial",
                             .params = like->params,
                             .src = {like->src[0], c->inputs},
                             .packed = like->packed,
                             .result = &c->result,
                             .dst = &c->result,
                             .plan = &c->region};
    for (int i = RIG_Q; i <= RIG_VALUES && !is_matmul; i++)
        c->nodes[n].src[i] = &c->inputs[i];
}

static void shape_tensors(rig_contest *c, const rig_node *like, int64_t n_tokens) {
    const int64_t *first = like->src[0]->shape;
    c->inputs[0] = rig_trial_tensor(RIG_TYPE_F32, first[0], n_tokens, 1);
    c->result = rig_trial_tensor(RIG_TYPE_F32, first[1], n_tokens, 1);
    if (like->op == RIG_OP_MATMUL)
        return;
    for (int i = RIG_Q; i <= RIG_VALUES; i++)
        c->inputs[i] = rig_trial_tensor(like->src[i]->type, like->src[i]->shape[0],
                                        i == RIG_Q ? n_tokens : N_KEYS, like->src[i]->shape[2]);
    c->result = rig_trial_tensor(RIG_TYPE_F32, like->result->shape[0], first[2], n_tokens);
}

static double planned_seconds(const rig_gpu *gpu, const rig_contest *c, const rig_node *like) {
    const rig_gpu_tuning *tuning = rig_tuning_of(&gpu->limits);
    bool is_matmul = like->op == RIG_OP_MATMUL;
    double n_terms = is_matmul ? (double)like->src[0]->shape[0] : 3.0 * N_KEYS;
    double bytes = (double)rig_extent(is_matmul ? like->src[0] : &c->inputs[RIG_KEYS]);
    return fmax(2 * n_terms * (double)rig_elements(&c->result) / tuning->operations_per_second,
                bytes / tuning->bytes_per_second);
}

// A matmul's contest multiplies several of the model's own weights, so that they are not all in the
// device's cache. A batch that would take too long, or too much memory, is cut down.
static void shape_contest(const rig_gpu *gpu, const rig_region *region, int first, uint64_t key,
                          rig_contest *c) {
    const rig_node *like = region->nodes[first];
    for (int64_t n_tokens = class_of_batch(like);; n_tokens /= 2) {
        shape_tensors(c, like, n_tokens);
        if (n_tokens <= SMALLEST_CUT_BATCH ||
            (planned_seconds(gpu, c, like) <= most_planned_seconds &&
             rig_extent(&c->result) <= LARGEST_RESULT))
            break;
    }
    double most = fmin(most_planned_seconds / planned_seconds(gpu, c, like),
                       like->op == RIG_OP_MATMUL ? RIG_MOST_CONTEST_NODES : MOST_ATTENTIONS);
    add_node(c, like);
    for (int i = first + 1; i < region->n_nodes && c->region.n_nodes + 1 <= most; i++)
        if (key_of(gpu, region->nodes[i]) == key)
            add_node(c, region->nodes[i]);
    c->n_tiles = tiles_for(gpu, c->nodes, c->tiles);
}

// A file that names a tile which is no longer offered is ignored.
static int recall(const rig_contest *c, const char *path) {
    char *bytes;
    size_t size;
    int found = -1;
    if (rig_read_cache(path, &bytes, &size, NULL) == RIG_OK && size == sizeof *c->tiles)
        for (int n = 0; n < c->n_tiles; n++)
            found = memcmp(bytes, &c->tiles[n], size) == 0 ? n : found;
    free(bytes);
    return found;
}

static rig_matmul_tile best_tile(rig_gpu *gpu, const rig_region *region, int first, uint64_t key) {
    rig_contest c = {0};
    rig_matmul_tile own[RIG_MOST_TILES];
    tiles_for(gpu, region->nodes[first], own);
    shape_contest(gpu, region, first, key, &c);
    if (c.n_tiles == 0 || c.tiles->arithmetic != own->arithmetic) // its layout or batch is unusual
        return own[0];
    char path[PATH_MAX];
    rig_cache_path("tile", rig_mix(rig_tuning_identity(gpu), key), path);
    int n = recall(&c, path);
    if (n < 0 && (n = rig_hold_contest(gpu, &c)) >= 0 && *path)
        rig_write_cache(path, &c.tiles[n], sizeof *c.tiles, NULL);
    return c.tiles[rig_max(n, 0)];
}

void rig_autotune(rig_gpu *gpu, const rig_region *region) {
    for (int i = 0; i < region->n_nodes; i++) {
        uint64_t key = key_of(gpu, region->nodes[i]);
        rig_tuned *added = key && !tile_with(gpu, key) ? malloc(sizeof *added) : NULL;
        if (added) {
            *added = (rig_tuned){gpu->tuned, key, best_tile(gpu, region, i, key)};
            gpu->tuned = added;
        }
    }
}
