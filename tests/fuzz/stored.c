// Files that one run leaves for the next: the NPU's costs, and compiled kernels.
#include "drivers/rknpu/costs.h"
#include "fuzz/fuzz.h"
#include "gpu/runtime/cache_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool take_costs(const char *text, size_t size) {
    (void)size;
    rig_npu_costs costs;
    memset(&costs, 0x3f, sizeof costs); // for those that an older format lacks
    rig_why why = {""};
    if (rig_npu_parse_costs(text, &costs, &why) != RIG_OK) {
        REQUIRE(*why.text, "");
        return false;
    }
    double numbers[sizeof costs / sizeof(double)];
    memcpy(numbers, &costs, sizeof costs);
    for (size_t i = 0; i < sizeof costs / sizeof(double); i++)
        REQUIRE(numbers[i] > 0 && isfinite(numbers[i]), "");
    return true;
}

const fuzz_target fuzz_costs = {
    "costs", 3000, take_costs,
    FUZZ_LIST("# outrigger NPU costs, format 1\nrun_nanoseconds 60000\nbytes_per_second 26000000\n"
              "f16_operations_per_second 5\nint8_operations_per_second 6\n"
              "int4_operations_per_second 7\nelements_per_second 8\n"
              "cpu_operations_per_second 9\ncpu_bytes_per_second 10\n"),
    .words = FUZZ_LIST("bytes_per_second", "\xef\xbb\xbf", "1.5")};

static bool take_cache(const char *input, size_t size) {
    char *bytes;
    size_t n_read;
    rig_status status = rig_read_cache(fuzz_file(input, size), &bytes, &n_read, NULL);
    REQUIRE(status == RIG_OK || (status == RIG_INVALID && !bytes), "");
    if (status == RIG_OK) {
        uint64_t hash = rig_hash_bytes(bytes, n_read);
        REQUIRE(n_read + sizeof hash == size && memcmp(bytes, input, n_read) == 0 &&
                    memcmp(&hash, input + n_read, sizeof hash) == 0,
                "");
    }
    free(bytes);
    return status == RIG_OK;
}

static size_t make_cache(uint64_t number, char *out) {
    size_t size = number % 40;
    uint64_t hash = rig_hash_bytes(memset(out, (int)number, size), size);
    memcpy(out + size, &hash, sizeof hash);
    return size + sizeof hash;
}

const fuzz_target fuzz_cache = {"cache", 1000, take_cache, .make_sample = make_cache};
