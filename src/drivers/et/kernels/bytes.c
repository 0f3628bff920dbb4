// Loads and stores elements of one byte. The kernels' narrowest gather and scatter take two.
#include "drivers/et/kernels/bytes.h"

#include "drivers/et/kernels/kernels.h"

#define EXPONENT(bits) ((bits) >> 3 & 15)
#define SIZE(bits) (EXPONENT(bits) ? (8 + (bits) % 8) << EXPONENT(bits) : 2 * ((bits) % 8))
#define VALUE(bits)                                                                                \
    ((bits) % 128 == 127 ? __builtin_nanf("") : SIZE(bits) * ((bits) < 128 ? 0x1p-10F : -0x1p-10F))
#define FOUR(n) VALUE(n), VALUE((n) + 1), VALUE((n) + 2), VALUE((n) + 3)
#define SIXTEEN(n) FOUR(n), FOUR((n) + 4), FOUR((n) + 8), FOUR((n) + 12)
#define SIXTY_FOUR(n) SIXTEEN(n), SIXTEEN((n) + 16), SIXTEEN((n) + 32), SIXTEEN((n) + 48)

const float f8_values[256] = {SIXTY_FOUR(0), SIXTY_FOUR(64), SIXTY_FOUR(128), SIXTY_FOUR(192)};

enum { A, B, T, OFFSETS, PAIRS, MASK, ONE, LARGEST, BIAS, LEAST_NORMAL, PER_UNIT, NAN_BITS };

void load_bytes(const et_operand *x, uint64_t from, uint64_t count, float *buffer) {
    int64_t stride = x->stride[0];
    v_lane_numbers(OFFSETS);
    v_set_bits(T, stride);
    v_mul_int(OFFSETS, OFFSETS, T);
    prepare_to_look_up(MASK, 8);
    for (uint64_t done = 0; done < count; done += LANES, from += LANES * stride) {
        if (count - done < LANES) {
            v_set_bits(T, (count - done - 1) * stride);
            v_min_int(OFFSETS, OFFSETS, T);
        }
        if (x->caching == ET_KEPT)
            gather_bytes(VIA_L1, A, OFFSETS, from, T);
        else
            gather_bytes(VIA_L3, A, OFFSETS, from, T);
        if (x->type == ET_F8)
            look_up(A, A, 0, MASK, f8_values);
        v_store(A, buffer + done);
    }
}

// Rounds to even, and to the largest if it is beyond that.
INLINE void narrow_vector(void) {
    v_abs(T, A);
    v_min(T, T, LARGEST);
    v_shift_right(B, T, 20);
    v_and(B, B, ONE);
    v_add_int(B, B, BIAS);
    v_add_int(B, B, T);
    v_shift_right(B, B, 20);
    where_less(T, LEAST_NORMAL);
    v_mul(T, T, PER_UNIT);
    v_to_int(B, T, TO_NEAREST);
    everywhere();
    v_shift_right(T, A, 31);
    v_shift_left(T, T, 7);
    v_or(B, B, T);
    v_move(T, NAN_BITS);
    where_equal(A, A);
    v_move(T, B);
    everywhere();
}

static void narrow_to_f8(const float *values, uint64_t count, float *out) {
    v_set_bits(ONE, 1);
    v_set(LARGEST, 448);
    v_set_bits(BIAS, 0x7ffffU - ((127U - 7U) << 23));
    v_set(LEAST_NORMAL, 0x1p-6F);
    v_set(PER_UNIT, 0x1p9F);
    v_set_bits(NAN_BITS, 0x7f);
    for (uint64_t done = 0; done < count; done += LANES) {
        in_lanes((1 << smaller(count - done, LANES)) - 1); // the values may be the source itself
        v_load(A, values + done);
        everywhere();
        narrow_vector();
        v_store(T, out + done);
    }
}

// Other harts may be storing the rest of the word, and adding the difference leaves that alone.
static void store_byte(uint64_t to, uint32_t bits) {
    uint64_t word = to & -sizeof(uint32_t), shift = 8 * (to - word);
    uint32_t old = add_globally(word, 0) >> shift & 0xff;
    add_globally(word, ((bits & 0xff) - old) << shift);
}

static void store_pairs(uint64_t to, const uint32_t *words, uint64_t n_pairs) {
    v_lane_numbers(PAIRS);
    v_shift_left(OFFSETS, PAIRS, 3);
    v_add_int(PAIRS, PAIRS, PAIRS);
    v_set_bits(MASK, 0xff);
    for (uint64_t done = 0; done < n_pairs; done += LANES) {
        in_lanes((1 << smaller(n_pairs - done, LANES)) - 1);
        v_gather(VIA_L1, 4, A, OFFSETS, (uint64_t)(words + 2 * done));
        v_gather(VIA_L1, 4, B, OFFSETS, (uint64_t)(words + 2 * done + 1));
        v_and(A, A, MASK);
        v_shift_left(B, B, 8);
        v_or(A, A, B);
        v_scatter(VIA_L3, 2, A, PAIRS, to + 2 * done);
    }
    everywhere();
}

void store_bytes(hart *self, uint64_t to, const float *values, uint64_t count) {
    const et_operand *dst = &self->command->dst;
    const uint32_t *words = (const uint32_t *)values;
    if (dst->type == ET_F8) {
        narrow_to_f8(values, count, self->own->narrowed);
        words = (const uint32_t *)self->own->narrowed;
    }
    keep_order();
    uint64_t done = 0;
    if (dst->stride[0] == 1 && count > 1) {
        done = to % 2;
        if (done)
            store_byte(to, words[0]);
        store_pairs(to + done, words + done, (count - done) / 2);
        done += (count - done) / 2 * 2;
    }
    for (; done < count; done++)
        store_byte(to + done * dst->stride[0], words[done]);
}
