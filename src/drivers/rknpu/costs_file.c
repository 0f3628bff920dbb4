// The constants of the cost model: the usual ones, and the file that keeps a board's own.
#include "drivers/rknpu/npu.h"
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

static const char heading[] = "# outrigger NPU costs, format ";
enum { FORMAT = 2, N_IN_FORMAT_1 = 8 };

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
    {"f16_int4_operations_per_second",
     offsetof(rig_npu_costs, operations_per_second[RIG_NPU_F16_INT4]), 1},
    {"bind_nanoseconds", offsetof(rig_npu_costs, bind_seconds), 1e-9},
    {"bound_bytes_per_second", offsetof(rig_npu_costs, bound_bytes_per_second), 1},
    {"sync_nanoseconds", offsetof(rig_npu_costs, sync_seconds), 1e-9},
    {"synced_bytes_per_second", offsetof(rig_npu_costs, synced_bytes_per_second), 1},
    {"context_nanoseconds", offsetof(rig_npu_costs, context_seconds), 1e-9},
    {"int4_context_nanoseconds", offsetof(rig_npu_costs, int4_context_seconds), 1e-9},
};

static double *field_of(rig_npu_costs *costs, size_t index) {
    return (double *)((char *)costs + fields[index].offset);
}

// Owners of RK3588 boards measured these, and other chips' are scaled from them.
static rig_npu_costs usual_costs(const rig_npu_chip *chip, int n_cores) {
    double speed = chip->core_speed * (n_cores > 1 ? 0.92 * n_cores : 1);
    return (rig_npu_costs){
        .run_seconds = n_cores > 1 ? 60e-6 : 20e-6,
        .bytes_per_second = fmin(chip->bytes_per_second, 11e9 * n_cores),
        .operations_per_second = {534e9 * speed, 1380e9 * speed, 3600e9 * speed, 534e9 * speed},
        .elements_per_second = 1.4e9 * chip->cpu_operations_per_second / 155e9,
        .cpu_operations_per_second = chip->cpu_operations_per_second,
        .cpu_bytes_per_second = chip->cpu_bytes_per_second,
        .bind_seconds = 5e-6,
        .bound_bytes_per_second = 13e9,
        .sync_seconds = 5e-6,
        .synced_bytes_per_second = 13e9,
        .context_seconds = 0.7e-3,
        .int4_context_seconds = 32e-3};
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

rig_status rig_npu_parse_costs(const char *text, rig_npu_costs *costs, rig_why *why) {
    const char *line = rig_after_byte_order_mark(text), *first = line + strspn(line, " \t\r\n");
    if (strncasecmp(first, heading, strlen(heading)) != 0)
        return rig_fail(why, RIG_INVALID, "it is not a file that `outrigger bench --save` wrote");
    long format = strtol(first + strlen(heading), NULL, 10);
    if (format < 1 || format > FORMAT)
        return rig_fail(why, RIG_INVALID, "it has format %ld, and this Outrigger reads 1 to %d",
                        format, FORMAT);
    rig_npu_costs read = {0};
    for (int number = 1; *(line += strspn(line, " \t")); number++, line = rig_next_line(line))
        if (!strchr("#\r\n", *line))
            RIG_TRY(parse_cost(line, number, &read, why));
    for (size_t i = 0; i < RIG_COUNT_OF(fields); i++) {
        if (*field_of(&read, i) > 0)
            continue;
        if (format > 1 || i < N_IN_FORMAT_1)
            return rig_fail(why, RIG_INVALID, "it needs a line with %s", fields[i].name);
        *field_of(&read, i) = *field_of(costs, i);
    }
    *costs = read;
    return RIG_OK;
}

void rig_npu_load_costs(rig_npu *npu) {
    npu->costs = usual_costs(npu->chip, npu->n_cores);
    char path[PATH_MAX], *text = NULL;
    size_t size;
    rig_why why;
    if (!find_path(npu, path) || access(path, F_OK) != 0)
        return;
    npu->has_saved_costs = true; // even if they are damaged, so that the file is not overwritten
    if (rig_read_file(path, 1 << 20, &text, &size, &why) != RIG_OK ||
        rig_npu_parse_costs(text, &npu->costs, &why) != RIG_OK)
        rig_warn(npu->vendor.services, "%s is ignored: %.100s", rig_tail_of(path).text, why.text);
    free(text);
}

rig_status rig_npu_save_costs(const rig_npu *npu, FILE *page, rig_why *why) {
    rig_npu_costs costs = npu->costs;
    char path[PATH_MAX];
    if (!find_path(npu, path))
        return rig_fail(why, RIG_INVALID, "saving needs HOME or XDG_CONFIG_HOME");
    rig_make_folders(path);
    rig_text text = {0};
    rig_text_add(&text, "%s%d\n", heading, FORMAT);
    for (size_t i = 0; i < RIG_COUNT_OF(fields); i++)
        rig_text_add(&text, "%s %.0f\n", fields[i].name,
                     ceil(*field_of(&costs, i) / fields[i].unit));
    RIG_TRY(rig_write_text(path, rig_text_finish(&text), why));
    if (page)
        fprintf(page, "  saved in %s\n", path);
    return RIG_OK;
}

void rig_npu_print_costs(rig_npu_costs measured, rig_npu_costs in_use, FILE *page) {
    fprintf(page, "  %-30s %10s %10s\n", "The cost model's constants", "measured", "in use");
    for (size_t i = 0; i < RIG_COUNT_OF(fields); i++)
        fprintf(page, "  %-30s %10.3g %10.3g\n", fields[i].name,
                *field_of(&measured, i) / fields[i].unit, *field_of(&in_use, i) / fields[i].unit);
}
