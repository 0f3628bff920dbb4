#include "runtime/loader.h"

#include "drivers/drivers.h"
#include "os/paths.h"
#include "util/text.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct loaded {
    struct loaded *next;
    const rig_driver *original;
    rig_driver table; // with NULL for the entries that the driver is too old to have
} loaded;

static rig_status check_table(const char *path, const rig_driver *driver, rig_why *why) {
    if (!driver)
        return rig_fail(why, RIG_INVALID, "%s is not a driver: it has no rig_driver_entry", path);
    if (driver->version != RIG_DRIVER_VERSION)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "%s is for driver interface %d, and Outrigger " RIG_VERSION
                        " has %d; build it against this driver.h",
                        path, driver->version, RIG_DRIVER_VERSION);
    if (driver->size < offsetof(rig_driver, release) || !driver->name || !driver->open ||
        !driver->close || !driver->accept || !driver->run || (driver->pack && !driver->free_packed))
        return rig_fail(
            why, RIG_INVALID,
            "%s needs a size, name, open, close, accept and run, and with pack a free_packed",
            path);
    // Reports tell devices apart by name.
    bool is_taken = strcmp(driver->name, "host") == 0;
    for (const rig_driver *const *own = rig_drivers; *own; own++)
        is_taken |= strcmp(driver->name, (*own)->name) == 0;
    return is_taken ? rig_fail(why, RIG_INVALID, "%s calls itself %s, which is taken", path,
                               driver->name)
                    : RIG_OK;
}

static const rig_driver *keep(const rig_driver *driver) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static loaded *all;
    pthread_mutex_lock(&lock);
    loaded *found = all;
    while (found && found->original != driver)
        found = found->next;
    if (!found && (found = calloc(1, sizeof *found)) != NULL) {
        memcpy(&found->table, driver,
               driver->size < sizeof *driver ? driver->size : sizeof *driver);
        found->original = driver;
        found->next = all;
        all = found;
    }
    pthread_mutex_unlock(&lock);
    return found ? &found->table : NULL;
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
    const rig_driver *driver = entry.pointer ? entry.call() : NULL;
    RIG_TRY(check_table(rig_tail_of(path).text, driver, why));
    *out_driver = keep(driver);
    return *out_driver
               ? RIG_OK
               : rig_fail(why, RIG_NO_MEMORY, "no memory to load %s", rig_tail_of(path).text);
}
