// The model of librknnrt must refuse what a board would, or passing on it means nothing.
#include "rknn/abi.h"
#include "support/surroundings.h"

#include <pthread.h>
#include <unistd.h>

enum { F16 = 1, INT8 = 2, INT4 = 10, F16_INT4 = 8, A = 0, B = 1, C = 2 };

typedef struct matmul {
    uint64_t context;
    rknn_attribute attributes[3];
    rknn_memory *memory[3];
} matmul;

static void bind(matmul *m, int operand) {
    assert_int_equal(
        rknn_matmul_set_io_mem(m->context, m->memory[operand], &m->attributes[operand]), 0);
}

// A and B are filled with one byte, synced and bound.
static matmul new_matmul(rknn_info info, int byte) {
    matmul m;
    rknn_sim_count_with(rig_count);
    assert_int_equal(rknn_matmul_create(&m.context, &info, m.attributes), 0);
    for (int i = A; i <= C; i++) {
        m.memory[i] = present(rknn_create_mem(m.context, m.attributes[i].size));
        memset(m.memory[i]->address, i == C ? 0 : byte, m.attributes[i].size);
        assert_int_equal(rknn_mem_sync(m.context, m.memory[i], RKNN_TO_DEVICE), 0);
        bind(&m, i);
    }
    return m;
}

static void free_matmul(matmul *m) {
    for (int i = A; i <= C; i++)
        assert_int_equal(rknn_destroy_mem(m->context, m->memory[i]), 0);
    assert_int_equal(rknn_matmul_destroy(m->context), 0);
}

static const void *run(matmul *m) {
    assert_int_equal(rknn_matmul_run(m->context), 0);
    assert_int_equal(rknn_mem_sync(m->context, m->memory[C], RKNN_FROM_DEVICE), 0);
    return m->memory[C]->address;
}

static rknn_info native(int type, int m, int k, int n) {
    return (rknn_info){
        .m = m, .k = k, .n = n, .type = type, .b_layout = RKNN_NATIVE, .ac_layout = RKNN_NATIVE};
}

static int creating(rknn_info info) {
    matmul m;
    int code = rknn_matmul_create(&m.context, &info, m.attributes);
    return code ? code : rknn_matmul_destroy(m.context);
}

TEST(each_element_is_where_the_native_layouts_say) {
    set_variables(" ");
    matmul m = new_matmul(native(INT8, 3, 64, 64), 0);
    // Row 2 of A and column 37 of B meet at element 50.
    ((int8_t *)m.memory[A]->address)[(3 * 3 + 2) * 16 + 2] = -5;
    ((int8_t *)m.memory[B]->address)[((1 * 2 + 1) * 32 + 5) * 32 + 18] = 7;
    for (int i = A; i <= B; i++) {
        rknn_mem_sync(m.context, m.memory[i], RKNN_TO_DEVICE);
        bind(&m, i);
    }
    const int32_t *c = run(&m);
    for (int i = 0; i < 3 * 64; i++)
        assert_int_equal(c[i], i == (9 * 3 + 2) * 4 + 1 ? -35 : 0);
    free_matmul(&m);
}

TEST(neither_side_sees_the_others_writes_without_a_sync) {
    set_variables(" ");
    matmul m = new_matmul(native(INT8, 1, 32, 32), 1);
    memset(m.memory[A]->address, 2, 32);
    assert_int_equal(rknn_matmul_run(m.context), 0);
    assert_int_equal(*(int32_t *)m.memory[C]->address, 0);
    assert_int_equal(*(const int32_t *)run(&m), 32);
    free_matmul(&m);
}

TEST(an_operand_must_be_filled_before_it_is_bound) {
    set_variables(" ");
    for (int operand = A; operand <= B; operand++) {
        matmul m = new_matmul((rknn_info){.m = 1, .k = 32, .n = 32, .type = INT8}, 1);
        memset(m.memory[operand]->address, 2, 32);
        rknn_mem_sync(m.context, m.memory[operand], RKNN_TO_DEVICE);
        start_listening();
        int code = rknn_matmul_run(m.context);
        expect_text(stop_listening(), "was filled after it was bound");
        assert_int_equal(code, RKNN_BAD_PARAMETER);
        bind(&m, operand);
        assert_int_equal(((const int32_t *)run(&m))[31], operand == A ? 64 : 33);
        free_matmul(&m);
    }
}

TEST(int16_sums_saturate_or_wrap) {
    for (int wraps = 0; wraps < 2; wraps++) {
        set_variables("OUTRIGGER_RKNPU_SIM=%s", wraps ? "wrap" : "");
        matmul m = new_matmul(native(INT4, 1, 1024, 64), 0x77);
        uint64_t overflows = counter("sim_overflows");
        assert_int_equal(*(const int16_t *)run(&m), wraps ? 49 * 1024 - 65536 : 32767);
        assert_int_equal(counter("sim_overflows") - overflows, 64);
        free_matmul(&m);
    }
}

TEST(only_the_rk3576_multiplies_f16_by_int4) {
    set_variables(" ");
    assert_int_equal(creating(native(F16_INT4, 1, 32, 64)), RKNN_BAD_PARAMETER);
    set_variables("RKNPU_DEVICE=RK3576");
    matmul m = new_matmul(native(F16_INT4, 1, 32, 64), 0x3c);
    // 1.05859375 by sixteen each of -4 and 3.
    assert_int_equal(*(const uint16_t *)run(&m), 0xcc3c);
    free_matmul(&m);
}

// In GOP/s, by the model's clock. One thread stands in for every lane.
static double speed_of(int n_cores, rknn_info info) {
    matmul m[3];
    for (int core = 0; core < n_cores; core++) {
        m[core] = new_matmul(info, 0);
        assert_int_equal(rknn_matmul_set_core_mask(m[core].context, 1 << core), 0);
    }
    double start = rknn_sim_seconds();
    for (int core = 0; core < n_cores; core++) {
        rknn_sim_mark(RKNN_SIM_GIVE, core, 0);
        rknn_sim_mark(RKNN_SIM_TAKE, core, 0);
        assert_int_equal(rknn_matmul_run(m[core].context), 0);
        rknn_sim_mark(RKNN_SIM_DONE, core, 0);
    }
    for (int core = 0; core < n_cores; core++)
        rknn_sim_mark(RKNN_SIM_AWAIT, core, 0);
    double seconds = rknn_sim_seconds() - start;
    for (int core = 0; core < n_cores; core++)
        free_matmul(&m[core]);
    return 2e-9 * n_cores * info.m * info.k * info.n / seconds;
}

TEST(the_clock_is_within_a_tenth_of_what_boards_have_shown) {
    static const struct {
        int n_cores, type, m, k, n, measured;
    } cases[] = {{1, INT8, 128, 1024, 8192, 1877}, {1, INT8, 128, 2048, 2048, 1347},
                 {1, INT4, 128, 2048, 8192, 3868}, {1, F16, 128, 2048, 2048, 534},
                 {1, INT8, 64, 4096, 4096, 690},   {3, INT8, 64, 4096, 4096, 1830}};
    set_variables(" ");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double speed =
            speed_of(cases[i].n_cores, native(cases[i].type, cases[i].m, cases[i].k, cases[i].n));
        assert_in_range((int)speed, cases[i].measured * 9 / 10, cases[i].measured * 11 / 10);
    }
}

TEST(scales_for_each_channel_give_zeros) {
    set_variables(" ");
    rknn_info info = native(INT8, 1, 32, 32);
    info.b_quantisation = 2;
    matmul m = new_matmul(info, 1);
    assert_int_equal(*(const int32_t *)run(&m), 0);
    free_matmul(&m);
}

TEST(each_chip_has_its_own_types_alignments_and_cores) {
    start_listening();
    set_variables("RKNPU_DEVICE=RK3566");
    int codes[] = {creating(native(F16, 1, 16, 8)), creating(native(INT4, 1, 32, 64)), 0, 0, 0, 0};
    set_variables(" ");
    codes[2] = creating(native(F16, 1, 16, 8));
    codes[3] = creating(native(5, 1, 32, 64));
    codes[4] = creating(native(INT8, 1, 8224, 32));
    codes[5] = creating(native(F16, 2048, 64, 16400));
    assert_int_equal(occurrences(stop_listening(), "misuse"), 3);
    for (int i = 0; i < 6; i++)
        assert_int_equal(codes[i], i == 0 ? RKNN_OK : RKNN_BAD_PARAMETER);

    set_variables("RKNPU_DEVICE=RK3576");
    matmul m = new_matmul(native(INT8, 1, 32, 32), 0);
    for (int mask = 0; mask < 8; mask++)
        assert_int_equal(rknn_matmul_set_core_mask(m.context, mask),
                         mask < 3 ? RKNN_OK : RKNN_FAILED);
    free_matmul(&m);
}

TEST(domains_are_separate_and_finite_and_memory_must_go_before_its_context) {
    set_variables("OUTRIGGER_RKNPU_SIM=domain-mib=1");
    rknn_info info = native(INT8, 1, 32, 32);
    matmul first = new_matmul(info, 0);
    info.domain = 1;
    matmul second = new_matmul(info, 0);
    assert_null(rknn_create_mem(first.context, 1 << 20));
    assert_int_not_equal(first.memory[A]->fd, first.memory[B]->fd);
    start_listening();
    rknn_matmul_set_io_mem(first.context, second.memory[A], &first.attributes[A]);
    rknn_matmul_destroy(first.context);
    free_matmul(&first);
    rknn_destroy_mem(first.context, second.memory[A]);
    const char *said = stop_listening();
    expect_text(said, "is given 32 in domain 1");
    expect_text(said, "destroyed before 3 of its allocations");
    expect_text(said, "rknn_destroy_mem is given a context that is not alive");
    free_matmul(&second);
}

static atomic_bool is_to_stop;

static void *keep_running(void *m) {
    while (!is_to_stop)
        rknn_matmul_run(((matmul *)m)->context);
    return NULL;
}

static void *keep_binding(void *data) {
    matmul *m = data;
    while (!is_to_stop &&
           rknn_matmul_set_io_mem(m->context, m->memory[A], &m->attributes[A]) == RKNN_OK)
        continue;
    is_to_stop = true;
    return NULL;
}

TEST(two_threads_may_not_bind_at_once) {
    set_variables("OUTRIGGER_RKNPU_SIM=slow");
    matmul m[] = {new_matmul(native(INT8, 1, 32, 32), 0), new_matmul(native(INT8, 1, 32, 32), 0)};
    pthread_t thread;
    start_listening();
    pthread_create(&thread, NULL, keep_binding, &m[0]);
    keep_binding(&m[1]);
    pthread_join(thread, NULL);
    is_to_stop = false;
    expect_text(stop_listening(), "two threads bind at once");
    free_matmul(&m[0]);
    free_matmul(&m[1]);
}

TEST(what_may_not_overlap_a_run_is_refused) {
    set_variables("OUTRIGGER_RKNPU_SIM=slow");
    rknn_info info = native(INT8, 1, 32, 32);
    matmul busy = new_matmul(info, 0);
    info.domain = 1;
    matmul other = new_matmul(info, 0);
    pthread_t thread;
    start_listening();
    pthread_create(&thread, NULL, keep_running, &busy);
    while (rknn_matmul_set_core_mask(busy.context, 1) == RKNN_OK)
        usleep(1000);
    while (rknn_mem_sync(other.context, other.memory[A], RKNN_TO_DEVICE) == RKNN_OK)
        usleep(1000);
    while (creating(info) == RKNN_OK)
        usleep(1000);
    is_to_stop = true;
    pthread_join(thread, NULL);
    const char *said = stop_listening();
    expect_text(said, "a context that another thread is running");
    expect_text(said, "domain 1 is used while domain 0 is running");
    expect_text(said, "allocated or freed during a run");
    free_matmul(&busy);
    free_matmul(&other);
}
