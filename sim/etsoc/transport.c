// The model as a card behind the driver's transport.
#include "machine.h"

// The interpreter is built for these, and this file is not.
static bool can_run_here(void) {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#elif defined(__aarch64__)
    return true;
#else
    return false;
#endif
}

static rig_status open_card(int index, chip **out_card, rig_et_properties *properties,
                            rig_why *why) {
    if (index != 0)
        return rig_fail(why, RIG_NOT_FOUND, "there is no et-sim:%d; the only one is et-sim:0",
                        index);
    if (!can_run_here())
        return rig_fail(why, RIG_NOT_FOUND, "et-sim needs AArch64, or x86-64 with AVX2 and FMA");
    *properties = (rig_et_properties){"simulated ET-SoC1 (slow; for checking and counting)", true,
                                      UINT32_MAX, 0};
    return open_chip(out_card, why);
}

const rig_et_transport *rig_et_transport_entry(void) {
    static const rig_et_transport transport = {.version = RIG_ET_TRANSPORT_VERSION,
                                               .open = open_card,
                                               .launch = launch_kernel,
                                               CHIP_ENTRIES};
    return &transport;
}
