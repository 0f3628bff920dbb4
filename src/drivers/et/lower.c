// Turns nodes into commands. Whatever needs a division, a power or a table is worked out here.
#include "cpu/scores.h"
#include "drivers/et/list.h"
#include "drivers/et/support.h"
#include "ir/formulas.h"
#include "util/half.h"
#include "util/util.h"

#include <math.h>

int rig_et_useful_shires(const rig_region *region) {
    // About as much as a hart does in the time that a barrier takes.
    enum { HART_ELEMENTS = 256, HART_PRODUCTS = 1024 };
    double n_harts = 1;
    for (int i = 0; i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        bool shrinks =
            node->op == RIG_OP_REDUCE || node->op == RIG_OP_ARGSORT || node->op == RIG_OP_POOL;
        const rig_tensor *largest = shrinks ? node->src[0] : node->result;
        n_harts = fmax(n_harts, fmax((double)rig_elements(largest) / HART_ELEMENTS,
                                     rig_et_products(node) / HART_PRODUCTS));
    }
    return (int)fmin(ceil(n_harts / ET_SHIRE_HARTS), ET_MAX_SHIRES);
}

// ---- Ops whose tasks are parts of rows --------------------------------------------------------

bool rig_et_share_rows_out(const rig_et_list *list, et_command *command, int64_t longest) {
    enum { SHORTEST = 4 * ET_LINE_FLOATS };
    if (!command)
        return false;
    int64_t each = (int64_t)command->n_tasks * command->shape[0] / list->n_shires / ET_SHIRE_HARTS;
    command->task_length = rig_min(rig_max(rig_divide_up(each, SHORTEST), 1) * SHORTEST,
                                   rig_min(command->tile, longest));
    command->n_tasks *= rig_divide_up(command->shape[0], command->task_length);
    return true;
}

static bool share_rows_out(const rig_et_list *list, et_command *command) {
    return rig_et_share_rows_out(list, command, ET_WIDE_TILE);
}

bool rig_et_add_copy(rig_et_list *list, const et_operand *x, const et_operand *dst) {
    et_command *command = rig_et_add(list, ET_COPY, dst, 0);
    if (command)
        command->src[0] = *x;
    return share_rows_out(list, command);
}

// Sees an operand as units that the kernels move without looking at them.
static void as_bits(et_operand *x, rig_type type) {
    int size = rig_formats[type]->block_size, unit = size % 2 ? 1 : 2;
    x->type = size == sizeof(uint32_t) ? ET_F32 : unit == 2 ? ET_BITS16 : ET_BITS8;
    if (size > (int)sizeof(uint32_t)) {
        x->shape[0] = (uint32_t)(rig_row_size(type, x->shape[0]) / unit);
        x->stride[0] = unit;
    }
}

static bool lower_move(rig_et_list *list, et_kernel kernel) {
    const rig_node *node = list->node;
    et_command *command = rig_et_add(list, kernel, NULL, 0);
    if (!command)
        return false;
    command->src[0] = rig_et_operand(node->src[0]);
    command->src[1] = rig_et_operand(node->src[1]);
    if (rig_et_moves_bytes(node)) {
        as_bits(&command->src[0], node->dst->type);
        as_bits(&command->dst, node->dst->type);
        command->shape[0] = command->src[0].shape[0];
    }
    return share_rows_out(list, command);
}

// ---- Ops whose tasks are rows -----------------------------------------------------------------

static bool lower_fold(rig_et_list *list, et_kernel kernel, int kind, float eps) {
    const rig_tensor *x = list->node->src[0];
    et_command *command = rig_et_add(list, kernel, NULL, 0);
    if (!command)
        return false;
    command->src[0] = rig_et_operand(x);
    command->params.row.kind = kind;
    command->params.row.eps = rig_float_bits(eps);
    command->params.row.share = rig_float_bits(1 / (float)x->shape[0]);
    return true;
}

bool rig_et_add_softmax(rig_et_list *list, const et_operand *x, const et_operand *mask,
                        const et_operand *dst) {
    const rig_node *node = list->node;
    const rig_score_params *params = &node->params.score;
    uint32_t n_slopes = params->max_bias > 0 ? x->shape[2] : 0;
    et_command *command = rig_et_add(list, ET_SOFTMAX, dst, n_slopes);
    if (!command)
        return false;
    command->src[0] = *x;
    command->src[1] = *mask;
    command->src[2] = rig_et_operand(node->src[node->op == RIG_OP_SOFTMAX ? 2 : 4]);
    command->params.score.scale = rig_float_bits(rig_inner_scale(params));
    command->params.score.softcap = params->softcap != 0 ? rig_float_bits(params->softcap) : 0;
    for (uint32_t head = 0; head < n_slopes; head++)
        rig_et_table_of(command)[head] = rig_float_bits(rig_head_slope(params, head, n_slopes));
    return true;
}

static bool lower_softmax(rig_et_list *list) {
    et_operand x = rig_et_operand(list->node->src[0]), mask = rig_et_operand(list->node->src[1]);
    return rig_et_add_softmax(list, &x, &mask, NULL);
}

static bool lower_rope(rig_et_list *list) {
    const rig_node *node = list->node;
    const rig_rope_params *params = &node->params.rope;
    int n_pairs = params->dims / 2;
    size_t width = ET_PADDED((size_t)n_pairs);
    et_command *command = rig_et_add(list, ET_ROPE, NULL, ET_ROPE_ROWS * width);
    if (!command)
        return false;
    for (int i = 0; i < 3; i++)
        command->src[i] = rig_et_operand(node->src[i]);
    command->params.rope.first = params->first;
    command->params.rope.n_pairs = n_pairs;
    command->params.rope.is_normal_mode = params->kind == RIG_ROPE_ADJACENT;
    command->params.rope.gain = rig_float_bits(params->gain);
    uint32_t *table = rig_et_table_of(command);
    for (int pair = 0; pair < n_pairs; pair++) {
        rig_rope_pair turn = rig_rope_pair_at(params, pair);
        double frequency = pow(params->ratio, turn.power) * rig_rope_stretch_at(params, pair);
        double turns = frequency / (2 * RIG_PI), digits = floor(ldexp(turns - floor(turns), 32));
        double remainder = 2 * RIG_PI * (turns - floor(turns) - ldexp(digits, -32));
        table[ET_ROPE_FREQUENCIES * width + pair] = rig_float_bits((float)frequency);
        table[ET_ROPE_DIGITS * width + pair] = isfinite(digits) ? (uint32_t)(uint64_t)digits : 0;
        table[ET_ROPE_REMAINDERS * width + pair] = rig_float_bits((float)remainder);
        table[ET_ROPE_OFFSETS * width + pair] =
            (uint32_t)(turn.position * node->src[0]->shape[2] * node->src[1]->stride[0]);
    }
    return true;
}

// ---- Ops whose tasks are matrices, or strips down them ----------------------------------------

static bool lower_matrices(rig_et_list *list, et_kernel kernel) {
    const rig_node *node = list->node;
    et_command *command = rig_et_add(list, kernel, NULL, 0);
    if (!command)
        return false;
    command->src[0] = rig_et_operand(node->src[0]);
    command->src[1] = rig_et_operand(node->src[1]);
    command->n_tasks /= command->shape[1];
    command->n_tasks *= rig_divide_up(command->shape[0], ET_LINE_FLOATS);
    if (kernel == ET_SINKHORN) {
        command->params.sinkhorn.n_steps = node->params.sinkhorn.n_steps;
        command->params.sinkhorn.eps = rig_float_bits(node->params.sinkhorn.eps);
    }
    return true;
}

static bool lower_node(rig_et_list *list) {
    const rig_node *node = list->node;
    switch (node->op) {
    case RIG_OP_COPY:
        return lower_move(list, ET_COPY);
    case RIG_OP_GATHER:
        return lower_move(list, ET_GATHER);
    case RIG_OP_UNFOLD:
        return rig_et_lower_unfold(list);
    case RIG_OP_CONV:
        return rig_et_lower_conv(list);
    case RIG_OP_POOL:
        return rig_et_lower_pool(list);
    case RIG_OP_RESIZE:
        return rig_et_lower_resize(list);
    case RIG_OP_NORM:
        return lower_fold(list, ET_NORM, node->params.norm.kind, node->params.norm.eps);
    case RIG_OP_REDUCE:
        return lower_fold(list, ET_REDUCE, node->params.reduce.kind, 0);
    case RIG_OP_IOTA:
        return share_rows_out(list, rig_et_add(list, ET_IOTA, NULL, 0));
    case RIG_OP_CUMSUM:
        return lower_fold(list, ET_CUMSUM, 0, 0);
    case RIG_OP_SOLVE_TRI:
        return lower_matrices(list, ET_SOLVE_TRI);
    case RIG_OP_SINKHORN:
        return lower_matrices(list, ET_SINKHORN);
    case RIG_OP_SOFTMAX:
        return lower_softmax(list);
    case RIG_OP_ROPE:
        return lower_rope(list);
    case RIG_OP_MATMUL:
        return rig_et_lower_matmul(list);
    case RIG_OP_MATMUL_ID:
        return rig_et_lower_matmul_id(list);
    case RIG_OP_ATTENTION:
        return node->src[5] ? rig_et_lower_attention_to_cells(list) : rig_et_lower_attention(list);
    case RIG_OP_ARGSORT:
        return rig_et_lower_argsort(list);
    case RIG_OP_SSM_CONV:
        return rig_et_lower_ssm_conv(list);
    case RIG_OP_RECURRENCE:
        return rig_et_lower_recurrence(list);
    case RIG_OP_REORDER:
        return rig_et_lower_reorder(list);
    default: // a map, since nothing else is accepted
        return share_rows_out(list, rig_et_add(list, ET_MAP, NULL, 0));
    }
}

bool rig_et_lower_step(rig_et_list *list, rig_node step) {
    const rig_node *whole = list->node;
    step.name = whole->name;
    list->node = &step;
    bool has_memory = lower_node(list);
    list->node = whole;
    return has_memory;
}

bool rig_et_lower(rig_et_list *list, const rig_region *region) {
    for (int i = 0; i < region->n_nodes; i++) {
        list->node = region->nodes[i];
        list->staged = 0;
        if (rig_elements(list->node->result) > 0 && !lower_node(list))
            return false;
    }
    return rig_et_mark_hazards(list);
}
