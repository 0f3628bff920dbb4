// Walks along weights that are floats, and sends the others to their own files.
#include "drivers/et/kernels/walks.h"

INLINE void walk_matrix(use purpose, et_type type, const panel *p, range elements, uint64_t at) {
    int64_t stride = p->command->src[0].stride[0];
    uint64_t from = p->address + elements.first * stride;
    set_row_offsets(p);
    if (type == ET_F8)
        prepare_to_look_up(MASK, 8);
    else if (type == ET_F16)
        prepare_to_widen();
    for (uint64_t end = at + (elements.end - elements.first) * step_of(purpose); at != end;
         at += step_of(purpose), from += stride) {
        if (is_skipped(purpose, at))
            continue;
        FOR_BOTH(half) {
            if (type == ET_F8)
                gather_bytes(VIA_L2, VALUES + half, OFFSETS + half, from, T);
            else
                v_gather(VIA_L2, et_element_size(type), VALUES + half, OFFSETS + half, from);
        }
        FOR_BOTH(half) {
            if (type == ET_F16)
                widen_half(VALUES + half);
            else if (type == ET_BF16)
                v_shift_left(VALUES + half, VALUES + half, 16);
            else if (type == ET_F8)
                look_up(VALUES + half, VALUES + half, 0, MASK, f8_values);
        }
        use_values(purpose, SUMS, at);
    }
}

// Elements must be taken in order, from an even one at `from`.
INLINE void float_element(use purpose, et_type type, const char *from, int i, uint64_t at) {
    if (type == ET_PANELS_F32) {
        load_pair(VALUES, from + i * ET_LINE);
    } else if (type == ET_PANELS_F16) {
        v_load(VALUES, from + i * ET_VECTOR);
        v_shift_right(VALUES + 1, VALUES, 16);
        FOR_BOTH(half) {
            v_from_half(VALUES + half, VALUES + half);
            if (purpose == UNPACK)
                v_mul(VALUES + half, VALUES + half, SCALES + half);
        }
    } else {
        if (i % 2 == 0)
            v_load(T, from + i / 2 * ET_VECTOR);
        FOR_BOTH(half) {
            look_up(VALUES + half, T, 16 * half + i % 2 * 8, MASK, f8_values);
        }
    }
    use_values(purpose, SUMS, at + i * step_of(purpose));
}

// Takes `count` elements at a time for as long as that many are left.
INLINE void take_floats(use purpose, et_type type, int count, const char **from, uint64_t *left,
                        uint64_t *at) {
    uint64_t size = et_float_offset(type, count) - et_float_offset(type, 0);
    for (; *left >= (uint64_t)count; *left -= count, *from += size, *at += count * step_of(purpose))
        UNROLLED for (int i = 0; i < count; i++) {
            float_element(purpose, type, *from, i, *at);
        }
}

INLINE void walk_floats(use purpose, et_type type, const panel *p, range elements, uint64_t at) {
    uint64_t left = elements.end - elements.first;
    const char *from = (const char *)p->address + et_float_offset(type, elements.first);
    fetch_ahead(from, et_float_offset(type, left) - et_float_offset(type, 0));
    if (type == ET_PANELS_F16)
        load_pair(SCALES, (const char *)p->address);
    else if (type == ET_PANELS_F8)
        prepare_to_look_up(MASK, 8);
    take_floats(purpose, type, 8, &from, &left, &at);
    if (type == ET_PANELS_F8)
        take_floats(purpose, type, 2, &from, &left, &at);
    take_floats(purpose, type, 1, &from, &left, &at);
    FOR_BOTH(half) {
        if (type == ET_PANELS_F16 && purpose == SUM)
            v_mul(SUMS + half, SUMS + half, SCALES + half);
    }
}

INLINE void walk(use purpose, const panel *p, range elements, uint64_t at) {
    et_type type = p->command->src[0].type;
    if (type == ET_PANELS_QUANTISED) {
        (purpose == SUM ? sum_quantised : unpack_quantised)(p, elements, at);
        return;
    }
    // clang-format off
    switch (type) {
    case ET_F32:        walk_matrix(purpose, ET_F32, p, elements, at); break;
    case ET_F16:        walk_matrix(purpose, ET_F16, p, elements, at); break;
    case ET_BF16:       walk_matrix(purpose, ET_BF16, p, elements, at); break;
    case ET_F8:         walk_matrix(purpose, ET_F8, p, elements, at); break;
    case ET_PANELS_F32: walk_floats(purpose, ET_PANELS_F32, p, elements, at); break;
    case ET_PANELS_F16: walk_floats(purpose, ET_PANELS_F16, p, elements, at); break;
    case ET_PANELS_F8:  walk_floats(purpose, ET_PANELS_F8, p, elements, at); break;
    default:            (purpose == SUM ? sum_cache : unpack_cache)(p, elements, at); break;
    }
    // clang-format on
}

void unpack_panel(const panel *p, range elements, uint64_t to) {
    walk(UNPACK, p, elements, to + elements.first * ET_LINE);
}

void sum_panel(const panel *p, range elements, const float *x) {
    v_zero(SUMS);
    v_zero(SUMS + 1);
    walk(SUM, p, elements, (uint64_t)(x + elements.first));
}

void evict_rows(hart *self, const et_operand *x, uint64_t first, uint64_t n_rows) {
    if (x->caching != ET_EVICTED)
        return;
    uint64_t size =
        (x->shape[0] - 1) * x->stride[0] + (n_rows - 1) * x->stride[1] + et_unit_size(x);
    range part = share_of(size, self->local, ET_SHIRE_HARTS);
    if (part.first < part.end)
        evict(first + part.first, part.end - part.first);
}
