// `outrigger check`.
#include "base/log.h"
#include "cli/chosen.h"
#include "cli/cli.h"
#include "conformance/capture.h"
#include "conformance/suite.h"

#include <string.h>

enum { MAX_FAMILIES = 64 };

typedef struct tally {
    const char *name;
    int counts[RIG_VERDICT_COUNT];
    rig_why first_declined;
    double stated_error;
} tally;

static void count_outcome(void *data, const rig_outcome *outcome) {
    tally *family = data;
    for (int i = 1; i < MAX_FAMILIES && family->name && strcmp(family->name, outcome->family) != 0;
         i++)
        family++;
    family->name = outcome->family;
    if (outcome->stated_error > family->stated_error)
        family->stated_error = outcome->stated_error;
    if (family->counts[outcome->verdict]++ == 0 && outcome->verdict == RIG_DECLINED)
        rig_say(&family->first_declined, "%s", outcome->why);
    if (outcome->verdict == RIG_FAILED)
        printf("FAILED (%s): %s\n%s\n", outcome->family, outcome->why, outcome->graph);
}

static void print_tally(const tally *each) {
    printf("  %-26s %4d passed, %d declined, %d failed", each->name, each->counts[RIG_PASSED],
           each->counts[RIG_DECLINED], each->counts[RIG_FAILED]);
    if (each->stated_error > 0)
        printf("; held to its stated error of %.3g%%", 100 * each->stated_error);
    printf("%s%s\n", *each->first_declined.text ? "; " : "", each->first_declined.text);
}

static bool check_device(rig_device *device) {
    tally families[MAX_FAMILIES + 1] = {0}, total = {.name = "in all"};
    rig_introduce(device);
    rig_why why;
    if (rig_run_conformance(device, count_outcome, families, &why) != RIG_OK) {
        rig_log("%s", why.text);
        return false;
    }
    for (const tally *family = families; family->name; family++) {
        print_tally(family);
        for (int verdict = 0; verdict < RIG_VERDICT_COUNT; verdict++)
            total.counts[verdict] += family->counts[verdict];
    }
    print_tally(&total);
    return total.counts[RIG_FAILED] == 0 && total.counts[RIG_PASSED] > 0;
}

static bool check_file(rig_device *device, const char *path) {
    rig_capture capture = {0};
    rig_why why;
    bool is_read = rig_capture_load(&capture, path, &why) == RIG_OK;
    bool has_passed = is_read && rig_capture_replay(&capture, device, &why) == RIG_OK;
    if (!is_read)
        rig_log("%s: %s", path, why.text);
    else if (has_passed)
        printf("%s passed %s\n", device->name, path);
    else
        printf("FAILED on %s: %s\n%s", device->name, why.text, capture.text);
    rig_capture_free(&capture);
    return has_passed;
}

int rig_command_check(const rig_arguments *arguments) {
    rig_device *devices[RIG_MAX_DEVICES];
    int count;
    if (!rig_open_chosen(devices, &count))
        return RIG_EXIT_USAGE;
    bool all_pass = true;
    for (int i = 0; i < count; i++) {
        all_pass &=
            arguments->file ? check_file(devices[i], arguments->file) : check_device(devices[i]);
        rig_device_close(devices[i]);
    }
    return all_pass ? 0 : RIG_EXIT_FAILED;
}
