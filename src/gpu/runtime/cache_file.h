// A file of whatever a device's compiler made, kept from one process to the next.
#ifndef RIG_GPU_RUNTIME_CACHE_FILE_H
#define RIG_GPU_RUNTIME_CACHE_FILE_H

#include "outrigger/driver.h"

#include <limits.h>

// Gives FOLDER/kernels/DRIVER-IDENTITY, where the folder is OUTRIGGER_CACHE or the user's usual
// one. `identity` covers the device and the version of its compiler. The path is empty if there is
// none.
void rig_cache_path(const char *driver, uint64_t identity, char out[PATH_MAX]);

// The contents are for free(). RIG_NOT_FOUND if there is no file, and RIG_INVALID if it is damaged.
rig_status rig_read_cache(const char *path, char **out_bytes, size_t *out_size, rig_why *why);
rig_status rig_write_cache(const char *path, const void *bytes, size_t size, rig_why *why);
// `what` is what is done about it, such as "rebuilding".
void rig_warn_of_cache(const rig_services *services, const char *what, const char *path,
                       const rig_why *reason);

uint64_t rig_hash_bytes(const void *bytes, size_t size);

#endif
