// `outrigger run`.
#include "cli/cli.h"
#include "cli/launch.h"
#include "cli/testimony.h"
#include "diagnostics/explain/report.h"
#include "os/settings.h"

#include <signal.h>
#include <sys/wait.h>

// A server is usually stopped by one of these.
static bool has_ended_well(int status) {
    int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return status == 0 || signal_number == SIGINT || signal_number == SIGTERM ||
           signal_number == SIGHUP;
}

// Says what the hosts saw, and returns false if that is a failure.
static bool hear_witness(int witness, const char *program, int status) {
    rig_settings settings = {0};
    rig_settings_read(&settings, NULL);
    rig_why why;
    bool has_host = rig_adopt_counters();
    // A host that was killed has not written its last counts.
    bool is_reported =
        !has_host || !settings.report || rig_holds(rig_report_write(settings.report, &why), &why);
    bool has_diverged = rig_find_mark(witness, RIG_MARK_DIVERGED, NULL);
    if (has_diverged)
        rig_log("verifying failed; the first message above says where");
    else if (settings.options.verify && rig_find_mark(witness, RIG_MARK_VERIFIED, NULL))
        rig_log("every region that the device ran was verified");
    else if (settings.options.verify && rig_counter_named(RIG_COUNT_TOTALS, "graphs")->value > 0)
        rig_log("the device ran nothing, so nothing was verified; try --place all");

    bool has_crashed = WIFSIGNALED(status) && !has_ended_well(status);
    if (!has_crashed && rig_find_shortfall(witness, has_ended_well(status) ? program : NULL, &why))
        rig_log("%s", why.text);
    return is_reported && !has_diverged;
}

int rig_command_run(const rig_arguments *arguments) {
    char **command = arguments->rest;
    rig_why why = {"run needs a command, as in: outrigger run -- llama-cli -m model.gguf"};
    if (!rig_holds(command[0] ? rig_arrange_plugin(command[0], &why) : RIG_INVALID, &why))
        return RIG_EXIT_USAGE;
    int witness = rig_start_witness(), status;
    int failure = rig_launch(command, &status);
    if (failure)
        return failure;
    bool is_well = witness < 0 || hear_witness(witness, command[0], status);
    return status == 0 && !is_well ? RIG_EXIT_FAILED : rig_exit_like(status);
}
