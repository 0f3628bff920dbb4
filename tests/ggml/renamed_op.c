// Preloaded, this makes a real ggml's MUL_MAT_ID look like an op from a later release.
#include "ggml/symbols.h"

#include <dlfcn.h>
#include <string.h>

const char *ggml_op_name(int op) {
    const char *name = ((const char *(*)(int))rig_ggml_symbol(RTLD_NEXT, "ggml_op_name"))(op);
    return strcmp(name, "MUL_MAT_ID") == 0 ? "MUL_MAT_NEW" : name;
}
