#include "model.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_HANDLES = 65536, ALLOCATED = 1, IMPORTED = 2 };

static void *live_regions, *allocations_by_fd;

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int by_fd(const void *a, const void *b) {
    return ((const region *)a)->public.fd - ((const region *)b)->public.fd;
}

region *find_region(const rknn_memory *memory) {
    region **found = tfind(memory, &live_regions, by_address);
    return found ? *found : NULL;
}

// Shared, so that like a board's buffers it does not count as the process's anonymous memory.
static unsigned char *map(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static region *new_region(context *owner, uint32_t size) {
    static uint64_t n_made;
    region *self = move_gauge(LIVE_HANDLES, 0) < MOST_HANDLES ? calloc(1, sizeof *self) : NULL;
    if (!self || !tsearch(self, &live_regions, by_address)) {
        free(self);
        return NULL;
    }
    *self = (region){.public = {.fd = -1, .size = size},
                     .serial = ++n_made,
                     .owner = owner->handle,
                     .domain = owner->info.domain};
    owner->n_regions++;
    move_gauge(LIVE_HANDLES, 1);
    count("sim_allocations", 1);
    return self;
}

static void free_region(context *owner, region *self) {
    if (self->whole) {
        self->whole->n_views--;
    } else if (self->public.fd >= 0) {
        tdelete(self, &allocations_by_fd, by_fd);
        if (self->for_cpu)
            munmap(self->for_cpu, 2 * (size_t)self->public.size);
        return_to_domain(self->domain, self->public.size, self->public.fd);
    }
    tdelete(self, &live_regions, by_address);
    owner->n_regions--;
    move_gauge(LIVE_HANDLES, -1);
    free(self);
}

static rknn_memory *allocate(uint64_t handle, uint32_t size) {
    context *owner = find_context(handle, "rknn_create_mem");
    region *self = owner && size > 0 && !is_to_fail(CALL_ALLOCATE) ? new_region(owner, size) : NULL;
    if (!self)
        return NULL;
    self->public.fd = take_from_domain(self->domain, size);
    self->for_cpu = self->public.fd >= 0 ? map(2 * (size_t)size) : NULL;
    if (!self->for_cpu || !tsearch(self, &allocations_by_fd, by_fd)) {
        free_region(owner, self);
        return NULL;
    }
    self->for_npu = self->for_cpu + size;
    self->public.address = self->for_cpu;
    self->public.flags = ALLOCATED;
    return &self->public;
}

static rknn_memory *import(uint64_t handle, int32_t fd, void *base, uint32_t size, int32_t offset) {
    context *owner = find_context(handle, "rknn_create_mem_from_fd");
    if (!owner || is_to_fail(CALL_IMPORT))
        return NULL;
    region **found = tfind(&(region){.public.fd = fd}, &allocations_by_fd, by_fd);
    region *whole = found ? *found : NULL;
    if (!whole || base != whole->for_cpu || offset < 0 ||
        (uint64_t)offset + size > whole->public.size || whole->domain != owner->info.domain) {
        misuse("%u bytes at %d of descriptor %d are not part of an allocation with that base in "
               "domain %d",
               size, offset, fd, owner->info.domain);
        return NULL;
    }
    region *self = new_region(owner, size);
    if (!self)
        return NULL;
    self->public = (rknn_memory){base, 0, fd, offset, size, IMPORTED, NULL};
    self->for_cpu = whole->for_cpu + offset;
    self->for_npu = whole->for_npu + offset;
    self->whole = whole;
    whole->n_views++;
    return &self->public;
}

static int destroy(uint64_t handle, const rknn_memory *memory) {
    context *owner = find_context(handle, "rknn_destroy_mem");
    region *self = find_region(memory);
    if (!owner)
        return RKNN_BAD_CONTEXT;
    if (!self || self->owner != handle)
        return misuse("memory is freed twice, or through a context that did not make it");
    if (self->n_views > 0)
        return misuse("memory is freed before %d views of it", self->n_views);
    // The model lets go of it even so, or one scenario would leak into the next.
    bool fails = is_to_fail(CALL_FREE);
    free_region(owner, self);
    return fails ? RKNN_FAILED : RKNN_OK;
}

static int synchronise(uint64_t handle, const rknn_memory *memory, int mode) {
    region *self = find_region(memory);
    if (!find_context(handle, "rknn_mem_sync"))
        return RKNN_BAD_CONTEXT;
    if (!self || mode < 1 || mode > 3)
        return misuse("memory that is not alive is synced, or with mode %d", mode);
    if (!may_touch_domain(self->domain) || is_to_fail(CALL_SYNC))
        return RKNN_FAILED;
    if (mode & RKNN_TO_DEVICE)
        memcpy(self->for_npu, self->for_cpu, self->public.size);
    self->n_sent += mode & RKNN_TO_DEVICE;
    if (mode & RKNN_FROM_DEVICE)
        memcpy(self->for_cpu, self->for_npu, self->public.size);
    count("sim_bytes_synced", self->public.size);
    spend(price_of_domain(self->domain));
    spend(price_of_sync(self->public.size));
    return RKNN_OK;
}

rknn_memory *rknn_create_mem(uint64_t handle, uint32_t size) {
    rknn_memory *memory = begin_allocating() ? allocate(handle, size) : NULL;
    end_allocating();
    return memory;
}

rknn_memory *rknn_create_mem_from_fd(uint64_t handle, int32_t fd, void *base, uint32_t size,
                                     int32_t offset) {
    rknn_memory *memory = begin_allocating() ? import(handle, fd, base, size, offset) : NULL;
    end_allocating();
    return memory;
}

int rknn_destroy_mem(uint64_t handle, rknn_memory *memory) {
    int result = begin_allocating() ? destroy(handle, memory) : RKNN_FAILED;
    end_allocating();
    return result;
}

int rknn_mem_sync(uint64_t handle, rknn_memory *memory, int mode) {
    lock_machine();
    int result = synchronise(handle, memory, mode);
    unlock_machine();
    return result;
}
