// What a driver may gain or lose, and a device that is supposed to have done so.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_FEATURES_H
#define RIG_DIAGNOSTICS_EXPLAIN_FEATURES_H

#include "runtime/plan.h"

// An op ("matmul"), an op on one type ("matmul:q6_k"), or a function in any expression ("silu").
typedef struct rig_feature {
    rig_op op;     // RIG_OP_COUNT for a function
    rig_type type; // RIG_TYPE_OPAQUE for any
    rig_fn fn;     // RIG_FN_COUNT for an op
} rig_feature;

// In either letter case.
bool rig_parse_feature(const char *name, rig_feature *out_feature);
void rig_name_feature(rig_feature feature, char *name, size_t size);

static inline bool rig_is_same_feature(rig_feature a, rig_feature b) {
    return a.op == b.op && a.type == b.type && a.fn == b.fn;
}

enum { RIG_MAX_CHANGES = 64 };

typedef struct rig_supposed_device {
    rig_supposition supposition; // first, so that its callback can find the whole
    const rig_device *real;
    double speed_up; // over the CPU, on what it gains; 0 if it asks for nodes without a quote
    int n_changes;
    struct rig_change {
        rig_feature feature;
        bool is_gained;
    } changes[RIG_MAX_CHANGES];
} rig_supposed_device;

// With no changes yet.
rig_supposed_device rig_suppose(const rig_device *real);
// A later change to a feature replaces an earlier. False if nothing changed.
bool rig_change_feature(rig_supposed_device *device, rig_feature feature, bool is_gained);

// For a node that the device declines: the narrowest feature that it lacks, found by offering it
// the node with other functions and types.
rig_feature rig_find_lack(const rig_supposed_device *device, const rig_node *node);
// The feature whose loss would keep this node off the device.
rig_feature rig_main_feature(const rig_node *node);

#endif
