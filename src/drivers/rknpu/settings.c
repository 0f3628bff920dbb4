#include "drivers/rknpu/settings.h"

#include "os/settings.h"
#include "os/variables.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *list_in(const char *variable) {
    const char *value = rig_variable(variable);
    return value ? value : "";
}

rig_status rig_npu_named_chip(const rig_npu_chip **out_chip, rig_why *why) {
    const char *names[8] = {NULL}, *value = list_in("RKNPU_DEVICE");
    for (int i = 0; rig_npu_chips[i].name; i++)
        names[i] = rig_npu_chips[i].name;
    int choice;
    *out_chip = NULL;
    RIG_TRY(rig_choose("RKNPU_DEVICE", value, names, &choice, why));
    if (value[strspn(value, " ,")])
        *out_chip = &rig_npu_chips[choice];
    return RIG_OK;
}

// Such as "4-7,9". An empty list gives them all.
static rig_status read_ranges(const char *variable, int count, unsigned *out_mask, rig_why *why) {
    const char *list = list_in(variable);
    *out_mask = 0;
    for (char item[64], *end; rig_next_item(&list, item, sizeof item);) {
        long first = strtol(item, &end, 10), last = first;
        const char *number = item, *dash = end + strspn(end, " ");
        if (end != item && *dash == '-')
            last = strtol(number = dash + 1, &end, 10);
        if (end == number || *end || first < 0 || last < first || last >= count)
            return rig_fail(why, RIG_INVALID,
                            "%s has '%s', but takes numbers and ranges from 0 to %d, such as 0-%d",
                            variable, item, count - 1, count - 1);
        *out_mask |= (2U << last) - (1U << first);
    }
    if (*out_mask == 0)
        *out_mask = (1U << count) - 1;
    return RIG_OK;
}

static rig_status read_hybrid(const rig_npu_chip *chip, rig_npu_settings *settings, rig_why *why) {
    const char *names[RIG_NPU_PIPELINES + 2] = {[RIG_NPU_PIPELINES] = "CPU_STANDARD"};
    for (int i = 0; i < RIG_NPU_PIPELINES; i++)
        names[i] = rig_npu_pipelines[i].name;
    const char *list = list_in("RKNPU_HYBRID");
    for (char item[64]; rig_next_item(&list, item, sizeof item);) {
        int choice = RIG_NPU_PIPELINES;
        if (strncasecmp(item, "CPU", 3) != 0)
            RIG_TRY(rig_choose("a pipeline in RKNPU_HYBRID", item, names, &choice, why));
        const rig_npu_pipeline *pipeline =
            choice < RIG_NPU_PIPELINES ? &rig_npu_pipelines[choice] : NULL;
        if (pipeline && rig_npu_types[pipeline->type].b_bits == 4 && chip->n_types <= RIG_NPU_INT4)
            return rig_fail(why, RIG_INVALID, "RKNPU_HYBRID has %s, but the %s has no int4",
                            pipeline->name, chip->name);
        if (settings->n_hybrid == RIG_NPU_LONGEST_HYBRID)
            return rig_fail(why, RIG_INVALID, "RKNPU_HYBRID lists more than %d pipelines",
                            RIG_NPU_LONGEST_HYBRID);
        settings->hybrid[settings->n_hybrid++] = pipeline;
    }
    return RIG_OK;
}

static rig_status read_memory(size_t *out_size, rig_why *why) {
    const char *value = list_in("OUTRIGGER_RKNPU_MEMORY");
    char *end;
    long mebibytes = strtol(value, &end, 10);
    if (end[strspn(end, " ,")] || (end != value && (mebibytes < 1 || mebibytes > 1 << 20)))
        return rig_fail(
            why, RIG_INVALID,
            "OUTRIGGER_RKNPU_MEMORY is '%.64s', but must be a number of MiB, such as 2048", value);
    *out_size = (size_t)mebibytes << 20;
    return RIG_OK;
}

rig_status rig_npu_read_settings(const rig_npu_chip *chip, rig_npu_settings *out_settings,
                                 rig_why *why) {
    out_settings->n_hybrid = 0;
    RIG_TRY(read_ranges("RKNPU_CORES", chip->n_cores, &out_settings->cores, why));
    RIG_TRY(read_ranges("RKNPU_DOMAINS", RIG_NPU_DOMAINS, &out_settings->domains, why));
    RIG_TRY(read_memory(&out_settings->memory, why));
    return read_hybrid(chip, out_settings, why);
}
