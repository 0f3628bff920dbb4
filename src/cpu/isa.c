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

rig_weight_layout rig_best_layout(const rig_cpu_isa *isa, rig_type type) {
    const rig_matmul_kernel *kernel = isa->integer_kernels;
    while (kernel->takes && !kernel->takes(type))
        kernel++;
    return kernel->layout;
}

const rig_matmul_kernel *rig_matmul_kernel_for(const rig_cpu_isa *isa, rig_type type,
                                               rig_weight_layout layout, bool precise) {
    const rig_matmul_kernel *kernel = isa->integer_kernels;
    for (; kernel->takes && !precise; kernel++)
        if ((kernel->layout == layout || kernel->layout == RIG_AS_STORED) && kernel->takes(type))
            return kernel;
    for (kernel = isa->float_kernels; !kernel->takes(type);)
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
    const rig_matmul_kernel *kernel =
        rig_matmul_kernel_for(isa, RIG_TYPE_Q8_0, RIG_AS_STORED, false);
    isa->forms[kernel->gemv_form].round(x, LENGTH, group);
    rig_weights weights = {RIG_TYPE_Q8_0, block, 0, 1};
    const char *rows[] = {group};
    kernel->gemv(weights, rows, 1, 0, LENGTH, &found);
    bool is_right = fabsf(found - expected) < 1e-3F;
    if (kernel->gemm_form != RIG_FORM_I8)
        return is_right;

    alignas(64) char panel[4 * RIG_GROUP * 2 * RIG_PANEL];
    alignas(64) float tile[RIG_MAX_TILE_WIDTH] = {0};
    assert(kernel->panel_size <= sizeof panel);
    isa->forms[RIG_FORM_I8].round(x, LENGTH, group);
    kernel->pack(weights, LENGTH, panel);
    kernel->gemm(rows, 1, 0, panel, 1, LENGTH, tile);
    return is_right && fabsf(tile[0] - expected) < 1e-3F;
}

rig_status rig_cpu_choose_isa(const rig_services *services, const rig_cpu_isa **out_isa,
                              rig_why *why) {
    const rig_cpu_isa *isas[RIG_COUNT_OF(rig_all_isas)] = {NULL};
    const char *names[RIG_COUNT_OF(rig_all_isas)] = {NULL};
    int count = 0;
    for (int is_untried = 0; is_untried < 2; is_untried++) {
        for (const rig_cpu_isa *const *isa = rig_all_isas; *isa; isa++) {
            if ((*isa)->is_untried != is_untried || !rig_cpu_has((*isa)->needs))
                continue;
            isas[count] = *isa;
            names[count++] = (*isa)->name;
        }
    }
    int choice;
    RIG_TRY(rig_choose("OUTRIGGER_CPU", getenv("OUTRIGGER_CPU"), names, &choice, why));

    // After a set that fails come the slower ones that have been tried.
    for (bool is_chosen = true; choice < count; is_chosen = false) {
        const rig_cpu_isa *isa = isas[choice];
        if (!is_chosen && isa->is_untried)
            break;
        if (gives_known_answer(isa)) {
            *out_isa = isa;
            return RIG_OK;
        }
        rig_why warning;
        rig_say(&warning, "this processor's %s instructions gave a wrong answer, and are not used",
                isa->name);
        services->warn(warning.text);
        choice = isa->is_untried ? 0 : choice + 1;
    }
    return rig_fail(why, RIG_DEVICE_ERROR, "no kernels give the right answer on this processor");
}
