// The processor as a device. It runs the whole IR in host memory, and keeps nothing between runs.
#include "cpu/bands.h"
#include "drivers/cpu/ops.h"
#include "drivers/drivers.h"

static rig_kernel_fn *const kernels[RIG_OP_COUNT] = {
    [RIG_OP_MAP] = rig_run_map,
    [RIG_OP_COPY] = rig_run_move,
    [RIG_OP_GATHER] = rig_run_move,
    [RIG_OP_ATTENTION] = rig_run_attention,
    [RIG_OP_NORM] = rig_run_norm,
    [RIG_OP_SOFTMAX] = rig_run_softmax,
    [RIG_OP_REDUCE] = rig_run_reduce,
    [RIG_OP_ROPE] = rig_run_rope,
    [RIG_OP_ARGSORT] = rig_run_argsort,
    [RIG_OP_CONV] = rig_run_conv,
    [RIG_OP_UNFOLD] = rig_run_unfold,
    [RIG_OP_POOL] = rig_run_pool,
    [RIG_OP_RESIZE] = rig_run_resize,
    [RIG_OP_GLU] = rig_run_compound,
    [RIG_OP_BATCH_NORM] = rig_run_compound,
};

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    if (index != 0)
        return rig_fail(why, RIG_NOT_FOUND, "there is no cpu:%d; the only one is cpu:0", index);
    const rig_cpu_isa *isa;
    RIG_TRY(rig_cpu_choose_isa(services, &isa, why));
    snprintf(info->description, sizeof info->description, "this processor, with %s kernels",
             isa->name);
    info->concurrent = true;
    info->joins_matmuls = true;
    *out_device = (void *)isa;
    return RIG_OK;
}

static void close_device(void *device) {
    (void)device;
}

static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device, (void)node, (void)offer, (void)why;
    return true;
}

bool rig_cpu_prefers_host(const void *device, const rig_node *node) {
    const rig_cpu_isa *isa = device;
    return (node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID) &&
           isa->lacks_tuned_reader(node->src[0]->type) && rig_rows_per_matrix(node) <= 2;
}

// Returns how many nodes the kernel covered, or 0 if memory ran out.
static int run_kernel(rig_job *job, rig_node *const *nodes, int n_nodes) {
    const rig_node *node = nodes[0];
    if (rig_elements(node->result) == 0)
        return 1;
    bool leads_matmuls = n_nodes > 1 && nodes[1]->joined && rig_elements(nodes[1]->result) > 0;
    if (leads_matmuls || node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID)
        return rig_run_matmuls(job, nodes, n_nodes);
    return kernels[node->op](job, node);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)program;
    rig_job job = {.isa = device, .context = context};
    for (int i = 0, n_done; i < region->n_nodes; i += n_done) {
        if (context->should_stop(context))
            return rig_fail(why, RIG_STOPPED, "the application asked to stop");
        n_done = run_kernel(&job, region->nodes + i, region->n_nodes - i);
        if (n_done == 0)
            return rig_fail(why, RIG_NO_MEMORY, "cannot allocate working memory to compute %s",
                            region->nodes[i]->name);
        if (job.has_bad_index)
            return rig_fail(why, RIG_INVALID, "%s was given an index that is out of range",
                            region->nodes[i]->name);
        if (context->kernel_done)
            context->kernel_done(context, i + n_done);
    }
    return RIG_OK;
}

static void describe(void *device, const rig_node *node, rig_choices *choices) {
    const rig_cpu_isa *isa = device;
    rig_say(&choices->kernel, "%s in %s, the best instruction set allowed here",
            node->op == RIG_OP_MAP ? "an expression" : "the only kernel for this op", isa->name);
    rig_say(&choices->precision, "F32 throughout, since less would gain nothing");
    if (node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID)
        rig_describe_matmul(isa, node, choices);
    else if (node->op == RIG_OP_ATTENTION && rig_elements(node->result) > 0)
        rig_describe_attention(isa, node, choices);
    else if (node->op == RIG_OP_CONV)
        rig_describe_conv(isa, node, choices);
}

const rig_driver rig_cpu_driver = {
    .version = RIG_DRIVER_VERSION,
    .name = "cpu",
    .open = open_device,
    .close = close_device,
    .accept = accept,
    .run = run,
    .describe = describe,
};
