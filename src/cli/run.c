// `outrigger run`.
#include "cli/cli.h"
#include "cli/launch.h"
#include "diagnostics/explain/report.h"
#include "os/settings.h"
#include "util/log.h"

#include <unistd.h>

static bool has_mark(int witness, char mark) {
    char found = 0;
    for (off_t at = 0; found != mark && pread(witness, &found, 1, at) == 1; at++)
        continue;
    return found == mark;
}

// Says what the plugin saw, and returns false if that is a failure.
static bool hear_witness(int witness, const char *program) {
    rig_settings settings;
    bool verifies = rig_settings_read(&settings, NULL) == RIG_OK && settings.options.verify;
    if (!has_mark(witness, RIG_WITNESS_GRAPH))
        rig_log("no graph reached Outrigger: %s computed nothing, was told to use another device, "
                "or does not use a shared libggml",
                program);
    else if (has_mark(witness, RIG_WITNESS_DIVERGED))
        rig_log("verifying failed; the first message above says where");
    else if (verifies && has_mark(witness, RIG_WITNESS_VERIFIED))
        rig_log("every region that the device ran was verified");
    else if (verifies)
        rig_log("the device ran nothing, so nothing was verified; try --place all");
    return !has_mark(witness, RIG_WITNESS_DIVERGED) && !has_mark(witness, RIG_WITNESS_LOST_REPORT);
}

int rig_command_run(const rig_arguments *arguments) {
    char **command = arguments->rest;
    rig_why why = {"run needs a command, as in: outrigger run -- llama-cli -m model.gguf"};
    if (!rig_holds(command[0] ? rig_arrange_plugin(&why) : RIG_INVALID, &why))
        return RIG_EXIT_USAGE;
    int witness = rig_share_file(RIG_WITNESS_VARIABLE), status;
    int failure = rig_launch(command, &status);
    if (failure)
        return failure;
    bool is_well = witness < 0 || hear_witness(witness, command[0]);
    return status == 0 && !is_well ? RIG_EXIT_FAILED : rig_exit_like(status);
}
