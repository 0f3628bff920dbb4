// Preloaded, this makes a real ggml look as if its tensors had grown. The host merely reserves a
// little more memory.
#include <stddef.h>

size_t ggml_tensor_overhead(void) {
    return 400;
}
