#include "drivers/et/pack.h"

#include "drivers/et/list.h"
#include "drivers/et/panels.h"
#include "formats/unpack.h"
#include "ir/shapes.h"
#include "util/half.h"
#include "util/util.h"

enum { HALF_PANEL = ET_PANEL / 2 };

uint32_t rig_et_layout_for(rig_type type) {
    static const et_type of_floats[RIG_TYPE_COUNT] = {[RIG_TYPE_F32] = ET_PANELS_F32,
                                                      [RIG_TYPE_F16] = ET_PANELS_F16,
                                                      [RIG_TYPE_F8_E4M3] = ET_PANELS_F8};
    return rig_is_quantised(type) ? ET_PANELS_QUANTISED : of_floats[type];
}

static size_t panel_size(const rig_tensor *w) {
    return rig_is_quantised(w->type) ? et_block_offset(rig_formats[w->type], w->shape[0])
                                     : et_float_offset(rig_et_layout_for(w->type), w->shape[0]);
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

static void put_shared(char *vector, int lane, uint16_t bits) {
    memcpy(vector + lane % HALF_PANEL * sizeof(uint32_t) + lane / HALF_PANEL * sizeof bits, &bits,
           sizeof bits);
}

static void put_float(char *line, int lane, float value) {
    memcpy(line + lane * sizeof value, &value, sizeof value);
}

static void pack_f32(const char *row, int64_t length, int lane, char *panel) {
    for (int64_t i = 0; i < length; i++)
        memcpy(panel + i * ET_LINE + lane * sizeof(float), row + i * sizeof(float), sizeof(float));
}

enum { FULL_GAIN = 1 << 10 };

// The power of two to scale an F16 row by. 2^10 makes every subnormal normal, and a row gets as
// much of that as its largest element leaves room for.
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
        put_shared(panel + et_float_offset(ET_PANELS_F16, i), lane,
                   rig_to_f16(rig_from_f16(half) * gain));
    }
}

static void pack_f8(const char *row, int64_t length, int lane, char *panel) {
    for (int64_t i = 0; i < length; i += 2) {
        uint16_t pair = 0;
        memcpy(&pair, row + i, rig_min(length - i, 2));
        put_shared(panel + et_float_offset(ET_PANELS_F8, i), lane, pair);
    }
}

// One lane's bits, which go out a word to each line.
typedef struct stream {
    char *word;
    uint64_t pending;
    int n_pending;
} stream;

static void flush(stream *s) {
    memcpy(s->word, &(uint32_t){(uint32_t)s->pending}, sizeof(uint32_t));
    *s = (stream){s->word + ET_LINE, s->pending >> 32, s->n_pending - 32};
}

static void hold_bits(stream *s, int value, int count) {
    s->pending |= (uint64_t)(value & ((1 << count) - 1)) << s->n_pending;
    s->n_pending += count;
}

static void put_bits(stream *s, int value, int count) {
    hold_bits(s, value, count);
    if (s->n_pending >= 32)
        flush(s);
}

static void put_points(stream *s, const rig_grid *grid, const rig_unpacked *sub) {
    for (int i = 0; i < RIG_SUB_BLOCK; i += grid->length) {
        if (i % ET_POINT == 0)
            put_bits(s, sub->signs[i / ET_POINT], grid->sign_bits);
        put_bits(s, sub->indices[i / grid->length], grid->index_bits);
    }
}

static void put_codes(stream *s, const rig_format *format, const rig_unpacked *sub) {
    et_coding coding = et_coding_of(format);
    for (int i = 0; i < RIG_SUB_BLOCK; i++)
        put_bits(s,
                 coding == ET_SIGNED    ? sub->levels[i]
                 : coding == ET_NEGATED ? -sub->levels[i]
                                        : sub->codes[i],
                 format->code_bits);
}

static uint16_t factors_of(const rig_format *format, const rig_unpacked *subs) {
    int bits = et_factor_bits(format);
    stream s = {0};
    for (int i = 0; i < et_group_length(format); i += et_run_length(format)) {
        const rig_unpacked *sub = &subs[i / RIG_SUB_BLOCK];
        int factor = format->grid.length ? sub->factor / 2 : sub->factor;
        hold_bits(&s, et_has_float_factors(format) ? sub->scale_bits : factor, bits);
        if (format->has_offset)
            hold_bits(&s, -sub->offset_factor, bits);
    }
    return (uint16_t)s.pending;
}

static void pack_group(const rig_format *format, const rig_unpacked *subs, int lane, char *group) {
    if (et_has_factors(format))
        put_shared(group, lane, factors_of(format, subs));
    stream s = {.word = group + et_codes_offset(format) + lane * sizeof(uint32_t)};
    for (int i = 0; i < et_group_length(format) / RIG_SUB_BLOCK; i++) {
        if (format->grid.length)
            put_points(&s, &format->grid, &subs[i]);
        else
            put_codes(&s, format, &subs[i]);
    }
    if (s.n_pending > 0)
        flush(&s);
}

static void pack_header(const rig_format *format, const rig_unpacked *first, int lane,
                        char *header) {
    enum { SIGN = 0x8000 };
    char *minimums = header + et_scales_size(format);
    uint16_t scale = first->scale_bits ^ (et_coding_of(format) == ET_NEGATED ? SIGN : 0);
    if (format->factor_length) {
        put_float(header, lane, rig_from_f16(scale) * rig_scale_gain(format));
        if (format->has_offset)
            put_float(minimums, lane, rig_from_f16(first->offset_bits));
    } else if (!et_has_factors(format)) {
        put_shared(header, lane,
                   format->scale_type == RIG_SCALE_E8M0 ? rig_to_bf16(first->scale) : scale);
        if (format->has_offset)
            put_shared(minimums, lane, first->offset_bits ^ SIGN);
    }
}

static void pack_blocks(const rig_tensor *w, const char *row, int lane, char *at) {
    const rig_format *format = rig_formats[w->type];
    int length = et_group_length(format);
    for (int64_t first = 0; first < w->shape[0]; first += length) {
        rig_unpacked subs[ET_LARGEST_GROUP / RIG_SUB_BLOCK];
        for (int i = 0; i < length; i += RIG_SUB_BLOCK)
            rig_unpack_at(w->type, row, first + i, &subs[i / RIG_SUB_BLOCK]);
        if (first % format->block_length == 0) {
            pack_header(format, subs, lane, at);
            at += et_header_size(format);
        }
        pack_group(format, subs, lane, at);
        at += et_group_size(format);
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
        else if (w->type == RIG_TYPE_F8_E4M3)
            pack_f8(row, w->shape[0], lane, panel);
        else
            pack_blocks(w, row, lane, panel);
    }
}

static rig_status send_panels(rig_context *context, const rig_tensor *w, int64_t n_panels,
                              const rig_et_block *block, rig_why *why) {
    enum { BATCH_SIZE = 16 << 20 };
    size_t size = panel_size(w);
    if (n_panels == 0 || size == 0)
        return RIG_OK;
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
    rig_status status = send_panels(context, w, n_panels, block, why);
    if (status != RIG_OK) {
        rig_et_block_free(block);
        return status;
    }
    device->services->count("et_weight_bytes", block->size);
    *out_block = block;
    return RIG_OK;
}
