// Contexts, descriptors, domains and the lock.
#include "drivers/rknpu/product.h"
#include "support/npu.h"
#include "util/text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

// Weights of `length` by 96, then wider by `step` each. For free().
static char *many_matmuls(int count, int length, int step) {
    rig_text text = {0};
    rig_text_add(&text, "x = input f32 [%d,2]\n", length);
    for (int i = 0; i < count; i++)
        rig_text_add(&text, "w%d = const q8_0 [%d,%d]\ny%d = matmul w%d x\noutput y%d\n", i, length,
                     96 + i * step, i, i, i);
    return present(rig_text_finish(&text));
}

static rig_program *program_of(int count, int length, int step) {
    char *text = many_matmuls(count, length, step);
    rig_program *program = npu_program(text);
    free(text);
    return program;
}

static const rig_npu *npu_of(const rig_program *program) {
    return program->session->target.devices[RIG_ON_DEVICE]->state;
}

static int chunk_count(const rig_program *program) {
    int count = 0;
    for (int i = 0; i < RIG_NPU_MOST_CHUNKS; i++)
        count += npu_of(program)->heap.chunks[i].size > 0;
    return count;
}

TEST(weights_share_one_allocation_and_the_contexts_of_their_shape) {
    set_variables(" ");
    rig_program *program = program_of(40, 128, 0);
    uint64_t contexts = counter("sim_contexts");
    expect_ok(rig_program_run(program, &last_why));
    assert_int_equal(counter("sim_contexts") - contexts, 3 * RIG_NPU_MOST_MEMBERS);
    assert_int_equal(chunk_count(program), 1);
    assert_int_equal(npu_of(program)->heap.held, 40 * 128 * 96);
    expect_right_answers(program);
    free_npu_program(program);
}

TEST(large_weights_leave_no_tails_in_their_allocations) {
    enum { COUNT = 7 };
    const size_t share = (size_t)300 << 20; // nothing touches it, so it takes no memory
    set_variables(" ");
    rig_npu *npu = device_named("rknpu-sim")->state;
    rig_npu_chunk *chunks[COUNT];
    size_t offsets[COUNT];
    for (int i = 0; i < COUNT; i++)
        expect_ok(rig_npu_heap_take(&npu->heap, share, (COUNT - i) * share, &chunks[i], &offsets[i],
                                    &last_why));
    assert_int_equal(npu->heap.held, COUNT * share);
    for (int i = 0; i < COUNT; i++)
        rig_npu_heap_return(&npu->heap, chunks[i], offsets[i], share);
}

// The limit leaves no room for a second copy of any of them.
TEST(a_rewritten_weight_takes_the_room_that_it_left) {
    enum { LENGTH = 8192, COUNT = 4 };
    set_variables("OUTRIGGER_RKNPU_MEMORY=3");
    rig_program *program = program_of(COUNT, LENGTH, 0);
    static const char zeros[LENGTH / 32 * 34 * 96];
    static const char *const rewritten[][2] = {{"w1", "w2"}, {"w3", "w0"}, {"w2", "w3"}};
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 2; j++)
            expect_ok(rig_program_write(program, rewritten[i][j], zeros, sizeof zeros, &last_why));
        expect_ok(rig_program_run(program, &last_why));
        assert_false(program->session->has_given_back);
        assert_int_equal(chunk_count(program), 1);
    }
    expect_right_answers(program);
    free_npu_program(program);
}

// Three layers of one shape, whose pieces are each 1 MiB.
static rig_program *three_layers(int n_rows) {
    char text[256];
    snprintf(text, sizeof text,
             "a = const q8_0 [1792,1792]\nb = const q8_0 [1792,1792]\nc = const q8_0 [1792,1792]\n"
             "x = input f32 [1792,%d]\np = matmul a x\nq = matmul b p\ny = matmul c q\noutput y\n",
             n_rows);
    return npu_program(text);
}

static uint64_t weights_bound_by_a_later_run(rig_program *program) {
    expect_ok(rig_program_run(program, &last_why));
    uint64_t binds = counter("sim_binds_of_b");
    expect_ok(rig_program_run(program, &last_why));
    assert_false(program->session->has_given_back);
    return counter("sim_binds_of_b") - binds;
}

TEST(weights_stay_bound_for_single_rows_and_full_tiles) {
    static const int cases[][2] = {{1, 0}, {RIG_NPU_TALLEST_TILE, 0}, {8, 9}};
    set_variables(" ");
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++) {
        rig_program *program = three_layers(cases[i][0]);
        assert_int_equal(weights_bound_by_a_later_run(program), cases[i][1]);
        free_npu_program(program);
    }
}

TEST(weights_beyond_the_limit_on_contexts_share_the_rest) {
    set_variables(" ");
    rig_program *program = three_layers(1);
    ((rig_npu *)npu_of(program))->cache.most_own_contexts = 3;
    assert_int_equal(weights_bound_by_a_later_run(program), 6);
    free_npu_program(program);
}

TEST(more_shapes_than_contexts_stay_within_the_bound) {
    set_variables(" ");
    rig_program *program = program_of(60, 32, 96);
    uint64_t contexts = counter("sim_contexts");
    expect_right_answers(program);
    assert_false(program->session->has_given_back);
    assert_true(counter("sim_contexts") - contexts > RIG_NPU_MOST_CONTEXTS);
    assert_int_equal(counter("sim_peak_contexts"), RIG_NPU_MOST_CONTEXTS + 1);
    free_npu_program(program);
}

TEST(more_experts_than_the_library_has_handles_for_still_run) {
    set_variables(" ");
    rig_program *program = npu_program("w = const q4_0 [32,96,66000]\n"
                                       "x = input f32 [32,1,5]\n"
                                       "ids = input i32 [2,5]\n"
                                       "y = matmul_id w x ids\n"
                                       "output y\n");
    expect_right_answers(program);
    assert_false(program->session->has_given_back);
    assert_true(counter("sim_peak_handles") < 1000);
    free_npu_program(program);
}

// Each of the 24 weights packs to 0.75 MiB, and a domain has room for a few beside its headroom.
static rig_program *larger_than_a_domain(const char *root, const char *domains) {
    set_variables("OUTRIGGER_SYSROOT=%s OUTRIGGER_RKNPU_SIM=domain-mib=16 RKNPU_DOMAINS=%s", root,
                  domains);
    return program_of(24, 8192, 0);
}

static const char lock_name[] = "/run/lock/outrigger-rknpu-sim-domains.lock";

static bool is_locked(const char *path) {
    int file = open(path, O_RDONLY);
    bool is_held = flock(file, LOCK_EX | LOCK_NB) != 0;
    close(file);
    return is_held;
}

TEST(weights_spread_over_the_listed_domains_under_a_lock) {
    const char *root = new_root(), *lock = put_file(lock_name, "", 0);
    rig_program *program = larger_than_a_domain(root, "4-7,9");
    expect_right_answers(program);
    assert_false(program->session->has_given_back);
    unsigned used = npu_of(program)->vendor.anchored;
    assert_true(__builtin_popcount(used) > 1 && (used & ~0x2f0U) == 0);
    assert_true(is_locked(lock));
    free_npu_program(program);
    assert_false(is_locked(lock));
}

TEST(while_another_holds_the_lock_only_domain_0_is_used_and_the_rest_is_the_cpus) {
    const char *root = new_root();
    int other = open(put_file(lock_name, "", 0), O_RDONLY);
    assert_int_equal(flock(other, LOCK_EX), 0);
    start_listening();
    rig_program *program = larger_than_a_domain(root, "0-15");
    uint64_t all = counter("weight_operations"), on_npu = counter("weight_operations_on_device");
    expect_ok(rig_program_run(program, &last_why));
    all = counter("weight_operations") - all;
    on_npu = counter("weight_operations_on_device") - on_npu;
    expect_right_answers(program);
    const char *said = stop_listening();
    expect_text(said,
                "stays on the CPU, as will any other weight that does not fit: another process");
    assert_int_equal(occurrences(said, "outrigger:"), 1);
    assert_true(on_npu > 0 && on_npu < all);
    assert_int_equal(npu_of(program)->vendor.anchored, 1);
    free_npu_program(program);

    rig_device *device;
    set_variables("OUTRIGGER_SYSROOT=%s RKNPU_DOMAINS=3", root);
    assert_int_equal(rig_device_open("rknpu-sim", &device, &last_why), RIG_UNSUPPORTED);
    expect_text(last_why.text, "another process holds");
    close(other);
}

static void *run_often(void *program) {
    rig_status status = RIG_OK;
    for (int i = 0; i < 10 && status == RIG_OK; i++) {
        static const char zeros[96 * 34];
        rig_program_write(program, "w0", zeros, sizeof zeros, NULL); // so that it is packed again
        status = rig_program_run(program, NULL);
    }
    return status == RIG_OK ? program : NULL;
}

TEST(two_threads_never_allocate_during_a_run_or_use_two_domains_at_once) {
    const char *root = new_root();
    put_file(lock_name, "", 0);
    rig_program *programs[2];
    for (int i = 0; i < 2; i++) {
        set_variables(
            "OUTRIGGER_SYSROOT=%s OUTRIGGER_RKNPU_SIM=slow RKNPU_DOMAINS=%d RKNPU_CORES=0", root,
            i);
        programs[i] = program_of(1, 32, 0);
    }
    pthread_t other;
    void *result;
    assert_int_equal(pthread_create(&other, NULL, run_often, programs[1]), 0);
    void *own = run_often(programs[0]);
    pthread_join(other, &result);
    assert_true(own && result);
    for (int i = 0; i < 2; i++) {
        assert_false(programs[i]->session->has_given_back);
        free_npu_program(programs[i]);
    }
}

// Last, because a hard limit cannot be raised again.
TEST(descriptors_are_budgeted_before_they_run_out) {
    set_variables(" ");
    struct rlimit limit = {64, 1500};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    free_npu_program(program_of(1, 32, 0));
    getrlimit(RLIMIT_NOFILE, &limit);
    assert_true(limit.rlim_cur > 1024);

    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){330, 330}), 0);
    rig_program *program = program_of(60, 32, 96);
    expect_right_answers(program);
    assert_false(program->session->has_given_back);
    assert_true(npu_of(program)->cache.most_contexts < 60);
    free_npu_program(program);

    rig_device *device;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}), 0);
    assert_int_equal(rig_device_open("rknpu-sim", &device, &last_why), RIG_UNSUPPORTED);
    expect_text(last_why.text, "raise the hard limit");
}
