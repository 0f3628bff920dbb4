// From any type to floats.
#include "cpu/ukernels/generic/quantised.h"
#include "formats/formats.h"
#include "util/util.h"

INLINE void widen_floats(rig_type type, const char *source, float *out, int64_t count) {
    int64_t i = 0;
    _Pragma("GCC unroll 4") for (; i + LANES <= count; i += LANES)
        vf_store(out + i, vf_load_typed(type, source, i));
    if (i < count)
        rig_dequantize(type, source + float_size(type) * i, out + i, count - i);
}

INLINE void scale_codes(rig_i8x16 codes, float scale, float offset, float *out) {
#if defined(RIG_WITH_AVX2)
    vi low = (vi)_mm256_cvtepi8_epi32((__m128i)codes);
    vi high = (vi)_mm256_cvtepi8_epi32(_mm_unpackhi_epi64((__m128i)codes, (__m128i)codes));
    vf_store(out, vf_from_ints(low) * scale + offset);
    vf_store(out + LANES, vf_from_ints(high) * scale + offset);
#else
    int8_t each[16];
    memcpy(each, &codes, sizeof each);
    for (int i = 0; i < 16; i++)
        out[i] = (float)each[i] * scale + offset;
#endif
}

INLINE void dequantize_block(rig_type type, const char *group, int block, float *out) {
    float first_offset = unpack_offset(type, group, block, 0);
    float second_offset = unpack_offset(type, group, block, 1);
    rig_i8x16 first = unpack_levels(type, group, block, 0);
    rig_i8x16 second = unpack_levels(type, group, block, 1);
    float first_scale = unpack_scale(type, group, block, 0);
    float second_scale = unpack_scale(type, group, block, 1);
    scale_codes(first, first_scale, first_offset, out);
    scale_codes(second, second_scale, second_offset, out + BLOCK / 2);
}

INLINE void dequantize_blocks(rig_type type, const char *source, float *out, int64_t count) {
    const rig_format *format = rig_format_of(type);
    for (int64_t done = 0; done < count; done += format->block_length) {
        UNROLLED_IF_TUNED for (int block = 0; block < format->block_length / BLOCK; block++)
            dequantize_block(type, source, block, out + done + (ptrdiff_t)block * BLOCK);
        source += format->block_size;
    }
}

#define DEQUANTIZE_CASE(NAME, name)                                                                \
    case RIG_TYPE_##NAME:                                                                          \
        dequantize_blocks(RIG_TYPE_##NAME, source, out, count);                                    \
        break;

void BASE(dequantize)(rig_type type, const void *source, float *out, int64_t count) {
    switch (type) {
        RIG_EACH_FORMAT(DEQUANTIZE_CASE)
    case RIG_TYPE_F32:
        memmove(out, source, count * sizeof(float));
        break;
    case RIG_TYPE_F16:
        widen_floats(RIG_TYPE_F16, source, out, count);
        break;
    case RIG_TYPE_BF16:
        widen_floats(RIG_TYPE_BF16, source, out, count);
        break;
    case RIG_TYPE_F8_E4M3:
        widen_floats(RIG_TYPE_F8_E4M3, source, out, count);
        break;
    case RIG_TYPE_I32:
        for (int64_t i = 0; i < count; i += LANES)
            vf_store_some(out + i,
                          vf_from_ints((vi)vf_load_some((const float *)source + i, count - i, 0)),
                          count - i);
        break;
    default:
        rig_dequantize(type, source, out, count);
    }
}
