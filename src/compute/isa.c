#include "compute/isa.h"

#include "base/settings.h"
#include "base/types.h"

#include <assert.h>
#include <math.h>
#include <stdalign.h>
#include <stdlib.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

extern const rig_cpu_isa rig_isa_portable, rig_isa_avx2, rig_isa_avx_vnni, rig_isa_avx512_vnni,
    rig_isa_neon, rig_isa_neon_dot, rig_isa_neon_i8mm;

#if defined(__x86_64__)
static int list_x86_isas(const rig_cpu_isa **out_isas) {
    int count = 0;
    unsigned eax, ebx, ecx, edx;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C))
        return 0;
#if defined(RIG_HAS_VNNI)
    const unsigned avx_vnni = 1U << 4;
    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && eax >= 1 &&
        __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & avx_vnni))
        out_isas[count++] = &rig_isa_avx_vnni;
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vl"))
        out_isas[count++] = &rig_isa_avx512_vnni;
#endif
    out_isas[count++] = &rig_isa_avx2;
    return count;
}
#endif

void rig_cpu_isas(const rig_cpu_isa *out_isas[RIG_MAX_ISAS + 1]) {
    int count = 0;
#if defined(__x86_64__)
    count = list_x86_isas(out_isas);
#elif defined(__aarch64__)
    bool has_dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#if defined(RIG_HAS_I8MM)
    const unsigned long i8mm = 1UL << 13; // older headers have no name for it
    if (has_dot && (getauxval(AT_HWCAP2) & i8mm))
        out_isas[count++] = &rig_isa_neon_i8mm;
#endif
    if (has_dot)
        out_isas[count++] = &rig_isa_neon_dot;
    out_isas[count++] = &rig_isa_neon;
#endif
    out_isas[count++] = &rig_isa_portable;
    out_isas[count] = NULL;
}

// One small product through the half-float and integer instructions, which are the ones that
// emulators and hypervisors get wrong. Its values survive both roundings exactly. It is taken by
// way of a panel too, since only there does Arm use its matrix instructions.
static bool gives_known_answer(const rig_cpu_isa *isa) {
    enum { LENGTH = 32 };
    alignas(64) char group[4 * RIG_GROUP], block[2 * LENGTH];
    float x[LENGTH], expected = 0, found;
    for (int i = 0; i < LENGTH; i++) {
        x[i] = (float)(127 - 7 * i) / 64;
        expected += x[i] * x[i];
    }
    rig_encode(RIG_TYPE_Q8_0, x, block, LENGTH);
    isa->quantise(x, LENGTH, group);
    const rig_matmul_kernel *kernel = isa->matmul_kernel(RIG_TYPE_Q8_0, false);
    rig_weights weights = {RIG_TYPE_Q8_0, block, 0, 1};
    const char *rows[] = {group};
    kernel->dot(weights, rows, 1, 0, LENGTH, &found);
    bool is_right = fabsf(found - expected) < 1e-3F;
    if (kernel->panel_form != RIG_BYTES)
        return is_right;

    alignas(64) char panel[4 * RIG_GROUP * RIG_PANEL];
    alignas(64) float tile[RIG_TILE_WIDTH] = {0};
    assert(kernel->panel_size <= sizeof panel);
    kernel->pack(weights, LENGTH, panel);
    kernel->multiply(rows, 1, 0, panel, 1, LENGTH, tile);
    return is_right && fabsf(tile[0] - expected) < 1e-3F;
}

rig_status rig_cpu_choose_isa(const rig_services *services, const rig_cpu_isa **out_isa,
                              rig_why *why) {
    const rig_cpu_isa *isas[RIG_MAX_ISAS + 1];
    const char *names[RIG_MAX_ISAS + 1] = {NULL};
    rig_cpu_isas(isas);
    for (int i = 0; isas[i]; i++)
        names[i] = isas[i]->name;
    int choice;
    RIG_TRY(rig_choose("OUTRIGGER_CPU", getenv("OUTRIGGER_CPU"), names, &choice, why));

    for (; isas[choice]; choice++) {
        if (gives_known_answer(isas[choice])) {
            *out_isa = isas[choice];
            return RIG_OK;
        }
        rig_why warning;
        rig_say(&warning, "this processor's %s instructions gave a wrong answer, and are not used",
                names[choice]);
        services->warn(warning.text);
    }
    return rig_fail(why, RIG_DEVICE_ERROR, "no kernels give the right answer on this processor");
}
