#include "drivers/rknpu/npu.h"

#include "drivers/rknpu/runs.h"
#include "os/host_memory.h"
#include "os/paths.h"
#include "os/variables.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/utsname.h>

static rig_status find_chip(bool is_model, const rig_npu_chip **out_chip, rig_why *why) {
    const rig_npu_chip *named, *detected = rig_npu_chips;
    RIG_TRY(rig_npu_named_chip(&named, why));
    rig_status status = is_model ? RIG_OK : rig_npu_detect_chip(&detected, why);
    *out_chip = named ? named : detected;
    if (!is_model && named && detected && named != detected)
        return rig_fail(why, RIG_INVALID, "RKNPU_DEVICE is %s, but the device tree names an %s",
                        named->name, detected->name);
    return named ? RIG_OK : status;
}

static rig_status load_library(rig_npu *npu, rig_why *why) {
    char name[PATH_MAX] = "librknnrt.so";
    if (npu->is_model)
        rig_own_library_path("librknnrt-sim.so", name, sizeof name);
    else
        RIG_TRY(rig_npu_check_kernel(why));
    return rig_rknn_load(name, npu->vendor.services, &npu->vendor.calls, why);
}

static rig_status make_first_contact(rig_npu *npu, rig_why *why) {
    rig_why cause;
    rig_status status = rig_npu_enter_domain(&npu->vendor, npu->home_domain, &cause);
    if (status == RIG_OK)
        return RIG_OK;
    return rig_fail(why, status, "cannot start the NPU: %.220s%s", cause.text,
                    status == RIG_DEVICE_ERROR && !npu->is_model
                        ? "; is Rockchip's rknpu kernel driver loaded?"
                        : "");
}

static rig_status start(rig_npu *npu, rig_why *why) {
    RIG_TRY(rig_npu_read_settings(npu->chip, &npu->settings, why));
    RIG_TRY(rig_cpu_choose_isa(npu->vendor.services, &npu->isa, why));
    RIG_TRY(load_library(npu, why));
    rig_npu_start_lanes(&npu->vendor.lanes, &npu->vendor.calls,
                        RIG_NPU_LANES_PER_CORE * __builtin_popcount(npu->settings.cores));
    npu->vendor.sets_cores = npu->chip->n_cores > 1;
    npu->cache.vendor = &npu->vendor;
    npu->home_domain = __builtin_ctz(npu->settings.domains);
    rig_npu_heap_init(&npu->heap, &npu->vendor, npu->settings.domains, npu->settings.memory);

    rig_npu_allowance allowance;
    RIG_TRY(rig_npu_claim_descriptors(&npu->cache, &allowance, why));
    RIG_TRY(make_first_contact(npu, why));
    RIG_TRY(rig_npu_test_cores(npu, why));
    RIG_TRY(rig_npu_share_descriptors(&npu->cache, allowance, why));
    rig_npu_empty_cache(&npu->cache);
    rig_npu_load_costs(npu);
    return RIG_OK;
}

rig_status rig_npu_open(const rig_services *services, bool is_model, rig_npu **out_npu,
                        rig_why *why) {
    const rig_npu_chip *chip;
    RIG_TRY(find_chip(is_model, &chip, why));
    rig_npu *npu = calloc(1, sizeof *npu);
    if (!npu)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to open the NPU");
    npu->chip = chip;
    npu->is_model = is_model;
    npu->vendor.services = services;
    npu->vendor.driver_name = is_model ? "rknpu-sim" : "rknpu";
    rig_status status = start(npu, why);
    if (status == RIG_OK)
        *out_npu = npu;
    else
        rig_npu_close(npu);
    return status;
}

void rig_npu_close(rig_npu *npu) {
    rig_npu_stop_lanes(&npu->vendor.lanes);
    rig_npu_empty_cache(&npu->cache);
    rig_npu_leave_domains(&npu->vendor);
    free(npu);
}

static void print_settings(FILE *page) {
    static const char *const names[] = {"RKNPU_DEVICE", "RKNPU_CORES", "RKNPU_DOMAINS",
                                        "RKNPU_HYBRID", "OUTRIGGER_RKNPU_MEMORY"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (rig_variable(names[i]))
            fprintf(page, "  %s=%s\n", names[i], rig_variable(names[i]));
}

void rig_npu_introduce(void *device, FILE *page) {
    const rig_npu *npu = device;
    struct utsname system = {0};
    char version[128];
    size_t available, total;
    uname(&system);
    rig_host_memory(&available, &total);
    rig_npu_kernel_version(version, sizeof version);
    fprintf(page, "  Outrigger " RIG_VERSION " on Linux %s, %s, with %s kernels and %zu MiB\n",
            system.release, system.machine, npu->isa->name, total >> 20);
    fprintf(page, "  library: %s\n", npu->vendor.calls.path);
    if (npu->is_model)
        fprintf(page, "  This is a software model. Its times say nothing about a board.\n");
    else
        fprintf(page, "  kernel driver: %s\n", version);
    print_settings(page);
    for (int core = 0; core < npu->chip->n_cores; core++)
        if (npu->settings.cores >> core & 1)
            fprintf(page, "  core %d: %s\n", core,
                    *npu->core_faults[core].text ? npu->core_faults[core].text : "right answers");
    for (int type = 0; type < npu->chip->n_types; type++) {
        rig_npu_tiles t = npu->vendor.tiles[type];
        if (npu->has_type[type])
            fprintf(page, "  %s: right answers; tiles of %d in A, %d x %d in B and %d in C\n",
                    rig_npu_types[type].name, t.a, t.n, t.k, t.c);
        else
            fprintf(page, "  %s: %s\n", rig_npu_types[type].name, npu->type_faults[type].text);
    }
    fprintf(page, "  at most %d contexts, %d working buffers and %zu MiB of weights\n",
            npu->cache.most_contexts + npu->cache.most_own_contexts, npu->cache.most_buffers,
            npu->heap.capacity >> 20);
}
