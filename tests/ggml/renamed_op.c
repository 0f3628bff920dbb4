// Preloaded, this makes a real ggml's op RENAMED_OP look like one from a later release.
#include "frontends/ggml/symbols.h"

#include <stdlib.h>
#include <string.h>

const char *ggml_op_name(int op) {
    const char *name = RIG_NEXT(const char *, ggml_op_name, (int))(op);
    const char *renamed = getenv("RENAMED_OP");
    return renamed && strcmp(name, renamed) == 0 ? "MUL_MAT_NEW" : name;
}
