#include "drivers/et/pack.h"

#include "base/blocks.h"
#include "base/half.h"
#include "base/shapes.h"
#include "base/util.h"
#include "drivers/et/list.h"
#include "drivers/et/panels.h"

#include <math.h>

enum { HALF_PANEL = ET_PANEL / 2 };

uint32_t rig_et_layout_for(rig_type type) {
    static const et_type layouts[RIG_TYPE_COUNT] = {
        [RIG_TYPE_F32] = ET_PANELS_F32,   [RIG_TYPE_F16] = ET_PANELS_F16,
        [RIG_TYPE_Q8_0] = ET_PANELS_Q8_0, [RIG_TYPE_Q4_0] = ET_PANELS_Q4_0,
        [RIG_TYPE_Q5_0] = ET_PANELS_Q5_0, [RIG_TYPE_Q4_K] = ET_PANELS_Q4_K,
        [RIG_TYPE_Q5_K] = ET_PANELS_Q5_K, [RIG_TYPE_Q6_K] = ET_PANELS_Q6_K};
    return layouts[type];
}

static size_t panel_size(const rig_tensor *w) {
    return et_panel_offset(rig_et_layout_for(w->type), w->shape[0]);
}

static int64_t panel_count(const rig_tensor *w) {
    return rig_divide_up(w->shape[1], ET_PANEL) * w->shape[2] * w->shape[3];
}

size_t rig_et_packed_size(const rig_tensor *w) {
    return panel_count(w) * panel_size(w);
}

et_operand rig_et_packed_operand(const rig_node *node) {
    const rig_tensor *w = node->src[0];
    et_operand x = rig_et_operand(w);
    x.address = ((const rig_et_block *)node->packed)->address;
    x.type = rig_et_layout_for(w->type);
    x.stride[1] = (int64_t)panel_size(w);
    x.stride[2] = x.stride[1] * rig_divide_up(w->shape[1], ET_PANEL);
    x.stride[3] = x.stride[2] * w->shape[2];
    return x;
}

// Each of these packs one row into its lane of a zeroed panel.

// Stores `size` bytes for each half in one word of a vector.
static void put_shared(char *vector, int lane, const void *value, size_t size) {
    memcpy(vector + lane % HALF_PANEL * sizeof(uint32_t) + lane / HALF_PANEL * size, value, size);
}

static void put_float(char *line, int lane, float value) {
    memcpy(line + lane * sizeof value, &value, sizeof value);
}

static void pack_f32(const char *row, int64_t length, int lane, char *panel) {
    for (int64_t i = 0; i < length; i++)
        memcpy(panel + i * ET_LINE + lane * sizeof(float), row + i * sizeof(float), sizeof(float));
}

enum { FULL_GAIN = 1 << 10 };

// Times 2^10, every subnormal is normal. A row gets as much of that as its largest leaves room for.
static int gain_for(const char *row, int64_t length) {
    uint16_t half;
    int largest_exponent = 0;
    for (int64_t i = 0; i < length; i++) {
        memcpy(&half, row + i * sizeof half, sizeof half);
        largest_exponent = (int)rig_max(largest_exponent, half >> 10 & 31);
    }
    return 1 << rig_max(0, rig_min(10, 30 - largest_exponent));
}

// True if a row has an element that its gain leaves subnormal, which the chip would read as zero.
static bool would_lose_subnormals(const rig_tensor *w) {
    for (int64_t number = 0; number < rig_row_count(w); number++) {
        rig_row at = rig_row_numbered(w, number);
        const char *row = w->host + rig_row_offset(w, at.i, at.j, at.k);
        int gain = gain_for(row, w->shape[0]);
        for (int64_t i = 0; i < w->shape[0] && gain < FULL_GAIN; i++) {
            uint16_t half;
            memcpy(&half, row + i * sizeof half, sizeof half);
            if ((half & 0x7fff) != 0 && (half & 0x7fff) * gain < FULL_GAIN)
                return true;
        }
    }
    return false;
}

static void pack_f16(const char *row, int64_t length, int lane, char *panel) {
    uint16_t half;
    float gain = (float)gain_for(row, length);
    put_float(panel, lane, 1 / gain);
    for (int64_t i = 0; i < length; i++) {
        memcpy(&half, row + i * sizeof half, sizeof half);
        half = rig_to_f16(rig_from_f16(half) * gain);
        put_shared(panel + et_panel_offset(ET_PANELS_F16, i), lane, &half, sizeof half);
    }
}

static void put_codes(et_type layout, const int codes[ET_GROUP], int lane, char *group) {
    int bits = et_code_bits(layout), n_pending = 0;
    uint64_t pending = 0;
    char *word = group + ET_VECTOR + lane * sizeof(uint32_t);
    for (int i = 0; i < ET_GROUP; i++) {
        pending |= (uint64_t)(codes[i] & ((1 << bits) - 1)) << n_pending;
        if ((n_pending += bits) < 32)
            continue;
        memcpy(word, &(uint32_t){(uint32_t)pending}, sizeof(uint32_t));
        word += ET_LINE;
        pending >>= 32;
        n_pending -= 32;
    }
}

static int nibble(uint8_t byte, int which) {
    return byte >> 4 * which & 15;
}

static void pack_small_block(et_type layout, const char *block, int lane, char *out) {
    const rig_q8_0 *q8 = (const rig_q8_0 *)block;
    const rig_q4_0 *q4 = (const rig_q4_0 *)block;
    const rig_q5_0 *q5 = (const rig_q5_0 *)block;
    int codes[ET_GROUP];
    for (int i = 0; i < ET_GROUP; i++)
        if (layout == ET_PANELS_Q8_0)
            codes[i] = (uint8_t)q8->q[i];
        else if (layout == ET_PANELS_Q4_0)
            codes[i] = nibble(q4->low[i % 16], i / 16) - 8;
        else
            codes[i] = nibble(q5->low[i % 16], i / 16) + 16 * (q5->high[i / 8] >> i % 8 & 1) - 16;
    put_shared(out, lane, block, sizeof(uint16_t)); // each starts with its scale
    put_codes(layout, codes, lane, out);
}

static void put_group_scales(char *group, int lane, int first, int second) {
    put_shared(group, lane, &(uint8_t){(uint8_t)first}, 1);
    put_shared(group + 2, lane, &(uint8_t){(uint8_t)second}, 1);
}

// Field 0 is a run's scale, and field 1 its minimum.
static int run_field(const uint8_t *scales, int run, int field) {
    int first = scales[4 * field + run % 4];
    return run < 4 ? first & 63 : nibble(scales[4 + run], field) + 16 * (first >> 6);
}

static void pack_block_with_minimums(et_type layout, const char *block, int lane, char *out) {
    const rig_q4_k *q4 = (const rig_q4_k *)block; // the two start alike
    const rig_q5_k *q5 = layout == ET_PANELS_Q5_K ? (const rig_q5_k *)block : NULL;
    put_float(out, lane, rig_from_f16(q4->d));
    put_float(out + ET_LINE, lane, rig_from_f16(q4->m));
    char *group = out + et_block_header_size(layout);
    for (int run = 0; run < ET_BLOCK_GROUPS; run++, group += et_group_size(layout)) {
        int codes[ET_GROUP];
        for (int i = 0; i < ET_GROUP; i++)
            codes[i] = nibble((q5 ? q5->low : q4->low)[run / 2 * ET_GROUP + i], run % 2) +
                       (q5 ? 16 * (q5->high[i] >> run & 1) : 0);
        put_group_scales(group, lane, run_field(q4->scales, run, 0), run_field(q4->scales, run, 1));
        put_codes(layout, codes, lane, group);
    }
}

static void pack_q6_k_block(const rig_q6_k *block, int lane, char *out) {
    put_float(out, lane, rig_from_f16(block->d));
    char *group = out + et_block_header_size(ET_PANELS_Q6_K);
    const int8_t *scales = block->scales;
    for (int run = 0; run < ET_BLOCK_GROUPS; run++, group += et_group_size(ET_PANELS_Q6_K)) {
        int codes[ET_GROUP];
        for (int i = 0; i < ET_GROUP; i++)
            codes[i] = nibble(block->low[run / 4 * 64 + run % 2 * 32 + i], run / 2 % 2) +
                       16 * (block->high[run / 4 * 32 + i] >> run % 4 * 2 & 3) - 32;
        put_group_scales(group, lane, scales[0], scales[1]);
        put_codes(ET_PANELS_Q6_K, codes, lane, group);
        scales += 2;
    }
}

static void pack_blocks(const rig_tensor *w, const char *row, int lane, char *panel) {
    et_type layout = rig_et_layout_for(w->type);
    for (int64_t i = 0; i < w->shape[0]; i += et_block_length(layout)) {
        const char *block = row + rig_row_size(w->type, i);
        char *out = panel + et_panel_offset(layout, i);
        if (layout == ET_PANELS_Q6_K)
            pack_q6_k_block((const rig_q6_k *)block, lane, out);
        else if (et_has_minimums(layout))
            pack_block_with_minimums(layout, block, lane, out);
        else
            pack_small_block(layout, block, lane, out);
    }
}

typedef struct batch {
    const rig_tensor *w;
    int64_t first; // panel
    char *out;
} batch;

static void pack_panel(void *data, int64_t task, int thread) {
    (void)thread;
    const batch *b = data;
    const rig_tensor *w = b->w;
    int64_t per_matrix = rig_divide_up(w->shape[1], ET_PANEL);
    int64_t matrix = (b->first + task) / per_matrix,
            top = (b->first + task) % per_matrix * ET_PANEL;
    char *panel = memset(b->out + task * panel_size(w), 0, panel_size(w));
    for (int lane = 0; lane < rig_min(ET_PANEL, w->shape[1] - top); lane++) {
        const char *row =
            w->host + rig_row_offset(w, top + lane, matrix % w->shape[2], matrix / w->shape[2]);
        if (w->type == RIG_TYPE_F32)
            pack_f32(row, w->shape[0], lane, panel);
        else if (w->type == RIG_TYPE_F16)
            pack_f16(row, w->shape[0], lane, panel);
        else
            pack_blocks(w, row, lane, panel);
    }
}

static rig_status send_panels(rig_context *context, const rig_tensor *w, int64_t n_panels,
                              const rig_et_block *block, rig_why *why) {
    enum { BATCH_SIZE = 16 << 20 };
    size_t size = panel_size(w);
    int64_t at_once = rig_min(n_panels, rig_divide_up(BATCH_SIZE, (int64_t)size));
    batch b = {w, 0, context->workspace(context, at_once * size)};
    if (!b.out)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to pack %s", w->name);
    for (; b.first < n_panels; b.first += at_once) {
        int64_t count = rig_min(at_once, n_panels - b.first);
        context->parallel(context, count, pack_panel, &b);
        RIG_TRY(rig_et_write(block, b.first * size, b.out, count * size, why));
    }
    return RIG_OK;
}

rig_status rig_et_pack(rig_et_device *device, rig_context *context, const rig_tensor *w,
                       rig_et_block **out_block, rig_why *why) {
    int64_t n_panels = panel_count(w);
    rig_et_block *block = *out_block = NULL;
    if (w->type == RIG_TYPE_F16 && would_lose_subnormals(w))
        return RIG_OK;
    RIG_TRY(rig_et_block_new(device, rig_et_packed_size(w), &block, why));
    rig_status status = n_panels > 0 ? send_panels(context, w, n_panels, block, why) : RIG_OK;
    if (status != RIG_OK) {
        rig_et_block_free(block);
        return status;
    }
    device->services->count("et_weight_bytes", block->size);
    *out_block = block;
    return RIG_OK;
}
