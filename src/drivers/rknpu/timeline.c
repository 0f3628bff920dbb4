#include "drivers/rknpu/timeline.h"

#include "formats/formats.h"
#include "ir/ops.h"
#include "os/system.h"
#include "util/util.h"

void rig_npu_note_rows(const rknn_library *library, int64_t n_rows, int64_t length,
                       double bytes_each) {
    double count = (double)(n_rows * length);
    if (library->sim_work)
        library->sim_work(n_rows == 1 ? RKNN_SIM_ELEMENTS_ON_ONE_CORE : RKNN_SIM_ELEMENTS, count,
                          count * bytes_each);
}

// A mask is taken to be causal, and the CPU skips what it hides.
static double visible_share(const rig_node *node) {
    if (node->op != RIG_OP_ATTENTION || !node->src[3])
        return 1;
    int64_t n_keys = rig_max(1, node->src[1]->shape[1]);
    return 1 - (double)rig_min(node->src[0]->shape[1], n_keys) / 2 / (double)n_keys;
}

void rig_npu_note_nodes(const rknn_library *library, const rig_region *region) {
    for (int i = 0; library->sim_work && i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        rig_sum sum = rig_sum_of(node);
        if (sum.kind < RIG_SUM_OF_PRODUCTS)
            library->sim_work(RKNN_SIM_ELEMENTS, (double)rig_elements(node->result),
                              rig_node_traffic(node));
        else
            library->sim_work(rig_is_quantised(node->src[0]->type) ? RKNN_SIM_INTEGER_OPERATIONS
                                                                   : RKNN_SIM_FLOAT_OPERATIONS,
                              rig_node_operations(node) * visible_share(node),
                              rig_node_traffic(node));
    }
}

double rig_npu_seconds_now(const rknn_library *library) {
    return library->sim_seconds ? library->sim_seconds() : rig_seconds_now();
}
