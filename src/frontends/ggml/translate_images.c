// ggml's ops on images and other signals. Those along one axis become images one element high.
#include "frontends/ggml/translate.h"

// Parameters 0 to 5 are strides, padding and dilations, and the filters give the size.
static rig_window window_of(const rig_translation *t) {
    const int32_t *p = t->from->params.ints;
    const int64_t *size = t->src[0]->shape;
    return (rig_window){
        {(int32_t)size[0], (int32_t)size[1]}, {p[0], p[1]}, {p[2], p[3]}, {p[4], p[5]}};
}

// A view with a new axis of length 1, for which the last must make way.
static rig_tensor *with_new_axis(rig_graph *graph, const rig_tensor *tensor, int axis) {
    rig_tensor *view = tensor->shape[3] == 1 ? rig_add_view(graph, tensor->name, tensor) : NULL;
    for (int later = 3; view && later > axis; later--) {
        view->shape[later] = tensor->shape[later - 1];
        view->stride[later] = tensor->stride[later - 1];
    }
    if (view)
        view->shape[axis] = 1;
    return view;
}

bool rig_from_im2col(rig_translation *t, int variant) {
    (void)variant;
    rig_params params = {.words = {0}};
    rig_window *window = &params.window;
    *window = window_of(t);
    rig_translation unfold = {t->graph, t->from, {t->src[1]}, t->dst};
    if (t->src[1] && t->from->params.ints[6] != 1) {
        window->size[1] = window->stride[1] = window->dilation[1] = 1;
        window->pad[1] = 0;
        unfold.src[0] = with_new_axis(t->graph, t->src[1], 1);
        unfold.dst = with_new_axis(t->graph, t->dst, 2);
    }
    return unfold.src[0] && unfold.dst && rig_emit_with(&unfold, RIG_OP_UNFOLD, &params);
}

bool rig_from_conv(rig_translation *t, int variant) {
    (void)variant;
    rig_params params = {.words = {0}};
    params.window = window_of(t);
    return rig_emit_with(t, RIG_OP_CONV, &params);
}

// ggml's two pools disagree on whether padding counts towards a mean.
static bool emit_pool(rig_translation *t, rig_window window, rig_pool_kind mean) {
    enum { MAX, AVERAGE };
    int32_t kind = t->from->params.ints[0];
    rig_params params = {.words = {0}};
    params.pool = (rig_pool_params){window, kind == MAX ? RIG_POOL_MAX : (int32_t)mean};
    return (kind == MAX || kind == AVERAGE) && rig_emit_with(t, RIG_OP_POOL, &params);
}

bool rig_from_pool_1d(rig_translation *t, int variant) {
    (void)variant;
    const int32_t *p = t->from->params.ints;
    return emit_pool(t, (rig_window){{p[1], 1}, {p[2], 1}, {p[3], 0}, {1, 1}},
                     RIG_POOL_MEAN_INSIDE);
}

bool rig_from_pool_2d(rig_translation *t, int variant) {
    (void)variant;
    const int32_t *p = t->from->params.ints;
    return emit_pool(t, (rig_window){{p[1], p[2]}, {p[3], p[4]}, {p[5], p[6]}, {1, 1}},
                     RIG_POOL_MEAN);
}

bool rig_from_upscale(rig_translation *t, int variant) {
    (void)variant;
    enum { ALIGNS_CORNERS = 256, ANTIALIASED_LINEAR = 513 };
    int32_t mode = t->from->params.ints[0] & ~ALIGNS_CORNERS;
    rig_params params = {.words = {0}};
    params.resize.kind = mode == ANTIALIASED_LINEAR ? RIG_RESIZE_ANTIALIASED : mode;
    params.resize.align_corners = mode != t->from->params.ints[0];
    return (mode == ANTIALIASED_LINEAR || (uint32_t)mode <= RIG_RESIZE_CUBIC) &&
           rig_emit_with(t, RIG_OP_RESIZE, &params);
}
