// A node that only the host can run, which has whatever shape it is given.
#include "ir/ops/op.h"

const rig_op_info rig_op_opaque = {
    .name = "opaque",
    .class = RIG_CLASS_OPAQUE,
    .n_sources = RIG_MAX_SOURCES,
    .attributes =
        ATTRIBUTES(INT("index", opaque.index, 0), INT("writes_sources", opaque.writes_sources, 0)),
};
