#include "formats/q4_0.h"
#include "support/testing.h"
#include "util/half.h"

TEST(every_f16_survives_a_round_trip) {
    for (uint32_t half = 0; half <= UINT16_MAX; half++)
        if (!isnan(rig_from_f16(half)))
            assert_int_equal(rig_to_f16(rig_from_f16(half)), half);
}

TEST(f16_has_the_standard_landmarks) {
    assert_true(rig_from_f16(0x3c00) == 1 && rig_from_f16(0x7bff) == 65504);
    assert_true(rig_from_f16(0x0001) == 0x1p-24F && rig_from_f16(0xfc00) == -INFINITY);
    assert_int_equal(rig_to_f16(65520), 0x7c00);
    assert_true(isnan(rig_from_f16(rig_to_f16(NAN))) && isnan(rig_from_bf16(rig_to_bf16(NAN))));
}

TEST(halfway_cases_round_to_even) {
    for (uint16_t half = 0; half < 0x7bff; half++) {
        float middle = (rig_from_f16(half) + rig_from_f16(half + 1)) / 2;
        assert_int_equal(rig_to_f16(middle), half + half % 2);
    }
    assert_int_equal(rig_to_bf16(rig_bits_float(0x3f808000)), 0x3f80);
    assert_int_equal(rig_to_bf16(rig_bits_float(0x3f818000)), 0x3f82);
}

TEST(a_q4_0_byte_holds_elements_sixteen_apart) {
    rig_q4_0 block = {.d = rig_to_f16(0.5F), .low = {[3] = 0xf1}};
    float values[32];
    rig_dequantize(RIG_TYPE_Q4_0, &block, values, 32);
    assert_true(values[0] == -4 && values[3] == -3.5F && values[19] == 3.5F);
}

TEST(encoding_loses_at_most_one_step) {
    static const struct {
        rig_type type;
        float step;
    } types[] = {{RIG_TYPE_Q8_0, 1.F / 127},
                 {RIG_TYPE_Q4_0, 1.F / 8},
                 {RIG_TYPE_Q4_1, 2.F / 15},
                 {RIG_TYPE_Q5_0, 1.F / 16},
                 {RIG_TYPE_Q5_1, 2.F / 31}};
    float values[64], decoded[64], blocks[64];
    for (int i = 0; i < 64; i++)
        values[i] = sinf((float)i);
    for (int t = 0; t < 5; t++) {
        rig_quantize(types[t].type, values, blocks, 64);
        rig_dequantize(types[t].type, blocks, decoded, 64);
        for (int i = 0; i < 64; i++)
            assert_true(fabsf(decoded[i] - values[i]) <= types[t].step);
    }
}
