#include "cpu/isa.h"

#include "formats/formats.h"
#include "os/cpu_features.h"
#include "os/settings.h"
#include "util/util.h"

#include <assert.h>
#include <math.h>
#include <stdalign.h>
#include <stdlib.h>

#define ISA(name) extern const rig_cpu_isa rig_isa_##name;
#include "isas.inc"
#undef ISA

#define ISA(name) &rig_isa_##name,
const rig_cpu_isa *const rig_all_isas[] = {
#include "isas.inc"
    NULL};

const rig_cpu_isa *rig_supported_isa(int number) {
    const rig_cpu_isa *const *isa = rig_all_isas;
    while (*isa && !(rig_cpu_has((*isa)->needs) && number-- == 0))
        isa++;
    return *isa;
}

const rig_matmul_kernel *rig_matmul_kernel_for(const rig_cpu_isa *isa, rig_type weights,
                                               bool precise) {
    const rig_matmul_kernel *kernel = isa->integer_kernels;
    while (kernel->takes && (precise || !kernel->takes(weights)))
        kernel++;
    if (kernel->takes)
        return kernel;
    for (kernel = isa->float_kernels; !kernel->takes(weights);)
        kernel++;
    return kernel;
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
    rig_quantize(RIG_TYPE_Q8_0, x, block, LENGTH);
    isa->quantise(x, LENGTH, group);
    const rig_matmul_kernel *kernel = rig_matmul_kernel_for(isa, RIG_TYPE_Q8_0, false);
    rig_weights weights = {RIG_TYPE_Q8_0, block, 0, 1};
    const char *rows[] = {group};
    kernel->gemv(weights, rows, 1, 0, LENGTH, &found);
    bool is_right = fabsf(found - expected) < 1e-3F;
    if (kernel->gemm_form != RIG_FORM_I8)
        return is_right;

    alignas(64) char panel[4 * RIG_GROUP * 2 * RIG_PANEL];
    alignas(64) float tile[RIG_MAX_TILE_WIDTH] = {0};
    assert(kernel->panel_size <= sizeof panel);
    kernel->pack(weights, LENGTH, panel);
    kernel->gemm(rows, 1, 0, panel, 1, LENGTH, tile);
    return is_right && fabsf(tile[0] - expected) < 1e-3F;
}

rig_status rig_cpu_choose_isa(const rig_services *services, const rig_cpu_isa **out_isa,
                              rig_why *why) {
    const rig_cpu_isa *isas[RIG_COUNT_OF(rig_all_isas)] = {NULL};
    const char *names[RIG_COUNT_OF(rig_all_isas)] = {NULL};
    for (int i = 0, count = 0; rig_all_isas[i]; i++) {
        if (!rig_cpu_has(rig_all_isas[i]->needs))
            continue;
        isas[count] = rig_all_isas[i];
        names[count++] = rig_all_isas[i]->name;
    }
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
