// The constants of the cost model: the usual ones, measuring a board's own, and keeping those.
#include "drivers/rknpu/operands.h"
#include "drivers/rknpu/runs.h"
#include "os/reading.h"
#include "os/system.h"
#include "os/writing.h"
#include "util/text.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char first_line[] = "# outrigger NPU costs, format 1\n";

// Times are saved in nanoseconds and everything as a whole number, which no locale reads otherwise.
static const struct {
    const char *name;
    size_t offset;
    double unit;
} fields[] = {
    {"run_nanoseconds", offsetof(rig_npu_costs, run_seconds), 1e-9},
    {"bytes_per_second", offsetof(rig_npu_costs, bytes_per_second), 1},
    {"f16_operations_per_second", offsetof(rig_npu_costs, operations_per_second[RIG_NPU_F16]), 1},
    {"int8_operations_per_second", offsetof(rig_npu_costs, operations_per_second[RIG_NPU_INT8]), 1},
    {"int4_operations_per_second", offsetof(rig_npu_costs, operations_per_second[RIG_NPU_INT4]), 1},
    {"elements_per_second", offsetof(rig_npu_costs, elements_per_second), 1},
    {"cpu_operations_per_second", offsetof(rig_npu_costs, cpu_operations_per_second), 1},
    {"cpu_bytes_per_second", offsetof(rig_npu_costs, cpu_bytes_per_second), 1},
};

static double *field_of(rig_npu_costs *costs, size_t index) {
    return (double *)((char *)costs + fields[index].offset);
}

// Owners of RK3588 boards measured these, and other chips' are scaled from them.
static rig_npu_costs usual_costs(const rig_npu_chip *chip, int n_cores) {
    double speed = chip->core_speed * (n_cores > 1 ? 0.92 * n_cores : 1);
    return (rig_npu_costs){.run_seconds = n_cores > 1 ? 60e-6 : 20e-6,
                           .bytes_per_second = fmin(chip->bytes_per_second, 11e9 * n_cores),
                           .operations_per_second = {534e9 * speed, 1380e9 * speed, 3600e9 * speed},
                           .elements_per_second = 1.4e9 * chip->cpu_operations_per_second / 1e11,
                           .cpu_operations_per_second = chip->cpu_operations_per_second,
                           .cpu_bytes_per_second = chip->cpu_bytes_per_second};
}

static bool find_path(const rig_npu *npu, char out[PATH_MAX]) {
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    bool has_config = config && *config;
    return (has_config || home) &&
           snprintf(out, PATH_MAX, "%s%s/outrigger/%s-%s-x%d.txt", has_config ? config : home,
                    has_config ? "" : "/.config", npu->vendor.driver_name, npu->chip->name,
                    npu->n_cores) < PATH_MAX;
}

// A number that no line end follows may have been cut short.
static rig_status parse_cost(const char *line, int number, rig_npu_costs *costs, rig_why *why) {
    size_t length = strcspn(line, " \t\r\n"), i = 0;
    while (i < RIG_COUNT_OF(fields) &&
           (strlen(fields[i].name) != length || strncasecmp(line, fields[i].name, length) != 0))
        i++;
    if (i == RIG_COUNT_OF(fields) || *field_of(costs, i) > 0)
        return rig_fail(why, RIG_INVALID, "line %d has '%.*s', which is %s", number,
                        (int)rig_min((int64_t)length, 40), line,
                        i == RIG_COUNT_OF(fields) ? "not a constant" : "there twice");
    const char *digits = line + length + strspn(line + length, " \t");
    const char *end = digits + strspn(digits, "0123456789");
    long long value = end > digits && end - digits < 19 ? strtoll(digits, NULL, 10) : 0;
    end += strspn(end, " \t");
    if (value == 0 || !*end || !strchr("#\r\n", *end))
        return rig_fail(why, RIG_INVALID, "line %d needs %s, a whole number above 0 and a line end",
                        number, fields[i].name);
    *field_of(costs, i) = (double)value * fields[i].unit;
    return RIG_OK;
}

rig_status rig_npu_parse_costs(const char *text, rig_npu_costs *out_costs, rig_why *why) {
    const char *line = rig_after_byte_order_mark(text);
    if (strncasecmp(line + strspn(line, " \t\r\n"), first_line, strlen(first_line) - 1) != 0)
        return rig_fail(why, RIG_INVALID, "it is not a file that `outrigger bench --save` wrote");
    *out_costs = (rig_npu_costs){0};
    for (int number = 1; *(line += strspn(line, " \t")); number++, line = rig_next_line(line))
        if (!strchr("#\r\n", *line))
            RIG_TRY(parse_cost(line, number, out_costs, why));
    for (size_t i = 0; i < RIG_COUNT_OF(fields); i++)
        if (*field_of(out_costs, i) == 0)
            return rig_fail(why, RIG_INVALID, "it needs a line with %s", fields[i].name);
    return RIG_OK;
}

void rig_npu_load_costs(rig_npu *npu) {
    rig_npu_costs saved;
    npu->costs = usual_costs(npu->chip, npu->n_cores);
    char path[PATH_MAX], *text = NULL;
    size_t size;
    rig_why why;
    if (!find_path(npu, path) || access(path, F_OK) != 0)
        return;
    if (rig_read_file(path, 1 << 20, &text, &size, &why) == RIG_OK &&
        rig_npu_parse_costs(text, &saved, &why) == RIG_OK)
        npu->costs = saved;
    else
        rig_warn(npu->vendor.services, "%s is ignored: %.100s", rig_tail_of(path).text, why.text);
    free(text);
}

static rig_status save_costs(const rig_npu *npu, rig_npu_costs *costs, FILE *page, rig_why *why) {
    char path[PATH_MAX];
    if (!find_path(npu, path))
        return rig_fail(why, RIG_INVALID, "saving needs HOME or XDG_CONFIG_HOME");
    rig_make_folders(path);
    rig_text text = {0};
    rig_text_add(&text, "%s", first_line);
    for (size_t i = 0; i < RIG_COUNT_OF(fields); i++)
        rig_text_add(&text, "%s %.0f\n", fields[i].name,
                     ceil(*field_of(costs, i) / fields[i].unit));
    RIG_TRY(rig_write_text(path, rig_text_finish(&text), why));
    fprintf(page, "  saved in %s\n", path);
    return RIG_OK;
}

// The quickest of several rounds of one shape on every core.
static rig_status time_round(rig_npu *npu, rig_npu_shape shape, double *out_seconds, rig_why *why) {
    enum { N_ROUNDS = 5 };
    rig_npu_run runs[RIG_NPU_MOST_CORES];
    rig_npu_unpin_buffers(&npu->cache, NULL);
    for (int i = 0; i < npu->n_cores; i++)
        RIG_TRY(rig_npu_make_trial(npu, shape, npu->cores[i], i, &runs[i], why));
    *out_seconds = INFINITY;
    for (int i = 0; i < N_ROUNDS; i++) {
        double start = rig_seconds_now();
        RIG_TRY(rig_npu_run_all(npu, runs, npu->n_cores, why));
        *out_seconds = fmin(*out_seconds, rig_seconds_now() - start);
    }
    return RIG_OK;
}

// The part of a measured time that other costs do not explain. It is at least a tenth, so that
// noise cannot make it zero.
static double rest_of(double seconds, double explained) {
    return fmax(seconds - explained, seconds / 10);
}

static rig_status time_npu(rig_npu *npu, rig_npu_type usual, rig_npu_costs *costs, rig_why *why) {
    enum { M = 256, K = 2048, N = 2048 };
    double seconds, n_weights = (double)npu->n_cores * K * N;
    RIG_TRY(time_round(npu, (rig_npu_shape){usual, 1, 32, 64, 0}, &costs->run_seconds, why));
    RIG_TRY(time_round(npu, (rig_npu_shape){usual, 1, K, N, 0}, &seconds, why));
    costs->bytes_per_second =
        n_weights * rig_npu_types[usual].bits / 8 / rest_of(seconds, costs->run_seconds);
    for (rig_npu_type type = 0; type < RIG_NPU_TYPES; type++) {
        if (!npu->has_type[type])
            continue;
        RIG_TRY(time_round(npu, (rig_npu_shape){type, M, K, N, 0}, &seconds, why));
        double streaming = n_weights * rig_npu_types[type].bits / 8 / costs->bytes_per_second;
        costs->operations_per_second[type] =
            2 * M * n_weights / rest_of(seconds, costs->run_seconds + streaming);
    }
    return RIG_OK;
}

typedef struct rounding_trial {
    const rig_npu *npu;
    rig_job job;
    rig_npu_operand a;
} rounding_trial;

enum { TRIAL_ROWS = 512, TRIAL_LENGTH = 3072 };

static void make_up_row(const void *source, int64_t row, float *out, int thread) {
    (void)source, (void)thread;
    for (int i = 0; i < TRIAL_LENGTH; i++)
        out[i] = (float)(i ^ (int)row);
}

static void round_some_rows(void *data, int64_t task, int thread) {
    const rounding_trial *trial = data;
    rig_npu_write_rows(trial->npu, &trial->job, &trial->a, task * RIG_NPU_ROW_STEP,
                       (task + 1) * RIG_NPU_ROW_STEP, thread);
}

static rig_status time_rounding(const rig_npu *npu, rig_context *context,
                                const rig_npu_pipeline *pipeline, rig_npu_costs *costs,
                                rig_why *why) {
    rig_npu_split split = rig_npu_split_for(npu, pipeline, TRIAL_LENGTH, 1);
    rig_npu_rotation *rotation = rig_npu_rotation_new(TRIAL_LENGTH, 0);
    float scales[TRIAL_ROWS];
    rounding_trial trial = {
        npu,
        {.isa = npu->isa, .context = context},
        {&split, rotation, TRIAL_ROWS, {NULL}, scales, TRIAL_ROWS, make_up_row, NULL, NULL}};
    bool has_memory =
        rotation && rig_job_reserve(&trial.job, sizeof(uint16_t) * TRIAL_ROWS * TRIAL_LENGTH,
                                    rig_npu_writing_scratch(&split));
    trial.a.segments[0] = trial.job.shared;
    double seconds = INFINITY;
    for (int i = 0; has_memory && i < 5; i++) {
        double start = rig_seconds_now();
        context->parallel(context, TRIAL_ROWS / RIG_NPU_ROW_STEP, round_some_rows, &trial);
        seconds = fmin(seconds, rig_seconds_now() - start);
    }
    costs->elements_per_second = TRIAL_ROWS * TRIAL_LENGTH / seconds;
    free(rotation);
    return has_memory ? RIG_OK : rig_fail(why, RIG_NO_MEMORY, "no memory to time the processor");
}

rig_status rig_npu_calibrate(rig_npu *npu, rig_context *context, const rig_calibration *request,
                             FILE *page, rig_why *why) {
    const rig_npu_pipeline *usual =
        &rig_npu_pipelines[npu->has_type[RIG_NPU_INT8] ? RIG_W8A8_ROTATED : RIG_W16A16];
    rig_npu_costs measured = npu->costs;
    measured.cpu_operations_per_second = request->cpu_operations_per_second;
    measured.cpu_bytes_per_second = request->cpu_bytes_per_second;
    RIG_TRY(time_npu(npu, usual->type, &measured, why));
    RIG_TRY(time_rounding(npu, context, usual, &measured, why));
    fprintf(page, "  %-28s %10s %10s\n", "The cost model's constants", "measured", "in use");
    for (size_t i = 0; i < RIG_COUNT_OF(fields); i++)
        fprintf(page, "  %-28s %10.3g %10.3g\n", fields[i].name,
                *field_of(&measured, i) / fields[i].unit,
                *field_of(&npu->costs, i) / fields[i].unit);
    return request->saves ? save_costs(npu, &measured, page, why) : RIG_OK;
}
