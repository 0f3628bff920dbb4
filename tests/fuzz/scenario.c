// OUTRIGGER_RKNPU_SIM, and RKNPU_DEVICE as the model of the NPU reads it.
#include "fuzz/fuzz.h"
#include "rknn/model.h"

#include <string.h>

// scenario.c needs this much of the rest of the model.
void count(const char *name, uint64_t amount) {
    (void)name, (void)amount;
}

static bool take(const char *value, size_t size) {
    (void)size;
    fuzz_set("RKNPU_DEVICE", value);
    bool is_chip = read_scenario();
    fuzz_set("OUTRIGGER_RKNPU_SIM", value);
    bool is_list = read_scenario();
    REQUIRE(is_list || strstr(fuzz_heard(), "but takes"), fuzz_heard());
    REQUIRE(the_scenario.dead_cores < 8 && the_scenario.domain_size <= (uint64_t)4 << 30, "");
    return is_chip || is_list;
}

const fuzz_target fuzz_scenario = {"scenario", 3000, take,
                                   FUZZ_LIST("run@3,allocate @ 5 +", "zeros=int8, wrap slow",
                                             "chip=rk3566,dead-core = 2", "domain-mib=16,hang@1",
                                             " RK3562,"),
                                   .words = FUZZ_LIST("@", "+", "zeros", "chip")};
