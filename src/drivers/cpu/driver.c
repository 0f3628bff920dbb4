// The processor as a device. It runs the whole IR in host memory, and keeps nothing between runs
// but repacked weights.
#include "drivers/cpu/matmul.h"
#include "drivers/drivers.h"
#include "ir/reference.h"

#define LIST_KERNEL(op, kernel) [op] = (kernel),
static rig_kernel_fn *const kernels[RIG_OP_COUNT] = {RIG_EACH_CPU_KERNEL(LIST_KERNEL)};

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
    (void)why;
    if ((node->op == RIG_OP_MATMUL && !rig_is_hadamard(node)) || node->op == RIG_OP_MATMUL_ID)
        offer->layout = rig_layout_for_weight(device, node, NULL);
    return true;
}

// Nodes that another driver gives back come with no program, and with that driver's packing.
static rig_status prepare(void *device, const rig_region *region, void **out_program,
                          rig_why *why) {
    (void)region, (void)why;
    *out_program = device;
    return RIG_OK;
}

bool rig_cpu_prefers_host(const rig_node *node) {
    return node->op != RIG_OP_MATMUL && node->op != RIG_OP_MATMUL_ID && !kernels[node->op];
}

// Returns how many nodes the kernel covered, or 0 if memory ran out.
static int run_kernel(rig_job *job, rig_node *const *nodes, int n_nodes) {
    const rig_node *node = nodes[0];
    if (rig_elements(node->result) == 0)
        return 1;
    if (rig_is_hadamard(node))
        return rig_run_hadamard(job, node);
    bool leads_matmuls = n_nodes > 1 && nodes[1]->joined && rig_elements(nodes[1]->result) > 0 &&
                         !rig_is_hadamard(nodes[1]);
    if (leads_matmuls || node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID)
        return rig_run_matmuls(job, nodes, n_nodes);
    if (kernels[node->op])
        return kernels[node->op](job, node);
    rig_status status = rig_ref_run_node(node, job->context, NULL);
    job->has_bad_index = status == RIG_INVALID;
    return status != RIG_NO_MEMORY;
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    rig_job job = {.isa = device, .context = context, .has_own_packing = program != NULL};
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
    if (rig_is_hadamard(node))
        rig_say(&choices->kernel, "a fast Hadamard transform in %s, as the node allows", isa->name);
    else if (node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID)
        rig_describe_matmul(isa, node, choices);
    else if (node->op == RIG_OP_ATTENTION && rig_elements(node->result) > 0)
        rig_describe_attention(isa, node, choices);
    else if (node->op == RIG_OP_CONV)
        rig_describe_conv(isa, node, choices);
    else if (!kernels[node->op])
        rig_say(&choices->kernel, "the reference, since this op has no kernel yet");
}

const rig_driver rig_cpu_driver = {
    .version = RIG_DRIVER_VERSION,
    .name = "cpu",
    .open = open_device,
    .close = close_device,
    .accept = accept,
    .run = run,
    .pack = rig_repack_weight,
    .free_packed = rig_free_repacked,
    .prepare = prepare,
    .describe = describe,
};
