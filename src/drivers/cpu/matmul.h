// One run of a group of matmuls that share their activations.
//
// matmul.c plans it and multiplies; activations.c and weights.c ready its operands.
#ifndef RIG_DRIVERS_CPU_MATMUL_H
#define RIG_DRIVERS_CPU_MATMUL_H

#include "cpu/bands.h"
#include "drivers/cpu/ops.h"

typedef struct rig_activations {
    const rig_tensor *x;
    const rig_node *norm; // computes x first; may be NULL
    bool wants[RIG_FORM_COUNT];
    bool meets_float_weights, meets_quantised_weights; // as I16
    // Group g of every row comes before group g + 1 of any, the order in which kernels read them.
    // Floats are whole rows instead, or NULL if x's own will do.
    char *forms[RIG_FORM_COUNT];
    float *squares; // with I16: the squared length by which each row's results are checked
} rig_activations;

void rig_activations_carve(rig_activations *activations, const rig_cpu_isa *isa,
                           rig_carver *shared);
// Uses one row of floats in each thread's scratch.
void rig_activations_prepare(rig_activations *activations, rig_job *job);
// Where a row starts in the form that a kernel takes, and how far apart its groups are.
const char *rig_activations_row(const rig_activations *activations, const rig_cpu_isa *isa,
                                rig_form form, rig_row row);
int64_t rig_activations_group_stride(const rig_activations *activations, const rig_cpu_isa *isa,
                                     rig_form form);

// How a matmul's weights are best held. Gives a reason for leaving them as they are stored.
rig_weight_layout rig_layout_for_weight(const rig_cpu_isa *isa, const rig_node *node, rig_why *why);
// The driver's pack() and free_packed().
rig_status rig_repack_weight(void *isa, rig_context *context, const rig_node *node, uint32_t layout,
                             void **out_packed, rig_why *why);
void rig_free_repacked(void *packed);
// `count` rows of one of a matmul's matrices. In a repacked layout, `first` starts a panel.
rig_weights rig_weights_of(const rig_node *node, rig_weight_layout layout, int64_t matrix,
                           int64_t first, int count);

#endif
