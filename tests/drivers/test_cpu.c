#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/compare.h"
#include "support/testing.h"

TEST(results_do_not_depend_on_the_number_of_threads) {
    rig_device *cpu = device_named("cpu");
    for (int n_tokens = 1; n_tokens < 200; n_tokens = 5 * n_tokens + 2) {
        char text[512];
        snprintf(
            text, sizeof text,
            "x = input f32 [512,%d]\nw = const q4_k [512,256]\ndown = const f16 [256,300]\n"
            "k = state f16 [64,1100,2]\nmask = input f16 [1100,%d]\n"
            "n = norm x\nm = matmul w n\nheads = reshape m [64,4,%d]\nq = permute heads [0,2,1]\n"
            "a = attention q k k mask scale=0.01\nflat = reshape a [256,%d]\n"
            "y = matmul down flat\noutput y\n",
            n_tokens, n_tokens, n_tokens, n_tokens);
        rig_program *alone = compiled(cpu, text), *shared = compiled(cpu, text);
        rig_program_set_threads(alone, 1);
        for (int n_threads = 2; n_threads < 10; n_threads += 3) {
            rig_program_set_threads(shared, n_threads);
            expect_ok(rig_compare_programs(shared, alone, RIG_EXACT, 1, &(uint64_t){1}, &last_why));
        }
    }
}

TEST(the_first_few_of_a_long_row_are_those_of_a_whole_sort) {
    for (int n_wanted = 1; n_wanted < 200; n_wanted += 127) {
        char text[256];
        snprintf(text, sizeof text,
                 "x = input bf16 [5000,2]\ny = argsort x shape=[%d,2]\n"
                 "z = argsort x descending=1 shape=[%d,2]\noutput y\noutput z\n",
                 n_wanted, n_wanted + 1);
        checked(text);
    }
}
