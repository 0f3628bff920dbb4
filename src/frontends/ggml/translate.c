// Op numbers move between releases, and ops gain parameters and sources without notice. So ops are
// found by name, and a node is ours only if everything that its row does not list is zero.
#include "frontends/ggml/translate.h"

#include "frontends/ggml/host.h"
#include "ir/ops.h"
#include "util/util.h"

#include <stdatomic.h>
#include <string.h>

enum { IS_VIEW = 1, UPDATES_SOURCES };

typedef struct op_row {
    const char *name;
    rig_translator *translate;
    int variant; // for a row with no translator, IS_VIEW or UPDATES_SOURCES
    int n_sources, n_params;
} op_row;

// clang-format off
static const op_row rows[] = {
    // name                translator                   variant           sources params
    {"NONE",               NULL,                        IS_VIEW,              0,  0},
    {"VIEW",               NULL,                        IS_VIEW,              0,  0},
    {"RESHAPE",            NULL,                        IS_VIEW,              0,  0},
    {"PERMUTE",            NULL,                        IS_VIEW,              0,  0},
    {"TRANSPOSE",          NULL,                        IS_VIEW,              0,  0},
    {"OPT_STEP_ADAMW",     NULL,                        UPDATES_SOURCES,      0,  0},
    {"OPT_STEP_SGD",       NULL,                        UPDATES_SOURCES,      0,  0},
    {"ADD",                rig_from_function,           RIG_FN_ADD,           2,  0},
    {"ADD1",               rig_from_function,           RIG_FN_ADD,           2,  0},
    {"SUB",                rig_from_function,           RIG_FN_SUB,           2,  0},
    {"MUL",                rig_from_function,           RIG_FN_MUL,           2,  0},
    {"DIV",                rig_from_function,           RIG_FN_DIV,           2,  0},
    {"SQRT",               rig_from_function,           RIG_FN_SQRT,          1,  0},
    {"LOG",                rig_from_function,           RIG_FN_LOG,           1,  0},
    {"SIN",                rig_from_function,           RIG_FN_SIN,           1,  0},
    {"COS",                rig_from_function,           RIG_FN_COS,           1,  0},
    {"SQR",                rig_from_square,             0,                    1,  0},
    {"SCALE",              rig_from_scale,              0,                    1,  2},
    {"CLAMP",              rig_from_clamp,              0,                    1,  2},
    {"LEAKY_RELU",         rig_from_leaky_relu,         0,                    1,  1},
    {"FILL",               rig_from_fill,               0,                    1,  1},
    {"REPEAT",             rig_from_repeat,             0,                    1,  0},
    {"UNARY",              rig_from_unary,              0,                    1,  5},
    {"GLU",                rig_from_glu,                0,                    2,  4},
    {"DUP",                rig_from_copy,               0,                    1,  0},
    {"CONT",               rig_from_copy,               0,                    1,  0},
    {"CPY",                rig_from_copy,               0,                    2,  0},
    {"SET_ROWS",           rig_from_set_rows,           0,                    3,  0},
    {"GET_ROWS",           rig_from_plain,              RIG_OP_GATHER,        2,  0},
    {"ADD_ID",             rig_from_add_id,             0,                    3,  0},
    {"CONCAT",             rig_from_concat,             0,                    2,  1},
    {"PAD",                rig_from_pad,                0,                    1,  9},
    {"SSM_CONV",           rig_from_plain,              RIG_OP_SSM_CONV,      2,  0},
    {"SSM_SCAN",           rig_from_ssm_scan,           0,                    7,  1},
    {"GATED_DELTA_NET",    rig_from_delta_net,          0,                    6,  1},
    {"RWKV_WKV6",          rig_from_wkv,                RIG_RECURRENCE_RWKV6, 6,  0},
    {"RWKV_WKV7",          rig_from_wkv,                RIG_RECURRENCE_RWKV7, 7,  0},
    {"GATED_LINEAR_ATTN",  rig_from_wkv,                RIG_RECURRENCE_GLA,   5,  1},
    {"IM2COL",             rig_from_im2col,             0,                    2,  7},
    {"CONV_2D",            rig_from_conv,               0,                    2,  6},
    {"CONV_2D_DW",         rig_from_conv,               0,                    2,  6},
    {"POOL_1D",            rig_from_pool_1d,            0,                    1,  4},
    {"POOL_2D",            rig_from_pool_2d,            0,                    1,  7},
    {"UPSCALE",            rig_from_upscale,            0,                    1,  1},
    {"MUL_MAT",            rig_from_matmul,             RIG_OP_MATMUL,        2,  4},
    {"MUL_MAT_ID",         rig_from_matmul,             RIG_OP_MATMUL_ID,     3,  4},
    {"RMS_NORM",           rig_from_norm,               RIG_NORM_RMS,         1,  1},
    {"NORM",               rig_from_norm,               RIG_NORM_LAYER,       1,  1},
    {"L2_NORM",            rig_from_norm,               RIG_NORM_L2,          1,  1},
    {"SUM_ROWS",           rig_from_reduce,             RIG_REDUCE_SUM,       1,  0},
    {"MEAN",               rig_from_reduce,             RIG_REDUCE_MEAN,      1,  0},
    {"SUM",                rig_from_sum,                0,                    1,  0},
    {"SOFT_MAX",           rig_from_softmax,            0,                    3,  2},
    {"FLASH_ATTN_EXT",     rig_from_attention,          0,                    6,  5},
    {"ROPE",               rig_from_rope,               0,                    3, 16},
    {"ARGSORT",            rig_from_argsort,            0,                    1,  1},
    {"TOP_K",              rig_from_top_k,              0,                    1,  0},
    {"CUMSUM",             rig_from_plain,              RIG_OP_CUMSUM,        1,  0},
    {"SOLVE_TRI",          rig_from_plain,              RIG_OP_SOLVE_TRI,     2,  0},
    {"LIGHTNING_INDEXER",  rig_from_indexer,            0,                    4,  0},
    {"TOP_K_MASK",         rig_from_top_k_mask,         0,                    5,  0},
    {"DSV4_HC_COMB",       rig_from_hyper_mixing,       0,                    3,  2},
    {"DSV4_HC_PRE",        rig_from_hyper_merge,        0,                    2,  2},
    {"DSV4_HC_POST",       rig_from_hyper_spread,       0,                    4,  0},
    {"DIAG",               rig_from_diag,               0,                    1,  0},
    {"TRI",                rig_from_tri,                0,                    1,  1},
    {"DIAG_MASK_INF",      rig_from_diag_mask,          true,                 1,  1},
    {"DIAG_MASK_ZERO",     rig_from_diag_mask,          false,                1,  1},
    {"ARGMAX",             rig_from_argmax,             0,                    1,  0},
    {"COUNT_EQUAL",        rig_from_count_equal,        0,                    2,  0},
    {"GROUP_NORM",         rig_from_group_norm,         0,                    1,  2},
    {"OUT_PROD",           rig_from_out_prod,           0,                    2,  0},
    {"ARANGE",             rig_from_arange,             0,                    0,  3},
    {"ROPE_BACK",          rig_from_rope_back,          0,                    3, 16},
    {"TIMESTEP_EMBEDDING", rig_from_timestep_embedding, 0,                    1,  2},
    {"GET_REL_POS",        rig_from_get_rel_pos,        0,                    1,  0},
    {"ADD_REL_POS",        rig_from_add_rel_pos,        0,                    3,  1},
    {"ACC",                rig_from_update,             true,                 2,  5},
    {"SET",                rig_from_update,             false,                2,  5},
    {"ROLL",               rig_from_roll,               0,                    1,  4},
    {"PAD_REFLECT_1D",     rig_from_pad_reflect,        0,                    1,  2},
    {"WIN_PART",           rig_from_win_part,           0,                    1,  3},
    {"WIN_UNPART",         rig_from_win_unpart,         0,                    1,  1},
    {"COL2IM_1D",          rig_from_col2im,             0,                    1,  3},
    {"CONV_TRANSPOSE_1D",  rig_from_conv_transpose,     1,                    2,  3},
    {"CONV_TRANSPOSE_2D",  rig_from_conv_transpose,     2,                    2,  1},
    {"IM2COL_3D",          rig_from_volume,             RIG_OP_UNFOLD,        2, 10},
    {"CONV_3D",            rig_from_volume,             RIG_OP_CONV,          2, 12},
};
// clang-format on

static const op_row unknown = {0};

// The host's name functions check no bounds, so only numbers met in real nodes are looked up.
static const op_row *row_of(const ggml_tensor *node) {
    static const op_row *_Atomic known[512];
    if ((size_t)node->op >= RIG_COUNT_OF(known))
        return &unknown;
    const op_row *row = atomic_load_explicit(&known[node->op], memory_order_relaxed);
    if (row)
        return row;
    row = &unknown;
    for (size_t i = 0; i < RIG_COUNT_OF(rows); i++)
        if (strcmp(rig_host.op_name(node->op), rows[i].name) == 0)
            row = &rows[i];
    atomic_store_explicit(&known[node->op], row, memory_order_relaxed);
    return row;
}

bool rig_is_view_op(const ggml_tensor *node) {
    const op_row *row = row_of(node);
    return !row->translate && row->variant == IS_VIEW;
}

bool rig_op_updates_sources(const ggml_tensor *node) {
    const op_row *row = row_of(node);
    return !row->translate && row->variant == UPDATES_SOURCES;
}

// Type numbers are part of the GGUF format, and never move.
rig_type rig_type_of(const ggml_tensor *tensor) {
    return rig_type_numbered(tensor->type);
}

bool rig_translate(rig_translation *t, rig_why *why) {
    const ggml_tensor *from = t->from;
    const op_row *row = row_of(from);
    if (!row->translate || (row->n_sources > 0 && !t->src[0]))
        return rig_decline(why, "Outrigger has no %s", rig_host.op_name(from->op));
    for (int i = 0; i < GGML_MAX_SOURCES; i++) {
        if (t->src[i] && i >= row->n_sources)
            return rig_decline(why, "Outrigger does not know source %d of %s", i, row->name);
        if (t->src[i] && rig_type_of(from->src[i]) == RIG_TYPE_OPAQUE)
            return rig_decline(why, "Outrigger does not know the type %s",
                               rig_host.type_name(from->src[i]->type));
    }
    for (int i = row->n_params; i < GGML_MAX_PARAMS; i++)
        if (from->params.ints[i] != 0)
            return rig_decline(why, "Outrigger does not know parameter %d of %s", i, row->name);
    return row->translate(t, row->variant) ||
           rig_decline(why, "Outrigger does not know this form of %s", row->name);
}

rig_node *rig_emit(rig_translation *t, rig_op op) {
    rig_node *node = rig_add_node(t->graph, t->from->name, op);
    if (node)
        node->result = node->dst = t->dst;
    return node;
}

bool rig_emit_with(rig_translation *t, rig_op op, const rig_params *params) {
    rig_node *node = rig_emit(t, op);
    if (!node)
        return false;
    node->params = *params;
    for (int i = 0; i < rig_ops[op]->n_sources; i++)
        node->src[i] = t->src[i];
    return true;
}

bool rig_emit_map(rig_translation *t, const rig_expr *expr, int last) {
    rig_node *node = rig_emit(t, RIG_OP_MAP);
    return node && rig_expr_attach(t->graph, node, expr, last);
}
