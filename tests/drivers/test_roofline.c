#include "cpu/isa.h"
#include "support/testing.h"

TEST(the_reading_loop_reads_every_word_once) {
    enum { N_WORDS = 3 * RIG_READ_UNIT / 4 };
    uint32_t words[N_WORDS], sum = 0;
    for (uint32_t i = 0; i < N_WORDS; i++)
        sum += words[i] = i * i + 1;
    const rig_cpu_isa *isa;
    for (int i = 0; (isa = rig_supported_isa(i)) != NULL; i++)
        for (int n_streams = 1; n_streams <= RIG_MOST_STREAMS; n_streams *= 2)
            assert_int_equal(isa->roofline->read((char *)words, sizeof words, n_streams), sum);
}

// A sum that overflowed would make the ceiling too low.
TEST(narrower_products_come_in_whole_multiples_of_the_floats) {
    const rig_cpu_isa *isa;
    for (int i = 0; (isa = rig_supported_isa(i)) != NULL; i++) {
        int64_t n_floats = isa->roofline->multiply[RIG_F32_PRODUCTS]();
        assert_true(n_floats > 0);
        for (rig_arithmetic kind = RIG_I16_PRODUCTS; kind < RIG_ARITHMETIC_COUNT; kind++) {
            int64_t n_products = isa->roofline->multiply[kind]();
            assert_true(n_products >= n_floats && n_products % n_floats == 0);
        }
    }
}
