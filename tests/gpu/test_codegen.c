// What the generator decides, seen through an API that only takes notes.
#include "engine/evaluate.h"
#include "gpu/kir/build.h"
#include "gpu/packing.h"
#include "gpu/runtime/cache_file.h"
#include "gpu/runtime/program.h"
#include "gpu/schedules/blocks.h"
#include "ir/shapes.h"
#include "os/reading.h"
#include "os/writing.h"
#include "runtime/execute.h"
#include "support/testing.h"
#include "util/util.h"

#include <unistd.h>

static struct {
    int n_recordings, n_dispatches, n_barriers, n_submissions, n_waits;
    uint64_t n_groups;
    uint32_t most_bindings, fewest_groups;
} noted;

static rig_status alloc(rig_gpu *gpu, size_t size, rig_block_use use, rig_gpu_block **out_block,
                        rig_why *why) {
    (void)gpu, (void)size, (void)use, (void)why;
    *out_block = present(malloc(sizeof **out_block));
    return RIG_OK;
}

static void free_block(rig_gpu *gpu, rig_gpu_block *block) {
    (void)gpu;
    free(block);
}

static rig_status upload(void *gpu, rig_address to, const void *from, size_t size, rig_why *why) {
    (void)gpu, (void)to, (void)from, (void)size, (void)why;
    return RIG_OK;
}

static rig_status download(void *gpu, void *to, rig_address from, size_t size, rig_why *why) {
    (void)gpu, (void)from, (void)why;
    memset(to, 0, size);
    return RIG_OK;
}

static rig_status record(rig_gpu *gpu, const rig_dispatch *dispatches, int count,
                         void **out_recording, rig_why *why) {
    (void)gpu, (void)why;
    noted.n_recordings++;
    noted.n_dispatches += count;
    for (int i = 0; i < count; i++) {
        noted.n_barriers += dispatches[i].waits;
        if (!noted.fewest_groups || dispatches[i].n_groups < noted.fewest_groups)
            noted.fewest_groups = dispatches[i].n_groups;
        noted.n_groups += dispatches[i].n_groups;
        noted.most_bindings = (uint32_t)rig_max(noted.most_bindings, dispatches[i].n_bindings);
    }
    *out_recording = NULL;
    return RIG_OK;
}

static rig_status replay(rig_gpu *gpu, const rig_submission *submissions, int count,
                         double most_seconds, rig_why *why) {
    (void)gpu, (void)submissions, (void)most_seconds, (void)why;
    noted.n_waits++;
    noted.n_submissions += count;
    return RIG_OK;
}

static void free_recording(rig_gpu *gpu, void *recording) {
    (void)gpu, (void)recording;
}

static void close_api(rig_gpu *gpu) {
    (void)gpu;
}

static rig_gpu_limits clamped(const char *clamp) {
    rig_gpu_limits limits = {.class = RIG_GPU_DESKTOP,
                             .features = (1 << RIG_GPU_FEATURE_COUNT) - 1,
                             .matrix_side = 16,
                             .matrix_threads = 32,
                             .group_threads = 1024,
                             .shared_size = 48 << 10,
                             .dispatch_groups = INT32_MAX,
                             .n_bindings = 1000,
                             .binding_size = UINT32_MAX,
                             .metadata_size = 64 << 10,
                             .allocation_size = (size_t)4 << 30};
    setenv("OUTRIGGER_LIMITS", clamp, 1);
    expect_ok(rig_settle_limits(&limits, &last_why));
    return limits;
}

static rig_status open_gpu(const rig_services *services, int index, void **out_device,
                           rig_device_info *info, rig_why *why) {
    static const rig_gpu_api api = {.close = close_api,
                                    .alloc = alloc,
                                    .free = free_block,
                                    .upload = upload,
                                    .download = download,
                                    .record = record,
                                    .replay = replay,
                                    .free_recording = free_recording};
    (void)index;
    rig_gpu *gpu = *out_device = present(calloc(1, sizeof *gpu));
    gpu->api = &api;
    gpu->services = services;
    info->own_memory = info->joins_matmuls = true;
    gpu->limits.allocation_size = (size_t)RIG_STATUS_SLOTS * RIG_STATUS_SPACING;
    return rig_gpu_new_block(gpu, gpu->limits.allocation_size, RIG_FOR_READING, &gpu->status, why);
}

static rig_status bind_uncompiled(void *device, const rig_region *region, void *program,
                                  rig_why *why) {
    (void)device, (void)region;
    return rig_lay_out(program, NULL, why);
}

static rig_device *gpu_clamped_to(const char *clamp) {
    static const rig_driver driver = {.name = "gpu",
                                      .open = open_gpu,
                                      .close = rig_gpu_close,
                                      .accept = rig_gpu_accept,
                                      .alloc = rig_gpu_alloc,
                                      .free = rig_gpu_free,
                                      .upload = upload,
                                      .download = download,
                                      .pack = rig_gpu_pack,
                                      .free_packed = rig_gpu_free_packed,
                                      .prepare = rig_gpu_prepare,
                                      .bind = bind_uncompiled,
                                      .run = rig_gpu_run,
                                      .release = rig_gpu_release};
    rig_device *device = device_for(&driver);
    ((rig_gpu *)device->state)->limits = clamped(clamp);
    return device;
}

static rig_program *run_on(const char *clamp, const char *text) {
    rig_program *program = compiled(gpu_clamped_to(clamp), text);
    memset(&noted, 0, sizeof noted);
    expect_ok(rig_program_run(program, &last_why));
    return program;
}

TEST(only_a_launch_that_depends_on_another_waits) {
    run_on("none", "x = input f32 [64,2]\n"
                   "a = const q8_0 [64,64]\n"
                   "b = const q4_0 [64,64]\n"
                   "n = norm x\n"
                   "p = matmul a n\n"
                   "q = matmul b n\n"
                   "output p\noutput q\n");
    assert_int_equal(noted.n_dispatches, 4); // the activations are rounded once, for both
    assert_int_equal(noted.n_barriers, 2);
}

static const char long_work[] =
    "w = const q4_0 [2048,2048]\nx = input f32 [2048,512]\ny = matmul w x\noutput y\n";

TEST(long_work_is_cut_into_submissions_that_suit_the_device_and_are_waited_for_once) {
    run_on("none", long_work);
    assert_int_equal(noted.n_recordings, 1);
    const rig_program *program = run_on("pi5", long_work);
    const rig_gpu_program *own = program->plan->steps[0].program;
    assert_int_equal(noted.n_groups, own->launches[0].n_groups + own->launches[1].n_groups);
    double seconds =
        2.0 * 2048 * 2048 * 512 / rig_tuning_of(&own->gpu->limits)->operations_per_second;
    assert_in_range(noted.n_recordings, 10 * seconds, 20 * seconds);
    assert_true(noted.n_submissions == noted.n_recordings && noted.n_waits == 1);
}

static int submissions_at_pace(rig_program *program, double pace) {
    rig_gpu_program *own = program->plan->steps[0].program;
    own->pace = pace;
    memset(&noted, 0, sizeof noted);
    expect_ok(rig_program_run(program, &last_why));
    assert_true(own->pace < pace); // as it was measured, since this API takes no time
    return noted.n_submissions;
}

TEST(submissions_follow_the_measured_pace_but_still_fill_the_device) {
    rig_program *program = run_on("pi5", long_work);
    int usual = noted.n_submissions;
    assert_in_range(submissions_at_pace(program, 0.2), usual / 6, usual / 2);
    assert_int_equal(submissions_at_pace(program, 0.001), 1);
    assert_true(submissions_at_pace(program, 1000) > 2 && noted.n_waits == 2);
    assert_int_equal(noted.fewest_groups, 1024 / 64);
}

TEST(very_long_work_is_recorded_a_stretch_at_a_time_and_every_group_runs_once) {
    const rig_program *program = run_on(
        "pi5", "w = const q4_0 [2048,2048]\nx = input f32 [2048,8192]\ny = matmul w x\noutput y\n");
    const rig_gpu_program *own = program->plan->steps[0].program;
    assert_true(noted.n_waits == 2 && noted.n_submissions < 30 && !own->is_recorded);
    assert_int_equal(noted.n_groups, own->launches[0].n_groups + own->launches[1].n_groups);
}

TEST(operands_share_a_binding_only_where_there_are_too_few) {
    static const char text[] = "a = input f32 [9]\nb = input f32 [9]\nc = input f32 [9]\n"
                               "d = input f16 [9]\ny = add a b, add %0 c, add %1 d\noutput y\n";
    run_on("pi5", text);
    assert_true(noted.most_bindings == 5 && noted.n_dispatches == 1);
    run_on("minimum", text);
    assert_true(noted.most_bindings == 4 && noted.n_dispatches == 3);
}

// Nor is the cache copied to share a binding, even where there are only four.
TEST(a_reorder_is_one_small_launch_however_large_its_cache) {
    static const char text[] = "cache = state f32 [262144,8]\nids = input i32 [2]\n"
                               "cells = view cache f32 [262144,2] offset=1048576\n"
                               "y = reorder cache ids into cells\n";
    run_on("minimum", text);
    assert_true(noted.n_dispatches == 1 && noted.n_groups <= 32);
}

TEST(a_launch_waits_for_the_state_that_another_writes) {
    run_on("none", "x = input f32 [2,64]\nw = const f32 [4,64]\ns = state f32 [3,64]\n"
                   "y, s = ssm_conv x w s\nz = neg s\noutput y\noutput z\n");
    assert_true(noted.n_dispatches == 2 && noted.n_barriers == 1);
}

static void attend(rig_program *program, int64_t n_keys) {
    for (int i = 0; i < program->graph->n_tensors; i++)
        if (strcmp(program->graph->tensors[i]->name, "used") == 0)
            program->graph->tensors[i]->shape[1] = n_keys;
    expect_ok(rig_plan_for(program->session, program->graph, 0, &program->plan, &last_why));
    expect_ok(rig_plan_execute(program->plan, program->session, &last_why));
}

TEST(a_growing_cache_is_recorded_again_once_and_then_only_for_the_watchdog) {
    rig_program *program = run_on("mali-g610", "q = input f32 [128,1,32]\n"
                                               "cache = state f16 [128,500000]\n"
                                               "used = view cache f16 [128,256]\n"
                                               "y = attention q used used\n"
                                               "output y\n");
    uint64_t n_updates = counter("metadata_updates");
    for (int64_t n_keys = 512; n_keys <= 8192; n_keys += 256)
        attend(program, n_keys);
    assert_int_equal(noted.n_recordings, 2);
    assert_int_equal(counter("metadata_updates"), n_updates + 31);
    attend(program, 8192);
    assert_int_equal(counter("metadata_updates"), n_updates + 31);
    ((rig_gpu_program *)program->plan->steps[0].program)->pace = 1;
    attend(program, 500000);
    assert_true(noted.n_recordings > 4);
}

TEST(what_is_beyond_the_limits_is_declined_with_a_reason) {
    static const char *const cases[][2] = {
        {"x = input f32 [8192,4100]\ny = reduce x\noutput y\n",
         "an operand spans 128.1 MiB, and one binding holds under 128.0 MiB"},
        {"x = input f32 [2048]\ny = attention x x x\noutput y\n",
         "heads of 2048 and 2048 do not fit a group of 128 threads"},
        {"x = input f32 [65]\ny = ssm_conv x x\noutput y\n", "its window is 65 long"},
        {"x = input f32 [2048]\nv = input f32 [1]\ny = recurrence x x v x x kind=gla\noutput y\n",
         "heads of 2048 keys do not fit a group of 64 threads"},
        {"x = input f32 [32]\ny = neg x as q8_0\noutput y\n", "stored as q8_0"}};
    rig_device *device = gpu_clamped_to("minimum");
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++)
        expect_text(plan_text(compiled(device, cases[i][0])), cases[i][1]);
}

TEST(what_would_outlast_a_limit_on_loops_is_declined_with_a_reason) {
    static const char *const cases[] = {
        "x = input f32 [8000000]\ny = norm x kind=layer\noutput y\n",
        "x = input f32 [4000000]\ny = matmul x x\noutput y\n",
        "q = input f32 [8]\nk = state f16 [8,4000000]\ny = attention q k k\noutput y\n",
        "x = input f32 [300,300]\ny = pool x kind=mean width=300 height=300\noutput y\n",
        "x = input f32 [1,1,70000]\ny = conv x x\noutput y\n",
        "x = input f32 [300,300]\ny = resize x kind=antialiased shape=[1,1]\noutput y\n"};
    rig_device *unlimited = gpu_clamped_to("minimum"), *limited = gpu_clamped_to("minimum");
    ((rig_gpu *)limited->state)->limits.loop_steps = 65535;
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++) {
        assert_int_equal(node_named(compiled(unlimited, cases[i]), "y")->notes->place,
                         RIG_ON_DEVICE);
        expect_text(plan_text(compiled(limited, cases[i])), "and this device allows 61439");
    }
}

static void expect_refused(const char *clamp, rig_kernel *kernel, const char *reason) {
    rig_gpu_limits roomy = clamped("none"), limits = clamped(clamp);
    expect_ok(rig_check_kernel(&roomy, kernel, &last_why));
    assert_int_equal(rig_check_kernel(&limits, kernel, &last_why), RIG_DEVICE_ERROR);
    expect_text(last_why.text, reason);
    rig_kernel_free(kernel);
}

TEST(a_kernel_that_exceeds_a_clamp_is_an_error) {
    expect_refused("pi5", &(rig_kernel){.n_threads = 512},
                   "512 threads in a group are over the limit of 256 for pi5");
    expect_refused("minimum", &(rig_kernel){.n_bindings = 5}, "5 bindings");
    rig_kernel sharing = {0}, dotting = {.name = "new"};
    rig_kernel_share(&sharing, RIG_K_QUAD, 2049);
    expect_refused("adreno-740", &sharing, "32784 bytes of shared memory");
    dot_bytes_n(&dotting, leaf(&dotting, RIG_K_THREAD), 1);
    expect_refused("adreno-740", &dotting, "uses integer dot products, which adreno-740 lacks");
}

TEST(a_dispatch_that_exceeds_a_clamp_is_an_error) {
    rig_device *device = gpu_clamped_to("minimum");
    rig_program *program = compiled(device, "x = input f32 [1024]\ny = neg x\noutput y\n");
    ((rig_gpu *)device->state)->limits.binding_size = 2048;
    assert_int_equal(rig_plan_execute(program->plan, program->session, &last_why),
                     RIG_DEVICE_ERROR);
    expect_text(last_why.text, "4096 bytes in a binding are over the limit of 2048 for minimum");
}

static uint32_t features_of(const char *model, const char *switches) {
    rig_gpu_limits limits = {.features = RIG_GPU_TEXTURES - 1};
    setenv("OUTRIGGER_LIMITS", "none", 1);
    setenv("OUTRIGGER_GPU_FEATURES", switches, 1);
    rig_apply_quirks("vulkan", model, &limits);
    rig_status status = rig_settle_limits(&limits, &last_why);
    unsetenv("OUTRIGGER_GPU_FEATURES");
    return status == RIG_OK ? limits.features : 0;
}

TEST(a_known_fault_takes_a_feature_away_unless_it_is_switched_on) {
    const uint32_t all = RIG_GPU_TEXTURES - 1;
    assert_int_equal(features_of("Turnip Adreno (TM) 740", ""), all);
    assert_int_equal(features_of("Adreno (TM) 740", ""),
                     all & ~(RIG_GPU_SUBGROUPS | RIG_GPU_MATRICES));
    assert_int_equal(features_of("Adreno (TM) 740", " Subgroups,"), all);
    assert_int_equal(features_of("", "no-dot, NO_f16"),
                     all & ~(RIG_GPU_INTEGER_DOT | RIG_GPU_HALF_ARITHMETIC | RIG_GPU_MATRICES));
    assert_int_equal(features_of("", "no-cake"), 0);
    expect_text(last_why.text, "OUTRIGGER_GPU_FEATURES is 'cake', but must be f16-unpacking,");
}

static void expect_packed_within(rig_type type, int64_t length, size_t percent) {
    rig_tensor weight = {.type = type, .constant = true, .shape = {length, 64, 1, 1}};
    rig_pack_strides(&weight);
    rig_packing packing = rig_packing_of(&weight, 1 << 20);
    assert_int_equal(packing.n_parts, 1);
    rig_tensor part = rig_packed_part(&weight, &packing, 0);
    assert_in_range(rig_packed_size(&part), rig_extent(&weight),
                    rig_extent(&weight) * percent / 100);
}

TEST(packing_grows_no_weight_by_over_a_quarter_and_most_hardly_at_all) {
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
        if (rig_is_integer(type))
            continue;
        const rig_format *format = rig_formats[type];
        for (int n = 1; n <= 3; n++)
            expect_packed_within(type, n * rig_max(format->block_length, RIG_RUN), 125);
        if (!format->grid.points && type != RIG_TYPE_TQ1_0)
            expect_packed_within(type, 2048, 103);
    }
}

TEST(weights_of_one_type_share_a_codebook) {
    const rig_program *program = run_on("none", "x = input f32 [256]\n"
                                                "a = const iq1_s [256,8]\n"
                                                "b = const iq1_s [256,8]\n"
                                                "p = matmul a x\n"
                                                "q = matmul b x\n"
                                                "output p\noutput q\n");
    const rig_gpu_program *own = program->plan->steps[0].program;
    assert_int_equal(own->n_launches, 2);
    for (int i = 0; i < 2; i++) {
        const rig_launch *launch = &own->launches[i];
        assert_ptr_equal(
            launch->windows[launch->kernel->recipe.operands[RIG_CODEBOOK].binding].block,
            present(own->gpu->codebooks[RIG_TYPE_IQ1_S]));
    }
}

TEST(a_cache_file_that_is_cut_short_or_changed_is_not_read) {
    char path[] = "/tmp/outrigger-cache-XXXXXX", *bytes, *whole;
    size_t size, whole_size;
    close(mkstemp(path));
    expect_ok(rig_write_cache(path, "pipelines", 10, &last_why));
    expect_ok(rig_read_cache(path, &bytes, &size, &last_why));
    assert_true(size == 10 && strcmp(bytes, "pipelines") == 0);
    free(bytes);
    expect_ok(rig_read_file(path, 100, &whole, &whole_size, &last_why));
    for (size_t at = 0; at < whole_size; at++) {
        expect_ok(rig_write_file(path, whole, at, &last_why));
        assert_int_equal(rig_read_cache(path, &bytes, &size, &last_why), RIG_INVALID);
        whole[at] ^= 4;
        expect_ok(rig_write_file(path, whole, whole_size, &last_why));
        assert_int_equal(rig_read_cache(path, &bytes, &size, &last_why), RIG_INVALID);
        whole[at] ^= 4;
    }
    free(whole);
    unlink(path);
    assert_int_equal(rig_read_cache(path, &bytes, &size, &last_why), RIG_NOT_FOUND);
}
