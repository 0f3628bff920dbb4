// Remembers which kinds of node have had a kernel fail, and what they get instead.
#include "gpu/runtime/kernels.h"
#include "util/util.h"

bool rig_uses_a_texture(const rig_node *node) {
    bool uses = node->dst->scope;
    for (int i = 0; i < 2; i++)
        uses = uses || (node->src[i] && node->src[i]->scope);
    for (int i = 0; i < node->n_args; i++)
        uses = uses || node->arg[i]->scope;
    return uses;
}

static uint64_t mix_type(uint64_t hash, const rig_tensor *tensor) {
    return rig_mix(hash, tensor ? tensor->type + 1 : 0);
}

// The blocklist's key. It hashes only what accept() can know, and nothing that changes from one
// bind to the next.
static uint64_t kind_of(const rig_node *node) {
    uint64_t hash = mix_type(mix_type(node->op, node->dst), node->rows);
    hash = rig_mix(hash, node->rule ? 3 : rig_has_packed_layout(node) + rig_uses_a_texture(node));
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        hash = mix_type(hash, node->src[i]);
    for (int i = 0; i < node->n_terms; i++)
        hash = rig_mix(hash, node->terms[i].kind << 8 | node->terms[i].fn);
    return hash;
}

const rig_blocked_kernel *rig_why_blocked(const rig_gpu *gpu, const rig_node *node) {
    int count = gpu->n_blocked;
    uint64_t kind = count ? kind_of(node) : 0;
    for (int i = 0; i < count; i++)
        if (gpu->blocklist[i].kind == kind)
            return &gpu->blocklist[i];
    return NULL;
}

const rig_gpu_limits *rig_limits_for(const rig_gpu *gpu, const rig_node *node) {
    return rig_why_blocked(gpu, node) ? &gpu->plain_limits : &gpu->limits;
}

static void warn(const rig_gpu *gpu, const rig_node *node, const rig_why *fault, const char *then) {
    rig_warn(gpu->services, "%s: %.200s, so %.40s and its like %s", gpu->name, fault->text,
             node->name, then);
    gpu->services->count("kernel_faults", 1);
}

rig_status rig_block_kernel(rig_gpu *gpu, const rig_node *node, const rig_why *fault,
                            rig_why *why) {
    rig_blocked_kernel *blocked = (rig_blocked_kernel *)rig_why_blocked(gpu, node);
    if (blocked) {
        if (!blocked->is_declined) {
            blocked->second = *fault;
            blocked->is_declined = true;
            warn(gpu, node, fault, "are declined");
        }
        return rig_fail(why, RIG_UNSUPPORTED, "%s", fault->text);
    }
    if (gpu->n_blocked == RIG_MAX_TROUBLES)
        return rig_fail(why, RIG_DEVICE_ERROR, "too many of %s's kernels have failed; %.250s",
                        gpu->name, fault->text);
    gpu->blocklist[gpu->n_blocked].kind = kind_of(node);
    gpu->blocklist[gpu->n_blocked].first = *fault;
    gpu->n_blocked++;
    warn(gpu, node, fault, "get plain kernels");
    return RIG_OK;
}
