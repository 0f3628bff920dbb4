#include "drivers/cpu/matmul.h"

#include <math.h>

enum { TASK_ELEMENTS = 16384 };

void rig_activations_carve(rig_activations *activations, const rig_cpu_isa *isa,
                           rig_carver *shared) {
    const rig_tensor *x = activations->x;
    int64_t n_groups = rig_divide_up(x->shape[0], RIG_GROUP) * rig_row_count(x);
    for (rig_form form = RIG_FORM_I8; form < RIG_FORM_COUNT; form++)
        if (activations->wants[form])
            activations->forms[form] = rig_carve(shared, n_groups * isa->forms[form].group_size);
    if (activations->wants[RIG_FORM_I16])
        activations->squares = rig_carve(shared, rig_row_count(x) * sizeof(float));
    if (activations->wants[RIG_FORM_F32] && !rig_has_float_rows(x))
        activations->forms[RIG_FORM_F32] = rig_carve(shared, rig_elements(x) * sizeof(float));
}

int64_t rig_activations_group_stride(const rig_activations *activations, const rig_cpu_isa *isa,
                                     rig_form form) {
    return form == RIG_FORM_F32 ? RIG_GROUP * (int64_t)sizeof(float)
                                : rig_row_count(activations->x) * isa->forms[form].group_size;
}

const char *rig_activations_row(const rig_activations *activations, const rig_cpu_isa *isa,
                                rig_form form, rig_row row) {
    const rig_tensor *x = activations->x;
    if (!activations->forms[form])
        return rig_row_start(x, row);
    int64_t size =
        form == RIG_FORM_F32 ? x->shape[0] * (int64_t)sizeof(float) : isa->forms[form].group_size;
    return activations->forms[form] + rig_row_number(x, row) * size;
}

typedef struct preparation {
    const rig_activations *activations;
    rig_job *job;
    int64_t rows_per_task;
} preparation;

static float squared_length(const rig_activations *activations, const char *first,
                            int64_t group_stride) {
    float squares = 0, ordinary = 0, of_sums = 0;
    for (int64_t done = 0; done < activations->x->shape[0]; done += RIG_GROUP) {
        const rig_i16_group *group = (const void *)(first + done / RIG_GROUP * group_stride);
        float length = group->scale * RIG_FULL_LENGTH;
        squares += length * length;
        ordinary += length * length * group->ordinary_share;
        of_sums += group->squared_block_sums;
    }
    // Beside a few huge elements, F16 keeps the digits of the rest, which may be all that matters
    // however large the results are. So such a row fails every check.
    if (activations->meets_float_weights && squares > 200 * ordinary)
        return INFINITY;
    // Quantised weights are widened without dither, so equal ones in a block all err the same way.
    // Those errors add up where over half of the squares come from the blocks' means.
    if (activations->meets_quantised_weights && of_sums > 16 * squares)
        return squares + 2 * (of_sums - 16 * squares);
    return squares;
}

static void prepare_row(const rig_activations *activations, rig_job *job, int64_t number,
                        int thread) {
    const rig_tensor *x = activations->x;
    int64_t length = x->shape[0];
    rig_row row = rig_row_numbered(x, number);
    if (activations->norm)
        rig_norm_tile(job, activations->norm, (rig_tile){row, 1, 0, length}, thread);

    float *floats = (float *)activations->forms[RIG_FORM_F32];
    const float *values =
        rig_job_row(job, x, row, floats ? floats + number * length : rig_job_scratch(job, thread));
    for (rig_form form = RIG_FORM_I8; form < RIG_FORM_COUNT; form++) {
        if (!activations->forms[form])
            continue;
        char *group = activations->forms[form] + number * job->isa->forms[form].group_size;
        int64_t group_stride = rig_activations_group_stride(activations, job->isa, form);
        for (int64_t done = 0; done < length; done += RIG_GROUP)
            job->isa->forms[form].round(values + done, (int)rig_min(RIG_GROUP, length - done),
                                        group + done / RIG_GROUP * group_stride);
        if (form == RIG_FORM_I16)
            activations->squares[number] = squared_length(activations, group, group_stride);
    }
}

static void prepare_rows(void *data, int64_t task, int thread) {
    const preparation *p = data;
    int64_t end = rig_min((task + 1) * p->rows_per_task, rig_row_count(p->activations->x));
    for (int64_t number = task * p->rows_per_task; number < end; number++)
        prepare_row(p->activations, p->job, number, thread);
}

void rig_activations_prepare(rig_activations *activations, rig_job *job) {
    const rig_tensor *x = activations->x;
    bool has_work = activations->norm;
    for (rig_form form = 0; form < RIG_FORM_COUNT; form++)
        has_work |= activations->forms[form] != NULL;
    if (x->shape[0] == 0 && activations->squares)
        rig_fill(activations->squares, 0, rig_row_count(x));
    if (x->shape[0] == 0 || !has_work)
        return;
    preparation p = {activations, job, rig_divide_up(TASK_ELEMENTS, x->shape[0])};
    job->context->parallel(job->context, rig_divide_up(rig_row_count(x), p.rows_per_task),
                           prepare_rows, &p);
}
