// The linker sends the library's allocations here. The sanitizer build also finds any leak.
#include "support/testing.h"

#include <sys/mman.h>

static int countdown; // the allocation that brings it to 0 fails

static bool fails_now(void) {
    return countdown > 0 && --countdown == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__real_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset);

void *__wrap_malloc(size_t size) {
    return fails_now() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return fails_now() ? NULL : __real_realloc(old, size);
}

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return fails_now() ? MAP_FAILED : __real_mmap(at, size, protection, flags, file, offset);
}
// NOLINTEND(bugprone-reserved-identifier)

static rig_status use_everything(const char *device_name, float *out_y) {
    static const char text[] =
        "w0 = const f32 [4]\nx = input f32 [32,2]\nw = const q8_0 [32,4]\ns = state f32 [4,2]\n"
        "b = exp w0\nn = norm x eps=1\nm = matmul w n\nkept = add m b into s\n"
        "y = reduce s\noutput y\n";
    rig_device *device = NULL;
    rig_graph *graph = NULL;
    rig_program *program = NULL;
    rig_status status = rig_device_open(device_name, &device, &last_why);
    if (status == RIG_OK)
        status = rig_graph_parse(text, &graph, &last_why);
    if (status == RIG_OK)
        status = rig_program_compile(device, graph, &program, &last_why);
    if (status == RIG_OK)
        status = rig_program_run(program, &last_why);
    if (status == RIG_OK)
        status = rig_program_read(program, "y", out_y, 2 * sizeof(float), &last_why);
    rig_program_free(program);
    rig_graph_free(graph);
    rig_device_close(device);
    return status;
}

TEST(each_failed_allocation_gives_a_status_and_a_reason) {
    for (int device = 0; device < 2; device++) {
        int n_failures = 0;
        for (int nth = 1; countdown == 0; nth++) {
            float y[2] = {0};
            countdown = nth;
            last_why.text[0] = '\0';
            rig_status status = use_everything(device ? "ref" : "cpu", y);
            if (status == RIG_OK) {
                assert_float_equal(y[1], 4, 1e-6);
                continue;
            }
            assert_int_equal(status, RIG_NO_MEMORY);
            assert_true(strstr(last_why.text, "memory") || strstr(last_why.text, "allocate"));
            n_failures++;
        }
        countdown = 0;
        assert_true(n_failures > 15);
    }
}
