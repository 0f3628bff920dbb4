// Preloaded, this leaves compute buffers unmarked, as they are behind an RPC server. Weights keep
// their mark, because the client's scheduler still has it.
#include "frontends/ggml/symbols.h"

#include <dlfcn.h>

void ggml_backend_buffer_set_usage(ggml_buffer *buffer, int usage) {
    if (usage != GGML_USAGE_COMPUTE)
        RIG_NEXT(void, ggml_backend_buffer_set_usage, (ggml_buffer *, int))(buffer, usage);
}
