// Preloaded, this makes a real ggml's RENAMED_OP, by default MUL_MAT_ID, look like an op from a
// later release.
#include "frontends/ggml/symbols.h"

#include <stdlib.h>
#include <string.h>

const char *ggml_op_name(int op) {
    const char *name = RIG_NEXT(const char *, ggml_op_name, (int))(op);
    const char *renamed = getenv("RENAMED_OP");
    return strcmp(name, renamed ? renamed : "MUL_MAT_ID") == 0 ? "MUL_MAT_NEW" : name;
}
