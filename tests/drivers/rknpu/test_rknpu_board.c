// Finding the chip, the kernel's driver and the library, and reading the settings.
#include "drivers/rknpu/npu.h"
#include "os/paths.h"
#include "support/npu.h"
#include "util/util.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *new_board(const char *chip) {
    char names[64];
    const char *root = new_root();
    int length = snprintf(names, sizeof names, "maker,board%c%s", 0, chip);
    put_file("/proc/device-tree/compatible", names, length + 1);
    set_variables("OUTRIGGER_SYSROOT=%s", root);
    return root;
}

static void expect_refusal(const char *name, rig_status status, const char *sentence) {
    rig_device *device;
    assert_int_equal(rig_device_open(name, &device, &last_why), status);
    expect_text(last_why.text, sentence);
}

TEST(the_chip_comes_from_the_device_tree) {
    static const char *const pairs[][2] = {
        {"rockchip,rk3588s", "RK3588"}, {"rockchip,rk3583", "RK3588"},
        {"rockchip,rk3576", "RK3576"},  {"rockchip,rk3562", "RK3562"},
        {"rockchip,rk3566", "RK3566"},  {"rockchip,rk3568", "RK3568"}};
    for (size_t i = 0; i < RIG_COUNT_OF(pairs); i++) {
        const rig_npu_chip *chip;
        new_board(pairs[i][0]);
        expect_ok(rig_npu_detect_chip(&chip, &last_why));
        assert_string_equal(chip->name, pairs[i][1]);
    }
    new_board("rockchip,rk3399");
    expect_refusal("rknpu", RIG_NOT_FOUND, "names rockchip,rk3399, not an RK3588");
    set_variables("OUTRIGGER_SYSROOT=%s", new_root());
    expect_refusal("rknpu", RIG_NOT_FOUND, "no device tree");
    set_variables("OUTRIGGER_SYSROOT=%s RKNPU_DEVICE=RK3588", new_board("rockchip,rk3576"));
    expect_refusal("rknpu", RIG_INVALID,
                   "RKNPU_DEVICE is RK3588, but the device tree names an RK3576");
}

TEST(a_missing_library_and_an_old_one_each_have_their_message) {
    rknn_library calls;
    char path[PATH_MAX];
    assert_int_equal(rig_rknn_load("librknnrt-absent.so", NULL, &calls, &last_why),
                     RIG_UNSUPPORTED);
    expect_text(last_why.text, "comes with Rockchip's rknn-toolkit2");
    rig_own_library_path("../tests/libold_rknnrt.so", path, sizeof path);
    assert_int_equal(rig_rknn_load(path, NULL, &calls, &last_why), RIG_UNSUPPORTED);
    expect_text(last_why.text, "install librknnrt 2.1.0 or later");
}

TEST(the_mainline_kernel_driver_is_named) {
    new_board("rockchip,rk3588");
    put_file("/sys/bus/platform/drivers/rocket/bind", "", 0);
    expect_refusal("rknpu", RIG_UNSUPPORTED, "the mainline rocket driver");
    start_listening();
    assert_string_not_equal(device_named("auto")->name, "rknpu");
    expect_text(stop_listening(), "rknpu is passed over: this kernel has the mainline rocket");
}

TEST(a_device_that_the_user_may_not_open_is_named) {
    char link[PATH_MAX];
    snprintf(link, sizeof link, "%s/sys/class/drm/renderD129/device/driver",
             new_board("rockchip,rk3588"));
    put_file("/sys/class/drm/renderD129/device/uevent", "", 0);
    assert_int_equal(symlink("../../bus/platform/drivers/RKNPU", link), 0);
    chmod(put_file("/dev/dri/renderD129", "", 0), 0);
    uid_t user = geteuid();
    if (user == 0 && seteuid(65534) != 0) // root may open anything
        skip();
    rig_device *device;
    rig_status status = rig_device_open("rknpu", &device, &last_why);
    assert_int_equal(seteuid(user), 0);
    assert_int_equal(status, RIG_UNSUPPORTED);
    expect_text(last_why.text, "may not open the NPU at /dev/dri/renderD129; join the group");
}

TEST(a_bad_setting_is_named) {
    static const char *const pairs[][2] = {
        {"RKNPU_DEVICE=RK3399", "'RK3399', but must be RK3588, RK3576"},
        {"RKNPU_CORES=0,3", "RKNPU_CORES has '3', but takes numbers and ranges from 0 to 2"},
        {"RKNPU_CORES=2-1", "has '2-1'"},
        {"RKNPU_CORES=0-", "has '0-'"},
        {"RKNPU_CORES=-1", "has '-1'"},
        {"RKNPU_CORES=all", "has 'all'"},
        {"RKNPU_DEVICE=rk3576 RKNPU_CORES=2", "from 0 to 1"},
        {"RKNPU_DOMAINS=4-16", "RKNPU_DOMAINS has '4-16'"},
        {"RKNPU_HYBRID=W8A8", "'W8A8', but must be W16A16_STANDARD"},
        {"RKNPU_HYBRID=W8A8", "W4_MIXED or CPU_STANDARD"},
        {"RKNPU_DEVICE=RK3566 RKNPU_HYBRID=W4A4_HADAMARD", "the RK3566 has no int4"},
        {"OUTRIGGER_RKNPU_MEMORY=2G", "'2G', but must be a number of MiB"},
    };
    for (size_t i = 0; i < RIG_COUNT_OF(pairs); i++) {
        set_variables("%s", pairs[i][0]);
        expect_refusal("rknpu-sim", RIG_INVALID, pairs[i][1]);
    }
    set_variables("OUTRIGGER_SYSROOT=%s RKNPU_CORES=7", new_board("rockchip,rk3588"));
    expect_refusal("auto", RIG_INVALID, "RKNPU_CORES has '7'");
}

TEST(settings_are_read_as_people_type_them) {
    set_variables("RKNPU_CORES= RKNPU_DOMAINS= OUTRIGGER_RKNPU_MEMORY=");
    setenv("RKNPU_CORES", " 2 , 0,", 1);
    setenv("RKNPU_DOMAINS", "4 - 7, 9\r", 1);
    rig_npu_settings settings;
    expect_ok(rig_npu_read_settings(rig_npu_chips, &settings, &last_why));
    assert_int_equal(settings.cores, 5);
    assert_int_equal(settings.domains, 0x2f0);
    assert_int_equal(settings.memory, 0);
}

static bool note_cores(void *out) {
    return sched_getaffinity(0, sizeof(cpu_set_t), out) != 0;
}

TEST(work_keeps_to_the_big_cores_and_the_caller_gets_its_own_back) {
    cpu_set_t before, during, after;
    note_cores(&before);
    if (CPU_COUNT(&before) < 2)
        skip();
    set_variables("OUTRIGGER_SYSROOT=%s", new_root());
    int big = -1;
    for (int core = CPU_SETSIZE - 1; core >= 0; core--) {
        char name[64];
        snprintf(name, sizeof name, "/sys/devices/system/cpu/cpu%d/cpu_capacity", core);
        big = big < 0 && CPU_ISSET(core, &before) ? core : big;
        if (CPU_ISSET(core, &before))
            put_file(name, core == big ? "1024" : "414\n", 4);
    }
    rig_program *program =
        npu_program("w = const q8_0 [64,96]\nx = input f32 [64,4]\ny = matmul w x\noutput y\n");
    rig_program_set_threads(program, 8);
    program->session->should_stop = note_cores;
    program->session->should_stop_data = &during;
    expect_right_answers(program);
    note_cores(&after);
    assert_int_equal(program->session->context.n_threads, 1);
    assert_true(CPU_COUNT(&during) == 1 && CPU_ISSET(big, &during) && CPU_EQUAL(&before, &after));
    free_npu_program(program);
}
