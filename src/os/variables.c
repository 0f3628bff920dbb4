#include "os/variables.h"

#include "os/settings.h"
#include "util/log.h"
#include "util/util.h"

#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char *const names[] = {
    "OUTRIGGER_AUTOTUNE", "OUTRIGGER_CACHE", "OUTRIGGER_CLBLAST", "OUTRIGGER_CLBLAST_LIBRARY",
    "OUTRIGGER_CPU", "OUTRIGGER_DEVICE", "OUTRIGGER_DUMP", "OUTRIGGER_ET_FIRMWARE",
    "OUTRIGGER_ET_SHIRES", "OUTRIGGER_ET_TRANSPORT", "OUTRIGGER_GPU_FEATURES", "OUTRIGGER_LIMITS",
    "OUTRIGGER_OPENCL_LIBRARY", "OUTRIGGER_PLACE", "OUTRIGGER_POISON", "OUTRIGGER_PRIVATE",
    "OUTRIGGER_REPACK", "OUTRIGGER_REPORT", "OUTRIGGER_RKNPU_MEMORY", "OUTRIGGER_RKNPU_SIM",
    "OUTRIGGER_SELF_TEST", "OUTRIGGER_SKIP", "OUTRIGGER_STRICT", "OUTRIGGER_SYSROOT",
    "OUTRIGGER_TEXTURES", "OUTRIGGER_VERIFY", "OUTRIGGER_VULKAN_LIBRARY",
    // rk-llama.cpp's
    "RKNPU_CORES", "RKNPU_DEVICE", "RKNPU_DOMAINS", "RKNPU_HYBRID", NULL};

// These are not for users: the command sets the first three, and the Makefile the last.
static const char *const internal_names[] = {"OUTRIGGER_RECORD",  "OUTRIGGER_WHAT_IF",
                                             RIG_WARNED_VARIABLE, "OUTRIGGER_WITNESS",
                                             "OUTRIGGER_BUILD",   NULL};

static int index_in(const char *const *list, const char *name) {
    for (int i = 0; list[i]; i++)
        if (strcmp(list[i], name) == 0)
            return i;
    return -1;
}

const char *rig_variable(const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char kept[RIG_COUNT_OF(names)][PATH_MAX];
    const char *value = getenv(name);
    char tidy[PATH_MAX];
    int index = index_in(names, name);
    assert(index >= 0);
    if (!value || !rig_tidy(value, tidy, sizeof tidy))
        return value;
    // Other threads may be reading the copy, so it is written only if the variable has changed.
    pthread_mutex_lock(&lock);
    if (strcmp(kept[index], tidy) != 0)
        memcpy(kept[index], tidy, strlen(tidy) + 1);
    pthread_mutex_unlock(&lock);
    return *tidy ? kept[index] : NULL;
}

enum { NAME_SIZE = 128 };

static bool was_warned_of(const char *name) {
    const char *list = getenv(RIG_WARNED_VARIABLE);
    for (char item[NAME_SIZE]; list && rig_next_item(&list, item, sizeof item);)
        if (strcmp(item, name) == 0)
            return true;
    return false;
}

// A third party's driver may have variables with our prefix, so beside one only near misses count.
static bool looks_like_ours(const char *name, int distance) {
    static const char prefix[] = "OUTRIGGER_";
    const char *devices = rig_variable("OUTRIGGER_DEVICE");
    return distance <= RIG_SLIP || (strncasecmp(name, prefix, strlen(prefix)) == 0 &&
                                    !(devices && rig_is_library_path(devices)));
}

void rig_warn_of_misspellings(rig_text *out_names) {
    for (char **entry = environ; entry && *entry; entry++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (index_in(names, name) >= 0 || index_in(internal_names, name) >= 0)
            continue;
        int distance;
        const char *nearest = rig_nearest(name, names, &distance);
        if (!looks_like_ours(name, distance))
            continue;
        if (!was_warned_of(name))
            rig_log("%s is not a setting, and is ignored; the nearest is %s", name, nearest);
        if (out_names)
            rig_text_add(out_names, "%s,", name);
    }
}
