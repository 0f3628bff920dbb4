// Files in /proc and /sys, every one of which appears to hold the input.
#include "drivers/rknpu/board.h"
#include "fuzz/fuzz.h"
#include "os/cgroup.h"
#include "os/cores.h"
#include "os/host_memory.h"
#include "os/pages.h"

#include <string.h>

static const char *contents;
static size_t contents_size;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
FILE *__real_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode) {
    return contents ? fmemopen((char *)contents, contents_size, "r") : __real_fopen(path, mode);
}
// NOLINTEND(bugprone-reserved-identifier)

static bool take(const char *input, size_t size) {
    contents = input;
    contents_size = size;
    size_t available, total;
    rig_host_memory(&available, &total);
    REQUIRE(available <= total, "");
    REQUIRE(rig_cpu_quota() >= 1, "");
    cpu_set_t cores;
    REQUIRE(!rig_find_big_cores(&cores), "all the cores are alike");
    char version[32];
    rig_npu_kernel_version(version, sizeof version);
    REQUIRE(!strchr(version, '\n'), version);
    const rig_npu_chip *chip;
    bool has_chip = rig_npu_detect_chip(&chip, NULL) == RIG_OK;
    REQUIRE(has_chip == (chip != NULL), "");
    bool is_mapped = rig_is_mapped_file((void *)0x1800, 0x1000); // NOLINT(performance-*)
    contents = NULL;
    return has_chip || is_mapped || total < 1 << 20;
}

static size_t make_sample(uint64_t number, char *out) {
    static const char tree[] = "radxa,rock-5b\0rockchip,rk3588s";
    static const char *const others[] = {
        "1024\n0::/user.slice/a.scope\nanon 512\nMemAvailable:    9000 kB\n",
        "1000-2000 r--s 00000000 08:01 7 /a.gguf\n2000-3000 r--s 00001000 08:01 7 /a.gguf\n"};
    if (number % 3 < 2)
        return snprintf(out, FUZZ_ROOM, "%s", others[number % 3]);
    memcpy(out, tree, sizeof tree);
    return sizeof tree;
}

const fuzz_target fuzz_system = {
    "system", 2000, take, .make_sample = make_sample,
    .words = FUZZ_LIST("max", "/", "0::", ":cpu,cpuacct:", "rockchip,", "rk358")};
