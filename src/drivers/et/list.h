// A region as a list of commands, from its nodes to its bytes.
#ifndef RIG_DRIVERS_ET_LIST_H
#define RIG_DRIVERS_ET_LIST_H

#include "drivers/et/command.h"
#include "ir/shapes.h"
#include "outrigger/driver.h"
#include "util/ranges.h"

// The staging memory moves when it grows, so a list pretends that it is here until it is written.
#define RIG_ET_STAGING ((uint64_t)1 << 60)

typedef struct rig_et_entry {
    et_command *command;
    const char *name; // of the node that it helps to compute
} rig_et_entry;

// Start from a zeroed one with n_shires set.
typedef struct rig_et_list {
    int n_shires;
    rig_et_entry *entries;
    int count, capacity;
    size_t size; // of all the commands
    size_t staging_size, shire_memory_size;

    // While it is being made.
    const rig_node *node;
    size_t staged; // bytes that this node has taken
} rig_et_list;

void rig_et_list_free(rig_et_list *list);

// ---- lower.c and lower_*.c. False or NULL means that memory ran out. ---------------------------

// How many shires the region can keep busy. Each one more makes every barrier slower.
int rig_et_useful_shires(const rig_region *region);
bool rig_et_lower(rig_et_list *list, const rig_region *region);

bool rig_et_lower_matmul(rig_et_list *list);
bool rig_et_lower_matmul_id(rig_et_list *list);
bool rig_et_lower_attention(rig_et_list *list);
bool rig_et_lower_attention_to_cells(rig_et_list *list);
bool rig_et_lower_argsort(rig_et_list *list);
bool rig_et_lower_unfold(rig_et_list *list);
bool rig_et_lower_conv(rig_et_list *list);
bool rig_et_lower_pool(rig_et_list *list);
bool rig_et_lower_resize(rig_et_list *list);
bool rig_et_lower_ssm_conv(rig_et_list *list);
bool rig_et_lower_recurrence(rig_et_list *list);
bool rig_et_lower_reorder(rig_et_list *list);
// Lowers a made-up node, which is one step of the real one.
bool rig_et_lower_step(rig_et_list *list, rig_node step);
// Cuts a command's rows into tasks of at most `longest` elements. False if it is NULL.
bool rig_et_share_rows_out(const rig_et_list *list, et_command *command, int64_t longest);
// Adds a softmax of x, which stores to `dst` as rig_et_add() does. The mask may be zeroed.
bool rig_et_add_softmax(rig_et_list *list, const et_operand *x, const et_operand *mask,
                        const et_operand *dst);
bool rig_et_add_copy(rig_et_list *list, const et_operand *x, const et_operand *dst);

// ---- list.c -----------------------------------------------------------------------------------

// Zeroed if `tensor` is NULL.
et_operand rig_et_operand(const rig_tensor *tensor);
// The node's dst, viewed in the result's shape if its strides allow, to save divisions.
rig_tensor rig_et_dst_of(const rig_node *node);
// F32 that lasts until the end of the node, with each row at the start of a line.
et_operand rig_et_stage(rig_et_list *list, const uint32_t shape[RIG_RANK]);
rig_tensor rig_et_stage_tensor(rig_et_list *list, const int64_t shape[RIG_RANK]);
// Starts `offset` bytes into x.
rig_tensor rig_et_view(rig_tensor x, int64_t offset, const rig_axis axes[RIG_RANK]);
// The whole lines that an operand touches, and those in its gaps.
rig_range rig_et_lines_of(const et_operand *x);

// Adds a command that stores its op's result to `dst`. If that is NULL, the command ends with the
// node's own expression and store.
et_command *rig_et_add(rig_et_list *list, et_kernel kernel, const et_operand *dst,
                       size_t table_words);
uint32_t *rig_et_table_of(et_command *command);

// Writes list->size bytes.
void rig_et_list_write(const rig_et_list *list, uint64_t staging, char *out);

// ---- hazards.c --------------------------------------------------------------------------------

// Says which commands wait for a barrier, and which operands are evicted. False if memory ran out.
bool rig_et_mark_hazards(rig_et_list *list);

#endif
