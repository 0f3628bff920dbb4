// Nodes that are only an expression.
#include "drivers/cpu/axes.h"
#include "drivers/cpu/ops.h"
#include "ir/expr.h"

#include <string.h>

static void map_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    rig_job_epilogue(job, node, tile, (rig_rows){NULL, 0}, thread);
}

bool rig_run_map(rig_job *job, const rig_node *node) {
    if (!rig_job_reserve(job, 0, 0))
        return false;
    rig_simplified room;
    node = rig_simplify_axes(node, &room);
    rig_job_for_tiles(job, node, room.is_transposed ? RIG_CHUNK : 0, 1, map_tile);
    return true;
}

bool rig_run_compound(rig_job *job, const rig_node *node) {
    rig_expr expr = {0};
    rig_node map = *node;
    map.n_terms = rig_expr_compound(&expr, node) + 1;
    map.terms = expr.terms;
    map.n_args = expr.n_args;
    memcpy(map.arg, expr.args, sizeof map.arg);
    return rig_run_map(job, &map);
}
