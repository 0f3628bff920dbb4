// Rewrites conv(w, x) * scale, where the scale is one constant for each filter, as
// conv(w * scale, x) with the new filters folded. With decompose and fold before it, this is what
// takes a batch norm out of a network, leaving only a bias.
#include "ir/expr.h"
#include "passes/folding.h"
#include "passes/hazards.h"
#include "passes/uses.h"

static void along_filters(rig_tensor *out, const rig_tensor *scale, const rig_tensor *unused) {
    (void)unused;
    rig_set_axes(out, scale->offset, (rig_axis[]){{1, 0}, {1, 0}, {1, 0}, rig_axis_of(scale, 2)});
}

static bool varies_only_by_channel(const rig_tensor *scale, const rig_tensor *unused) {
    (void)unused;
    return scale->shape[0] == 1 && scale->shape[1] == 1 && scale->shape[3] == 1;
}

static bool is_product(const rig_node *node) {
    return node->op == RIG_OP_MAP && node->n_args == 2 && node->n_terms == 3 &&
           node->terms[2].kind == RIG_TERM_CALL && node->terms[2].fn == RIG_FN_MUL;
}

static bool can_absorb(rig_compilation *unit, const rig_node *conv, const rig_node *product,
                       int side, const rig_uses *uses, rig_why *why) {
    rig_graph *graph = unit->graph;
    const rig_tensor *scale = product->arg[1 - side];
    if (unit->target->options.strict)
        return rig_decline(why, "under --strict the device runs every node itself");
    if (!conv->src[0]->constant || !scale->constant)
        return rig_decline(why, "%s can change between runs",
                           scale->constant ? conv->src[0]->name : scale->name);
    if (rig_is_external(conv->dst) || uses->n_reads != 1 || uses->n_writers != 1)
        return rig_decline(why, "%s is also used unscaled", conv->name);
    if (conv->n_terms > 0 || conv->rows || conv->dst->type != RIG_TYPE_F32)
        return rig_decline(why, "%s is changed as it is stored", conv->name);
    return (rig_assume(graph, varies_only_by_channel, scale, NULL) &&
            rig_assume(graph, rig_has_same_shape, conv->result, conv->dst) &&
            rig_assume(graph, rig_has_same_shape, conv->result, product->result) &&
            rig_assume(graph, rig_is_same_view, product->arg[side], conv->dst)) ||
           rig_decline(why, "%s is not one number for each filter", scale->name);
}

// The product becomes a map that only passes its argument on, which fuse then removes.
static void absorb(rig_graph *graph, rig_node *conv, rig_node *product, int side) {
    rig_tensor *filters = conv->src[0];
    rig_tensor *scale = rig_derive_view(graph, along_filters, product->arg[1 - side], NULL);
    rig_tensor *scaled = rig_derive_value(graph, filters->name, rig_same_shape_as, filters);
    rig_node *scaling = scale && scaled ? rig_add_node(graph, filters->name, RIG_OP_MAP) : NULL;
    if (!scaling)
        return;
    rig_expr expr = {0}, passed_on = {0};
    int first = rig_expr_arg(&expr, filters);
    rig_expr_attach(graph, scaling, &expr,
                    rig_expr_call(&expr, RIG_FN_MUL, first, rig_expr_arg(&expr, scale)));
    scaling->result = scaling->dst = conv->src[0] = scaled;
    scaling->notes->place = RIG_AT_BIND;
    scaling->notes->why_placed = "it moves a scale into a convolution's filters";
    rig_expr_attach(graph, product, &passed_on, rig_expr_arg(&passed_on, product->arg[side]));
}

void rig_pass_absorb(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    const rig_uses *all_uses = rig_find_uses(unit);
    int n_nodes = graph->n_nodes;
    for (int i = 0; all_uses && i < n_nodes; i++) {
        rig_node *product = graph->nodes[i];
        for (int side = 0; side < 2 && is_product(product); side++) {
            const rig_uses *uses = &all_uses[product->arg[side]->value->id];
            rig_node *conv =
                uses->n_writers > 0 && uses->writer < i ? graph->nodes[uses->writer] : NULL;
            if (!conv || conv->op != RIG_OP_CONV || conv->notes->place == RIG_AT_BIND)
                continue;
            rig_checkpoint before = rig_checkpoint_of(graph);
            rig_why why;
            if (can_absorb(unit, conv, product, side, uses, &why)) {
                absorb(graph, conv, product, side);
                break;
            }
            rig_roll_back(graph, before);
            rig_hold_back(unit, conv, &why);
        }
    }
    if (graph->n_nodes > n_nodes)
        rig_hoist_folded(unit);
}
