// Preloaded, this makes a real ggml's MUL_MAT_ID look like an op from a later release.
#include "frontends/ggml/symbols.h"

#include <string.h>

const char *ggml_op_name(int op) {
    const char *name = RIG_NEXT(const char *, ggml_op_name, (int))(op);
    return strcmp(name, "MUL_MAT_ID") == 0 ? "MUL_MAT_NEW" : name;
}
