#include "diagnostics/explain/features.h"

#include "ir/expr.h"
#include "ir/ops.h"
#include "runtime/cost_model.h"

#include <ctype.h>
#include <string.h>

enum { MAX_OPERANDS = RIG_MAX_SOURCES + RIG_MAX_ARGS + 1 };

static rig_feature op_feature(rig_op op, rig_type type) {
    return (rig_feature){op, type, RIG_FN_COUNT};
}

static rig_feature fn_feature(rig_fn fn) {
    return (rig_feature){RIG_OP_COUNT, RIG_TYPE_OPAQUE, fn};
}

bool rig_parse_feature(const char *name, rig_feature *out_feature) {
    char word[64] = "";
    for (size_t i = 0; name[i] && i + 1 < sizeof word; i++)
        word[i] = (char)tolower((unsigned char)name[i]);
    char *colon = strchr(word, ':');
    if (colon)
        *colon = '\0';
    rig_feature f = {rig_op_named(word), colon ? rig_type_named(colon + 1) : RIG_TYPE_OPAQUE,
                     colon ? RIG_FN_COUNT : rig_fn_named(word)};
    *out_feature = f;
    return f.fn < RIG_FN_COUNT ||
           (f.op < RIG_OP_COUNT && f.op != RIG_OP_OPAQUE && f.type < RIG_TYPE_COUNT &&
            (!colon || f.type != RIG_TYPE_OPAQUE));
}

void rig_name_feature(rig_feature feature, char *name, size_t size) {
    if (feature.op == RIG_OP_COUNT)
        snprintf(name, size, "%s", rig_fn_names[feature.fn]);
    else
        snprintf(name, size, feature.type ? "%s:%s" : "%s%.0s", rig_ops[feature.op]->name,
                 rig_formats[feature.type]->name);
}

// Sources, arguments and dst, by one number. The slot may hold NULL.
static rig_tensor **operand_of(rig_node *node, int n) {
    static rig_tensor *none;
    int arg = n - RIG_MAX_SOURCES;
    return arg < 0               ? &node->src[n]
           : arg < node->n_args  ? &node->arg[arg]
           : arg == RIG_MAX_ARGS ? &node->dst
                                 : &none;
}

static bool is_call(const rig_term *term, rig_fn fn) {
    return term->kind == RIG_TERM_CALL && term->fn == fn;
}

// Nearly every node has some F32 operand, so for that type only the first counts.
static bool has_type(rig_node *node, int n, rig_type type) {
    const rig_tensor *operand = *operand_of(node, n);
    return operand && operand->type == type &&
           (type != RIG_TYPE_F32 || n == (node->src[0] ? 0 : RIG_MAX_SOURCES));
}

static bool uses(rig_node node, rig_feature feature) {
    bool is_used = node.op == feature.op && !feature.type;
    for (int n = 0; n < MAX_OPERANDS && node.op == feature.op; n++)
        is_used |= has_type(&node, n, feature.type);
    for (int i = 0; i < node.n_terms; i++)
        is_used |= is_call(&node.terms[i], feature.fn);
    return is_used;
}

// An addition stands in for a function that the device is supposed to have gained.
static bool accepts(const rig_supposition *supposition, const rig_node *node, rig_offer *out_offer,
                    rig_why *why) {
    const rig_supposed_device *self = (const rig_supposed_device *)supposition;
    rig_term terms[RIG_MAX_TERMS];
    rig_node plainer = *node;
    plainer.terms =
        node->n_terms ? memcpy(terms, node->terms, node->n_terms * sizeof *terms) : NULL;
    bool is_granted = false;
    for (const struct rig_change *c = self->changes; c < self->changes + self->n_changes; c++) {
        if (!uses(*node, c->feature))
            continue;
        if (!c->is_gained)
            return rig_decline(why, "it is supposed not to");
        is_granted |= c->feature.op == node->op;
        for (int i = 0; i < node->n_terms; i++)
            terms[i].fn = is_call(&terms[i], c->feature.fn) ? RIG_FN_ADD : terms[i].fn;
    }
    if (rig_device_accepts(self->real, node, out_offer, why) ||
        rig_device_accepts(self->real, &plainer, out_offer, NULL))
        return true;
    *out_offer = (rig_offer){
        .seconds = self->speed_up > 0 ? rig_seconds_on_cpu(self->real, node) / self->speed_up : 0};
    return is_granted;
}

rig_supposed_device rig_suppose(const rig_device *real) {
    return (rig_supposed_device){.supposition.accepts = accepts, .real = real};
}

bool rig_change_feature(rig_supposed_device *device, rig_feature feature, bool is_gained) {
    int at = 0;
    while (at < device->n_changes && !rig_is_same_feature(device->changes[at].feature, feature))
        at++;
    if (at == RIG_MAX_CHANGES ||
        (at < device->n_changes && device->changes[at].is_gained == is_gained))
        return false;
    device->n_changes += at == device->n_changes;
    device->changes[at] = (struct rig_change){feature, is_gained};
    return true;
}

// Whether it would take the node with every function but `kept` an addition.
static bool takes_sums(const rig_supposed_device *device, rig_node node, rig_fn kept) {
    rig_term terms[RIG_MAX_TERMS];
    for (int i = 0; i < node.n_terms; i++) {
        terms[i] = node.terms[i];
        terms[i].fn = terms[i].fn == kept ? kept : RIG_FN_ADD;
    }
    node.terms = terms;
    return accepts(&device->supposition, &node, &(rig_offer){0}, NULL);
}

static bool takes_retyped(const rig_supposed_device *device, rig_node node, rig_type from,
                          rig_type to) {
    rig_tensor tensors[MAX_OPERANDS];
    for (int n = 0; n < MAX_OPERANDS; n++) {
        rig_tensor **slot = operand_of(&node, n), *t = &tensors[n];
        if (!*slot || (*slot)->type != from)
            continue;
        if ((*slot)->shape[0] % rig_formats[to]->block_length != 0 ||
            (rig_is_quantised(to) && n > 0))
            return false;
        *t = **slot;
        t->type = to;
        t->stride[0] = rig_formats[to]->block_size;
        for (int axis = 1; axis < RIG_RANK; axis++)
            t->stride[axis] = axis == 1 ? rig_row_size(to, t->shape[0])
                                        : t->stride[axis - 1] * t->shape[axis - 1];
        *slot = t;
    }
    return accepts(&device->supposition, &node, &(rig_offer){0}, NULL);
}

rig_feature rig_find_lack(const rig_supposed_device *device, const rig_node *node) {
    static const rig_type common[] = {RIG_TYPE_F32, RIG_TYPE_F16, RIG_TYPE_Q8_0, RIG_TYPE_Q4_0};
    for (int i = 0; i < node->n_terms && takes_sums(device, *node, RIG_FN_ADD); i++)
        if (node->terms[i].kind == RIG_TERM_CALL && !takes_sums(device, *node, node->terms[i].fn))
            return fn_feature(node->terms[i].fn);
    rig_node copy = *node;
    for (int n = 0; n < MAX_OPERANDS; n++) {
        const rig_tensor *t = *operand_of(&copy, n);
        // Only a weight may be quantised.
        size_t n_common = !t || rig_is_integer(t->type) || !has_type(&copy, n, t->type) ? 0
                          : rig_is_quantised(t->type) || t->constant                    ? 4
                                                                                        : 2;
        for (size_t i = 0; i < n_common; i++)
            if (common[i] != t->type && takes_retyped(device, *node, t->type, common[i]))
                return op_feature(node->op, t->type);
    }
    return op_feature(node->op, RIG_TYPE_OPAQUE);
}

rig_feature rig_main_feature(const rig_node *node) {
    for (int i = 0; i < node->n_terms && node->op == RIG_OP_MAP; i++)
        if (node->terms[i].kind == RIG_TERM_CALL)
            return fn_feature(node->terms[i].fn);
    return op_feature(node->op, RIG_TYPE_OPAQUE);
}
