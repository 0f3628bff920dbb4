#include "drivers/rknpu/board.h"

#include "os/paths.h"
#include "util/util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

// Only the RK3588's speeds were published for this interface. The others are estimates, from
// nominal rates and the token rates of Rockchip's own runtime, until a board measures its own.
const rig_npu_chip rig_npu_chips[] = {
    {"RK3588", 3, 8192, 3, 1, 26e9, 155e9, 24e9}, {"RK3576", 2, 4096, 4, 1, 15e9, 3e10, 10e9},
    {"RK3562", 1, 4096, 2, 0.5, 7e9, 1e10, 5e9},  {"RK3566", 1, 4096, 2, 0.4, 5e9, 2e10, 5e9},
    {"RK3568", 1, 4096, 2, 0.4, 5e9, 2e10, 5e9},  {0},
};

// Returns how many bytes were read, and puts a zero after them.
static size_t read_system_file(const char *name, char *out, size_t size) {
    char path[PATH_MAX];
    rig_system_path(name, path, sizeof path);
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(out, 1, size - 1, file) : 0;
    if (file)
        fclose(file);
    out[length] = '\0';
    return length;
}

rig_status rig_npu_detect_chip(const rig_npu_chip **out_chip, rig_why *why) {
    static const char vendor[] = "rockchip,";
    char names[1024];
    size_t length = read_system_file("/proc/device-tree/compatible", names, sizeof names);
    const char *last = NULL;
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        last = name;
        if (strncmp(name, vendor, strlen(vendor)) != 0)
            continue;
        const char *model = name + strlen(vendor);
        // The RK3582 and RK3583 are RK3588s with parts turned off.
        if (strncmp(model, "rk358", 5) == 0)
            model = rig_npu_chips[0].name;
        for (*out_chip = rig_npu_chips; (*out_chip)->name; ++*out_chip)
            if (strncasecmp(model, (*out_chip)->name, strlen((*out_chip)->name)) == 0)
                return RIG_OK;
    }
    *out_chip = NULL;
    if (!last)
        return rig_fail(why, RIG_NOT_FOUND,
                        "there is no device tree to name a Rockchip chip; in a container on such a "
                        "board, set RKNPU_DEVICE");
    return rig_fail(why, RIG_NOT_FOUND,
                    "the device tree names %.80s, not an RK3588, RK3576, RK3562, RK3566 or RK3568",
                    last);
}

typedef struct attempts {
    bool has_opened;
    char refused[PATH_MAX];
} attempts;

static void try_opening(const char *name, attempts *so_far) {
    char path[PATH_MAX];
    rig_system_path(name, path, sizeof path);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0) {
        so_far->has_opened = true;
        close(file);
    } else if (errno == EACCES || errno == EPERM) {
        snprintf(so_far->refused, sizeof so_far->refused, "%s", name);
    }
}

// The vendor's driver appears as a graphics card, or as /dev/rknpu.
static void try_graphics_nodes(attempts *so_far) {
    char name[NAME_MAX + 64], path[PATH_MAX], driver[PATH_MAX];
    rig_system_path("/sys/class/drm", path, sizeof path);
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder)) != NULL;) {
        snprintf(name, sizeof name, "/sys/class/drm/%s/device/driver", entry->d_name);
        rig_system_path(name, path, sizeof path);
        driver[rig_max(0, readlink(path, driver, sizeof driver - 1))] = '\0';
        snprintf(name, sizeof name, "/dev/dri/%s", entry->d_name);
        if (strrchr(driver, '/') && strcasecmp(strrchr(driver, '/'), "/rknpu") == 0)
            try_opening(name, so_far);
    }
    if (folder)
        closedir(folder);
}

rig_status rig_npu_check_kernel(rig_why *why) {
    attempts so_far = {0};
    try_opening("/dev/rknpu", &so_far);
    try_graphics_nodes(&so_far);
    if (so_far.has_opened)
        return RIG_OK;
    if (*so_far.refused)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "this user may not open the NPU at %.80s; join the group that owns it, "
                        "usually render or video, and log in again",
                        so_far.refused);
    char rocket[PATH_MAX];
    rig_system_path("/sys/bus/platform/drivers/rocket", rocket, sizeof rocket);
    if (access(rocket, F_OK) == 0)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "this kernel has the mainline rocket driver, which librknnrt cannot use; "
                        "it needs Rockchip's rknpu driver, 0.9.8 or later");
    return RIG_OK; // the library may know of a way in that we do not
}

void rig_npu_kernel_version(char *out, size_t size) {
    if (read_system_file("/sys/module/rknpu/version", out, size) == 0 &&
        read_system_file("/sys/kernel/debug/rknpu/version", out, size) == 0)
        snprintf(out, size, "unknown; as root, read /sys/kernel/debug/rknpu/version");
    out[strcspn(out, "\n")] = '\0';
}
