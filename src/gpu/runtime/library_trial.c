// Decides between our matmul and the driver's library by timing both, once for each device and type
// of weight. The times are kept on disk, so that the same command always places the same way.
#include "gpu/runtime/cache_file.h"
#include "gpu/runtime/trial.h"
#include "ir/shapes.h"
#include "os/system.h"
#include "util/counters.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 1024, N_TOKENS = 128, N_ROUNDS = 4 };
// Below this a library's fixed costs rule, and the trial says nothing.
enum { SHORTEST_SIDE = 64 };
// What the library must win by, to pay for the fusion that it prevents.
static const double margin = 1.1;

// The first round also compiles, and is never the fastest.
static rig_status fastest_round(rig_gpu *gpu, rig_trial *trial, double *out_seconds, rig_why *why) {
    RIG_TRY(rig_start_trial(gpu, trial, why));
    RIG_TRY(rig_compile_trial(trial->program, NULL, why));
    *out_seconds = INFINITY;
    for (int round = 0; round < N_ROUNDS; round++) {
        double start = rig_seconds_now();
        RIG_TRY(rig_gpu_run(gpu, &trial->region, trial->program, NULL, why));
        *out_seconds = fmin(*out_seconds, rig_seconds_now() - start);
    }
    return RIG_OK;
}

// Times the library that `rule` names, or our own kernel if it is NULL.
static rig_status time_one(rig_gpu *gpu, rig_type type, const rig_dispatch_rule *rule,
                           double *out_seconds, rig_why *why) {
    char *zeros = calloc(rig_row_size(RIG_TYPE_F32, SIDE), SIDE);
    if (!zeros)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to time a matmul");
    rig_trial trial;
    rig_shape_trial(&trial, type, SIDE, SIDE, N_TOKENS);
    trial.w.host = trial.x.host = trial.y.host = zeros;
    trial.w.constant = !rule;
    trial.node.rule = rule;
    rig_mute_counters(true);
    rig_status status = fastest_round(gpu, &trial, out_seconds, why);
    rig_mute_counters(false);
    rig_end_trial(gpu, &trial);
    free(zeros);
    return status;
}

static void path_for(const rig_gpu *gpu, const rig_node *node, char path[PATH_MAX]) {
    rig_cache_path(node->rule->provider, rig_mix(rig_tuning_identity(gpu), node->src[0]->type),
                   path);
}

static bool recall(const char *path, rig_library_trial *times) {
    char *bytes;
    size_t size;
    if (rig_read_cache(path, &bytes, &size, NULL) == RIG_OK && size == sizeof *times)
        memcpy(times, bytes, size);
    free(bytes);
    return times->ours > 0;
}

// A side that fails counts as infinitely slow. That result is not saved, since the cause may pass.
static void run_trial(rig_gpu *gpu, const rig_node *node, rig_library_trial *times) {
    char path[PATH_MAX];
    path_for(gpu, node, path);
    if (recall(path, times))
        return;
    rig_why fault;
    gpu->services->count("library_trials", 1);
    if (time_one(gpu, node->src[0]->type, NULL, &times->ours, &fault) != RIG_OK)
        times->ours = INFINITY;
    if (time_one(gpu, node->src[0]->type, node->rule, &times->theirs, &fault) != RIG_OK) {
        times->theirs = INFINITY;
        rig_warn(gpu->services, "%s: not using %s, since %.250s", gpu->name, node->rule->provider,
                 fault.text);
    }
    if (*path && isfinite(times->ours + times->theirs))
        rig_write_cache(path, times, sizeof *times, NULL);
}

bool rig_gpu_prefers_library(void *device, const rig_region *chain, rig_why *why) {
    rig_gpu *gpu = device;
    const rig_node *node = chain->nodes[0];
    const rig_tensor *w = node->src[0];
    if (rig_elements(node->result) == 0) // accept() takes these without looking at their types
        return rig_decline(why, "it is empty");
    if (gpu->library_wish == RIG_ALWAYS)
        return true;
    int64_t side = rig_min(rig_min(w->shape[0], w->shape[1]), node->result->shape[1]);
    if (side < SHORTEST_SIDE)
        return rig_decline(why, "its shortest side is %" PRId64 ", and %s is tried from %d", side,
                           node->rule->provider, SHORTEST_SIDE);
    rig_library_trial *times = &gpu->library_trials[w->type];
    if (times->ours == 0)
        run_trial(gpu, node, times);
    return times->theirs * margin < times->ours ||
           rig_decline(why, "%s was %.2f times as fast as our kernel in a trial, and needs %.1f",
                       node->rule->provider, times->ours / times->theirs, margin);
}
