#include "diagnostics/conformance/samples.h"
#include "os/pages.h"
#include "runtime/memory.h"
#include "support/testing.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

static int resident_pages(const rig_memory *memory) {
    unsigned char pages[SIZE / 4096];
    int count = 0;
    assert_int_equal(mincore(memory->bytes, SIZE, pages), 0);
    for (long i = 0; i < SIZE / sysconf(_SC_PAGESIZE); i++)
        count += pages[i] & 1;
    return count;
}

TEST(a_sparse_copy_has_the_same_bytes_in_fewer_pages) {
    static char from[SIZE], expected[SIZE];
    rig_memory *memory;
    uint64_t seed = 1;
    expect_ok(rig_memory_new(device_named("cpu"), NULL, SIZE, &memory, &last_why));
    for (int round = 0; round < 50; round++) {
        size_t start = rig_random_below(&seed, 9000), size = SIZE - 9000 - round % 2 * start;
        memset(from, 0, SIZE);
        for (int i = 0; i < round % 5; i++)
            from[i == 3 ? size - 1 : (size_t)rig_random_below(&seed, SIZE)] = 1;
        memset(memory->bytes, 7, SIZE);
        memcpy((char *)memset(expected, 7, SIZE) + start, from, size);
        rig_pages_copy_sparsely(memory->bytes + start, from, size);
        assert_true(resident_pages(memory) < SIZE / sysconf(_SC_PAGESIZE));
        assert_int_equal(memcmp(memory->bytes, expected, SIZE), 0);
    }
    rig_memory_free(memory);
}

TEST(state_that_has_been_restored_or_saved_ends_up_on_the_device_alone) {
    rig_memory *memory;
    void *mirror;
    rig_range all = {0, SIZE};
    expect_ok(rig_memory_new(device_named("ref"), NULL, SIZE, &memory, &last_why));
    expect_ok(rig_memory_mirror(memory, &mirror, &last_why));
    expect_ok(rig_memory_before_write(memory, all, &last_why));
    memset(memory->bytes, 7, SIZE);
    for (int round = 0; round < 2; round++) {
        assert_true(resident_pages(memory) > 0);
        expect_ok(rig_memory_claim(memory, all, true, true, true, &last_why));
        assert_int_equal(resident_pages(memory), 0);
        expect_ok(rig_memory_before_read(memory, all, &last_why));
        assert_true(memory->bytes[0] == 7 && memory->bytes[SIZE - 1] == 7);
    }
    rig_memory_free(memory);
}
