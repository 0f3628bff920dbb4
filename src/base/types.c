#include "base/types.h"

#include "base/blocks.h"

#include <strings.h>

const rig_type_info rig_types[RIG_TYPE_COUNT] = {
    [RIG_TYPE_OPAQUE] = {"opaque", 1, 1},
    [RIG_TYPE_F32] = {"f32", 1, 4},
    [RIG_TYPE_F16] = {"f16", 1, 2},
    [RIG_TYPE_BF16] = {"bf16", 1, 2},
    [RIG_TYPE_I32] = {"i32", 1, 4},
    [RIG_TYPE_I64] = {"i64", 1, 8},
    [RIG_TYPE_Q8_0] = {"q8_0", 32, sizeof(rig_q8_0)},
    [RIG_TYPE_Q4_0] = {"q4_0", 32, sizeof(rig_q4_0)},
    [RIG_TYPE_Q4_1] = {"q4_1", 32, sizeof(rig_q4_1)},
    [RIG_TYPE_Q5_0] = {"q5_0", 32, sizeof(rig_q5_0)},
    [RIG_TYPE_Q5_1] = {"q5_1", 32, sizeof(rig_q5_1)},
    [RIG_TYPE_Q4_K] = {"q4_k", 256, sizeof(rig_q4_k)},
    [RIG_TYPE_Q5_K] = {"q5_k", 256, sizeof(rig_q5_k)},
    [RIG_TYPE_Q6_K] = {"q6_k", 256, sizeof(rig_q6_k)},
    [RIG_TYPE_IQ4_NL] = {"iq4_nl", 32, sizeof(rig_q4_0)},
    [RIG_TYPE_Q2_K] = {"q2_k", 256, sizeof(rig_q2_k)},
    [RIG_TYPE_Q3_K] = {"q3_k", 256, sizeof(rig_q3_k)},
    [RIG_TYPE_IQ4_XS] = {"iq4_xs", 256, sizeof(rig_iq4_xs)},
    [RIG_TYPE_MXFP4] = {"mxfp4", 32, sizeof(rig_mxfp4)},
};

rig_type rig_type_named(const char *name) {
    for (int type = 0; type < RIG_TYPE_COUNT; type++)
        if (strcasecmp(name, rig_types[type].name) == 0)
            return (rig_type)type;
    return RIG_TYPE_OPAQUE;
}
