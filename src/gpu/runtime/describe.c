// Tells people about the device, and how a node is computed, which is found by lowering it again.
#include "gpu/lower.h"
#include "gpu/packing.h"
#include "gpu/runtime/kernels.h"
#include "ir/layouts.h"

typedef struct description {
    rig_lowering lowering; // first, so that its callback can find the rest
    rig_recipe main;       // of the launch that does the most
    double operations;
    int n_launches;
} description;

static const char in_matrices[] =
    "F16 products and F32 sums, since the device has cooperative matrices";

static rig_status take_draft(rig_lowering *lowering, const rig_draft *draft) {
    description *d = (description *)lowering;
    if (d->n_launches++ == 0 || draft->operations > d->operations) {
        d->main = draft->recipe;
        d->operations = draft->operations;
    }
    return RIG_OK;
}

static const char *how_fetched(const rig_recipe *recipe) {
    const rig_operand_form *weight = &recipe->operands[RIG_SRC];
    if (weight->is_fetched)
        return "; read through a texture";
    return recipe->features & RIG_GPU_TEXTURES && rig_is_quantised(weight->type)
               ? "; read as a buffer, since it has more texels than a texture over one may"
               : "";
}

static void describe_library(const rig_gpu *gpu, const rig_node *node, rig_choices *choices) {
    const rig_library_trial *times = &gpu->library_trials[node->src[0]->type];
    if (gpu->library_wish == RIG_ALWAYS)
        rig_say(&choices->kernel, "%s, since it was asked for", node->rule->provider);
    else
        rig_say(&choices->kernel, "%s, since it was %.2f times as fast as our kernel in a trial",
                node->rule->provider, times->ours / times->theirs);
    rig_say(&choices->layout, "rows of F32, to which any other operand is first copied");
}

static void describe_texels(const rig_node *node, rig_choices *choices) {
    const rig_tensor *image = node->src[node->op == RIG_OP_CONV], *dst = node->dst;
    image = image ? image : node->n_args > 0 ? node->arg[0] : dst;
    rig_say(&choices->layout, "from %s in a %s to %s in a %s, four channels at a time",
            rig_layout_names[image->layout], rig_scope_names[image->scope],
            rig_layout_names[dst->layout], rig_scope_names[dst->scope]);
}

static void describe_matmul(const rig_node *node, const rig_recipe *recipe, rig_choices *choices) {
    static const char *const precisions[] = {
        [RIG_IN_F32] = "F32 products and sums",
        [RIG_IN_VECTORS] = "F32 products and sums, four at a time",
        [RIG_IN_F16] =
            "F16 products, 4 to a sum, since the graph allows it and the device has F16 arithmetic",
        [RIG_IN_INT8] = "activations rounded to 8 bits, since the device has integer dot products",
        [RIG_IN_MATRICES] = in_matrices};
    const rig_matmul_tile *tile = &recipe->tile;
    const rig_packed_weight *packed = node->packed;
    bool is_tiled = rig_is_tiled(tile);
    rig_say(&choices->kernel, "%s, as it has %s tokens; %d rows by %d a group, in %d slices",
            is_tiled ? "tiled matmul" : "matrix-vector", is_tiled ? "many" : "few",
            (int)rig_rows_of_group(tile), tile->tokens,
            tile->arithmetic == RIG_IN_MATRICES ? 1 : tile->slices);
    rig_say(&choices->precision, "%s", precisions[tile->arithmetic]);
    if (!packed)
        rig_say(&choices->layout, "as it is, since it is small or can change");
    else if (packed->n_parts > 1)
        rig_say(&choices->layout, "bands of %d rows, in %d parts that each fit a binding%s",
                RIG_BAND, packed->n_parts, how_fetched(recipe));
    else
        rig_say(&choices->layout, "bands of %d rows, so that loads coalesce%s", RIG_BAND,
                how_fetched(recipe));
}

void rig_gpu_describe(void *device, const rig_node *node, rig_choices *choices) {
    description d = {.lowering = {.limits = rig_limits_for(device, node),
                                  .node = node,
                                  .tuned = rig_tuned_tile(device, node),
                                  .is_bound = true,
                                  .take = take_draft}};
    if (rig_lower(&d.lowering) != RIG_OK || d.n_launches == 0)
        return;
    rig_say(&choices->kernel, "%s, %u threads a group, in %d launch%s", d.main.schedule->name,
            d.main.n_threads, d.n_launches, d.n_launches > 1 ? "es" : "");
    rig_say(&choices->precision, "F32 throughout");
    if (d.main.matrix_side)
        rig_say(&choices->precision, "%s", in_matrices);
    if (d.main.op == RIG_OP_MATMUL || d.main.op == RIG_OP_MATMUL_ID)
        describe_matmul(node, &d.main, choices);
    if (node->rule)
        describe_library(device, node, choices);
    if (rig_has_packed_layout(node))
        describe_texels(node, choices);
    const rig_blocked_kernel *blocked = rig_why_blocked(device, node);
    if (blocked)
        rig_say(&choices->kernel, "a plain %s, because %.250s", d.main.schedule->name,
                blocked->first.text);
}

void rig_gpu_introduce(void *device, FILE *page) {
    const rig_gpu_limits *limits = &((const rig_gpu *)device)->limits;
    fprintf(page, "  %u threads and %u KiB of shared memory a group; %u bindings of %u MiB; %s\n",
            limits->group_threads, limits->shared_size >> 10, limits->n_bindings,
            limits->binding_size >> 20, limits->shares_memory ? "memory used in place" : "staging");
    fprintf(page, "  features:%s", limits->features ? "" : " none");
    for (int i = 0; i < RIG_GPU_FEATURE_COUNT; i++)
        if (limits->features >> i & 1)
            fprintf(page, " %s%s", rig_gpu_feature_names[i],
                    limits->features >> (i + 1) ? "," : "");
    fprintf(page, "\n");
}
