#include "drivers/rknpu/lock.h"

#include "os/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int lock_file = -1, n_holders;

// Any user must be able to open it, and a sticky folder refuses O_CREAT on another's file.
static int open_shared(const char *path) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int file = open(path, flags | O_CREAT | O_EXCL, 0644);
    if (file >= 0)
        fchmod(file, 0644);
    return file >= 0 ? file : open(path, flags);
}

rig_status rig_npu_lock_domains(const char *driver_name, rig_why *why) {
    if (n_holders++ > 0)
        return RIG_OK;
    char folder[PATH_MAX], path[PATH_MAX + 64];
    rig_system_path("/run/lock", folder, sizeof folder);
    if (access(folder, F_OK) != 0)
        rig_system_path("/tmp", folder, sizeof folder);
    snprintf(path, sizeof path, "%s/outrigger-%s-domains.lock", folder, driver_name);
    lock_file = open_shared(path);
    if (lock_file >= 0 && flock(lock_file, LOCK_EX | LOCK_NB) == 0)
        return RIG_OK;

    int error = errno;
    rig_npu_unlock_domains();
    if (error == EWOULDBLOCK)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "another process holds %.140s, and only one may use domains other than 0",
                        path);
    return rig_fail(why, RIG_UNSUPPORTED, "domains other than 0 need a lock on %.140s: %s", path,
                    strerror(error));
}

void rig_npu_unlock_domains(void) {
    if (--n_holders == 0 && lock_file >= 0)
        close(lock_file);
}
