// An open card with the kernels loaded, and memory on it.
#ifndef RIG_DRIVERS_ET_CARD_H
#define RIG_DRIVERS_ET_CARD_H

#include "drivers/et/transport.h"

struct rig_et_device;

typedef struct rig_et_block {
    struct rig_et_device *device;
    uint64_t address; // 0 if there is none
    size_t size;
} rig_et_block;

typedef struct rig_et_device {
    const rig_services *services;
    const rig_et_transport *transport;
    rig_et_card *card;
    rig_et_properties properties;
    uint32_t shire_mask; // those that we may use

    // Every launch shares these. command.h says what each is for.
    rig_et_block status, workspaces, shire_memories;
    rig_et_block staging; // what one command leaves for the next within a node
} rig_et_device;

// The kernels, as ELF. The size is 0 in a build that had no compiler for them.
extern const unsigned char rig_et_image[];
extern const size_t rig_et_image_size;

// Fills in a zeroed device, and on failure leaves nothing to close.
rig_status rig_et_open_card(rig_et_device *device, bool is_simulated, int index, rig_why *why);
void rig_et_close_card(rig_et_device *device);

// Makes a zeroed or smaller block at least this large. One that has to grow loses its contents.
rig_status rig_et_reserve(rig_et_device *device, rig_et_block *block, size_t size, rig_why *why);
void rig_et_release(rig_et_block *block);

// A block on the heap.
rig_status rig_et_block_new(rig_et_device *device, size_t size, rig_et_block **out_block,
                            rig_why *why);
void rig_et_block_free(rig_et_block *block);

rig_status rig_et_write(const rig_et_block *block, size_t offset, const void *from, size_t size,
                        rig_why *why);
rig_status rig_et_read(const rig_et_block *block, size_t offset, void *to, size_t size,
                       rig_why *why);

#endif
