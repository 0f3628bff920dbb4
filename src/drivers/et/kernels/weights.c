// One walk along a panel for each layout, compiled for each of two uses: to unpack it for the
// tensor unit, and to multiply it by a single row. Registers come in pairs, one for each half.
#include "drivers/et/kernels/weights.h"

#include "drivers/et/kernels/halves.h"

enum {
    SUMS = PANEL_SUMS,
    VALUES = 2,
    PARTS = 4, // sums that are yet to be scaled
    SCALES = 6,
    MINIMUMS = 8,
    BLOCK_SCALES = 10,
    BLOCK_MINIMUMS = 12,
    WORDS = 14, // two pairs, since a code may straddle words
    OFFSETS = 18,
    X = 20,
    X_SUM,
    HEADER,
    T,
};

typedef enum use { UNPACK, SUM } use;

#define FOR_BOTH(half) UNROLLED for (int half = 0; half < 2; half++)

// Bytes of output, or of activations, for each element.
INLINE uint64_t step_of(use purpose) {
    return purpose == UNPACK ? ET_LINE : sizeof(float);
}

INLINE void use_values(use purpose, vreg sums, uint64_t at) {
    if (purpose == SUM)
        v_broadcast(X, (const void *)at);
    FOR_BOTH(half) {
        if (purpose == SUM)
            v_mul_add(sums + half, VALUES + half, X, sums + half);
        else
            v_store_via(VIA_L2, VALUES + half, at + half * ET_VECTOR);
    }
}

INLINE void load_pair(vreg pair, const char *from) {
    FOR_BOTH(half) {
        v_load(pair + half, from + half * ET_VECTOR);
    }
}

// ---- Floats -----------------------------------------------------------------------------------

// The rows past a matrix's last are read as copies of it.
INLINE void set_row_offsets(const panel *p) {
    v_lane_numbers(OFFSETS);
    v_set_bits(T, LANES);
    v_add_int(OFFSETS + 1, OFFSETS, T);
    v_set_bits(T, p->n_rows - 1);
    v_set_bits(X, p->w->stride[1]);
    FOR_BOTH(half) {
        v_min_int(OFFSETS + half, OFFSETS + half, T);
        v_mul_int(OFFSETS + half, OFFSETS + half, X);
    }
}

INLINE void walk_matrix(use purpose, et_type type, const panel *p, range elements, uint64_t at) {
    int64_t stride = p->w->stride[0];
    uint64_t from = p->address + elements.first * stride;
    set_row_offsets(p);
    prepare_to_widen();
    for (uint64_t end = at + (elements.end - elements.first) * step_of(purpose); at != end;
         at += step_of(purpose), from += stride) {
        // As the tensor unit does, since a hidden cell of a cache may hold an infinity.
        if (purpose == SUM && *(const uint32_t *)at == 0)
            continue;
        FOR_BOTH(half) {
            v_gather(VIA_L2, et_element_size(type), VALUES + half, OFFSETS + half, from);
        }
        FOR_BOTH(half) {
            if (type == ET_F16)
                widen_half(VALUES + half);
            else if (type == ET_BF16)
                v_shift_left(VALUES + half, VALUES + half, 16);
        }
        use_values(purpose, SUMS, at);
    }
}

INLINE void float_element(use purpose, et_type type, const char *from, uint64_t at) {
    if (type == ET_PANELS_F32) {
        load_pair(VALUES, from);
    } else {
        v_load(VALUES, from);
        v_shift_right(VALUES + 1, VALUES, 16);
        FOR_BOTH(half) {
            v_from_half(VALUES + half, VALUES + half);
            if (purpose == UNPACK)
                v_mul(VALUES + half, VALUES + half, SCALES + half);
        }
    }
    use_values(purpose, SUMS, at);
}

INLINE void walk_floats(use purpose, et_type type, const panel *p, range elements, uint64_t at) {
    enum { AT_ONCE = 8 };
    uint64_t size = type == ET_PANELS_F32 ? ET_LINE : ET_VECTOR;
    uint64_t left = elements.end - elements.first;
    const char *from = (const char *)p->address + et_panel_offset(type, elements.first);
    if (type == ET_PANELS_F16)
        load_pair(SCALES, (const char *)p->address);
    for (; left >= AT_ONCE;
         left -= AT_ONCE, from += AT_ONCE * size, at += AT_ONCE * step_of(purpose))
        UNROLLED for (int i = 0; i < AT_ONCE; i++) {
            float_element(purpose, type, from + i * size, at + i * step_of(purpose));
        }
    for (; left > 0; left--, from += size, at += step_of(purpose))
        float_element(purpose, type, from, at);
    FOR_BOTH(half) {
        if (type == ET_PANELS_F16 && purpose == SUM)
            v_mul(SUMS + half, SUMS + half, SCALES + half);
    }
}

// ---- Quantised blocks -------------------------------------------------------------------------

INLINE void extract_field(vreg d, vreg word, int first_bit, int n_bits, bool is_signed) {
    if (first_bit + n_bits < 32) {
        v_shift_left(d, word, 32 - first_bit - n_bits);
        word = d;
    }
    if (is_signed)
        v_shift_right_signed(d, word, 32 - n_bits);
    else
        v_shift_right(d, word, 32 - n_bits);
    v_from_int(d, d);
}

// Two of a group's four bytes, times the block's factors.
INLINE void scale_from_header(vreg pair, int first_byte, vreg factors) {
    FOR_BOTH(half) {
        extract_field(pair + half, HEADER, 8 * (first_byte + half), 8, true);
        v_mul(pair + half, pair + half, factors + half);
    }
}

INLINE void load_scales(et_type type, const char *group) {
    if (et_is_k_type(type)) {
        v_load(HEADER, group);
        scale_from_header(SCALES, 0, BLOCK_SCALES);
        if (et_has_minimums(type))
            scale_from_header(MINIMUMS, 2, BLOCK_MINIMUMS);
        return;
    }
    v_load(SCALES, group);
    v_shift_right(SCALES + 1, SCALES, 16);
    FOR_BOTH(half) {
        widen_half(SCALES + half);
    }
}

// Leaves the codes of a group's element number `i` in VALUES. Elements must be taken in order.
INLINE void load_codes(et_type type, const char *group, int i) {
    int bits = et_code_bits(type), word = i * bits / 32, shift = i * bits % 32;
    bool straddles = shift + bits > 32;
    vreg current = WORDS + 2 * (word % 2), next = WORDS + 2 * ((word + 1) % 2);
    if (shift == 0 || straddles)
        load_pair(straddles ? next : current, group + ET_VECTOR * (1 + 2 * (word + straddles)));
    FOR_BOTH(half) {
        if (straddles) {
            v_shift_right(T, current + half, shift);
            v_shift_left(VALUES + half, next + half, 32 - shift);
            v_or(T, T, VALUES + half);
        }
        extract_field(VALUES + half, straddles ? T : current + half, straddles ? 0 : shift, bits,
                      !et_has_minimums(type));
    }
}

// The elements that share a scale. A sum applies it once, at the end.
INLINE void walk_run(use purpose, et_type type, const char *group, int first, int end,
                     uint64_t at) {
    if (purpose == SUM) {
        v_zero(PARTS);
        v_zero(PARTS + 1);
        v_zero(X_SUM);
    }
    UNROLLED for (int i = first; i < end; i++) {
        load_codes(type, group, i);
        FOR_BOTH(half) {
            if (purpose == UNPACK && et_has_minimums(type))
                v_mul_sub(VALUES + half, VALUES + half, SCALES + half, MINIMUMS + half);
            else if (purpose == UNPACK)
                v_mul(VALUES + half, VALUES + half, SCALES + half);
        }
        use_values(purpose, PARTS, at + i * step_of(purpose));
        if (purpose == SUM && et_has_minimums(type))
            v_add(X_SUM, X_SUM, X);
    }
    FOR_BOTH(half) {
        if (purpose == SUM)
            v_mul_add(SUMS + half, PARTS + half, SCALES + half, SUMS + half);
        if (purpose == SUM && et_has_minimums(type))
            v_sub_from(SUMS + half, X_SUM, MINIMUMS + half, SUMS + half);
    }
}

INLINE void walk_blocks(use purpose, et_type type, const panel *p, range elements, uint64_t at) {
    const char *from = (const char *)p->address + et_panel_offset(type, elements.first);
    prepare_to_widen();
    for (uint64_t element = elements.first; element != elements.end; element += ET_GROUP) {
        if (et_is_k_type(type) && element % et_block_length(type) == 0) {
            load_pair(BLOCK_SCALES, from);
            if (et_has_minimums(type))
                load_pair(BLOCK_MINIMUMS, from + ET_LINE);
            from += et_block_header_size(type);
        }
        load_scales(type, from);
        if (type == ET_PANELS_S6K) {
            walk_run(purpose, type, from, 0, ET_GROUP / 2, at);
            scale_from_header(SCALES, 2, BLOCK_SCALES);
            walk_run(purpose, type, from, ET_GROUP / 2, ET_GROUP, at);
        } else {
            walk_run(purpose, type, from, 0, ET_GROUP, at);
        }
        from += et_group_size(type);
        at += ET_GROUP * step_of(purpose);
    }
}

// ---- Any layout -------------------------------------------------------------------------------

INLINE void walk(use purpose, const panel *p, range elements, uint64_t at) {
    // clang-format off
    switch (p->w->type) {
    case ET_F32:         walk_matrix(purpose, ET_F32, p, elements, at); break;
    case ET_F16:         walk_matrix(purpose, ET_F16, p, elements, at); break;
    case ET_BF16:        walk_matrix(purpose, ET_BF16, p, elements, at); break;
    case ET_PANELS_F32:  walk_floats(purpose, ET_PANELS_F32, p, elements, at); break;
    case ET_PANELS_F16:  walk_floats(purpose, ET_PANELS_F16, p, elements, at); break;
    case ET_PANELS_S8:   walk_blocks(purpose, ET_PANELS_S8, p, elements, at); break;
    case ET_PANELS_S4:   walk_blocks(purpose, ET_PANELS_S4, p, elements, at); break;
    case ET_PANELS_S5:   walk_blocks(purpose, ET_PANELS_S5, p, elements, at); break;
    case ET_PANELS_U4K:  walk_blocks(purpose, ET_PANELS_U4K, p, elements, at); break;
    case ET_PANELS_U5K:  walk_blocks(purpose, ET_PANELS_U5K, p, elements, at); break;
    case ET_PANELS_S6K:  walk_blocks(purpose, ET_PANELS_S6K, p, elements, at); break;
    }
    // clang-format on
}

// A hart waits for each line that misses, so it asks for as many as its share of L2 holds.
static void fetch_ahead(const panel *p, range elements) {
    enum { SHARE_OF_L2 = 4096 };
    if (!et_is_panels(p->w->type))
        return;
    uint64_t first = et_panel_offset(p->w->type, elements.first);
    prefetch(p->address + first,
             smaller(et_panel_offset(p->w->type, elements.end) - first, SHARE_OF_L2));
}

void unpack_panel(const panel *p, range elements, uint64_t to) {
    fetch_ahead(p, elements);
    walk(UNPACK, p, elements, to + elements.first * ET_LINE);
}

void sum_panel(const panel *p, range elements, const float *x) {
    fetch_ahead(p, elements);
    v_zero(SUMS);
    v_zero(SUMS + 1);
    walk(SUM, p, elements, (uint64_t)(x + elements.first));
}

void evict_rows(hart *self, const et_operand *x, uint64_t first, uint64_t n_rows) {
    uint64_t size =
        (x->shape[0] - 1) * x->stride[0] + (n_rows - 1) * x->stride[1] + et_element_size(x->type);
    range part = share_of(size, self->local, ET_SHIRE_HARTS);
    if (x->caching == ET_EVICTED && part.first < part.end)
        evict(first + part.first, part.end - part.first);
}
