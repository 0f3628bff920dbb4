#include "drivers/et/list.h"

#include "drivers/et/card.h"
#include "drivers/et/panels.h"
#include "drivers/et/support.h"
#include "ir/shapes.h"
#include "util/half.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)ET_MAX_TERMS == RIG_MAX_TERMS && (int)ET_RESULT == RIG_TERM_RESULT &&
                   (int)ET_ARG == RIG_TERM_ARG && (int)ET_NUMBER == RIG_TERM_NUMBER &&
                   (int)ET_CALL == RIG_TERM_CALL,
               "the kernels take terms as they are");
_Static_assert(sizeof(et_operand) == ET_LINE && sizeof(et_workspace) % ET_LINE == 0,
               "these are whole lines");

void rig_et_list_free(rig_et_list *list) {
    for (int i = 0; i < list->count; i++)
        free(list->entries[i].command);
    free(list->entries);
    *list = (rig_et_list){0};
}

static et_type type_of(rig_type type) {
    static const et_type types[RIG_TYPE_COUNT] = {
        [RIG_TYPE_F32] = ET_F32,    [RIG_TYPE_F16] = ET_F16, [RIG_TYPE_BF16] = ET_BF16,
        [RIG_TYPE_F8_E4M3] = ET_F8, [RIG_TYPE_I32] = ET_I32, [RIG_TYPE_I64] = ET_I64};
    return rig_is_quantised(type) ? ET_BLOCKS : types[type];
}

et_operand rig_et_operand(const rig_tensor *tensor) {
    if (!tensor)
        return (et_operand){0};
    const rig_et_block *block = tensor->device.block;
    et_operand x = {.address = block ? block->address + tensor->device.offset : 0,
                    .type = type_of(tensor->type)};
    for (int axis = 0; axis < RIG_RANK; axis++) {
        x.shape[axis] = (uint32_t)tensor->shape[axis];
        x.stride[axis] = tensor->shape[axis] > 1 ? tensor->stride[axis] : 0;
    }
    if (tensor->shape[0] == 1)
        x.stride[0] = et_element_size(x.type);
    if (x.type == ET_BLOCKS) {
        const rig_format *format = rig_formats[tensor->type];
        x.stride[0] = 0;
        x.format = (uint8_t)tensor->type;
        x.block_shift = (uint8_t)__builtin_ctz(format->block_length / ET_GROUP);
        x.block_size = format->block_size;
    }
    return x;
}

et_operand rig_et_stage(rig_et_list *list, const uint32_t shape[RIG_RANK]) {
    et_operand x = {.address = RIG_ET_STAGING + list->staged, .stride = {sizeof(float)}};
    memcpy(x.shape, shape, sizeof x.shape);
    size_t size = rig_align(shape[0] * sizeof(float));
    for (int axis = 1; axis < RIG_RANK; axis++) {
        x.stride[axis] = (int64_t)size;
        size *= shape[axis];
    }
    list->staged += size;
    if (list->staged > list->staging_size)
        list->staging_size = list->staged;
    return x;
}

rig_tensor rig_et_stage_tensor(rig_et_list *list, const int64_t shape[RIG_RANK]) {
    static const rig_et_block staging = {.address = RIG_ET_STAGING};
    et_operand x = rig_et_stage(list, (uint32_t[]){shape[0], shape[1], shape[2], shape[3]});
    rig_tensor tensor = {.type = RIG_TYPE_F32,
                         .device = {(void *)&staging, x.address - RIG_ET_STAGING}};
    memcpy(tensor.shape, shape, sizeof tensor.shape);
    memcpy(tensor.stride, x.stride, sizeof tensor.stride);
    return tensor;
}

rig_tensor rig_et_view(rig_tensor x, int64_t offset, const rig_axis axes[RIG_RANK]) {
    x.device.offset += offset;
    rig_set_axes(&x, x.offset + offset, axes);
    return x;
}

rig_range rig_et_lines_of(const et_operand *x) {
    if (!x->address || x->type >= ET_PANELS_F32) // nothing writes packed weights
        return (rig_range){0};
    size_t end = x->address + et_unit_size(x);
    for (int axis = 0; axis < RIG_RANK; axis++)
        end += (x->shape[axis] - 1) * x->stride[axis];
    return (rig_range){x->address / ET_LINE * ET_LINE, rig_align(end)};
}

static et_command *append(rig_et_list *list, size_t size) {
    if (list->count == list->capacity) {
        int capacity = 2 * list->capacity + 16;
        rig_et_entry *entries = realloc(list->entries, capacity * sizeof *entries);
        if (!entries)
            return NULL;
        list->entries = entries;
        list->capacity = capacity;
    }
    et_command *command = size <= UINT32_MAX ? aligned_alloc(ET_LINE, size) : NULL;
    if (!command)
        return NULL;
    memset(command, 0, size);
    command->size = (uint32_t)size;
    list->entries[list->count++] = (rig_et_entry){command, list->node->name};
    list->size += size;
    return command;
}

rig_tensor rig_et_dst_of(const rig_node *node) {
    rig_tensor dst = *node->dst;
    if (!node->rows && rig_is_packed(&dst)) {
        memcpy(dst.shape, node->result->shape, sizeof dst.shape);
        rig_pack_strides(&dst);
    }
    return dst;
}

static void set_store(et_command *command, const rig_node *node) {
    rig_tensor dst = rig_et_dst_of(node);
    bool quantizes = rig_is_quantised(dst.type) && !rig_et_moves_bytes(node);
    command->is_reshaped = node->rows || !rig_same_shape(&dst, node->result) || quantizes;
    command->dst = rig_et_operand(&dst);
    command->rows = rig_et_operand(node->rows);
    memcpy(command->shape, rig_et_operand(node->result).shape, sizeof command->shape);
}

static void set_expression(et_command *command, const rig_node *node) {
    command->n_args = (uint8_t)node->n_args;
    for (int i = 0; i < node->n_args; i++)
        command->arg[i] = rig_et_operand(node->arg[i]);
    command->n_terms = node->n_terms;
    et_term *terms = (et_term *)((char *)command + command->terms_at);
    for (int i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        terms[i] = (et_term){term.kind, term.fn, term.a, term.b, rig_float_bits(term.number)};
    }
}

et_command *rig_et_add(rig_et_list *list, et_kernel kernel, const et_operand *dst,
                       size_t table_words) {
    const rig_node *node = list->node;
    size_t terms_at = sizeof(et_command) + (dst ? 0 : node->n_args * sizeof(et_operand));
    size_t table_at = rig_align(terms_at + (dst ? 0 : node->n_terms * sizeof(et_term)));
    et_command *command = append(list, rig_align(table_at + table_words * sizeof(uint32_t)));
    if (!command)
        return NULL;
    command->kernel = kernel;
    command->terms_at = (uint32_t)terms_at;
    command->table_at = table_words ? (uint32_t)table_at : 0;
    if (dst) {
        command->dst = *dst;
        memcpy(command->shape, dst->shape, sizeof command->shape);
    } else {
        set_expression(command, node);
        set_store(command, node);
    }
    command->tile = command->n_terms <= ET_WIDE_TERMS ? ET_WIDE_TILE : ET_TILE;
    command->n_tasks = (uint64_t)command->shape[1] * command->shape[2] * command->shape[3];
    return command;
}

uint32_t *rig_et_table_of(et_command *command) {
    return (uint32_t *)((char *)command + command->table_at);
}

static void relocate(et_operand *x, uint64_t staging) {
    if (x->address >= RIG_ET_STAGING)
        x->address += staging - RIG_ET_STAGING;
}

void rig_et_list_write(const rig_et_list *list, uint64_t staging, char *out) {
    for (int i = 0; i < list->count; i++) {
        const et_command *command = list->entries[i].command;
        et_command head = *command;
        for (size_t source = 0; source < RIG_COUNT_OF(head.src); source++)
            relocate(&head.src[source], staging);
        relocate(&head.dst, staging);
        memcpy(out, command, command->size);
        memcpy(out, &head, sizeof head);
        for (uint32_t more = 0; more < command->n_more_operands; more++) {
            et_operand x = et_more_operands(command)[more];
            relocate(&x, staging);
            memcpy(out + command->table_at + more * sizeof x, &x, sizeof x);
        }
        out += command->size;
    }
}
