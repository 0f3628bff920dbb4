#include "gpu/schedules/products.h"

#include "gpu/schedules/functions.h"
#include "util/util.h"

// The last quad of F16 or 8-bit activations starts with their scale. For F16, their floor follows.
// For 8 bits, their sum and their first half's sum follow, both times the scale.
const rig_staging rig_stagings[] = {
    [RIG_IN_F32] = {8, 8}, [RIG_IN_F16] = {5, 1}, [RIG_IN_INT8] = {3, 1}};

// Of the F16 products that share an F16 sum. With the activation's own rounding, four make an error
// of about twice that of a host which rounds only the activation.
enum { HALF_TERMS = 4 };

// The bits of the largest magnitude. A NaN is the largest of all, and so reaches the scale.
static val largest_in_run(rig_kernel *k, const val *x) {
    val largest = magnitude_bits(k, x[0]);
    for (int i = 1; i < RIG_RUN; i++)
        largest = most(k, largest, magnitude_bits(k, x[i]));
    return largest;
}

// Scaled activations are at most 2 / headroom, and weights under 2^12 * headroom. That keeps them,
// and any sum of four products, to 2^15, and as far from F16's subnormals as the weight allows.
float rig_headroom_for(uint16_t largest_half) {
    return ldexpf(1, (int)rig_max(largest_half >> 10, 12) - 26);
}

// A run's floor is 2^11 times the most that underflow can cost its sum. Each of its 32 products may
// lose 2^-25, and each subnormal activation that much times the largest weight.
static val floor_of_run(rig_kernel *k, const val *scaled) {
    val n_subnormal = word(k, 0);
    for (int i = 0; i < RIG_RUN; i++) {
        val bits = magnitude_bits(k, scaled[i]);
        val is_subnormal = less_n(k, sub_n(k, bits, 1), rig_float_bits(0x1p-14F) - 1);
        n_subnormal = add(k, n_subnormal, or_zero(k, is_subnormal, word(k, 1)));
    }
    return mad(k, to_float(k, n_subnormal), mul_n(k, float_number(k, RIG_HEADROOM), 0x1p-2),
               real(k, 0x1p-9F));
}

// Packing may round either way, so this first rounds to the nearest of F16's 11 bits.
static val to_eleven_bits(rig_kernel *k, val a) {
    return as_float(k, bit_and_n(k, add_n(k, as_word(k, a), 0x1000), ~0x1fffU));
}

// The scale is a power of two, so it changes no rounding.
static void round_to_halves(rig_kernel *k, const val *x, val out[20]) {
    val largest = largest_in_run(k, x), scaled[RIG_RUN];
    val exponent = bit_and_n(k, most_n(k, largest, rig_float_bits(0x1p-100F)), 0x7f800000);
    val scale = mul(k, as_float(k, exponent), float_number(k, RIG_HEADROOM));
    val factor = reciprocal(k, scale);
    for (size_t i = 0; i < RIG_RUN; i++)
        scaled[i] = mul(k, x[i], factor);
    for (size_t i = 0; i < RIG_RUN / 2; i++)
        out[i] =
            pack_halves(k, to_eleven_bits(k, scaled[2 * i]), to_eleven_bits(k, scaled[2 * i + 1]));
    out[16] = scale;
    out[17] = or_zero(k, less(k, word(k, 0), largest), mul(k, scale, floor_of_run(k, scaled)));
    out[18] = out[19] = word(k, 0);
}

// A host rounds these too, in runs of 32 or 256, and the products are exact. So no data makes this
// coarser than the host, and it needs no check.
static void round_to_bytes(rig_kernel *k, const val *x, val out[12]) {
    val largest = as_float(k, most_n(k, largest_in_run(k, x), rig_float_bits(0x1p-119F)));
    val per_step = rig_call(k, RIG_FN_DIV, real(k, 127), largest), sum = word(k, 0), half_sum = 0;
    for (int j = 0; j < RIG_RUN / 4; j++) {
        out[j] = word(k, 0);
        for (int i = 0; i < 4; i++) {
            val code = to_word(k, round_even(k, mul(k, x[4 * j + i], per_step)));
            out[j] = bit_or(k, out[j], shl_n(k, bit_and_n(k, code, 255), 8 * i));
        }
        sum = add(k, sum, dot_bytes_n(k, out[j], 0x01010101));
        if (j < RIG_RUN / 8)
            half_sum = sum;
    }
    out[8] = mul_n(k, largest, 1.0 / 127);
    out[9] = mul(k, out[8], to_float(k, sum));
    out[10] = mul(k, out[8], to_float(k, half_sum));
    out[11] = word(k, 0);
}

void rig_stage_unit(rig_kernel *k, val row, val column, uint32_t array, val at) {
    rig_matmul_arithmetic arithmetic = k->recipe->tile.arithmetic;
    const rig_staging *staging = &rig_stagings[arithmetic];
    val x[RIG_RUN] = {0}, words[20] = {0};
    rig_read_many(k, RIG_ACTIVATIONS, row, column, RIG_RUN / staging->n_units, k->recipe->is_ragged,
                  x);
    if (arithmetic == RIG_IN_INT8)
        round_to_bytes(k, x, words);
    else if (arithmetic == RIG_IN_F16)
        round_to_halves(k, x, words);
    else
        memcpy(words, x, 4 * sizeof *x);
    for (size_t i = 0; i < staging->n_quads / staging->n_units; i++)
        store_shared(k, array, add_n(k, at, (double)i), make_quad(k, &words[4 * i]));
}

static val staged_quad(rig_kernel *k, const rig_products *p, uint32_t token, val first,
                       uint32_t n) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    uint32_t offset = token * tile->depth * rig_stagings[tile->arithmetic].n_quads + n;
    return load_shared(k, p->array, add_n(k, add(k, p->staged, first), offset));
}

static void accumulate(rig_kernel *k, val sum, val a, val b) {
    set(k, sum, mad(k, a, b, get(k, sum)));
}

// ---- F32 --------------------------------------------------------------------------------------

static void read_activations(rig_kernel *k, const rig_products *p, uint32_t token, val first,
                             val out[RIG_STEP]) {
    if (!k->recipe->tile.depth) {
        rig_read_many(k, RIG_ACTIVATIONS, p->rows[token], add(k, p->column, first), RIG_STEP,
                      k->recipe->is_ragged, out);
        return;
    }
    for (uint32_t i = 0; i < RIG_STEP; i += 4) {
        val quad = staged_quad(k, p, token, shr_n(k, first, 2), i / 4);
        for (uint32_t j = 0; j < 4; j++)
            out[i + j] = float_part(k, quad, j);
    }
}

// Each weight is decoded once, for all the tokens.
static void add_float_step(rig_kernel *k, const rig_products *p, val first) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    bool has_vectors = tile->arithmetic == RIG_IN_VECTORS;
    val w[RIG_MOST_TILE_ROWS][RIG_STEP], x[RIG_STEP];
    for (uint32_t r = 0; r < tile->rows; r++)
        rig_read_weights(k, &p->weights[r], first, w[r]);
    for (uint32_t t = 0; t < tile->tokens; t++) {
        read_activations(k, p, t, first, x);
        for (uint32_t i = 0; i < RIG_STEP; i += has_vectors ? 4 : 1)
            for (uint32_t r = 0; r < tile->rows; r++)
                accumulate(k, p->sums[r][t], has_vectors ? make_floats(k, &w[r][i]) : w[r][i],
                           has_vectors ? make_floats(k, &x[i]) : x[i]);
    }
}

static void add_float_products(rig_kernel *k, const rig_products *p) {
    if (k->recipe->is_compact) {
        FOR(k, first, word(k, 0), word(k, RIG_RUN), word(k, RIG_STEP)) {
            add_float_step(k, p, first);
        }
        return;
    }
    for (uint32_t first = 0; first < RIG_RUN; first += RIG_STEP)
        add_float_step(k, p, word(k, first));
}

// For one token it is cheaper to scale the sums than the weights.
static void add_scaled_products(rig_kernel *k, const rig_products *p) {
    for (uint32_t half = 0; half < RIG_RUN; half += RIG_RUN / 2) {
        val x[RIG_RUN / 2], total = 0;
        read_activations(k, p, 0, word(k, half), x);
        read_activations(k, p, 0, word(k, half + RIG_STEP), x + RIG_STEP);
        for (uint32_t i = 0; i < RIG_RUN / 2 && p->weights[0].codes[0].offset; i++)
            total = total ? add(k, total, x[i]) : x[i];
        for (uint32_t r = 0; r < k->recipe->tile.rows; r++) {
            const rig_codes *codes = &p->weights[r].codes[half / 4];
            val sum = 0;
            for (uint32_t i = 0; i < RIG_RUN / 2; i++)
                sum =
                    mad(k, to_float(k, signed_byte_n(k, codes[i / 4].bytes, i % 4 * 8)), x[i], sum);
            accumulate(k, p->sums[r][0], sum, codes->scale);
            if (total)
                accumulate(k, p->sums[r][0], total, codes->offset);
        }
    }
}

// ---- F16 and 8 bits ---------------------------------------------------------------------------

static void add_half_products(rig_kernel *k, const rig_products *p) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    val w[RIG_MOST_TILE_ROWS][4], x[5];
    for (uint32_t i = 0; i < 4U * tile->rows; i++)
        w[i / 4][i % 4] = rig_packed_quad(k, &p->weights[i / 4], word(k, i % 4));
    for (uint32_t t = 0; t < tile->tokens; t++) {
        for (uint32_t i = 0; i < 5; i++)
            x[i] = staged_quad(k, p, t, word(k, 0), i);
        add_to(k, p->floors[t], float_part(k, x[4], 1));
        for (uint32_t r = 0; r < tile->rows; r++) {
            for (uint32_t first = 0; first < RIG_RUN / 2; first += HALF_TERMS) {
                val pair = 0;
                for (uint32_t i = first; i < first + HALF_TERMS; i++)
                    pair = mad(k, as_halves(k, part(k, w[r][i / 4], i % 4)),
                               as_halves(k, part(k, x[i / 4], i % 4)), pair);
                for (uint32_t half = 0; half < 2; half++)
                    accumulate(k, p->sums[r][t], part(k, pair, half), float_part(k, x[4], 0));
            }
        }
    }
}

static void add_byte_products(rig_kernel *k, const rig_products *p, uint32_t token) {
    val quads[3];
    for (uint32_t i = 0; i < 3; i++)
        quads[i] = staged_quad(k, p, token, word(k, 0), i);
    for (uint32_t r = 0; r < k->recipe->tile.rows; r++) {
        const rig_codes *codes = p->weights[r].codes;
        val sum = word(k, 0), scaled = 0;
        for (uint32_t j = 0; j < RIG_RUN / 4; j++) {
            sum = add(k, sum, dot_bytes(k, codes[j].bytes, part(k, quads[j / 4], j % 4)));
            if (j + 1 < RIG_RUN / 4 && codes[j + 1].scale == codes[j].scale)
                continue;
            scaled = mad(k, to_float(k, sum), codes[j].scale, scaled);
            sum = word(k, 0);
        }
        accumulate(k, p->sums[r][token], scaled, float_part(k, quads[2], 0));
        val last_offset = codes[RIG_RUN / 4 - 1].offset;
        if (last_offset)
            accumulate(k, p->sums[r][token], last_offset, float_part(k, quads[2], 1));
        if (codes->offset != last_offset)
            accumulate(k, p->sums[r][token], sub(k, codes->offset, last_offset),
                       float_part(k, quads[2], 2));
    }
}

void rig_add_plain_products(rig_kernel *k, const rig_run *weights, val row, val sum) {
    FOR(k, first, word(k, 0), word(k, RIG_RUN), word(k, RIG_STEP)) {
        val w[RIG_STEP], x[RIG_STEP];
        rig_read_weights(k, weights, first, w);
        rig_read_many(k, RIG_ACTIVATIONS, row, mad_n(k, weights->number, RIG_RUN, first), RIG_STEP,
                      k->recipe->is_ragged, x);
        for (uint32_t i = 0; i < RIG_STEP; i++)
            accumulate(k, sum, w[i], x[i]);
    }
}

void rig_add_products(rig_kernel *k, const rig_products *p) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    if (tile->arithmetic == RIG_IN_INT8)
        for (uint32_t t = 0; t < tile->tokens; t++)
            add_byte_products(k, p, t);
    else if (tile->arithmetic == RIG_IN_F16)
        add_half_products(k, p);
    else if (tile->tokens == 1 && p->weights[0].has_codes)
        add_scaled_products(k, p);
    else
        add_float_products(k, p);
}
