// Whatever can be checked is checked before the command starts.
#include "cli/launch.h"

#include "diagnostics/explain/report.h"
#include "engine/chosen.h"
#include "os/paths.h"
#include "os/variables.h"
#include "util/text.h"
#include "util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DESCRIPTOR_PATH "/proc/%ld/fd/%d"

// The command may change directory, so every path that it is given is absolute. The system looks
// for a library that is named with no folder.
static void make_paths_absolute(void) {
    static const struct {
        const char *variable;
        bool is_library;
    } paths[] = {{"OUTRIGGER_REPORT", false},        {"OUTRIGGER_DUMP", false},
                 {"OUTRIGGER_CACHE", false},         {"OUTRIGGER_SYSROOT", false},
                 {"OUTRIGGER_ET_FIRMWARE", false},   {"OUTRIGGER_ET_TRANSPORT", true},
                 {"OUTRIGGER_VULKAN_LIBRARY", true}, {"OUTRIGGER_OPENCL_LIBRARY", true},
                 {"OUTRIGGER_CLBLAST_LIBRARY", true}};
    for (size_t i = 0; i < RIG_COUNT_OF(paths); i++) {
        const char *path = rig_variable(paths[i].variable);
        if (!path || (paths[i].is_library && !strchr(path, '/')))
            continue;
        char absolute[2 * PATH_MAX];
        rig_absolute_path(path, absolute, sizeof absolute);
        setenv(paths[i].variable, absolute, 1);
    }
}

static rig_status set_devices(const char *list, rig_why *why) {
    rig_text text = {0};
    bool has_comma = false;
    for (char name[PATH_MAX], absolute[2 * PATH_MAX]; rig_next_item(&list, name, sizeof name);) {
        rig_absolute_path(name, absolute, sizeof absolute);
        has_comma |= rig_is_library_path(name) && strchr(absolute, ',');
        rig_text_add(&text, "%s%s", text.length ? "," : "",
                     rig_is_library_path(name) ? absolute : name);
    }
    char *devices = rig_text_finish(&text);
    if (devices)
        setenv("OUTRIGGER_DEVICE", devices, 1);
    free(devices);
    return has_comma
               ? rig_fail(why, RIG_INVALID,
                          "a driver's full path must not hold a comma, and this folder's does")
               : RIG_OK;
}

static rig_status check_settings(rig_why *why) {
    rig_chosen chosen;
    RIG_TRY(rig_open_chosen(&chosen, why));
    rig_close_chosen(&chosen);
    if (chosen.settings.report)
        RIG_TRY(rig_report_write(chosen.settings.report, why));
    make_paths_absolute();
    return set_devices(chosen.settings.devices, why);
}

static rig_status find_library(const char *name, char out_path[PATH_MAX], rig_why *why) {
    char wanted[2 * PATH_MAX];
    rig_own_library_path(name, wanted, sizeof wanted);
    if (!realpath(wanted, out_path))
        return rig_fail(why, RIG_NOT_FOUND, "cannot find %s: %s", rig_tail_of(wanted).text,
                        strerror(errno));
    return RIG_OK;
}

// The lists split at colons, or at spaces too, and have no quoting. So we may hold the folder open,
// which gives it another name.
static rig_status add_to_list(const char *variable, const char *name, bool comes_first,
                              rig_why *why) {
    char path[PATH_MAX];
    RIG_TRY(find_library(name, path, why));
    if (strpbrk(path, " :")) {
        *strrchr(path, '/') = '\0';
        int folder = open(path, O_PATH | O_CLOEXEC);
        if (folder < 0)
            return rig_fail(why, RIG_NOT_FOUND, "cannot open %s: %s", rig_tail_of(path).text,
                            strerror(errno));
        snprintf(path, sizeof path, DESCRIPTOR_PATH "/%s", (long)getpid(), folder, basename(name));
    }
    const char *list = getenv(variable);
    rig_text text = {0};
    if (list && *list)
        rig_text_add(&text, "%s:%s", comes_first ? path : list, comes_first ? list : path);
    else
        rig_text_add(&text, "%s", path);
    char *longer = rig_text_finish(&text);
    bool is_set = longer && setenv(variable, longer, 1) == 0;
    free(longer);
    return is_set ? RIG_OK : rig_fail(why, RIG_NO_MEMORY, "no memory to set %s", variable);
}

rig_status rig_preload(const char *name, rig_why *why) {
    return add_to_list("LD_PRELOAD", name, false, why);
}

rig_status rig_arrange_plugin(const char *program, rig_why *why) {
    char path[PATH_MAX];
    RIG_TRY(check_settings(why));
    RIG_TRY(find_library("libggml-outrigger.so", path, why));
    setenv("GGML_BACKEND_PATH", path, 0);
    // Ollama takes us for a GPU that it does not know. It would turn flash attention off, and
    // choose a context to suit the whole of our memory. These are its defaults on a CPU.
    if (rig_is_recent_ollama(program)) {
        setenv("OLLAMA_FLASH_ATTENTION", "1", 0);
        setenv("OLLAMA_CONTEXT_LENGTH", "4096", 0);
    }
    // Someone may have copied only bin/ and lib/ to a board, which is enough for other programs.
    add_to_list("PYTHONPATH", "../share/outrigger/python", true, NULL);
    return rig_preload("liboutrigger-preload.so", why);
}

int rig_share_file(const char *variable) {
    int file = memfd_create(variable, MFD_CLOEXEC);
    char path[64];
    snprintf(path, sizeof path, DESCRIPTOR_PATH, (long)getpid(), file);
    if (file >= 0)
        setenv(variable, path, 1);
    return file;
}
