// The ops of recurrent layers. Each task has its own part of the state, so it is updated in place.
#include "drivers/et/list.h"
#include "ir/shapes.h"
#include "util/half.h"
#include "util/util.h"

#include <string.h>

_Static_assert((int)ET_DELTA == RIG_RECURRENCE_DELTA && (int)ET_MAMBA == RIG_RECURRENCE_MAMBA &&
                   (int)ET_RWKV7 == RIG_RECURRENCE_RWKV7 && (int)ET_GLA == RIG_RECURRENCE_GLA &&
                   (int)ET_RWKV6 == RIG_RECURRENCE_RWKV6,
               "the kernels take kinds as they are");

// As many whole lines as give each hart a task, but at least one and at most `most` floats.
static uint32_t task_width(const rig_et_list *list, int64_t n_floats, int64_t most) {
    int64_t n_lines =
        rig_divide_up(n_floats, (int64_t)list->n_shires * ET_SHIRE_HARTS * ET_LINE_FLOATS);
    return (uint32_t)(rig_min(n_lines, most / ET_LINE_FLOATS) * ET_LINE_FLOATS);
}

// Axis i of the result is axis order[i] of x.
static et_operand permuted(et_operand x, const int order[RIG_RANK]) {
    et_operand out = x;
    for (int axis = 0; axis < RIG_RANK; axis++) {
        out.shape[axis] = x.shape[order[axis]];
        out.stride[axis] = x.stride[order[axis]];
    }
    if (out.shape[0] == 1)
        out.stride[0] = et_element_size(x.type);
    return out;
}

// `more` is as et_more_operands() gives them.
static et_command *add_with_state(rig_et_list *list, et_kernel kernel, const et_operand *dst,
                                  const et_operand *more, uint32_t n_more) {
    et_command *command = rig_et_add(list, kernel, dst, n_more * sizeof *more / sizeof(uint32_t));
    if (command) {
        command->n_more_operands = n_more;
        memcpy(rig_et_table_of(command), more, n_more * sizeof *more);
    }
    return command;
}

// ---- SSM_CONV and REORDER ---------------------------------------------------------------------

static et_operand channels_first(const rig_tensor *x) {
    if (!x || rig_elements(x) == 0)
        return (et_operand){0};
    return permuted(rig_et_operand(x), (int[]){1, 0, 2, 3});
}

bool rig_et_lower_ssm_conv(rig_et_list *list) {
    enum { TASK_TOKENS = 16 };
    const rig_node *node = list->node;
    const int64_t *shape = node->result->shape;
    et_operand new_state = channels_first(node->extra_dst[0]);
    et_command *command = add_with_state(list, ET_SSM_CONV, NULL, &new_state, 1);
    if (!command)
        return false;
    for (int i = 0; i < 3; i++)
        command->src[i] = channels_first(node->src[i]);
    int64_t n_taps = node->src[1]->shape[0], length = rig_max(TASK_TOKENS, n_taps);
    int64_t n_stretches = rig_divide_up(shape[1], length) * shape[2];
    command->params.ssm_conv.task_tokens = (uint32_t)length;
    command->task_length =
        task_width(list, shape[0] * n_stretches, rig_min(ET_TILE, ET_SPAN / (n_taps + 1)));
    command->n_tasks = n_stretches * rig_divide_up(shape[0], command->task_length);
    return true;
}

bool rig_et_lower_reorder(rig_et_list *list) {
    const rig_node *node = list->node;
    et_command *command = rig_et_add(list, ET_REORDER, NULL, 0);
    if (!command)
        return false;
    command->src[0] = rig_et_operand(node->src[0]);
    command->src[1] = rig_et_operand(node->src[1]);
    command->src[1].type = ET_F32; // so that they are loaded as they are
    command->task_length = task_width(
        list, command->shape[0], rig_min(ET_WIDE_TILE, ET_MAX_TERMS * ET_TILE / command->shape[1]));
    command->n_tasks = rig_divide_up(command->shape[0], command->task_length);
    return true;
}

// ---- RECURRENCE -------------------------------------------------------------------------------

// Tokens are read through the caches, so they cannot share a line with what is stored.
static bool take_tokens(rig_et_list *list, int source, et_operand *x) {
    const rig_node *node = list->node;
    et_operand original = rig_et_operand(node->src[source]), dst = rig_et_operand(node->dst);
    et_operand new_state = rig_et_operand(node->extra_dst[0]);
    *x = original;
    if (!rig_overlap(rig_et_lines_of(x), rig_et_lines_of(&dst)) &&
        !rig_overlap(rig_et_lines_of(x), rig_et_lines_of(&new_state)))
        return true;
    rig_tensor copy = rig_et_stage_tensor(list, node->src[source]->shape);
    *x = rig_et_operand(&copy);
    return rig_et_add_copy(list, &original, x);
}

// As [keys, values, heads, sequences].
static et_operand state_of(const rig_node *node) {
    const int64_t *shape = node->result->shape, size = sizeof(float);
    int64_t n_keys = node->src[RIG_REC_K]->shape[0];
    bool is_transposed = rig_has_transposed_state(node);
    rig_tensor state = *node->src[RIG_REC_STATE];
    rig_set_axes(&state, state.offset,
                 (rig_axis[]){{n_keys, is_transposed ? shape[0] * size : size},
                              {shape[0], is_transposed ? size : n_keys * size},
                              {shape[1], n_keys * shape[0] * size},
                              rig_axis_of(&state, 1)});
    return rig_et_operand(&state);
}

// A task computes one value for every token, so the kernel sees all these with the tokens first.
static void put_tokens_first(et_command *command) {
    static const int order[RIG_RANK] = {2, 0, 1, 3};
    command->dst = permuted(command->dst, order);
    for (int i = 0; i < command->n_args; i++)
        command->arg[i] = permuted(command->arg[i], order);
    memcpy(command->shape, command->dst.shape, sizeof command->shape);
    command->n_tasks = (uint64_t)command->shape[1] * command->shape[2] * command->shape[3];
}

static bool add_recurrence(rig_et_list *list, const et_operand *dst) {
    const rig_node *node = list->node;
    et_operand q, k, v, gate, a, b;
    if (!take_tokens(list, RIG_REC_Q, &q) || !take_tokens(list, RIG_REC_K, &k) ||
        !take_tokens(list, RIG_REC_V, &v) || !take_tokens(list, RIG_REC_GATE, &gate) ||
        !take_tokens(list, RIG_REC_A, &a) || !take_tokens(list, RIG_REC_B, &b))
        return false;
    et_operand more[] = {rig_et_operand(node->extra_dst[0]), gate, a, b, state_of(node)};
    et_command *command = add_with_state(list, ET_RECURRENCE, dst, more, RIG_COUNT_OF(more));
    if (!command)
        return false;
    memcpy(command->src, (et_operand[]){q, k, v}, sizeof command->src);
    const rig_recurrence_params *params = &node->params.recurrence;
    command->params.recurrence.kind = params->kind;
    command->params.recurrence.scale = rig_float_bits(params->scale);
    command->params.recurrence.group =
        params->kind == RIG_RECURRENCE_MAMBA ? v.shape[1] / k.shape[1] : 1;
    put_tokens_first(command);
    return true;
}

static bool can_go_tokens_first(const rig_tensor *x) {
    return rig_is_float(x->type) && (x->shape[2] == 1 || x->stride[2] <= INT32_MAX / ET_PANEL);
}

bool rig_et_lower_recurrence(rig_et_list *list) {
    const rig_node *node = list->node;
    rig_tensor dst = rig_et_dst_of(node);
    bool is_direct = !node->rows && rig_same_shape(&dst, node->result) && can_go_tokens_first(&dst);
    for (int i = 0; i < node->n_args; i++)
        is_direct = is_direct && can_go_tokens_first(node->arg[i]);
    if (is_direct)
        return add_recurrence(list, NULL);
    et_operand out = rig_et_stage(list, rig_et_operand(node->result).shape);
    return add_recurrence(list, &out) && rig_et_add_copy(list, &out, NULL);
}
