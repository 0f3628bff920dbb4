// Cuts plain and indexed matmuls into tasks, and attention into two matmuls and a softmax.
#include "drivers/et/list.h"
#include "drivers/et/pack.h"
#include "drivers/et/panels.h"
#include "drivers/et/support.h"
#include "formats/unpack.h"
#include "ir/shapes.h"
#include "util/half.h"
#include "util/util.h"

#include <string.h>

enum {
    // A shire's L2 is 512 KiB, and its share of L3 twice that.
    ROUND_IN_L2 = 512 << 10,
    LARGEST_ROUND = 1 << 20,
    SCORES_IN_L3 = 16 << 20,
    LARGEST_TEAM = 16,
};

static void plan_matvec(rig_et_list *list, et_command *command) {
    const et_operand *w = &command->src[0];
    command->n_tasks *= rig_divide_up(command->shape[0], ET_PANEL);
    int64_t shire_tasks = rig_divide_up((int64_t)command->n_tasks, list->n_shires);
    int64_t largest = rig_min(rig_min(LARGEST_TEAM, ET_SHIRE_HARTS / shire_tasks),
                              w->shape[0] / (int64_t)et_block_length(w));
    uint32_t team = 1;
    while (2 * (int64_t)team <= largest)
        team *= 2;
    command->params.matvec.team = team;
    list->shire_memory_size =
        rig_max((int64_t)list->shire_memory_size, (int64_t)ET_SHIRE_HARTS * ET_LINE);
}

typedef struct tiling {
    int64_t panel_size; // bytes, unpacked
    int64_t n_panels, band_tiles, n_bands;
} tiling;

static int64_t task_count(const tiling *t, int64_t strip_panels) {
    return rig_divide_up(t->n_panels, strip_panels) * t->band_tiles * t->n_bands;
}

// A low band fits in L2, but a round then needs more strips to give every minion a task.
static tiling cut_into_bands(const et_command *command) {
    enum { LOWEST_BAND = 8 };
    int64_t panel_size = (int64_t)command->src[0].shape[0] * ET_LINE;
    int64_t height = LOWEST_BAND, n_tiles = rig_divide_up(command->shape[1], ET_PANEL);
    while (height < ET_SHIRE_MINIONS && ET_SHIRE_MINIONS / height * panel_size > LARGEST_ROUND)
        height *= 2;
    int64_t n_bands = rig_divide_up(n_tiles, height);
    return (tiling){panel_size, rig_divide_up(command->shape[0], ET_PANEL),
                    rig_divide_up(n_tiles, n_bands),
                    n_bands * command->shape[2] * command->shape[3]};
}

// Wider strips spread the cost of storing each row, and narrower ones keep more minions busy.
static int64_t choose_strip(const tiling *t, int64_t round_strips, int64_t n_minions) {
    enum { STORING = 16 << 10 }; // in the time of multiplying a byte of a panel
    int64_t widest = rig_min(ET_MAX_STRIP, ROUND_IN_L2 / round_strips / t->panel_size);
    int64_t best = 1, least = INT64_MAX;
    for (int64_t width = 1; width <= rig_min(widest, t->n_panels); width++) {
        int64_t time =
            rig_divide_up(task_count(t, width), n_minions) * (width * t->panel_size + STORING);
        if (time < least) {
            least = time;
            best = width;
        }
    }
    return best;
}

// Gives how many strips a shire can unpack at a time, up to `wanted`, and makes room for them.
static uint32_t reserve_round(rig_et_list *list, const et_operand *w, int64_t wanted,
                              int64_t strip_size) {
    int64_t round = rig_max(1, rig_min(wanted, LARGEST_ROUND / strip_size));
    if (w->type != ET_PANELS_F32)
        list->shire_memory_size = rig_max((int64_t)list->shire_memory_size, round * strip_size);
    return (uint32_t)round;
}

static void plan_matmul(rig_et_list *list, et_command *command) {
    tiling t = cut_into_bands(command);
    int64_t round = ET_SHIRE_MINIONS / t.band_tiles;
    int64_t strip = choose_strip(&t, round, (int64_t)list->n_shires * ET_SHIRE_MINIONS);
    command->n_tasks = task_count(&t, strip);
    command->params.matmul.strip_panels = (uint32_t)strip;
    command->params.matmul.round_strips =
        reserve_round(list, &command->src[0], round, strip * t.panel_size);
    command->params.matmul.band_tiles = (uint32_t)t.band_tiles;
}

// With the table of levels that the weights need, if any.
static et_command *add_command(rig_et_list *list, et_kernel kernel, const et_operand *w,
                               const et_operand *x, const et_operand *dst) {
    const rig_format *format = rig_formats[w->format];
    int n_levels = w->format && et_coding_of(format) == ET_LOOKED_UP ? 1 << format->code_bits : 0;
    et_command *command = rig_et_add(list, kernel, dst, n_levels);
    if (!command)
        return NULL;
    command->src[0] = *w;
    command->src[1] = *x;
    for (int code = 0; code < n_levels; code++)
        rig_et_table_of(command)[code] = rig_float_bits((float)rig_level_of(format, code));
    return command;
}

static bool add_product(rig_et_list *list, const et_operand *w, const et_operand *x,
                        const et_operand *dst) {
    bool is_single = x->shape[1] == 1;
    et_command *command = add_command(list, is_single ? ET_MATVEC : ET_MATMUL, w, x, dst);
    if (!command)
        return false;
    (is_single ? plan_matvec : plan_matmul)(list, command);
    return true;
}

// ---- Operands that have to be copied first ----------------------------------------------------

static bool restage(rig_et_list *list, et_operand *x) {
    et_operand original = *x;
    *x = rig_et_stage(list, original.shape);
    return rig_et_add_copy(list, &original, x);
}

// A product reads through the caches, so it cannot share a line with what it stores.
static bool keep_apart(rig_et_list *list, et_operand *x) {
    et_operand dst = rig_et_operand(list->node->dst);
    return !rig_overlap(rig_et_lines_of(x), rig_et_lines_of(&dst)) || restage(list, x);
}

static bool ready_activations(rig_et_list *list, et_operand *x) {
    bool starts_lines = (x->address | x->stride[1] | x->stride[2] | x->stride[3]) % ET_LINE == 0;
    if (x->type != ET_F32 || x->stride[0] != sizeof(float) || (x->shape[1] > 1 && !starts_lines))
        return restage(list, x);
    return keep_apart(list, x);
}

static et_operand weights_of(const rig_node *node) {
    return node->packed ? rig_et_packed_operand(node) : rig_et_operand(node->src[0]);
}

bool rig_et_lower_matmul(rig_et_list *list) {
    et_operand w = weights_of(list->node), x = rig_et_operand(list->node->src[1]);
    return keep_apart(list, &w) && ready_activations(list, &x) && add_product(list, &w, &x, NULL);
}

// ---- Experts ----------------------------------------------------------------------------------

static bool add_row_products(rig_et_list *list, const et_operand *w, et_operand *x) {
    et_command *command =
        ready_activations(list, x) ? add_command(list, ET_MATVEC_ID, w, x, NULL) : NULL;
    if (!command)
        return false;
    command->src[2] = rig_et_operand(list->node->src[2]);
    plan_matvec(list, command);
    return true;
}

// Gives *x's rows in the order of their experts, from row *out_first on.
static bool route(rig_et_list *list, uint32_t n_experts, et_operand *x, uint32_t *out_first) {
    et_operand ids = rig_et_operand(list->node->src[2]);
    uint32_t n_rows = ids.shape[0] * ids.shape[1], width = ET_PADDED(x->shape[0]);
    // Every task reads all of the ids, so they are put side by side first.
    et_operand packed_ids = rig_et_stage(list, (uint32_t[]){n_rows, 1, 1, 1});
    memcpy(packed_ids.shape, ids.shape, sizeof ids.shape);
    packed_ids.stride[1] = (int64_t)(ids.shape[0] * sizeof(int32_t));
    ids.type = ET_F32;
    *out_first = rig_divide_up(ET_STARTS(n_experts) + n_rows, width);
    et_operand sorted = rig_et_stage(list, (uint32_t[]){width, *out_first + n_rows, 1, 1});
    et_command *command =
        rig_et_add_copy(list, &ids, &packed_ids) ? rig_et_add(list, ET_ROUTE, &sorted, 0) : NULL;
    if (!command)
        return false;
    command->src[0] = *x;
    command->src[1] = packed_ids;
    command->n_tasks = (uint64_t)n_rows + ET_STARTS(n_experts);
    command->params.experts.count = n_experts;
    command->params.experts.first_row = *out_first;
    *x = sorted;
    return true;
}

// The strips are chosen as if the experts had equal shares of the rows.
static void plan_experts(rig_et_list *list, et_command *command) {
    const et_operand *w = &command->src[0];
    int64_t n_tiles = rig_divide_up((int64_t)command->n_tasks, (int64_t)w->shape[2] * ET_PANEL);
    tiling t = {(int64_t)w->shape[0] * ET_LINE, rig_divide_up(w->shape[1], ET_PANEL), n_tiles,
                w->shape[2]};
    int64_t strip = choose_strip(&t, rig_max(1, ET_SHIRE_MINIONS / n_tiles),
                                 (int64_t)list->n_shires * ET_SHIRE_MINIONS);
    command->n_tasks = list->n_shires;
    command->params.experts.strip_panels = (uint32_t)strip;
    command->params.experts.round_strips = reserve_round(
        list, w, rig_min(ET_SHIRE_MINIONS, rig_divide_up(t.n_panels, strip)), strip * t.panel_size);
}

static bool add_expert_products(rig_et_list *list, const et_operand *w, et_operand *x) {
    uint32_t first_row;
    et_command *command =
        route(list, w->shape[2], x, &first_row) ? add_command(list, ET_EXPERTS, w, x, NULL) : NULL;
    if (!command)
        return false;
    command->params.experts.first_row = first_row;
    plan_experts(list, command);
    return true;
}

bool rig_et_lower_matmul_id(rig_et_list *list) {
    et_operand w = weights_of(list->node), x = rig_et_operand(list->node->src[1]);
    return keep_apart(list, &w) &&
           (rig_et_sorts_by_expert(list->node) ? add_expert_products(list, &w, &x)
                                               : add_row_products(list, &w, &x));
}

// ---- Attention --------------------------------------------------------------------------------

static et_operand with_axes_swapped(et_operand x, int first) {
    et_operand swapped = x;
    for (int i = 0; i < 2; i++) {
        swapped.shape[first + i] = x.shape[first + 1 - i];
        swapped.stride[first + i] = x.stride[first + 1 - i];
    }
    return swapped;
}

static et_operand some_rows(et_operand x, uint32_t first, uint32_t count) {
    if (x.address) {
        x.address += first * x.stride[1];
        x.shape[1] = count;
    }
    return x;
}

// Queries are taken a batch at a time, so that their scores stay in L3.
static bool attend(rig_et_list *list, const et_operand *out) {
    const rig_node *node = list->node;
    et_operand q = rig_et_operand(node->src[0]), k = rig_et_operand(node->src[1]);
    et_operand v = rig_et_operand(node->src[2]), mask = rig_et_operand(node->src[3]);
    if (!ready_activations(list, &q) || !keep_apart(list, &k) || !keep_apart(list, &v))
        return false;
    v = with_axes_swapped(v, 0);
    if (v.type == ET_BLOCKS)
        v.type = ET_BLOCK_COLUMNS;

    int64_t token_size = (int64_t)rig_align(k.shape[1] * sizeof(float)) * q.shape[2] * q.shape[3];
    int64_t batch = rig_max(SCORES_IN_L3 / token_size / ET_PANEL, 1) * ET_PANEL;
    et_operand all_scores = rig_et_stage(
        list, (uint32_t[]){k.shape[1], rig_min(batch, q.shape[1]), q.shape[2], q.shape[3]});
    for (int64_t first = 0; first < q.shape[1]; first += batch) {
        uint32_t count = rig_min(batch, q.shape[1] - first);
        et_operand queries = some_rows(q, first, count), biases = some_rows(mask, first, count);
        et_operand scores = some_rows(all_scores, 0, count);
        et_operand results = some_rows(with_axes_swapped(*out, 1), first, count);
        if (!add_product(list, &k, &queries, &scores) ||
            !rig_et_add_softmax(list, &scores, &biases, &scores) ||
            !add_product(list, &v, &scores, &results))
            return false;
    }
    return true;
}

bool rig_et_lower_attention(rig_et_list *list) {
    const rig_node *node = list->node;
    rig_tensor dst = rig_et_dst_of(node);
    if (node->n_terms == 0 && !node->rows && rig_same_shape(&dst, node->result)) {
        et_operand out = rig_et_operand(&dst);
        return attend(list, &out);
    }
    et_operand out = rig_et_stage(list, rig_et_operand(node->result).shape);
    return attend(list, &out) && rig_et_add_copy(list, &out, NULL);
}
