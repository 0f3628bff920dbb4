// ggml's recurrent ops, each of which packs its outputs and then its new state into one tensor.
// Here the state is stored apart and copied in, so that the state pass can send it elsewhere.
#include "frontends/ggml/host.h"
#include "frontends/ggml/translate.h"
#include "util/util.h"

#include <math.h>
#include <string.h>

// Floats of the packed tensor `base`, from number `first`, in another shape. NULL if it has too
// few.
static rig_tensor *part_of(rig_translation *t, const rig_tensor *base, int64_t first,
                           const int64_t shape[RIG_RANK]) {
    bool is_usable = base && base->type == RIG_TYPE_F32 && rig_is_packed(base) &&
                     first + shape[0] * shape[1] * shape[2] * shape[3] <= rig_elements(base) &&
                     shape[0] <= INT32_MAX;
    rig_tensor *part = is_usable ? rig_add_view(t->graph, base->name, base) : NULL;
    if (part) {
        memcpy(part->shape, shape, sizeof part->shape);
        rig_pack_strides(part);
        part->offset += first * sizeof(float);
    }
    return part;
}

static rig_node *emit_temporary(rig_translation *t, rig_op op, const int64_t shape[RIG_RANK]) {
    rig_translation inner = *t;
    inner.dst = rig_add_value(t->graph, t->from->name, RIG_ROLE_PRIVATE, RIG_TYPE_F32, shape);
    return inner.dst ? rig_emit(&inner, op) : NULL;
}

static int64_t state_size(const rig_tensor *k, const rig_tensor *v) {
    return k->shape[0] * v->shape[0] * v->shape[1];
}

// Where a result keeps its snapshots. No more are written than there are tokens.
typedef struct slots {
    int64_t count;
    bool has_newest_last;
} slots;

static bool emit_copy(rig_translation *t, rig_tensor *source, rig_tensor *dst) {
    rig_node *copy = source && dst ? rig_emit(t, RIG_OP_COPY) : NULL;
    if (copy) {
        copy->result = copy->src[0] = source;
        copy->dst = dst;
    }
    return copy != NULL;
}

// Copies the new state into t->dst, whose slots start at element `first`.
static bool emit_snapshots(rig_translation *t, rig_tensor *state, int64_t first, slots room) {
    if (!room.has_newest_last || room.count == 1)
        return emit_copy(t, state, part_of(t, t->dst, first, state->shape));
    int64_t one[] = {state->shape[0], state->shape[1], 1, 1}, size = one[0] * one[1];
    for (int64_t age = 0; age < state->shape[2]; age++)
        if (!emit_copy(t, part_of(t, state, age * size, one),
                       part_of(t, t->dst, first + (room.count - 1 - age) * size, one)))
            return false;
    return true;
}

// `operands` are in the order of RIG_OP_RECURRENCE's sources.
static bool emit_recurrence(rig_translation *t, rig_recurrence_params params,
                            rig_tensor *const operands[RIG_REC_B + 1], slots room) {
    for (int i = 0; i <= RIG_REC_STATE; i++)
        if (!operands[i])
            return false;
    const rig_tensor *v = operands[RIG_REC_V];
    int64_t size = state_size(operands[RIG_REC_K], v), n_outputs = rig_elements(v);
    if (n_outputs == 0 || room.count < 1 ||
        n_outputs + size * v->shape[3] * room.count != rig_elements(t->dst))
        return false;
    int64_t shape[RIG_RANK] = {size, v->shape[3], rig_min(room.count, v->shape[2]), 1};

    rig_tensor *outputs = part_of(t, t->dst, 0, v->shape);
    rig_tensor *state =
        rig_add_value(t->graph, t->from->name, RIG_ROLE_PRIVATE, RIG_TYPE_F32, shape);
    rig_node *node = outputs && state ? rig_emit(t, RIG_OP_RECURRENCE) : NULL;
    if (!node)
        return false;
    node->params.recurrence = params;
    memcpy(node->src, operands, (RIG_REC_B + 1) * sizeof(rig_tensor *));
    node->result = node->dst = outputs;
    node->extra_dst[0] = state;
    return emit_snapshots(t, state, n_outputs, room);
}

static bool has_sources(const rig_translation *t, int count) {
    for (int i = 0; i < count; i++)
        if (!t->src[i])
            return false;
    return true;
}

// Earlier hosts have no parameter for the number of snapshots.
bool rig_from_ssm_scan(rig_translation *t, int variant) {
    (void)variant;
    enum { CACHE, X, DT, A, B, C, IDS, N_SOURCES };
    if (!has_sources(t, N_SOURCES))
        return false;
    rig_tensor *x = t->src[X];
    int64_t size = state_size(t->src[B], x), steps[] = {1, x->shape[1], x->shape[2], x->shape[3]};
    rig_tensor *cache =
        part_of(t, t->src[CACHE], 0, (int64_t[]){size, t->src[CACHE]->shape[3], 1, 1});
    rig_tensor *dt = part_of(t, t->src[DT], 0, steps);
    if (!cache || !dt)
        return false;

    rig_node *gather = emit_temporary(t, RIG_OP_GATHER, (int64_t[]){size, x->shape[3], 1, 1});
    rig_node *rate = gather ? emit_temporary(t, RIG_OP_MAP, steps) : NULL;
    rig_expr expr = {0};
    if (!rate || !rig_expr_attach(t->graph, rate, &expr,
                                  rig_expr_unary(&expr, RIG_FN_SOFTPLUS, rig_expr_arg(&expr, dt))))
        return false;
    gather->src[0] = cache;
    gather->src[1] = t->src[IDS];
    int32_t n_slots = t->from->params.ints[0];
    return emit_recurrence(
        t, (rig_recurrence_params){RIG_RECURRENCE_MAMBA, 1},
        (rig_tensor *[]){t->src[C], t->src[B], x, t->src[A], gather->dst, rate->dst, NULL},
        (slots){n_slots ? n_slots : 1, false});
}

// Before the op had a parameter, its state was [N,D,H,B], and later [N*D*H,slots,B] with the first
// slot alone in use. In its first weeks it ordered the state and the heads in other ways, and
// nothing in a node shows that, so those forms are taken only from a host that is newer.
bool rig_from_delta_net(rig_translation *t, int variant) {
    (void)variant;
    enum { Q, K, V, GATE, BETA, STATE, N_SOURCES };
    slots room = {t->from->params.ints[0], false};
    if (!has_sources(t, N_SOURCES) || (room.count == 0 && !rig_host.has_uid))
        return false;
    rig_tensor *v = t->src[V];
    int64_t size = state_size(t->src[K], v), n_given = 1;
    if (room.count == 0) {
        n_given = t->src[STATE]->shape[0] == size ? t->src[STATE]->shape[1] : 1;
        room = (slots){n_given, true};
    }
    rig_tensor *state = part_of(t, t->src[STATE], 0, (int64_t[]){size, n_given, v->shape[3], 1});
    if (state)
        rig_set_axes(state, state->offset,
                     (rig_axis[]){rig_axis_of(state, 0), rig_axis_of(state, 2), {1, 0}, {1, 0}});
    return emit_recurrence(
        t, (rig_recurrence_params){RIG_RECURRENCE_DELTA, 1 / sqrtf((float)v->shape[0])},
        (rig_tensor *[]){t->src[Q], t->src[K], v, t->src[GATE], state, t->src[BETA], NULL}, room);
}

// These three list the tokens of all their sequences along one axis.
bool rig_from_wkv(rig_translation *t, int kind) {
    enum { NONE = -1 };
    // Which of ggml's sources each of ours is.
    static const int sources[][RIG_REC_B + 1] = {[RIG_RECURRENCE_RWKV7] = {0, 2, 3, 1, 6, 4, 5},
                                                 [RIG_RECURRENCE_GLA] = {2, 0, 1, 3, 4, NONE, NONE},
                                                 [RIG_RECURRENCE_RWKV6] = {2, 0, 1, 4, 5, 3, NONE}};
    const int *from = sources[kind];
    if (!has_sources(t, from[RIG_REC_STATE] + 1))
        return false;
    const rig_tensor *k = t->src[from[RIG_REC_K]];
    int64_t n_sequences = t->src[from[RIG_REC_STATE]]->shape[1];
    if (n_sequences == 0 || k->shape[2] % n_sequences != 0)
        return false;
    int64_t tokens[] = {k->shape[0], k->shape[1], k->shape[2] / n_sequences, n_sequences};
    int64_t state[] = {state_size(k, k), n_sequences, 1, 1}, bonus[] = {tokens[0], tokens[1], 1, 1};

    rig_tensor *operands[RIG_REC_B + 1] = {NULL};
    for (int i = 0; i <= RIG_REC_B && from[i] != NONE; i++) {
        bool is_bonus = i == RIG_REC_A && kind == RIG_RECURRENCE_RWKV6;
        operands[i] = part_of(t, t->src[from[i]], 0,
                              i == RIG_REC_STATE ? state
                              : is_bonus         ? bonus
                                                 : tokens);
    }
    float scale = kind == RIG_RECURRENCE_GLA ? t->from->params.floats[0] : 1;
    return emit_recurrence(t, (rig_recurrence_params){kind, scale}, operands, (slots){1, false});
}
