// Moves elements between operands, of any type and stride, and a hart's buffers of floats.
#include "drivers/et/kernels/halves.h"
#include "drivers/et/kernels/kernels.h"

enum { A, B, OFFSETS, C0, C1 };

INLINE void set_offsets(int64_t stride) {
    v_lane_numbers(OFFSETS);
    v_set_bits(A, stride);
    v_mul_int(OFFSETS, OFFSETS, A);
}

INLINE bool is_whole_vectors(uint64_t address, int64_t stride, int size) {
    return stride == size && address % (LANES * sizeof(float)) == 0;
}

// ---- Loading ----------------------------------------------------------------------------------

INLINE void gather(level cache, int size, uint64_t from, int64_t stride, uint64_t count,
                   float *out) {
    for (float *end = out + count / LANES * LANES; out != end; out += LANES) {
        v_gather(cache, size, A, OFFSETS, from);
        v_store(A, out);
        from += LANES * stride;
    }
    if (count % LANES == 0)
        return;
    in_lanes((1 << count % LANES) - 1);
    v_gather(cache, size, A, OFFSETS, from);
    v_store(A, out);
    everywhere();
}

static void load_past_caches(int size, uint64_t from, int64_t stride, uint64_t count, float *out) {
    if (size == 2) {
        gather(VIA_L3, 2, from, stride, count, out);
        return;
    }
    if (is_whole_vectors(from, stride, 4)) {
        for (uint64_t end = from + count / ET_LINE_FLOATS * ET_LINE; from != end; from += ET_LINE) {
            v_load_via(VIA_L3, A, from);
            v_load_via(VIA_L3, B, from + ET_LINE / 2);
            v_store(A, out);
            v_store(B, out + LANES);
            out += ET_LINE_FLOATS;
        }
        count %= ET_LINE_FLOATS;
    }
    gather(VIA_L3, 4, from, stride, count, out);
}

INLINE void widen_as(et_type type, float *at, uint64_t count) {
    for (float *end = at + count; at < end; at += LANES) {
        v_load(A, at);
        if (type == ET_F16)
            widen_half(A);
        else if (type == ET_BF16)
            v_shift_left(A, A, 16);
        else
            v_from_int(A, A);
        v_store(A, at);
    }
}

void widen(et_type type, float *buffer, uint64_t count) {
    if (type == ET_F16) {
        prepare_to_widen();
        widen_as(ET_F16, buffer, count);
    } else if (type == ET_BF16) {
        widen_as(ET_BF16, buffer, count);
    } else if (type == ET_I32) {
        widen_as(ET_I32, buffer, count);
    }
}

void load_floats(const et_operand *x, uint64_t from, uint64_t count, float *buffer) {
    int size = x->type < ET_F16 ? 4 : 2;
    int64_t stride = x->stride[0];
    if (x->type >= ET_F8) {
        load_bytes(x, from, count, buffer);
        return;
    }
    set_offsets(stride);
    // Scattered elements would each need an eviction of their own.
    if (x->caching == ET_BYPASSED || (x->caching == ET_EVICTED && stride != size)) {
        load_past_caches(size, from, stride, count, buffer);
    } else {
        if (size == 2)
            gather(VIA_L1, 2, from, stride, count, buffer);
        else
            gather(VIA_L1, 4, from, stride, count, buffer);
        if (x->caching == ET_EVICTED)
            evict(from, count * size);
    }
    widen(x->type, buffer, count);
}

int64_t load_index(const et_operand *x, uint64_t from) {
    set_offsets(4);
    in_lanes(x->type == ET_I64 ? 3 : 1);
    v_gather(VIA_L3, 4, A, OFFSETS, from);
    everywhere();
    if (x->type != ET_I64)
        return v_lane(A, 0);
    return (int64_t)((uint64_t)v_lane(A, 1) << 32 | (uint32_t)v_lane(A, 0));
}

void fill(float *buffer, uint64_t count, uint32_t bits) {
    v_set_bits(A, bits);
    for (float *end = buffer + count; buffer < end; buffer += ET_LINE_FLOATS) {
        v_store(A, buffer);
        v_store(A, buffer + LANES);
    }
}

// ---- Storing ----------------------------------------------------------------------------------

// Rounds to even. A NaN is left out of that, which could carry it round to zero.
INLINE void narrow_to_bf16(void) {
    v_shift_right(B, A, 16);
    v_and(B, B, C0);
    v_add_int(B, B, C1);
    v_add_int(B, B, A);
    v_max(A, A, A); // gives any NaN the usual bits
    where_equal(A, A);
    v_move(A, B);
    everywhere();
    v_shift_right(A, A, 16);
}

INLINE void narrow_vector(et_type type, float *out) {
    if (type == ET_F16)
        narrow_to_half(A);
    else if (type == ET_BF16)
        narrow_to_bf16();
    else
        v_to_int(A, A, TO_ZERO);
    v_store(A, out);
}

INLINE void narrow_as(et_type type, const float *from, uint64_t count, float *out) {
    for (const float *end = from + count / LANES * LANES; from != end;
         from += LANES, out += LANES) {
        v_load(A, from);
        narrow_vector(type, out);
    }
    if (count % LANES == 0)
        return;
    // The values may be the source itself, whose next line is not ours to read.
    in_lanes((1 << count % LANES) - 1);
    v_load(A, from);
    everywhere();
    narrow_vector(type, out);
}

// Gives the bits to store, an element to a word.
INLINE const float *narrow(et_type type, const float *values, uint64_t count, float *buffer) {
    if (type == ET_F32 || type == ET_BITS16)
        return values;
    if (type == ET_F16) {
        prepare_to_narrow();
        narrow_as(ET_F16, values, count, buffer);
    } else if (type == ET_BF16) {
        v_set_bits(C0, 1);
        v_set_bits(C1, 0x7fff);
        narrow_as(ET_BF16, values, count, buffer);
    } else {
        narrow_as(ET_I32, values, count, buffer);
    }
    return buffer;
}

INLINE void store_sixteen(int size, uint64_t to, const float *from) {
    v_load(A, from);
    v_load(B, from + LANES);
    if (size == 4) {
        v_store_via(VIA_L3, B, to + ET_LINE / 2);
    } else {
        v_pack_halves(A, A);
        in_lanes(0xf0);
        v_pack_halves(A, B);
        everywhere();
    }
    v_store_via(VIA_L3, A, to);
}

INLINE void store_past_caches(int size, uint64_t to, int64_t stride, const float *from,
                              uint64_t count) {
    const float *end = from + count;
    if (is_whole_vectors(to, stride, size))
        for (const float *last = end - count % ET_LINE_FLOATS; from != last;
             from += ET_LINE_FLOATS, to += ET_LINE_FLOATS * size)
            store_sixteen(size, to, from);
    if (from == end)
        return;
    set_offsets(stride);
    for (; from < end; from += LANES, to += LANES * stride) {
        if (end - from < LANES)
            in_lanes((1 << (end - from)) - 1);
        v_load(A, from);
        v_scatter(VIA_L3, size, A, OFFSETS, to);
    }
    everywhere();
}

void store_floats(hart *self, uint64_t to, const float *values, uint64_t count) {
    const et_operand *dst = &self->command->dst;
    et_type type = dst->type;
    float *buffer = self->own->narrowed;
    if (type < ET_F16)
        store_past_caches(4, to, dst->stride[0], narrow(type, values, count, buffer), count);
    else if (type < ET_F8)
        store_past_caches(2, to, dst->stride[0], narrow(type, values, count, buffer), count);
    else
        store_bytes(self, to, values, count);
}
