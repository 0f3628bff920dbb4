// `outrigger check`.
#include "cli/cli.h"
#include "diagnostics/conformance/capture.h"
#include "diagnostics/conformance/suite.h"
#include "util/text.h"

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
    if (!rig_holds(rig_run_conformance(device, count_outcome, families, &why), &why))
        return false;
    for (const tally *family = families; family->name; family++) {
        print_tally(family);
        for (int verdict = 0; verdict < RIG_VERDICT_COUNT; verdict++)
            total.counts[verdict] += family->counts[verdict];
    }
    print_tally(&total);
    return total.counts[RIG_FAILED] == 0 && total.counts[RIG_PASSED] > 0;
}

static bool check_case(rig_device *device, const rig_capture *capture, const char *path) {
    rig_why why;
    bool has_passed = rig_capture_replay(capture, device, &why) == RIG_OK;
    if (has_passed)
        printf("%s passed %s\n", device->name, path);
    else
        printf("FAILED on %s: %s\n%s", device->name, why.text, capture->text);
    return has_passed;
}

int rig_command_check(const rig_arguments *arguments) {
    const char *path = arguments->file;
    rig_chosen chosen;
    rig_why why;
    if (!rig_holds(rig_open_chosen(&chosen, &why), &why))
        return RIG_EXIT_USAGE;
    rig_capture capture = {0};
    bool is_ready = !path || rig_capture_load(&capture, path, &why) == RIG_OK, all_pass = is_ready;
    if (!is_ready)
        rig_log("%s: %s", rig_tail_of(path).text, why.text);
    for (int i = 0; is_ready && i < chosen.count; i++)
        all_pass &=
            path ? check_case(chosen.devices[i], &capture, path) : check_device(chosen.devices[i]);
    rig_capture_free(&capture);
    rig_close_chosen(&chosen);
    return all_pass ? 0 : RIG_EXIT_FAILED;
}
