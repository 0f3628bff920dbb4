// The instructions that use the vector registers. They are inlined into the interpreter's loop.
#ifndef ETSOC_VECTORS_H
#define ETSOC_VECTORS_H

#include "caches.h"
#include "lanes.h"

#include <inttypes.h>

#define INLINE static inline __attribute__((always_inline))

INLINE void put(hart *h, int rd, const vector *value) {
    if (h->mask == ALL_LANES) {
        h->f[rd].whole = value->whole;
        return;
    }
    whole_vector chosen =
        (whole_vector)(((whole_vector){1, 2, 4, 8, 16, 32, 64, 128} & h->mask) != 0);
    h->f[rd].whole = (value->whole & chosen) | (h->f[rd].whole & ~chosen);
}

// ---- Memory -----------------------------------------------------------------------------------

INLINE void check_alignment(hart *h, uint64_t address, uint64_t size) {
    if (address & (size - 1))
        fault(h, "accesses 0x%" PRIx64 ", which is not a multiple of %" PRIu64, address, size);
}

INLINE void count_bypass(hart *h, level cache, uint64_t size) {
    if (cache == L3)
        h->chip->outcome->memory_bytes += size;
}

static void gather(hart *h, level cache, int size, int rd, const vector *offsets, uint64_t base) {
    uint64_t checked = UINT64_MAX;
    for (int l = 0; l < LANES; l++) {
        uint64_t address = base + offsets->i[l];
        if (!(h->mask >> l & 1))
            continue;
        check_alignment(h, address, size);
        if (address / LINE_SIZE != checked)
            readable(h, cache, address);
        checked = address / LINE_SIZE;
        count_bypass(h, cache, size);
        const void *from = bytes_at(h, address);
        h->f[rd].i[l] = size == 2 ? *(const int16_t *)from : *(const int32_t *)from;
    }
}

static void scatter(hart *h, level cache, int size, int rs, const vector *offsets, uint64_t base) {
    for (int l = 0; l < LANES; l++) {
        uint64_t address = base + offsets->i[l];
        if (!(h->mask >> l & 1))
            continue;
        check_alignment(h, address, size);
        count_bypass(h, cache, size);
        void *to = writable(h, cache, address);
        if (size == 2)
            *(uint16_t *)to = (uint16_t)h->f[rs].u[l];
        else
            *(uint32_t *)to = h->f[rs].u[l];
    }
}

static const vector consecutive_words = {.i = {0, 4, 8, 12, 16, 20, 24, 28}};

INLINE bool is_whole_and_aligned(const hart *h, uint64_t address) {
    return h->mask == ALL_LANES && address % sizeof(vector) == 0;
}

INLINE void load_vector(hart *h, level cache, int rd, uint64_t address) {
    if (!is_whole_and_aligned(h, address)) {
        gather(h, cache, 4, rd, &consecutive_words, address);
        return;
    }
    count_bypass(h, cache, sizeof(vector));
    h->f[rd].whole = *(const whole_vector *)readable(h, cache, address);
}

INLINE void store_vector(hart *h, level cache, int rs, uint64_t address) {
    if (!is_whole_and_aligned(h, address)) {
        scatter(h, cache, 4, rs, &consecutive_words, address);
        return;
    }
    count_bypass(h, cache, sizeof(vector));
    *(whole_vector *)writable(h, cache, address) = h->f[rs].whole;
}

// ---- Every instruction ------------------------------------------------------------------------

#define EACH_LANE(field, expression)                                                               \
    do {                                                                                           \
        vector result;                                                                             \
        _Pragma("GCC unroll 1") for (int l = 0; l < LANES; l++) result.field[l] = (expression);    \
        put(h, in->rd, &result);                                                                   \
    } while (0)

#define KEEP_LANES(condition)                                                                      \
    do {                                                                                           \
        uint32_t kept = 0;                                                                         \
        for (int l = 0; l < LANES; l++)                                                            \
            kept |= (uint32_t)(condition) << l;                                                    \
        h->mask &= kept;                                                                           \
    } while (0)

INLINE void broadcast(hart *h, const instruction *in, uint32_t bits) {
    EACH_LANE(u, bits);
}

INLINE void execute_vector(hart *h, const instruction *in) {
    const vector *a = &h->f[in->rs1], *b = &h->f[in->rs2], *c = &h->f[in->rs3];
    uint64_t address = h->x[in->rs1] + in->immediate;
    int mode = in->immediate;
    if (h->is_multiplying)
        fault(h, "uses a vector register without waiting for the tensor multiply");
    // clang-format off
    switch (in->op) {
    case FMV_X_W:   h->x[in->rd] = a->i[0]; break;
    case FMVS_X_PS: h->x[in->rd] = a->i[in->rs2]; break;
    case FBCX_PS:   broadcast(h, in, (uint32_t)h->x[in->rs1]); break;
    case FBC_PS:
        check_alignment(h, address, 4);
        broadcast(h, in, *(const uint32_t *)readable(h, L1, address));
        break;
    case FLW_PS:    load_vector(h, L1, in->rd, address); break;
    case FSW_PS:    store_vector(h, L1, in->rs2, address); break;
    case FLW_PAST_L1:
        check_alignment(h, address, sizeof(vector));
        load_vector(h, in->level, in->rd, address);
        break;
    case FSW_PAST_L1:
        check_alignment(h, address, sizeof(vector));
        if (h->mask != ALL_LANES)
            fault(h, "stores past L1 under a mask, which silicon ignores");
        store_vector(h, in->level, in->rd, address);
        break;
    case GATHER:    gather(h, in->level, in->size, in->rd, a, h->x[in->rs2]); break;
    case SCATTER:   scatter(h, in->level, in->size, in->rd, a, h->x[in->rs2]); break;

    case FADD_PS:     EACH_LANE(f, canonical(a->f[l] + b->f[l])); break;
    case FSUB_PS:     EACH_LANE(f, canonical(a->f[l] - b->f[l])); break;
    case FMUL_PS:     EACH_LANE(f, canonical(a->f[l] * b->f[l])); break;
    case FMIN_PS:     EACH_LANE(f, lane_min(a->f[l], b->f[l])); break;
    case FMAX_PS:     EACH_LANE(f, lane_max(a->f[l], b->f[l])); break;
    case FMADD_PS:    EACH_LANE(f, canonical(fmaf(a->f[l], b->f[l], c->f[l]))); break;
    case FMSUB_PS:    EACH_LANE(f, canonical(fmaf(a->f[l], b->f[l], -c->f[l]))); break;
    case FNMSUB_PS:   EACH_LANE(f, canonical(fmaf(-a->f[l], b->f[l], c->f[l]))); break;
    case FSGNJ_PS:    EACH_LANE(u, (a->u[l] & ~SIGN_BIT) | (b->u[l] & SIGN_BIT)); break;
    case FSGNJN_PS:   EACH_LANE(u, (a->u[l] & ~SIGN_BIT) | (~b->u[l] & SIGN_BIT)); break;
    case FSGNJX_PS:   EACH_LANE(u, a->u[l] ^ (b->u[l] & SIGN_BIT)); break;
    case FROUND_PS:   EACH_LANE(f, canonical(lane_round(a->f[l], mode))); break;
    case FLOG_PS:     EACH_LANE(f, canonical(log2f(flushed(a->f[l])))); break;
    case FEXP_PS:     EACH_LANE(f, canonical(flushed(exp2f(a->f[l])))); break;
    case FRCP_PS:     EACH_LANE(f, canonical(1 / a->f[l])); break;
    case FCVT_PW_PS:  EACH_LANE(i, lane_to_int(a->f[l], mode)); break;
    case FCVT_PS_PW:  EACH_LANE(f, (float)a->i[l]); break;
    case FCVT_PS_F16: EACH_LANE(f, lane_from_half(a->u[l])); break;
    case FCVT_F16_PS: EACH_LANE(u, lane_to_half(a->f[l])); break;

    case FADD_PI:   EACH_LANE(u, a->u[l] + b->u[l]); break;
    case FXOR_PI:   EACH_LANE(u, a->u[l] ^ b->u[l]); break;
    case FOR_PI:    EACH_LANE(u, a->u[l] | b->u[l]); break;
    case FAND_PI:   EACH_LANE(u, a->u[l] & b->u[l]); break;
    case FMUL_PI:   EACH_LANE(u, a->u[l] * b->u[l]); break;
    case FMIN_PI:   EACH_LANE(i, a->i[l] < b->i[l] ? a->i[l] : b->i[l]); break;
    case FMAXU_PI:  EACH_LANE(u, a->u[l] > b->u[l] ? a->u[l] : b->u[l]); break;
    case FLTU_PI:   EACH_LANE(u, a->u[l] < b->u[l] ? UINT32_MAX : 0); break;
    case FSLLI_PI:  EACH_LANE(u, a->u[l] << in->rs2); break;
    case FSRLI_PI:  EACH_LANE(u, a->u[l] >> in->rs2); break;
    case FSRAI_PI:  EACH_LANE(i, a->i[l] >> in->rs2); break;
    case FSWIZZ_PS: EACH_LANE(u, a->u[(l & 4) | (mode >> l % 4 * 2 & 3)]); break;
    case FPACKREPH_PI:
        EACH_LANE(u, (a->u[2 * l % LANES] & 0xffff) | a->u[2 * l % LANES + 1] << 16);
        break;

    case FLTM_PS:  KEEP_LANES(a->f[l] < b->f[l]); break;
    case FEQM_PS:  KEEP_LANES(a->f[l] == b->f[l]); break;
    case FSETM_PI: KEEP_LANES(a->u[l] != 0); break;
    default:       break;
    }
    // clang-format on
}

#endif
