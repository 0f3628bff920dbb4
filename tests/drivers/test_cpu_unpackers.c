// Every type has a tuned reader on x86, so only this runs the path that a new type starts on.
#include "support/testing.h"

#if defined(RIG_WITH_AVX2)
#include "cpu/ukernels/generic/simd.h"
#undef UNROLLED // the type is not a constant here, so unrolling would take the compiler minutes
#define UNROLLED
#include "cpu/ukernels/x86/unpack.h"
#include "os/cpu_features.h"

__attribute__((noinline)) static void check_group(rig_type type, const char *group) {
    float expected[RIG_GROUP];
    rig_dequantize(type, group, expected, RIG_GROUP);
    unpacked w = {0};
    unpack_any(type, group, GROUP_BLOCKS, &w);
    for (int i = 0; i < RIG_GROUP; i++) {
        int block = i / BLOCK, half = is_halved(type) ? i / RIG_SUB_BLOCK % 2 : 0;
        int8_t level = (int8_t)(((const uint8_t *)w.codes)[i] - unpacked_zero(type));
        float scale = w.scales[half][block];
        assert_true(scale * (float)level + w.offsets[half][block] == expected[i]);
        assert_true(!rig_formats[type]->factor_length ||
                    w.unit[0] * (float)w.factors[half][block] == scale);
    }
}

TEST(any_type_can_be_read_through_its_unpacker) {
    if (!rig_cpu_has("avx2 fma f16c"))
        skip();
    for (rig_type type = 0; type < RIG_TYPE_COUNT; type++) {
        if (!rig_is_quantised(type))
            continue;
        alignas(32) char group[2 * RIG_GROUP];
        for (size_t i = 0; i < sizeof group; i++)
            group[i] = (char)(rig_mix(type, i) >> 40);
        for (int64_t at = 0; at < rig_row_size(type, RIG_GROUP);
             at += rig_formats[type]->block_size)
            rig_set_block_scales(type, group + at, 0.25F, 0.125F);
        check_group(type, group);
    }
}
#else
TEST(any_type_can_be_read_through_its_unpacker) {
    skip();
}
#endif
