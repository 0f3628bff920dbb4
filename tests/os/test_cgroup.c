#include "os/cgroup.h"
#include "os/host_memory.h"
#include "support/surroundings.h"
#include "util/util.h"

#include <limits.h>

static void put(const char *name, const char *text) {
    put_file(name, text, strlen(text));
}

static void join(const char *groups) {
    set_variables("OUTRIGGER_SYSROOT=%s", new_root());
    put("/proc/self/cgroup", groups);
}

TEST(a_quota_is_rounded_up_to_whole_cores) {
    static const struct {
        const char *text;
        int n_cores;
    } quotas[] = {{"200000 100000\n", 2},    {"200001 100000\n", 3},
                  {"1000 100000\n", 1},      {"150000 50000", 3},
                  {"max 100000\n", INT_MAX}, {"", INT_MAX},
                  {"100000\n", INT_MAX},     {"100000 0\n", INT_MAX},
                  {"-1 100000\n", INT_MAX},  {"99999999999999999999999 1\n", INT_MAX}};
    join("0::/\n");
    assert_int_equal(rig_cpu_quota(), INT_MAX);
    for (size_t i = 0; i < RIG_COUNT_OF(quotas); i++) {
        put("/sys/fs/cgroup/cpu.max", quotas[i].text);
        assert_int_equal(rig_cpu_quota(), quotas[i].n_cores);
    }
}

TEST(the_smallest_quota_from_our_group_up_to_the_root_holds) {
    join("1:name=systemd:/other\n0::/pod/a:b/app\n");
    put("/sys/fs/cgroup/other/cpu.max", "100000 100000\n");
    put("/sys/fs/cgroup/pod/a:b/app/child/cpu.max", "100000 100000\n");
    put("/sys/fs/cgroup/pod/a:b/app/cpu.max", "800000 100000\n");
    assert_int_equal(rig_cpu_quota(), 8);
    put("/sys/fs/cgroup/pod/a:b/cpu.max", "max 100000\n");
    put("/sys/fs/cgroup/pod/cpu.max", "300000 100000\n");
    put("/sys/fs/cgroup/cpu.max", "400000 100000\n");
    assert_int_equal(rig_cpu_quota(), 3);
}

TEST(version_1_has_the_quota_in_the_cpu_controllers_hierarchy) {
    join("5:cpuset:/other\n4:cpuacct,cpu:/jobs/one\n0::/\n");
    put("/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put("/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put("/sys/fs/cgroup/cpuacct,cpu/jobs/one/cpu.cfs_quota_us", "-1\n");
    put("/sys/fs/cgroup/cpuacct,cpu/jobs/one/cpu.cfs_period_us", "100000\n");
    assert_int_equal(rig_cpu_quota(), INT_MAX);
    put("/sys/fs/cgroup/cpuacct,cpu/jobs/cpu.cfs_quota_us", "250000\n");
    put("/sys/fs/cgroup/cpuacct,cpu/jobs/cpu.cfs_period_us", "50000\n");
    assert_int_equal(rig_cpu_quota(), 5);
}

TEST(a_container_may_have_its_own_group_mounted_as_the_root) {
    join("3:cpu,cpuacct:/docker/0123abcd\n");
    put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    put("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(rig_cpu_quota(), 2);
}

TEST(a_groups_limit_bounds_the_memory) {
    size_t available, total;
    join("0::/pod/app\n");
    put("/sys/fs/cgroup/pod/app/memory.max", "max\n");
    put("/sys/fs/cgroup/pod/memory.max", "8000000\n");
    put("/sys/fs/cgroup/pod/memory.stat", "file 4000000\nanon 3000000\n");
    rig_host_memory(&available, &total);
    assert_int_equal(total, 8000000);
    assert_int_equal(available, 5000000);
}
