#include "drivers/et/pack.h"

#include "drivers/et/list.h"
#include "drivers/et/panels.h"
#include "ir/shapes.h"
#include "util/half.h"
#include "util/util.h"

enum { HALF_PANEL = ET_PANEL / 2 };

uint32_t rig_et_layout_for(rig_type type) {
    const rig_format *format = rig_formats[type];
    if (!rig_is_quantised(type))
        return type == RIG_TYPE_F32 ? ET_PANELS_F32 : type == RIG_TYPE_F16 ? ET_PANELS_F16 : 0;
    if (format->scale_type != RIG_SCALE_F16)
        return 0;
    int bits = format->levels ? 8 : format->code_bits;
    if (format->has_offset) {
        bool fits = format->factor_length == ET_GROUP && format->zero_code == 0 && bits <= 5;
        return !fits ? 0 : bits == 5 ? ET_PANELS_U5K : ET_PANELS_U4K;
    }
    bits += bits < 8 && format->zero_code != 1 << (bits - 1); // for a sign, if it is off centre
    if (format->factor_length)
        return bits <= 6 ? ET_PANELS_S6K : 0;
    return bits <= 4 ? ET_PANELS_S4 : bits == 5 ? ET_PANELS_S5 : ET_PANELS_S8;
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

static void put_group_scales(char *group, int lane, int first, int second) {
    put_shared(group, lane, &(uint8_t){(uint8_t)first}, 1);
    put_shared(group + 2, lane, &(uint8_t){(uint8_t)second}, 1);
}

static void pack_group(et_type layout, const rig_unpacked halves[2], int lane, char *group) {
    int codes[ET_GROUP];
    for (int i = 0; i < ET_GROUP; i++)
        codes[i] = (uint8_t)halves[i / RIG_SUB_BLOCK].levels[i % RIG_SUB_BLOCK];
    put_codes(layout, codes, lane, group);
    if (et_is_k_type(layout))
        put_group_scales(group, lane, halves[0].factor,
                         et_has_minimums(layout) ? -halves[0].offset_factor : halves[1].factor);
    else
        put_shared(group, lane, &halves->scale_bits, sizeof halves->scale_bits);
}

static void pack_blocks(const rig_tensor *w, const char *row, int lane, char *panel) {
    et_type layout = rig_et_layout_for(w->type);
    for (int64_t i = 0; i < w->shape[0]; i += ET_GROUP) {
        rig_unpacked halves[2];
        for (int64_t half = 0; half < 2; half++)
            rig_unpack_at(w->type, row, i + half * RIG_SUB_BLOCK, &halves[half]);
        int64_t within = i % et_block_length(layout);
        char *block = panel + et_panel_offset(layout, i - within);
        if (et_is_k_type(layout))
            put_float(block, lane, rig_from_f16(halves->scale_bits));
        if (et_has_minimums(layout))
            put_float(block + ET_LINE, lane, rig_from_f16(halves->offset_bits));
        pack_group(layout, halves, lane,
                   block + et_block_header_size(layout) +
                       within / ET_GROUP * et_group_size(layout));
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
