#include "runtime/work.h"

#include "ir/graph.h"

static uint64_t weight_operations(const rig_node *node) {
    bool is_matmul = node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID;
    if (!(is_matmul || node->op == RIG_OP_CONV) || !node->src[0]->constant)
        return 0;
    const int64_t *shape = node->src[0]->shape;
    return 2 * rig_elements(node->result) * (is_matmul ? shape[0] : shape[0] * shape[1] * shape[2]);
}

rig_work rig_work_in(const rig_region *region) {
    rig_work work = {0};
    for (int i = 0; i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        if (rig_elements(node->result) == 0)
            continue;
        work.n_kernels += !node->joined;
        work.weight_operations += weight_operations(node);
        for (const rig_origin *origin = node->notes->origins; origin; origin = origin->next)
            work.n_origins++;
    }
    return work;
}
