#include "drivers/rknpu/descriptors.h"

#include "drivers/rknpu/heap.h"
#include "util/util.h"

#include <dirent.h>
#include <sys/resource.h>

enum {
    PLENTY = 2048,
    FOR_THE_HOST = 64,
    FEWEST_CONTEXTS = 12,
    FEWEST_BUFFERS = 32,
    FEWEST_IN_ALL = 300,
};

static int count_open(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static rig_status too_few(int n_left, int n_needed, rig_why *why) {
    return rig_fail(why, RIG_UNSUPPORTED,
                    "the NPU needs %d file descriptors, and this process may open only %d more; "
                    "raise the hard limit (ulimit -Hn)",
                    n_needed, n_left);
}

rig_status rig_npu_claim_descriptors(rig_npu_cache *cache, rig_npu_allowance *out_allowance,
                                     rig_why *why) {
    int n_open = count_open();
    rlim_t wanted = n_open + PLENTY;
    struct rlimit limit = {0};
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < wanted) {
        struct rlimit raised = {limit.rlim_max < wanted ? limit.rlim_max : wanted, limit.rlim_max};
        limit = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit;
    }
    int n_left = (int)(limit.rlim_cur < wanted ? limit.rlim_cur : wanted) - n_open;
    *out_allowance = (rig_npu_allowance){n_open, n_left};
    cache->most_contexts = FEWEST_CONTEXTS;
    cache->most_buffers = FEWEST_BUFFERS;
    return n_left < FEWEST_IN_ALL ? too_few(n_left, FEWEST_IN_ALL, why) : RIG_OK;
}

rig_status rig_npu_share_descriptors(rig_npu_cache *cache, rig_npu_allowance allowance,
                                     rig_why *why) {
    int n_contexts = 1, n_taken = count_open() - allowance.n_open; // one is the domain's anchor
    for (int i = 0; i < cache->most_contexts; i++)
        n_contexts += cache->context_keys[i].last_used != 0;
    for (int i = 0; i < cache->most_buffers; i++)
        n_taken -= cache->buffers[i].last_used != 0;
    int each = (int)rig_max(1, rig_divide_up(n_taken, n_contexts));

    int fewest = FOR_THE_HOST + RIG_NPU_MOST_CHUNKS + FEWEST_BUFFERS +
                 (RIG_NPU_DOMAINS + FEWEST_CONTEXTS) * each;
    int spare = allowance.n_left - fewest;
    if (spare < 0)
        return too_few(allowance.n_left, fewest, why);
    cache->most_buffers = (int)rig_min(RIG_NPU_MOST_BUFFERS, FEWEST_BUFFERS + spare / 5);
    cache->most_contexts =
        (int)rig_min(RIG_NPU_MOST_CONTEXTS, FEWEST_CONTEXTS + spare * 3 / 5 / each);
    return RIG_OK;
}
