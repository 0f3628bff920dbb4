// `outrigger run`. Whatever can be checked is checked before the command starts.
#include "base/log.h"
#include "base/settings.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/cli.h"
#include "explain/report.h"
#include "passes/passes.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLUGIN "libggml-outrigger.so"
#define PRELOAD "liboutrigger-preload.so"

static rig_status check_settings(rig_why *why) {
    rig_settings settings;
    rig_device *devices[RIG_MAX_DEVICES];
    int count;
    RIG_TRY(rig_settings_read(&settings, why));
    RIG_TRY(rig_check_options(&settings.options, why));
    RIG_TRY(rig_devices_open(settings.devices, devices, &count, why));
    for (int i = 0; i < count; i++) {
        rig_report_list_device(devices[i]->name);
        rig_device_close(devices[i]);
    }
    if (!settings.report)
        return RIG_OK;
    RIG_TRY(rig_report_write(settings.report, why));
    char absolute[2 * PATH_MAX];
    rig_absolute_path(settings.report, absolute, sizeof absolute);
    setenv("OUTRIGGER_REPORT", absolute, 1);
    return RIG_OK;
}

// The libraries are in lib, beside the folder that holds this program.
static rig_status find_library(const char *name, char out_path[PATH_MAX], rig_why *why) {
    char program[PATH_MAX], wanted[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return rig_fail(why, RIG_NOT_FOUND, "cannot tell where this program is: %s",
                        strerror(errno));
    *strrchr(program, '/') = '\0';
    snprintf(wanted, sizeof wanted, "%s/../lib/%s", program, name);
    if (!realpath(wanted, out_path))
        return rig_fail(why, RIG_NOT_FOUND, "cannot find %s: %s", wanted, strerror(errno));
    return RIG_OK;
}

static rig_status append_to(const char *variable, const char *item, rig_why *why) {
    const char *list = getenv(variable);
    rig_text text = {0};
    rig_text_add(&text, "%s%s%s", list ? list : "", list && *list ? ":" : "", item);
    char *longer = rig_text_finish(&text);
    bool is_set = longer && setenv(variable, longer, 1) == 0;
    free(longer);
    return is_set ? RIG_OK : rig_fail(why, RIG_NO_MEMORY, "no memory to set %s", variable);
}

static rig_status arrange_loading(rig_why *why) {
    char path[PATH_MAX];
    RIG_TRY(find_library(PLUGIN, path, why));
    setenv("GGML_BACKEND_PATH", path, 0);
    RIG_TRY(find_library(PRELOAD, path, why));
    if (!strchr(path, ' '))
        return append_to("LD_PRELOAD", path, why);
    // LD_PRELOAD splits at spaces, and the library path does not.
    *strrchr(path, '/') = '\0';
    RIG_TRY(append_to("LD_LIBRARY_PATH", path, why));
    return append_to("LD_PRELOAD", PRELOAD, why);
}

// A file with no name to clean up, which any descendant can open through /proc. -1 on failure.
static int open_witness(void) {
    int witness = memfd_create("outrigger-witness", MFD_CLOEXEC);
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", (long)getpid(), witness);
    if (witness >= 0)
        setenv(RIG_WITNESS_VARIABLE, path, 1);
    return witness;
}

static bool has_mark(int witness, char mark) {
    char found = 0;
    for (off_t at = 0; found != mark && pread(witness, &found, 1, at) == 1; at++)
        continue;
    return found == mark;
}

int rig_command_run(const rig_arguments *arguments) {
    char **command = arguments->rest;
    if (!command[0]) {
        rig_log("run needs a command, as in: outrigger run -- llama-cli -m model.gguf");
        return RIG_EXIT_USAGE;
    }
    rig_why why;
    if (check_settings(&why) != RIG_OK || arrange_loading(&why) != RIG_OK) {
        rig_log("%s", why.text);
        return RIG_EXIT_USAGE;
    }
    int witness = open_witness(), status = rig_run_child(command);
    if (status < 0) {
        int error = errno;
        bool is_unlisted = error == ENOENT && !strchr(command[0], '/');
        rig_log("cannot run %s: %s", command[0],
                is_unlisted ? "there is no such command on PATH" : strerror(error));
        return error == ENOENT ? 127 : 126; // as a shell would
    }
    if (witness >= 0 && !has_mark(witness, RIG_WITNESS_GRAPH))
        rig_log("no graph reached Outrigger: %s computed nothing, was told to use another device, "
                "or does not use a shared libggml",
                command[0]);
    if (status == 0 && has_mark(witness, RIG_WITNESS_LOST_REPORT))
        return RIG_EXIT_FAILED;
    return rig_exit_like(status);
}
