// The microkernels for one instruction set. Everything in ukernels/ is compiled once for each, and
// the drivers write the loops, threading and edge cases once for all.
#ifndef RIG_CPU_ISA_H
#define RIG_CPU_ISA_H

#include "cpu/roofline.h"
#include "outrigger/driver.h"

enum {
    RIG_GROUP = 256,     // how much of the shared axis a matmul kernel takes at a time
    RIG_PANEL = 16,      // weight rows, or queries, that sit side by side in vector lanes
    RIG_TILE_PANELS = 4, // panels that one pass over the activations serves, in F32
    RIG_TILE_WIDTH = RIG_PANEL * RIG_TILE_PANELS,
    RIG_MAX_TILE_WIDTH = 256, // in any kernel
    RIG_CHUNK = 64,           // elements that an expression takes at a time
    RIG_KEY_BLOCK = 64,       // keys that attention takes at a time
    RIG_DECODE_QUERIES = 4    // the most that score_keys() and add_values() take
};

// The exponential of anything less is subnormal.
#define RIG_EXP_UNDERFLOW (-87.3F)
// A key that scores this far below the best has no say in attention, and its products would be
// subnormal, which is slow.
#define RIG_NEGLIGIBLE_SCORE (-64.F)

// Rows of floats, `pitch` apart. A pitch of 0 repeats one row.
typedef struct rig_rows {
    const float *first;
    int64_t pitch;
} rig_rows;

// The same, or with `is_splat` one float for the whole of each row.
typedef struct rig_operand {
    const float *first;
    int64_t pitch;
    bool is_splat;
} rig_operand;

typedef enum rig_window_kind {
    RIG_WINDOW_WEIGHTED,
    RIG_WINDOW_MEAN,
    RIG_WINDOW_MAX
} rig_window_kind;

// A window over pixels that are each RIG_PANEL channels. Distances are in floats.
typedef struct rig_taps {
    rig_window_kind kind;
    int64_t count[2], step[2]; // of taps across, and down
    int64_t stride;            // from one output's window to the next's
    const float *weights;      // a pixel for each tap, in rows that are `weights_pitch` apart
    int64_t weights_pitch;
    float divisor; // of a mean
} rig_taps;

// How weights are held. repacked.h describes those that are in lanes.
typedef enum rig_weight_layout {
    RIG_AS_STORED, // in the model file
    RIG_LANES,
    RIG_SIGNED_LANES, // the codes of a centred type are signed
    // Likewise, and a quarter of a line has eight weights from each of two rows. Of lines 2i and
    // 2i + 1, the first has rows 0 and 1 of each four, and the second rows 2 and 3.
    RIG_PAIRED_LANES,
} rig_weight_layout;

// Rows of weights. Repacked ones start with a panel, and `stride` is a row's share of one.
typedef struct rig_weights {
    rig_type type;
    const char *first;
    int64_t stride;
    int count;
} rig_weights;

// How a kernel takes its activations.
typedef enum rig_form {
    RIG_FORM_F32,
    RIG_FORM_I8,
    RIG_FORM_I8_BY_STEP, // with a second copy, in the order that x86 unpacks a single row
    RIG_FORM_I16,        // rig_i16_group
    RIG_FORM_COUNT
} rig_form;

// Rounds up to a group of activations; for 8 bits, in whole blocks of 32.
typedef void rig_round_fn(const float *x, int length, void *group);
typedef void rig_gemv_fn(rig_weights weights, const char *const *x, int n_rows,
                         int64_t group_stride, int64_t length, float *out);
typedef void rig_pack_fn(rig_weights weights, int length, void *panel);
typedef void rig_gemm_fn(const char *const *x, int n_rows, int64_t offset, const void *panels,
                         int n_panels, int length, float *tile);

// A row of the kernel table. A kernel only ever sees panels from its own packer.
typedef struct rig_matmul_kernel {
    bool (*takes)(rig_type type);
    rig_weight_layout layout;
    rig_form gemv_form, gemm_form;
    int gemv_rows; // up to this many activation rows, gemv() is faster than packing
    // Weight rows in a panel, and in a tile, which is whole panels and a multiple of 32.
    int panel_width, tile_width;
    size_t panel_size;

    // out[r * weights.count + i] = weights[i] . x[r], over `length` elements. A row's groups are
    // `group_stride` bytes apart.
    rig_gemv_fn *gemv;
    // Unpacks the first `length` elements, at most a group, of up to a panel of rows.
    rig_pack_fn *pack;
    // Adds the products of each group at x[r] + offset with the panels to row r of `tile`, whose
    // rows are tile_width long. For I16, an offset of 0 discards what the tile held.
    rig_gemm_fn *gemm;
} rig_matmul_kernel;

// The softmax of one panel of queries, over the keys seen so far.
typedef struct rig_running_softmax {
    float largest[RIG_PANEL], sum[RIG_PANEL];
    float rescale[RIG_PANEL]; // by how much the last keys shrank the weight of earlier ones
    // Squared lengths: of the error that rounding has put in the weighted values, and of those.
    float noise[RIG_PANEL], signal[RIG_PANEL];
    float halves[RIG_PANEL]; // 1 if the next block's weights are expected to need halving, else 0
} rig_running_softmax;

// Some rows of a KV cache, in F32 or F16.
typedef struct rig_cache_rows {
    rig_type type;
    const char *first;
    int64_t stride;
    const int64_t *cells; // NULL for rows that follow one another
    // As row r is read, as many bytes are prefetched from later + r * later_stride.
    const char *later;
    int64_t later_stride;
} rig_cache_rows;

static inline const char *rig_cache_row(rig_cache_rows rows, int64_t row) {
    return rows.first + (rows.cells ? rows.cells[row] : row) * rows.stride;
}

static inline rig_cache_rows rig_float_rows(const float *first, int64_t length) {
    return (rig_cache_rows){RIG_TYPE_F32, (const char *)first, length * (int64_t)sizeof(float),
                            NULL,         (const char *)first, 0};
}

// Rounded to 16 bits, a row has this length as a vector, so that no product can overflow.
#define RIG_FULL_LENGTH 32767.F

typedef struct rig_i16_group {
    _Alignas(32) int16_t codes[RIG_GROUP];
    float scale;
    float ordinary_share;     // of its squares, from the elements within twice their root mean
    float squared_block_sums; // added over its blocks of 32
} rig_i16_group;

// Such rows, rig_i16_pitch() apart, with room for a multiple of RIG_PANEL of them.
typedef struct rig_i16_rows {
    int16_t *codes;
    float *scales;
} rig_i16_rows;

static inline int64_t rig_i16_pitch(int64_t length) {
    return (length + 15) & -16;
}

typedef struct rig_i16_block {
    int n_keys;
    int64_t key_length, value_length;
    rig_i16_rows keys, values; // a row for each key, and for each element of a value
    // Keys often share a large part, which would cost them digits. So their mean is scored in F32,
    // and only the rest is rounded, unless that mean is small.
    bool is_centred;
    float *mean_key;
    float longest_key;
    float value_squares[RIG_KEY_BLOCK], all_value_squares; // from measure_values()
} rig_i16_block;

// Products of 16-bit integers, for the instruction sets on which they beat F32.
typedef struct rig_i16_kernels {
    // Raises each of a tile's scales to that of the same row of these panels.
    void (*raise_scales)(const void *panels, int n_panels, float *largest_scales);
    // Lists the rows of a tile whose results are too small beside their rounding error, and returns
    // how many. `squares` has the squared length of each row of activations.
    int (*find_inexact_rows)(const float *tile, const float *squares, int n_rows,
                             const float *largest_scales, int width, int *out_rows);

    // Sets the block's keys, mean_key and longest_key. `spare` holds the keys in F32, and may be
    // where they are.
    void (*round_keys)(rig_cache_rows rows, float *spare, rig_i16_block *block);
    // Returns the length, as a vector, of the longest row; infinity if any holds a NaN.
    float (*round_rows)(rig_cache_rows rows, int n_rows, int64_t length, rig_i16_rows out);
    // Each column of up to RIG_KEY_BLOCK rows becomes a row.
    void (*round_columns)(rig_cache_rows rows, int n_rows, int64_t length, rig_i16_rows out);
    // Makes a panel, no larger than they and their scales are, of RIG_PANEL rows.
    void (*interleave)(rig_i16_rows rows, int64_t length, void *panel);
    void (*measure_values)(rig_i16_block *block);
    // Whether rounding leaves the scores exact enough. Each length is that of the longest row.
    bool (*can_score)(float query_length, float key_length);
    // As gemm_panel(), softmax_panel() and gemm_panel() again, if can_score(). Does nothing
    // and returns false if rounding the weights and values would cost too much.
    bool (*attend)(const rig_i16_block *block, const void *queries, const float *float_queries,
                   rig_running_softmax *state, float *weighted);
    // False if the values have since cancelled, leaving the error too large a share.
    bool (*ended_exact)(const rig_running_softmax *state, const float *weighted, int64_t length);
} rig_i16_kernels;

// One token of a recurrence, in the form that every kind takes. Each value's vector s becomes
//
//     decay s + rate (value - <s,erase>) key + <s,probe> feedback
//
// and its result is <s,query>. The vectors have `n_keys` floats, and those marked ? may be NULL.
typedef struct rig_recurrence_step {
    const float *query, *key;
    const float *decays;           // ? Without it, `decay` serves every key.
    const float *erase;            // ? The delta rule's. Without `decays`, it counts times `decay`.
    const float *probe, *feedback; // ? Only RWKV 7 has them.
    float decay, rate;
    bool reads_old_state; // so the result is of s as it was
    int64_t n_keys;
    // For a row for each key, where `erase` or `probe` is set: each state's product with that. It
    // is replaced with the new state's product with `next_probe`, which saves the next token a
    // pass.
    float *probed;
    const float *next_probe;
} rig_recurrence_step;

// Takes the states of `n_values` values from `from` to `to`, which may be the same.
typedef void rig_recur_fn(const rig_recurrence_step *step, const float *values, int64_t n_values,
                          const float *from, int64_t from_pitch, float *to, int64_t to_pitch,
                          float *out);

typedef struct rig_cpu_isa {
    const char *name;
    const char *needs; // as rig_cpu_has() takes them
    bool is_untried;   // on its hardware, so it is used only if it is asked for
    const rig_roofline_loops *roofline;

    // As rig_dequantize() and rig_quantize().
    void (*dequantize)(rig_type type, const void *source, float *out, int64_t count);
    void (*quantize)(rig_type type, const float *values, void *out, int64_t count);

    // `out` may be exactly `a` or `b`, here and wherever a kernel takes one array to another.
    void (*apply)(rig_fn fn, const float *a, const float *b, float *out, int64_t count);
    // The last term, over rows of whole chunks. leaves[i] is term i, unless that is a call.
    void (*evaluate)(const rig_term *terms, int n_terms, const rig_operand *leaves, float *out,
                     int64_t pitch, int64_t n_rows, int64_t width);

    double (*sum)(const float *x, int64_t count);
    // A float for each row. A maximum ignores NaN.
    void (*reduce)(rig_reduce_kind kind, rig_rows x, int64_t n_rows, int64_t count, float *out);
    void (*normalise)(rig_norm_params params, const float *x, float *out, int64_t count);
    // out = scale * x + slope * mask, where the mask may be NULL. Returns the largest.
    float (*bias)(const float *x, float scale, const float *mask, float slope, float *out,
                  int64_t count);
    // x = exp(x - largest), or 0 where the difference is below `cutoff`. Returns the sum.
    float (*exponentiate)(float *x, float largest, float cutoff, int64_t count);
    // From angles in whole turns, each within a half of 0.
    void (*sin_cos)(const float *turns, float gain, float *sines, float *cosines, int64_t count);
    // In normal mode each element has an angle, and the first of a pair has the opposite one.
    void (*rotate)(const float *x, const float *sines, const float *cosines, bool is_normal_mode,
                   float *out, int64_t n_pairs);
    // The orthonormal Walsh-Hadamard transform. `count` is a power of two, from RIG_PANEL up.
    void (*hadamard)(const float *x, float *out, int64_t count);
    // Makes `count` pixels, of which the first has its first tap at x.
    void (*slide)(const rig_taps *taps, const float *x, int64_t count, float *out,
                  int64_t out_pitch);

    // out[c * out_pitch + r] = x[r * pitch + c]
    void (*transpose)(const float *x, int64_t pitch, int64_t n_rows, int64_t width, float *out,
                      int64_t out_pitch);
    // out[i] = x[i * step]
    void (*take_every)(const float *x, int64_t step, float *out, int64_t count);
    // out[i] = the sum of weights[j] * x[at[j]], for j = i + tap * count; or with no weights
    // x[at[i]].
    void (*pick)(const float *x, const int32_t *at, const float *weights, int n_taps, float *out,
                 int64_t count);
    // Each key's place in a stable sort, in a time that grows as the square of `count`.
    void (*rank)(const int32_t *keys, int count, int32_t *out_ranks);

    struct {
        rig_round_fn *round;
        int64_t group_size;
    } forms[RIG_FORM_COUNT]; // those that its kernels take, but for F32
    // The kernel table, fastest first. Kernels that round their operands end with a zeroed row.
    // Those in F32 end with one that takes any weights, and all have tiles of RIG_TILE_WIDTH.
    const rig_matmul_kernel *integer_kernels, *float_kernels;

    const rig_i16_kernels *i16; // may be NULL

    // Attention with a panel of queries in the lanes. Each array has RIG_PANEL floats a row.
    // out[r] = out[r] * rescale + sum over i of a[r * row_step + i * step] * panel[i];
    // a NULL `rescale` discards what `out` held.
    void (*gemm_panel)(const float *a, int64_t row_step, int64_t step, int n_rows,
                       const float *panel, int length, const float *rescale, float *out);
    // Turns more keys' scores into unnormalised weights. `mask` may be NULL.
    void (*softmax_panel)(float *scores, const float *mask, int n_keys, rig_running_softmax *state);

    // Attention with a few queries. scores[q] starts at q * pitch, and has room for a multiple of
    // four keys.
    void (*score_keys)(rig_cache_rows rows, int n_keys, const float *queries, int n_queries,
                       int64_t length, float *scores, int64_t pitch);
    void (*add_values)(rig_cache_rows rows, int n_keys, const float *scores, int64_t pitch,
                       int n_queries, int64_t length, float *out);

    // For states with a row for each value, and with a row for each key. The first never reads the
    // old state.
    rig_recur_fn *recur, *recur_transposed;
} rig_cpu_isa;

// The layout of the first row of the table that takes this type.
rig_weight_layout rig_best_layout(const rig_cpu_isa *isa, rig_type type);
// The first row that takes it in that layout, or else as it is stored. `precise` is as in
// rig_matmul_params.
const rig_matmul_kernel *rig_matmul_kernel_for(const rig_cpu_isa *isa, rig_type type,
                                               rig_weight_layout layout, bool precise);

// Every instruction set of this build, fastest first, ending with NULL.
extern const rig_cpu_isa *const rig_all_isas[];
// Counts through those that this processor has, and gives NULL after the last.
const rig_cpu_isa *rig_supported_isa(int number);

// The fastest that has been tried and gives known answers, or the one that OUTRIGGER_CPU names.
rig_status rig_cpu_choose_isa(const rig_services *services, const rig_cpu_isa **out_isa,
                              rig_why *why);

#endif
