// Transposed convolutions, which become a matmul and a col2im; and 3-D ones, which become 2-D.
#include "frontends/ggml/translate_steps.h"

// ---- Transposed -------------------------------------------------------------------------------

static int64_t spread_length(int64_t length, int64_t n_taps, int64_t stride) {
    return (length - 1) * stride + n_taps;
}

// Col2im along axis 0 or 1: tap k of position i in taps [W,H,K,C] is added to position
// i * stride + k of dst [.,.,1,C]. Taps that are less than a stride apart never meet, and nor do
// those of one position, so it takes whichever makes for fewer passes.
static void overlap_add(rig_translation *t, rig_tensor taps, int axis, int64_t stride,
                        rig_tensor dst) {
    int64_t length = taps.shape[axis], n_taps = taps.shape[2];
    rig_tensor places = with_axis(dst, 2, n_taps, dst.stride[axis]);
    places = with_axis(places, axis, length, stride * dst.stride[axis]);
    if (n_taps == stride) {
        rig_step_copy(t, taps, places);
        return;
    }
    rig_step_fill(t, 0, dst);
    int cut = rig_divide_up(n_taps, stride) <= length ? 2 : axis;
    int64_t step = cut == 2 ? stride : 1;
    for (int64_t first = 0; first < taps.shape[cut]; first += step) {
        int64_t count = rig_min(step, taps.shape[cut] - first);
        rig_step_add_to(t, sliced(taps, cut, first, count), sliced(places, cut, first, count));
    }
}

static rig_tensor overlapped_rows(rig_translation *t, rig_tensor taps, int64_t stride) {
    int64_t length = spread_length(taps.shape[0], taps.shape[2], stride);
    rig_tensor out =
        rig_step_value(t, RIG_TYPE_F32, SHAPE_OF(length, taps.shape[1], 1, taps.shape[3]));
    overlap_add(t, taps, 0, stride, out);
    return out;
}

// columns [K*C,L] -> [length,C], less the padding at either end.
bool rig_from_col2im(rig_translation *t, int variant) {
    (void)variant;
    const int32_t *params = t->from->params.ints;
    int64_t stride = params[0], n_channels = params[1], pad = params[2];
    rig_tensor columns = *t->src[0];
    if (!rig_is_float(columns.type) || stride < 1 || n_channels < 1 || pad < 0)
        return false;
    rig_tensor taps = rig_step_packed(t, transposed(columns), RIG_TYPE_F32);
    taps = reshaped(taps, SHAPE_OF(columns.shape[1], 1, columns.shape[0] / n_channels, n_channels));
    rig_tensor signal = overlapped_rows(t, taps, stride);
    return rig_step_finish(t, sliced(signal, 0, pad, signal.shape[0] - 2 * pad));
}

// w [KW,KH,N,C], x [W,H,C,B] -> [.,.,N,B]. With one dimension, neither has an axis 1.
bool rig_from_conv_transpose(rig_translation *t, int n_dimensions) {
    const int32_t *params = t->from->params.ints;
    int64_t stride = params[0];
    bool is_flat = n_dimensions == 1;
    if (!t->src[1] || !rig_is_float(t->src[0]->type) || !rig_is_float(t->src[1]->type) ||
        stride < 1 || !rig_is_packed(t->dst) || (is_flat && (params[1] != 0 || params[2] != 1)))
        return false;
    rig_tensor w = is_flat ? permuted(*t->src[0], 0, 3, 1, 2) : *t->src[0];
    rig_tensor x = is_flat ? permuted(*t->src[1], 0, 3, 1, 2) : *t->src[1];
    int64_t width = spread_length(x.shape[0], w.shape[0], stride);
    int64_t height = spread_length(x.shape[1], w.shape[1], stride);
    int64_t n_images = w.shape[2] * x.shape[3];
    if (width * height * n_images != rig_elements(t->dst))
        return false;

    // The pixels stand where weights usually do, so that they lie along the product's rows.
    rig_tensor pixels = reshaped(rig_step_packed(t, permuted(x, 2, 0, 1, 3), RIG_TYPE_F32),
                                 SHAPE_OF(x.shape[2], x.shape[0] * x.shape[1], 1, x.shape[3]));
    rig_tensor filters = reshaped(rig_step_packed(t, permuted(w, 3, 0, 1, 2), RIG_TYPE_F32),
                                  SHAPE_OF(w.shape[3], w.shape[0] * w.shape[1] * w.shape[2], 1, 1));
    rig_tensor taps = reshaped(rig_step_matmul(t, pixels, with_axis(filters, 3, x.shape[3], 0)),
                               SHAPE_OF(x.shape[0], x.shape[1], w.shape[0], w.shape[1] * n_images));
    rig_tensor dst = reshaped(*t->dst, SHAPE_OF(width, height, 1, n_images));
    if (!is_flat)
        taps = reshaped(overlapped_rows(t, taps, stride),
                        SHAPE_OF(width, x.shape[1], w.shape[1], n_images));
    overlap_add(t, taps, is_flat ? 0 : 1, stride, dst);
    return true;
}

// ---- 3-D. The planes that a window spans become channels of one image. ------------------------

enum { STRIDES = 0, PADS = 3, DILATIONS = 6, N_CHANNELS = 9, DEPTH = 2 };

// The two axes along which the images lie.
typedef struct image_axis {
    int64_t length, stride_in_x, stride_in_dst;
} image_axis;

// `images` is [W*H,KD,C,.] and `dst` has a result on axis 3 for each.
static void slide_over(rig_translation *t, rig_op op, rig_tensor images, rig_tensor dst) {
    const int32_t *p = t->from->params.ints;
    const int64_t *size = t->src[0]->shape, *plane = t->src[1]->shape;
    int64_t n_channels = images.shape[1] * images.shape[2];
    rig_params params = {.words = {0}};
    params.window = (rig_window){{(int32_t)size[0], (int32_t)size[1]},
                                 {p[STRIDES], p[STRIDES + 1]},
                                 {p[PADS], p[PADS + 1]},
                                 {p[DILATIONS], p[DILATIONS + 1]}};
    rig_tensor x = reshaped(rig_step_packed(t, images, images.type),
                            SHAPE_OF(plane[0], plane[1], n_channels, images.shape[3]));
    rig_tensor w = reshaped(*t->src[0], SHAPE_OF(size[0], size[1], n_channels, dst.shape[2]));
    rig_step_node(t, op, &params, op == RIG_OP_CONV ? &w : &x, op == RIG_OP_CONV ? &x : NULL, dst);
}

// Takes enough images at a time to be no larger than `room`, along the longer axis.
static void slide_over_all(rig_translation *t, rig_op op, rig_tensor images, rig_tensor dst,
                           const image_axis axes[2], int64_t room) {
    bool is_swapped = axes[1].length > axes[0].length;
    image_axis inner = axes[is_swapped], outer = axes[!is_swapped];
    int64_t each = images.shape[0] * images.shape[1] * images.shape[2];
    int64_t step = rig_max(1, room / rig_max(each, 1));
    images = with_axis(images, 3, inner.length, inner.stride_in_x);
    dst = with_axis(dst, 3, inner.length, inner.stride_in_dst);
    for (int64_t i = 0; i < outer.length; i++) {
        for (int64_t first = 0; first < inner.length; first += step) {
            int64_t count = rig_min(step, inner.length - first);
            slide_over(t, op, sliced(images, 3, first, count), sliced(dst, 3, first, count));
        }
        images.offset += outer.stride_in_x;
        dst.offset += outer.stride_in_dst;
    }
}

// w [KW,KH,KD,C*N] and x [W,H,D,C*B] give [OW,OH,OD,N*B] for a convolution, and
// [KW*KH*KD*C,OW,OH,OD*B] for an unfold.
bool rig_from_volume(rig_translation *t, int op) {
    enum { LEAST_ROOM = 8 << 20 }; // elements
    const int32_t *p = t->from->params.ints;
    const rig_tensor *w = t->src[0];
    int64_t n_channels = p[N_CHANNELS], stride = p[STRIDES + DEPTH], pad = p[PADS + DEPTH];
    if (!t->src[1] || !rig_is_float(t->src[1]->type) || n_channels < 1 || pad < 0 ||
        (op == RIG_OP_CONV && !rig_is_packed(w)))
        return false;
    rig_tensor x = *t->src[1], dst = *t->dst;
    if (rig_elements(&dst) == 0 || (op == RIG_OP_CONV && rig_elements(w) == 0)) {
        rig_step_fill(t, 0, dst);
        return true;
    }
    int64_t n_batches = x.shape[3] / n_channels;
    if (n_batches == 0 || dst.shape[3] % n_batches != 0)
        return false;
    int64_t per_batch = dst.shape[3] / n_batches;
    image_axis axes[2] = {{per_batch, 0, dst.stride[3]}, {n_batches, 0, per_batch * dst.stride[3]}};
    if (op == RIG_OP_CONV) {
        axes[0] = (image_axis){dst.shape[2], 0, dst.stride[2]};
        dst = with_axis(dst, 2, per_batch, dst.stride[3]);
    }

    int64_t reach =
        spread_length(axes[0].length, 1, stride) + (w->shape[DEPTH] - 1) * p[DILATIONS + DEPTH];
    rig_tensor deeper = sliced(x, DEPTH, 0, rig_max(x.shape[DEPTH] + pad, reach));
    x = rig_step_packed(t, rig_step_padded(t, x, SHAPE_OF(0, 0, pad, 0), deeper.shape), x.type);
    x = reshaped(x, SHAPE_OF(x.shape[0] * x.shape[1], x.shape[2], x.shape[3], 1));
    axes[0].stride_in_x = stride * x.stride[1];
    axes[1].stride_in_x = n_channels * x.stride[2];
    rig_tensor images = with_axis(sliced(x, 2, 0, n_channels), 1, w->shape[DEPTH],
                                  p[DILATIONS + DEPTH] * x.stride[1]);
    slide_over_all(t, op, images, dst, axes, rig_max(LEAST_ROOM, rig_elements(&x)));
    return true;
}
