// What each ggml op means in our IR.
#ifndef RIG_FRONTENDS_GGML_TRANSLATE_H
#define RIG_FRONTENDS_GGML_TRANSLATE_H

#include "frontends/ggml/abi.h"
#include "ir/expr.h"

// One ggml node, with its tensors imported.
typedef struct rig_translation {
    rig_graph *graph;
    const ggml_tensor *from;
    rig_tensor *src[GGML_MAX_SOURCES], *dst;
} rig_translation;

// Adds nodes that compute `dst`, and tensors for them, all for the caller to verify. False if the
// op, a parameter or a source is unknown, or memory ran out; what it added must then be dropped.
bool rig_translate(rig_translation *t, rig_why *why);

rig_type rig_type_of(const ggml_tensor *tensor);
bool rig_is_view_op(const ggml_tensor *node);
bool rig_op_updates_sources(const ggml_tensor *node);

// ---- For the files that translate -------------------------------------------------------------

// `variant` comes from the op's row in translate.c.
typedef bool rig_translator(rig_translation *t, int variant);

// Each adds a node whose result is all of t->dst, and fails only if memory ran out.
rig_node *rig_emit(rig_translation *t, rig_op op);
// With t's own sources.
bool rig_emit_with(rig_translation *t, rig_op op, const rig_params *params);
// A map of term `last`.
bool rig_emit_map(rig_translation *t, const rig_expr *expr, int last);

// translate_maps.c
rig_translator rig_from_function, rig_from_square, rig_from_scale, rig_from_clamp,
    rig_from_leaky_relu, rig_from_fill, rig_from_unary, rig_from_glu;
// translate_moves.c
rig_translator rig_from_copy, rig_from_set_rows, rig_from_add_id, rig_from_concat, rig_from_pad;
// translate_images.c
rig_translator rig_from_im2col, rig_from_conv, rig_from_pool_1d, rig_from_pool_2d, rig_from_upscale;
// translate_recurrent.c
rig_translator rig_from_ssm_scan, rig_from_delta_net, rig_from_wkv;
// translate_anchors.c
rig_translator rig_from_plain, rig_from_matmul, rig_from_norm, rig_from_reduce, rig_from_softmax,
    rig_from_attention, rig_from_rope, rig_from_argsort, rig_from_top_k;

// The rest compose an op out of several of ours, with translate_steps.h.

// translate_sparse.c
rig_translator rig_from_indexer, rig_from_top_k_mask;
// translate_hyper.c
rig_translator rig_from_hyper_mixing, rig_from_hyper_merge, rig_from_hyper_spread;
// translate_triangles.c
rig_translator rig_from_diag, rig_from_tri, rig_from_diag_mask;
// translate_sums.c
rig_translator rig_from_sum, rig_from_argmax, rig_from_count_equal, rig_from_group_norm,
    rig_from_out_prod;
// translate_positions.c
rig_translator rig_from_arange, rig_from_rope_back, rig_from_timestep_embedding,
    rig_from_get_rel_pos, rig_from_add_rel_pos;
// translate_parts.c
rig_translator rig_from_update, rig_from_repeat, rig_from_roll, rig_from_pad_reflect,
    rig_from_win_part, rig_from_win_unpart;
// translate_convolutions.c
rig_translator rig_from_col2im, rig_from_conv_transpose, rig_from_volume;

#endif
