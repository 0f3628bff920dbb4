#include "codegen/schedules/products.h"

#include "base/types.h"

// The third quad of 8-bit activations holds their scale, and their sum times that.
const rig_staging rig_stagings[] = {
    [RIG_IN_F32] = {8, 8}, [RIG_IN_F16] = {4, 4}, [RIG_IN_INT8] = {3, 1}};

static void round_to_bytes(rig_kernel *k, const val *x, val out[12]) {
    val largest = magnitude(k, x[0]), sum = word(k, 0);
    for (int i = 1; i < RIG_RUN; i++)
        largest = most(k, largest, magnitude(k, x[i]));
    val per_step = divide(k, real(k, 127), most_n(k, largest, 1e-30));
    for (int j = 0; j < RIG_RUN / 4; j++) {
        out[j] = word(k, 0);
        for (int i = 0; i < 4; i++) {
            val code = to_word(k, round_even(k, mul(k, x[4 * j + i], per_step)));
            out[j] = either(k, out[j], shl_n(k, both_n(k, code, 255), 8 * i));
        }
        sum = add(k, sum, dot_bytes_n(k, out[j], 0x01010101));
    }
    out[8] = mul_n(k, largest, 1.0 / 127);
    out[9] = mul(k, out[8], to_float(k, sum));
    out[10] = out[11] = word(k, 0);
}

void rig_stage_unit(rig_kernel *k, val row, val column, uint32_t array, val at) {
    rig_arithmetic arithmetic = k->recipe->tile.arithmetic;
    const rig_staging *staging = &rig_stagings[arithmetic];
    val x[RIG_RUN] = {0}, words[12] = {0};
    rig_read_many(k, RIG_ACTIVATIONS, row, column, RIG_RUN / staging->n_units, k->recipe->is_ragged,
                  x);
    if (arithmetic == RIG_IN_INT8)
        round_to_bytes(k, x, words);
    for (size_t i = 0; i < 4 && arithmetic != RIG_IN_INT8; i++)
        words[i] = arithmetic == RIG_IN_F16 ? pack_halves(k, x[2 * i], x[2 * i + 1]) : x[i];
    for (size_t i = 0; i < staging->n_quads / staging->n_units; i++)
        store_shared(k, array, add_n(k, at, (double)i), make_quad(k, &words[4 * i]));
}

static val staged_quad(rig_kernel *k, const rig_products *p, uint32_t token, uint32_t quad) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    uint32_t offset = token * tile->depth * rig_stagings[tile->arithmetic].n_quads + quad;
    return load_shared(k, p->array, add_n(k, p->staged, offset));
}

static void accumulate(rig_kernel *k, val sum, val a, val b) {
    set(k, sum, mad(k, a, b, get(k, sum)));
}

// ---- F32 --------------------------------------------------------------------------------------

enum { STEP = 8 };

static void read_activations(rig_kernel *k, const rig_products *p, uint32_t token, uint32_t first,
                             val out[STEP]) {
    if (!k->recipe->tile.depth) {
        rig_read_many(k, RIG_ACTIVATIONS, p->rows[token], add_n(k, p->column, first), STEP,
                      k->recipe->is_ragged, out);
        return;
    }
    for (uint32_t i = 0; i < STEP; i += 4) {
        val quad = staged_quad(k, p, token, (first + i) / 4);
        for (uint32_t j = 0; j < 4; j++)
            out[i + j] = float_part(k, quad, j);
    }
}

static val weight_at(rig_kernel *k, const rig_run *run, uint32_t i) {
    return rig_is_quantised(run->type) ? rig_decode_code(k, &run->codes[i / 4], word(k, i % 4 * 8))
                                       : rig_float_in(k, run->type, run->words, i);
}

// Each weight is decoded once, for all the tokens.
static void add_float_products(rig_kernel *k, const rig_products *p) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    for (uint32_t first = 0; first < RIG_RUN; first += STEP) {
        val w[RIG_MOST_TILE_ROWS][STEP], x[STEP];
        for (uint32_t r = 0; r < tile->rows; r++)
            for (uint32_t i = 0; i < STEP; i++)
                w[r][i] = weight_at(k, &p->weights[r], first + i);
        for (uint32_t t = 0; t < tile->tokens; t++) {
            read_activations(k, p, t, first, x);
            for (uint32_t i = 0; i < STEP; i++)
                for (uint32_t r = 0; r < tile->rows; r++)
                    accumulate(k, p->sums[r][t], w[r][i], x[i]);
        }
    }
}

// For one token it is cheaper to scale the sums than the weights.
static void add_scaled_products(rig_kernel *k, const rig_products *p) {
    for (uint32_t half = 0; half < RIG_RUN; half += RIG_RUN / 2) {
        val x[RIG_RUN / 2], total = 0;
        read_activations(k, p, 0, half, x);
        read_activations(k, p, 0, half + STEP, x + STEP);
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

// No sum stays in F16 for more than 16 products.
static void add_half_products(rig_kernel *k, const rig_products *p, uint32_t token) {
    uint32_t n_rows = k->recipe->tile.rows;
    val pairs[RIG_MOST_TILE_ROWS] = {0}, quad = 0;
    for (uint32_t i = 0; i < RIG_RUN / 2; i++) {
        if (i % 4 == 0)
            quad = staged_quad(k, p, token, i / 4);
        val x = as_halves(k, part(k, quad, i % 4));
        for (uint32_t r = 0; r < n_rows; r++)
            pairs[r] = mad(k, as_halves(k, p->weights[r].words[i]), x, pairs[r]);
    }
    for (uint32_t r = 0; r < n_rows; r++)
        add_to(k, p->sums[r][token], add(k, part(k, pairs[r], 0), part(k, pairs[r], 1)));
}

static void add_byte_products(rig_kernel *k, const rig_products *p, uint32_t token) {
    val quads[3];
    for (uint32_t i = 0; i < 3; i++)
        quads[i] = staged_quad(k, p, token, i);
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
        if (codes->offset)
            accumulate(k, p->sums[r][token], codes->offset, float_part(k, quads[2], 1));
    }
}

void rig_add_products(rig_kernel *k, const rig_products *p) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    if (tile->arithmetic != RIG_IN_F32)
        for (uint32_t t = 0; t < tile->tokens; t++)
            (tile->arithmetic == RIG_IN_F16 ? add_half_products : add_byte_products)(k, p, t);
    else if (tile->tokens == 1 && rig_is_quantised(p->weights[0].type))
        add_scaled_products(k, p);
    else
        add_float_products(k, p);
}
