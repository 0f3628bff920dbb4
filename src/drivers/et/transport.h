// The way to a card. Each implementation is a library that the driver opens at run time: the shim
// over the vendor's runtime, or the simulator.
//
// A card has one stream, on which work runs in order. Each call returns when its work has finished,
// except that an upload may copy its bytes and leave any error for a later call to report. Calls on
// one card come one at a time, except for memory().
#ifndef RIG_DRIVERS_ET_TRANSPORT_H
#define RIG_DRIVERS_ET_TRANSPORT_H

#include "outrigger/driver.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RIG_ET_TRANSPORT_VERSION 1

typedef struct rig_et_card rig_et_card;

typedef struct rig_et_properties {
    char name[64];
    bool is_simulated;
    uint32_t shire_mask; // those that can run kernels
    uint32_t megahertz;  // 0 if there is no clock
} rig_et_properties;

// What a launch took. It arrives zeroed, and only a simulator fills it in.
typedef struct rig_et_outcome {
    uint64_t instructions;
    uint64_t longest_path; // the most of those that had to run one after another
    uint64_t tensor_operations;
    uint64_t memory_bytes; // moved between the shires and L3
    uint64_t evictions;    // lines
} rig_et_outcome;

typedef struct rig_et_transport {
    int version; // RIG_ET_TRANSPORT_VERSION

    // RIG_NOT_FOUND if there is no such card.
    rig_status (*open)(int index, rig_et_card **out_card, rig_et_properties *properties,
                       rig_why *why);
    void (*close)(rig_et_card *card);
    void (*memory)(rig_et_card *card, size_t *out_free, size_t *out_total);

    // An address is never 0, and starts a cache line.
    rig_status (*alloc)(rig_et_card *card, size_t size, uint64_t *out_address, rig_why *why);
    void (*free)(rig_et_card *card, uint64_t address);
    rig_status (*upload)(rig_et_card *card, uint64_t to, const void *from, size_t size,
                         rig_why *why);
    rig_status (*download)(rig_et_card *card, void *to, uint64_t from, size_t size, rig_why *why);

    // Loads the one ELF image that launches then run.
    rig_status (*load)(rig_et_card *card, const void *image, size_t size, rig_why *why);
    // Runs it on every hart of the shires in the mask, with up to 128 bytes of arguments. A trap or
    // a negative result gives RIG_DEVICE_ERROR, and leaves the card fit for the next launch.
    rig_status (*launch)(rig_et_card *card, uint32_t shire_mask, const void *arguments, size_t size,
                         rig_et_outcome *outcome, rig_why *why);
} rig_et_transport;

__attribute__((visibility("default"))) const rig_et_transport *rig_et_transport_entry(void);

#ifdef __cplusplus
}
#endif

#endif
