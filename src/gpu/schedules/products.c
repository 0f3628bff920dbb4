#include "gpu/schedules/products.h"

#include "formats/formats.h"
#include "gpu/schedules/rounding.h"
#include "util/util.h"

// The last quad of F16 activations starts with their scale and their floor. Those of 8 bits come as
// rounding.h has them.
const rig_staging rig_stagings[] = {
    [RIG_IN_F32] = {8, 8}, [RIG_IN_F16] = {5, 1}, [RIG_IN_INT8] = {RIG_ROUNDED_QUADS, 1}};

// Of the F16 products that share an F16 sum. With the activation's own rounding, four make an error
// of about twice that of a host which rounds only the activation.
enum { HALF_TERMS = 4 };

// Scaled activations are at most 2 / headroom, and weights under 2^12 * headroom. That keeps them,
// and any sum of four products, to 2^15, and as far from F16's subnormals as the weight allows.
float rig_headroom_for(float largest) {
    return ldexpf(1, ilogbf(fminf(fmaxf(largest, 0x1p-3F), 0x1p16F)) - 11);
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

// The scale is a power of two, so it changes no rounding.
static void round_to_halves(rig_kernel *k, const val *x, val out[20]) {
    val largest = rig_largest_of(k, x, RIG_RUN), scaled[RIG_RUN];
    val exponent = bit_and_n(k, most_n(k, largest, rig_float_bits(0x1p-100F)), 0x7f800000);
    val scale = mul(k, as_float(k, exponent), float_number(k, RIG_HEADROOM));
    val factor = reciprocal(k, scale);
    for (size_t i = 0; i < RIG_RUN; i++)
        scaled[i] = mul(k, x[i], factor);
    for (size_t i = 0; i < RIG_RUN / 2; i++)
        out[i] = rig_nearest_halves(k, scaled[2 * i], scaled[2 * i + 1]);
    out[16] = scale;
    out[17] = or_zero(k, less(k, word(k, 0), largest), mul(k, scale, floor_of_run(k, scaled)));
    out[18] = out[19] = word(k, 0);
}

static val rounded_quad(rig_kernel *k, val row, val column, uint32_t n) {
    val first = mad_n(k, shr_n(k, column, 5), RIG_ROUNDED_QUADS, shr_n(k, row, 4));
    return load(k, RIG_ACTIVATIONS, RIG_K_QUAD, add_n(k, first, n));
}

void rig_stage_unit(rig_kernel *k, val row, val column, uint32_t array, val at) {
    rig_matmul_arithmetic arithmetic = k->recipe->tile.arithmetic;
    const rig_staging *staging = &rig_stagings[arithmetic];
    if (arithmetic == RIG_IN_INT8) {
        for (uint32_t i = 0; i < RIG_ROUNDED_QUADS; i++)
            store_shared(k, array, add_n(k, at, i), rounded_quad(k, row, column, i));
        return;
    }
    val x[RIG_RUN] = {0}, words[20] = {0};
    rig_read_many(k, RIG_ACTIVATIONS, row, column, RIG_RUN / staging->n_units, k->recipe->is_ragged,
                  x);
    if (arithmetic == RIG_IN_F16)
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

// A compiler would load every token's activations at once, unless each has a branch of its own.
static val begin_token(rig_kernel *k, const rig_products *p, uint32_t token) {
    bool is_apart = k->is_frugal && k->recipe->tile.tokens > 1;
    return is_apart ? begin_if(k, less(k, word(k, token), p->n_tokens)) : 0;
}

static void end_token(rig_kernel *k, val begun) {
    if (begun)
        finish_block(k, begun);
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
        val begun = begin_token(k, p, t);
        read_activations(k, p, t, first, x);
        for (uint32_t i = 0; i < RIG_STEP; i += has_vectors ? 4 : 1)
            for (uint32_t r = 0; r < tile->rows; r++)
                accumulate(k, p->sums[r][t], has_vectors ? make_floats(k, &w[r][i]) : w[r][i],
                           has_vectors ? make_floats(k, &x[i]) : x[i]);
        end_token(k, begun);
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

// Where only dot products of mixed signs are fast, signed levels are raised to be unsigned.
static bool raises_levels(const rig_kernel *k) {
    rig_type type = form_of(k, RIG_WEIGHTS)->type;
    const rig_format *format = rig_formats[type];
    return !may_use(k, RIG_GPU_INTEGER_DOT) &&
           (format->levels || format->grid.points || rig_packed_format_of(type).n_quads == 2);
}

// A sum starts from what the codes' bias will add to it, so they need not each have that taken off.
static void add_byte_products(rig_kernel *k, const rig_products *p, val codes[][RIG_RUN / 4],
                              uint32_t token) {
    val quads[RIG_ROUNDED_QUADS];
    for (uint32_t i = 0; i < RIG_ROUNDED_QUADS; i++)
        quads[i] = k->recipe->tile.depth ? staged_quad(k, p, token, word(k, 0), i)
                                         : rounded_quad(k, p->rows[token], p->column, i);
    const rig_codes *first = p->weights[0].codes;
    uint32_t n_parts = first->scale == first[RIG_RUN / 4 - 1].scale ? 1 : 2;
    int bias = rig_packed_format_of(form_of(k, RIG_WEIGHTS)->type).bias + 128 * raises_levels(k);
    val sums[2] = {part(k, quads[2], n_parts == 1 ? RIG_CODE_SUM : RIG_FIRST_HALF_SUM)}, starts[2];
    sums[1] = sub(k, part(k, quads[2], RIG_CODE_SUM), sums[0]);
    for (uint32_t n = 0; n < n_parts; n++)
        starts[n] = mul_n(k, sums[n], -bias);
    val scale = float_part(k, quads[2], RIG_RUN_SCALE);
    for (uint32_t r = 0; r < k->recipe->tile.rows; r++) {
        val scaled = 0;
        for (uint32_t n = 0, j = 0; n < n_parts; n++) {
            const rig_codes *own = &p->weights[r].codes[j];
            val sum = starts[n];
            for (; j < (n + 1) * RIG_RUN / 4 / n_parts; j++)
                sum = add(k, sum,
                          (may_use(k, RIG_GPU_INTEGER_DOT) ? dot_bytes : dot_mixed_bytes)(
                              k, part(k, quads[j / 4], j % 4), codes[r][j]));
            scaled = mad(k, to_float(k, sum), own->scale, scaled);
            if (own->offset && n_parts > 1)
                scaled = mad(k, to_float(k, sums[n]), own->offset, scaled);
            else if (own->offset)
                accumulate(k, p->sums[r][token], own->offset, float_part(k, quads[2], RIG_RUN_SUM));
        }
        accumulate(k, p->sums[r][token], scaled, scale);
    }
}

static void add_byte_tile(rig_kernel *k, const rig_products *p) {
    val codes[RIG_MOST_TILE_ROWS][RIG_RUN / 4];
    for (uint32_t r = 0; r < k->recipe->tile.rows; r++)
        for (uint32_t j = 0; j < RIG_RUN / 4; j++) {
            val bytes = p->weights[r].codes[j].bytes;
            codes[r][j] = raises_levels(k) ? bit_xor_n(k, bytes, 0x80808080) : bytes;
        }
    for (uint32_t t = 0; t < k->recipe->tile.tokens; t++) {
        val begun = begin_token(k, p, t);
        add_byte_products(k, p, codes, t);
        end_token(k, begun);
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
        add_byte_tile(k, p);
    else if (tile->arithmetic == RIG_IN_F16)
        add_half_products(k, p);
    else if (tile->tokens == 1 && p->weights[0].has_codes)
        add_scaled_products(k, p);
    else
        add_float_products(k, p);
}
