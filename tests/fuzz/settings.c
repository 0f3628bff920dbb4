// Variables: each is given the input in turn.
#include "os/settings.h"
#include "drivers/et/card.h"
#include "drivers/rknpu/settings.h"
#include "fuzz/fuzz.h"
#include "gpu/limits.h"
#include "os/variables.h"
#include "passes/passes.h"
#include "runtime/memory.h"

#include <string.h>

static rig_status read_settings(rig_why *why) {
    rig_settings settings;
    rig_npu_settings npu;
    const rig_npu_chip *chip;
    rig_gpu_limits limits = {.features = RIG_GPU_TEXTURES};
    RIG_TRY(rig_settings_read(&settings, why));
    RIG_TRY(rig_check_options(&settings.options, why));
    RIG_TRY(rig_repacking_asked_for(&(rig_repacking){0}, why));
    RIG_TRY(rig_settle_limits(&limits, why));
    RIG_TRY(rig_npu_named_chip(&chip, why));
    RIG_TRY(rig_npu_read_settings(rig_npu_chips, &npu, why));
    REQUIRE(npu.cores > 0 && npu.cores < 8 && npu.domains > 0 && npu.domains < 1 << 16, "");
    return RIG_OK;
}

// No library is loaded and no real device opened, whatever the input names.
static bool take_devices(const char *list) {
    const char *rest = list;
    for (char item[16]; rig_next_item(&rest, item, sizeof item);)
        if (!strchr("cC", item[0]) && strncasecmp(item, "ref", 3) != 0)
            return false;
    rig_device *devices[RIG_MAX_DEVICES];
    int count = 0;
    rig_why why = {""};
    if (!rig_is_library_path(list))
        REQUIRE(rig_devices_open(list, devices, &count, &why) == RIG_OK || *why.text, "");
    for (int i = 0; i < count; i++)
        rig_device_close(devices[i]);
    return count > 0;
}

static bool take_settings(const char *value, size_t size) {
    (void)size;
    static const char *const names[] = {"OUTRIGGER_PLACE",        "OUTRIGGER_PRIVATE",
                                        "OUTRIGGER_REPACK",       "OUTRIGGER_STRICT",
                                        "OUTRIGGER_SKIP",         "OUTRIGGER_LIMITS",
                                        "OUTRIGGER_TEXTURES",     "OUTRIGGER_RKNPU_MEMORY",
                                        "RKNPU_DEVICE",           "RKNPU_CORES",
                                        "RKNPU_DOMAINS",          "RKNPU_HYBRID",
                                        "OUTRIGGER_GPU_FEATURES", NULL};
    bool is_accepted = take_devices(value);
    for (const char *const *name = names; *name; name++) {
        rig_why why;
        fuzz_set(*name, value);
        if (read_settings(&why) == RIG_OK)
            is_accepted = true;
        else
            REQUIRE(strstr(why.text, *name), why.text);
    }
    return is_accepted;
}

const fuzz_target fuzz_settings = {"settings", 2000, take_settings,
                                   FUZZ_LIST("cpu:0, ref", " All,", "fuse , fold", "mali-g610",
                                             "off", "2048", "rk3576", "0-1,2", "4 - 7,9",
                                             "W8A8_HADAMARD,cpu_standard"),
                                   .words = FUZZ_LIST(":", "~/", "15", "16", "none")};

static bool take_shires(const char *value, size_t size) {
    (void)size;
    rig_et_device device = {0};
    rig_why why;
    fuzz_set("OUTRIGGER_ET_SHIRES", value);
    if (rig_et_open_card(&device, true, 0, &why) != RIG_OK) {
        REQUIRE(strstr(why.text, "OUTRIGGER_ET_SHIRES"), why.text);
        return false;
    }
    REQUIRE(device.shire_mask != 0, "");
    rig_et_close_card(&device);
    return true;
}

const fuzz_target fuzz_shires = {"shires", 100, take_shires, FUZZ_LIST("0xffffffff", " 3 ,"),
                                 .words = FUZZ_LIST("0x", "100000000")};

static bool take_pattern(const char *pattern, size_t size) {
    (void)size;
    const rig_dispatch_rule table[] = {{pattern, NULL, "a library"}, {0}};
    rig_why why;
    bool is_accepted = rig_check_dispatch_table(table, &why) == RIG_OK;
    REQUIRE(is_accepted || strstr(why.text, "needs to be an op"), why.text);
    return is_accepted;
}

const fuzz_target fuzz_pattern = {"pattern", 1000, take_pattern,
                                  FUZZ_LIST("matmul", "conv add relu mul add neg exp abs"),
                                  .words = FUZZ_LIST("map", "opaque", " relu")};
