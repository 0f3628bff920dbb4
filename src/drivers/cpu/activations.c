#include "drivers/cpu/matmul.h"

#include <string.h>

enum { TASK_ELEMENTS = 16384 };

void rig_activations_carve(rig_activations *activations, const rig_cpu_isa *isa,
                           rig_carver *shared) {
    const rig_tensor *x = activations->x;
    if (activations->wants_groups)
        activations->groups = rig_carve(shared, rig_divide_up(x->shape[0], RIG_GROUP) *
                                                    rig_row_count(x) * isa->group_size);
    if (activations->wants_floats && !rig_has_float_rows(x))
        activations->floats = rig_carve(shared, rig_elements(x) * sizeof(float));
}

int64_t rig_activations_group_stride(const rig_activations *activations, const rig_cpu_isa *isa,
                                     bool is_integer) {
    return is_integer ? rig_row_count(activations->x) * (int64_t)isa->group_size
                      : RIG_GROUP * (int64_t)sizeof(float);
}

const char *rig_activations_row(const rig_activations *activations, const rig_cpu_isa *isa,
                                bool is_integer, rig_row row) {
    const rig_tensor *x = activations->x;
    if (is_integer)
        return activations->groups + rig_row_number(x, row) * isa->group_size;
    if (activations->floats)
        return (const char *)(activations->floats + rig_row_number(x, row) * x->shape[0]);
    return rig_row_start(x, row);
}

typedef struct preparation {
    const rig_activations *activations;
    rig_job *job;
    int64_t rows_per_task;
} preparation;

static void prepare_row(const rig_activations *activations, rig_job *job, int64_t number,
                        int thread) {
    const rig_tensor *x = activations->x;
    int64_t length = x->shape[0];
    rig_row row = rig_row_numbered(x, number);
    if (activations->norm)
        rig_norm_tile(job, activations->norm, (rig_tile){row, 1, 0, length}, thread);

    float *spare =
        activations->floats ? activations->floats + number * length : rig_job_scratch(job, thread);
    const float *values = rig_job_row(job, x, row, spare);
    if (!activations->groups)
        return;
    char *group = activations->groups + number * job->isa->group_size;
    int64_t group_stride = rig_activations_group_stride(activations, job->isa, true);
    for (int64_t done = 0; done < length; done += RIG_GROUP)
        job->isa->quantise(values + done, (int)rig_min(RIG_GROUP, length - done),
                           group + done / RIG_GROUP * group_stride);
}

static void prepare_rows(void *data, int64_t task, int thread) {
    const preparation *p = data;
    int64_t end = rig_min((task + 1) * p->rows_per_task, rig_row_count(p->activations->x));
    for (int64_t number = task * p->rows_per_task; number < end; number++)
        prepare_row(p->activations, p->job, number, thread);
}

void rig_activations_prepare(rig_activations *activations, rig_job *job) {
    const rig_tensor *x = activations->x;
    if (x->shape[0] == 0 || !(activations->norm || activations->groups || activations->floats))
        return;
    preparation p = {activations, job, rig_divide_up(TASK_ELEMENTS, x->shape[0])};
    job->context->parallel(job->context, rig_divide_up(rig_row_count(x), p.rows_per_task),
                           prepare_rows, &p);
}
