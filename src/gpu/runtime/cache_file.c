#include "gpu/runtime/cache_file.h"

#include "os/reading.h"
#include "os/variables.h"
#include "os/writing.h"
#include "util/log.h"
#include "util/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// Devices' drivers have been known to crash on a damaged cache, so ours ends with a hash. One that
// has outgrown the limit starts again.
enum { SIZE_LIMIT = 128 << 20 };

uint64_t rig_hash_bytes(const void *bytes, size_t size) {
    uint64_t hash = rig_mix(1, size);
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        hash = rig_mix(hash, word);
    }
    return hash;
}

void rig_cache_path(const char *driver, uint64_t identity, char out[PATH_MAX]) {
    const char *const homes[][2] = {{rig_variable("OUTRIGGER_CACHE"), ""},
                                    {getenv("XDG_CACHE_HOME"), "/outrigger"},
                                    {getenv("HOME"), "/.cache/outrigger"}};
    for (size_t i = 0; i < RIG_COUNT_OF(homes); i++) {
        const char *home = homes[i][0];
        if (home && *home &&
            snprintf(out, PATH_MAX, "%s%s/kernels/%s-%016" PRIx64, home, homes[i][1], driver,
                     identity) < PATH_MAX)
            return;
    }
    *out = '\0';
}

rig_status rig_read_cache(const char *path, char **out_bytes, size_t *out_size, rig_why *why) {
    *out_bytes = NULL;
    *out_size = 0;
    struct stat found;
    if (stat(path, &found) != 0 || !S_ISREG(found.st_mode) || found.st_size > SIZE_LIMIT)
        return rig_fail(why, RIG_NOT_FOUND, "there is no cache");
    char *bytes;
    size_t size;
    uint64_t hash;
    RIG_TRY(rig_read_file(path, SIZE_LIMIT, &bytes, &size, why));
    if (size >= sizeof hash) {
        size -= sizeof hash;
        memcpy(&hash, bytes + size, sizeof hash);
        if (hash == rig_hash_bytes(bytes, size)) {
            *out_bytes = bytes;
            *out_size = size;
            return RIG_OK;
        }
    }
    free(bytes);
    return rig_fail(why, RIG_INVALID, "it is damaged");
}

rig_status rig_write_cache(const char *path, const void *bytes, size_t size, rig_why *why) {
    uint64_t hash = rig_hash_bytes(bytes, size);
    char *whole = malloc(size + sizeof hash);
    if (!whole)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to write %s", path);
    memcpy(whole, bytes, size);
    memcpy(whole + size, &hash, sizeof hash);
    rig_make_folders(path);
    rig_status status = rig_write_file(path, whole, size + sizeof hash, why);
    free(whole);
    return status;
}

void rig_warn_of_cache(const rig_services *services, const char *what, const char *path,
                       const rig_why *reason) {
    rig_warn(services, "%s the kernel cache %s: %s", what, rig_tail_of(path).text, reason->text);
}
