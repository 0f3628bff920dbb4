// Drivers in libraries of their own.
#include "drivers/drivers.h"
#include "os/paths.h"
#include "runtime/device.h"
#include "util/text.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static rig_status check_table(const char *path, const rig_driver *driver, rig_why *why) {
    if (!driver)
        return rig_fail(why, RIG_INVALID, "%s is not a driver: it has no rig_driver_entry", path);
    // `version` is the one field that every version of the table has in the same place.
    if (driver->version != RIG_DRIVER_VERSION)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "%s is for driver interface %d, and Outrigger " RIG_VERSION " has %d; %s",
                        path, driver->version, RIG_DRIVER_VERSION,
                        driver->version < RIG_DRIVER_VERSION
                            ? "rebuild it with this release's headers (see Upgrading in drivers.md)"
                            : "upgrade Outrigger, or rebuild the driver with these headers");
    if (!driver->name || !driver->open || !driver->close || !driver->accept || !driver->run ||
        (driver->pack && !driver->free_packed))
        return rig_fail(why, RIG_INVALID,
                        "%s needs a name, open, close, accept and run, and with pack a free_packed",
                        path);
    // Reports tell devices apart by name.
    bool is_taken = strcmp(driver->name, "host") == 0 || strcmp(driver->name, "kept_by_host") == 0;
    for (const rig_driver *const *own = rig_drivers; *own; own++)
        is_taken |= strcmp(driver->name, (*own)->name) == 0;
    return is_taken ? rig_fail(why, RIG_INVALID, "%s calls itself %s, which is taken", path,
                               driver->name)
                    : RIG_OK;
}

rig_status rig_load_driver(const char *path, const rig_driver **out_driver, rig_why *why) {
    char absolute[2 * PATH_MAX];
    rig_absolute_path(path, absolute, sizeof absolute);
    struct stat found;
    if (stat(absolute, &found) == 0 && !S_ISREG(found.st_mode)) // dlopen() would wait on a pipe
        return rig_fail(why, RIG_NOT_FOUND, "cannot load a driver: %s is not a file",
                        rig_tail_of(path).text);
    void *library = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return rig_fail(why, RIG_NOT_FOUND, "cannot load a driver: %s",
                        rig_tail_of(dlerror()).text);
    union {
        void *pointer;
        const rig_driver *(*call)(void);
    } entry = {dlsym(library, "rig_driver_entry")};
    *out_driver = entry.pointer ? entry.call() : NULL;
    return check_table(rig_tail_of(path).text, *out_driver, why);
}
