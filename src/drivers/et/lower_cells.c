// Attention to a list of cells, which sequences that share a cache have. Each sequence's keys and
// values are gathered side by side, and the places that name no cell are masked.
#include "drivers/et/list.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <math.h>

static bool add_map(rig_et_list *list, rig_tensor *dst, const rig_term *terms, int n_terms,
                    rig_tensor *a, rig_tensor *b) {
    return rig_et_lower_step(list, (rig_node){.op = RIG_OP_MAP,
                                              .result = dst,
                                              .dst = dst,
                                              .terms = terms,
                                              .n_terms = n_terms,
                                              .arg = {a, b},
                                              .n_args = b ? 2 : 1});
}

// A gather knows only -1 as no row.
static bool stage_ids(rig_et_list *list, rig_tensor *cells, rig_tensor *out) {
    static const rig_term terms[] = {{.kind = RIG_TERM_ARG},
                                     {.kind = RIG_TERM_NUMBER, .number = -1},
                                     {.kind = RIG_TERM_CALL, .fn = RIG_FN_MAX, .a = 0, .b = 1}};
    *out = rig_et_stage_tensor(list, cells->shape);
    out->type = RIG_TYPE_I32;
    return add_map(list, out, terms, RIG_COUNT_OF(terms), cells, NULL);
}

static bool stage_mask(rig_et_list *list, const rig_tensor *cells, rig_tensor *out) {
    enum { WITHOUT_MASK = 4 };
    static const rig_term terms[] = {{.kind = RIG_TERM_ARG},
                                     {.kind = RIG_TERM_CALL, .fn = RIG_FN_NEG},
                                     {.kind = RIG_TERM_NUMBER, .number = -INFINITY},
                                     {.kind = RIG_TERM_CALL, .fn = RIG_FN_WHERE, .a = 2, .b = 1},
                                     {.kind = RIG_TERM_ARG, .a = 1},
                                     {.kind = RIG_TERM_CALL, .fn = RIG_FN_ADD, .a = 3, .b = 4}};
    rig_tensor *mask = list->node->src[3];
    int64_t n_queries = list->node->src[0]->shape[1], n_heads = mask ? mask->shape[2] : 1;
    rig_tensor by_sequence = rig_et_view(
        *cells, 0, (rig_axis[]){rig_axis_of(cells, 0), {1, 0}, {1, 0}, rig_axis_of(cells, 1)});
    *out = rig_et_stage_tensor(list,
                               (int64_t[]){cells->shape[0], n_queries, n_heads, cells->shape[1]});
    return add_map(list, out, terms, mask ? RIG_COUNT_OF(terms) : WITHOUT_MASK, &by_sequence, mask);
}

// Each matrix of the cache serves a group of sequences.
static bool stage_cache(rig_et_list *list, const rig_tensor *cache, const rig_tensor *ids,
                        rig_tensor *out) {
    int64_t n_heads = cache->shape[2], group = ids->shape[1] / cache->shape[3];
    *out = rig_et_stage_tensor(list,
                               (int64_t[]){cache->shape[0], ids->shape[0], n_heads, ids->shape[1]});
    for (int64_t i = 0; i < cache->shape[3]; i++) {
        rig_tensor table = *cache, rows = *out;
        table.device.offset += i * table.stride[3];
        table.shape[3] = 1; // and so its stride is 0
        rows.device.offset += i * group * rows.stride[3];
        rows.shape[3] = group;
        rig_tensor chosen = rig_et_view(
            *ids, i * group * ids->stride[1],
            (rig_axis[]){rig_axis_of(ids, 0), {n_heads, 0}, {group, ids->stride[1]}, {1, 0}});
        if (!rig_et_lower_step(list, (rig_node){.op = RIG_OP_GATHER,
                                                .src = {&table, &chosen},
                                                .result = &rows,
                                                .dst = &rows}))
            return false;
    }
    return true;
}

bool rig_et_lower_attention_to_cells(rig_et_list *list) {
    rig_node step = *list->node;
    rig_tensor *cells = step.src[5], ids, k, v, mask;
    if (!stage_ids(list, cells, &ids) || !stage_mask(list, cells, &mask) ||
        !stage_cache(list, step.src[1], &ids, &k) || !stage_cache(list, step.src[2], &ids, &v))
        return false;
    step.src[1] = &k;
    step.src[2] = &v;
    step.src[3] = &mask;
    step.src[5] = NULL;
    return rig_et_lower_step(list, step);
}
