// Matmuls of made-up operands, for the start-up tests and for timing.
#include "drivers/rknpu/runs.h"
#include "util/half.h"
#include "util/util.h"

enum { VIEW_OFFSET = 512 };

// Small whole numbers as F16; any integers otherwise.
static void fill(int bits, char *bytes, int64_t size, uint64_t seed) {
    for (int64_t i = 0; i < size / 2; i++) {
        uint16_t random = (uint16_t)rig_mix(rig_mix(seed, i), i);
        ((uint16_t *)bytes)[i] = bits == 16 ? rig_to_f16((float)(random % 15 - 7)) : random;
    }
}

rig_status rig_npu_make_trial(rig_npu *npu, rig_npu_shape shape, int place, rig_npu_run *out_run,
                              rig_why *why) {
    shape.domain = npu->home_domain;
    *out_run =
        (rig_npu_run){.shape = shape, .place = place, .n_rows = shape.m, .n_columns = shape.n};
    const int64_t sizes[RKNN_OPERANDS] = {
        rig_npu_size_in_a(shape.type, (int64_t)shape.m * shape.k),
        rig_npu_size_in_b(shape.type, (int64_t)shape.n * shape.k),
        rig_npu_size_in_c(shape.type, (int64_t)shape.m * shape.n)};
    const rig_npu_type_info *type = &rig_npu_types[shape.type];
    for (int operand = RKNN_A; operand < RKNN_OPERANDS; operand++) {
        const rig_npu_memory **buffer = &out_run->operands[operand];
        RIG_TRY(rig_npu_take_buffer(&npu->cache, shape.domain, sizes[operand], buffer, why));
        // Different each time, so that a run cannot pass on an earlier one's result.
        fill(operand == RKNN_A ? type->a_bits : type->b_bits, (*buffer)->bytes, sizes[operand],
             (*buffer)->serial);
        RIG_TRY(rig_npu_send(&npu->vendor, *buffer, why));
    }
    return RIG_OK;
}

static rig_status check_every_element(const rig_npu *npu, const rig_npu_run *run, rig_why *why) {
    for (int i = 0; i < run->shape.m * run->shape.n; i++) {
        rig_npu_spot_check spot_check = {.row = i / run->shape.n, .column = i % run->shape.n};
        rig_npu_predict(npu, run, &spot_check);
        RIG_TRY(rig_npu_compare(npu, run, &spot_check, why));
    }
    return RIG_OK;
}

// As with a real weight, B is a view part of the way into an allocation.
static rig_status try_view(rig_npu *npu, rig_npu_run run, size_t offset, rig_why *why) {
    rig_npu_memory view;
    run.n_columns = run.shape.n = 128;
    RIG_TRY(rig_npu_view(&npu->vendor, run.operands[RKNN_B], offset,
                         rig_npu_size_in_b(run.shape.type, (int64_t)run.shape.k * run.shape.n),
                         &view, why));
    run.operands[RKNN_B] = &view;
    rig_status status = rig_npu_submit_all(npu, &run, 1, why);
    if (status == RIG_OK)
        status = rig_npu_await(npu, &run, 1, why);
    if (status == RIG_OK)
        status = check_every_element(npu, &run, why);
    rig_npu_free(&npu->vendor, &view);
    return status;
}

// The second run has the first's context, with new contents and another view, so nothing stale
// passes.
static rig_status try_type(rig_npu *npu, rig_npu_type type, rig_why *why) {
    for (size_t number = 1; number <= 2; number++) {
        rig_npu_run run;
        rig_npu_return_all_buffers(&npu->cache);
        RIG_TRY(rig_npu_make_trial(npu, (rig_npu_shape){type, 8, 96, 192, 0}, npu->n_cores - 1,
                                   &run, why));
        RIG_TRY(try_view(npu, run, number * VIEW_OFFSET, why));
    }
    return RIG_OK;
}

// Tries the last of the cores, and returns a bit for each type that works. A dead core takes
// seconds to fail, so it is asked once.
static unsigned try_core(rig_npu *npu, rig_why faults[RIG_NPU_TYPES]) {
    unsigned working = 0;
    bool has_stalled = false;
    for (int type = 0; type < npu->chip->n_types && !(has_stalled && working == 0); type++) {
        working |= (try_type(npu, type, &faults[type]) == RIG_OK) << type;
        has_stalled = npu->failure.has_stalled;
        npu->failure.has_come = npu->failure.has_stalled = false;
    }
    return working;
}

static void warn_of_faults(const rig_npu *npu) {
    for (int core = 0; core < npu->chip->n_cores; core++)
        if (*npu->core_faults[core].text)
            rig_warn(npu->vendor.services, "the NPU's core %d is not used: %.260s", core,
                     npu->core_faults[core].text);
    // Not every release of the library has F16 by int4, and nothing needs it.
    for (int type = 0; type < rig_min(npu->chip->n_types, RIG_NPU_F16_INT4); type++)
        if (!npu->has_type[type])
            rig_warn(npu->vendor.services, "the NPU's %s arithmetic is not used: %.260s",
                     rig_npu_types[type].name, npu->type_faults[type].text);
}

rig_status rig_npu_test_cores(rig_npu *npu, rig_why *why) {
    unsigned working_everywhere = ~0U;
    for (int core = 0; core < npu->chip->n_cores; core++) {
        if (!(npu->settings.cores >> core & 1))
            continue;
        rig_why faults[RIG_NPU_TYPES];
        for (rig_npu_type type = 0; type < RIG_NPU_TYPES; type++)
            rig_say(&faults[type], "this chip has none");
        npu->cores[npu->n_cores++] = core;
        unsigned working = try_core(npu, faults);
        if (working == 0) {
            npu->core_faults[core] = faults[0];
            npu->n_cores--;
            continue;
        }
        working_everywhere &= working;
        for (rig_npu_type type = 0; type < RIG_NPU_TYPES; type++)
            if (!(working >> type & 1))
                npu->type_faults[type] = faults[type];
    }
    if (npu->n_cores == 0)
        return rig_fail(why, RIG_DEVICE_ERROR, "no core of the NPU gives a right answer: %.260s",
                        npu->core_faults[__builtin_ctz(npu->settings.cores)].text);
    for (rig_npu_type type = 0; type < RIG_NPU_TYPES; type++)
        npu->has_type[type] = working_everywhere >> type & 1;
    warn_of_faults(npu);
    return RIG_OK;
}
