#include "runtime/work.h"

#include "ir/ops.h"

static uint64_t weight_operations(const rig_node *node) {
    rig_sum sum = rig_sum_of(node);
    bool has_weights = sum.kind == RIG_SUM_OF_PRODUCTS && node->src[0]->constant;
    return has_weights ? 2 * rig_elements(node->result) * sum.n_terms : 0;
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
