// Cuts an argsort into the steps of a merge sort. Each step keeps only as much of a run as the
// result has room for, so the best few of a vocabulary cost little more than reading it.
#include "drivers/et/list.h"
#include "ir/shapes.h"
#include "util/util.h"

enum { FIRST_RUN = 64, RUNS_MERGED = 8, TASK_LENGTH = 8 };

// One step compares every pair in a row. That beats a barrier if each hart has few, as it does when
// one token chooses its experts.
static bool takes_one_step(const rig_et_list *list, const rig_tensor *x) {
    enum { LONGEST = 512, HART_PAIRS = 16 << 10 };
    return x->shape[0] <= FIRST_RUN ||
           (x->shape[0] <= LONGEST &&
            rig_elements(x) * x->shape[0] / list->n_shires / ET_SHIRE_HARTS <= HART_PAIRS);
}

static bool sort_into(rig_et_list *list, const et_operand *out) {
    et_operand from = rig_et_operand(list->node->src[0]), spare = {0};
    int64_t count = from.shape[0], run = 1;
    int64_t group = takes_one_step(list, list->node->src[0]) ? count : FIRST_RUN;
    for (et_kernel kernel = ET_SORT;; kernel = ET_MERGE) {
        int64_t kept = rig_min(group, out->shape[0]);
        int64_t n_left = count / group * kept + rig_min(count % group, kept);
        bool is_last = count <= group;
        et_operand to = is_last ? *out : spare;
        if (!to.address && !is_last)
            to = rig_et_stage(
                list, (uint32_t[]){2 * n_left, out->shape[1], out->shape[2], out->shape[3]});
        et_command *command = rig_et_add(list, kernel, &to, 0);
        if (!command)
            return false;
        command->src[0] = from;
        command->params.sort.count = (uint32_t)count;
        command->params.sort.run = (uint32_t)run;
        command->params.sort.group = (uint32_t)group;
        command->params.sort.kept = (uint32_t)kept;
        command->params.sort.is_descending = list->node->params.argsort.descending != 0;
        command->params.sort.is_last = is_last;
        int64_t stretch = kernel == ET_SORT ? group : run;
        command->n_tasks *= rig_divide_up(count, stretch) * rig_divide_up(stretch, TASK_LENGTH);
        if (is_last)
            return true;
        if (kernel == ET_MERGE)
            spare = from;
        from = to;
        count = n_left;
        run = kept;
        group = RUNS_MERGED * run;
    }
}

bool rig_et_lower_argsort(rig_et_list *list) {
    const rig_node *node = list->node;
    rig_tensor dst = rig_et_dst_of(node);
    et_operand out = rig_et_operand(&dst);
    if (rig_same_shape(&dst, node->result) && out.type == ET_I32 &&
        out.stride[0] == sizeof(int32_t))
        return sort_into(list, &out);
    out = rig_et_stage(list, rig_et_operand(node->result).shape);
    out.type = ET_I32;
    return sort_into(list, &out) && rig_et_add_copy(list, &out, NULL);
}
