#include "ir/scalars.h"

#include "ir/ops.h"
#include "util/half.h"

#include <string.h>

enum { TAG_WORD = sizeof(rig_params) / sizeof(int32_t) - 1, MOST_TAGS = UINT16_MAX };
_Static_assert(sizeof(rig_rope_params) <= TAG_WORD * sizeof(int32_t), "the last word is free");

// A node's scalars are found by slot: first its terms, and then the words of its parameters.
enum { FIRST_PARAM = RIG_MAX_TERMS };
_Static_assert(FIRST_PARAM + TAG_WORD <= 64, "a bit for each slot fits in a word");

// A scalar's tag is its index plus one.
typedef struct rig_scalar {
    int node, slot; // in the original graph
    uint32_t bits;  // as it was compiled
    int tied_to;    // the tag of one that it must equal, or 0
    bool is_fixed, is_located;
} rig_scalar;

typedef struct rig_scalar_use {
    void *place;
    int tag;
} rig_scalar_use;

uint32_t rig_float_params(rig_op op) {
    uint32_t words = 0;
    for (const rig_attribute *each = rig_ops[op]->attributes; each && each->name; each++)
        if (each->kind == RIG_ATTRIBUTE_FLOAT)
            words |= 1U << each->offset / sizeof(int32_t);
    return words;
}

// A bit for each slot that holds a scalar.
static uint64_t slots_of(const rig_node *node) {
    uint64_t slots = (uint64_t)rig_float_params(node->op) << FIRST_PARAM;
    for (int i = 0; i < node->n_terms; i++)
        slots |= (uint64_t)(node->terms[i].kind == RIG_TERM_NUMBER) << i;
    return slots;
}

static int take_slot(uint64_t *slots) {
    int slot = __builtin_ctzll(*slots);
    *slots &= *slots - 1;
    return slot;
}

static void *place_of(const rig_node *node, int slot) {
    return slot < FIRST_PARAM ? (void *)&node->terms[slot].number
                              : (void *)&node->params.words[slot - FIRST_PARAM];
}

static uint32_t bits_at(const void *place) {
    uint32_t bits;
    memcpy(&bits, place, sizeof bits);
    return bits;
}

// The parameters hold the tag of their first float, and the others follow it.
static int tag_of(const rig_node *node, int slot) {
    if (slot < FIRST_PARAM)
        return node->terms[slot].a << 8 | node->terms[slot].b;
    uint32_t earlier = rig_float_params(node->op) & ((1U << (slot - FIRST_PARAM)) - 1);
    int first = node->params.words[TAG_WORD];
    return first ? first + __builtin_popcount(earlier) : 0;
}

static void tag_term(const rig_node *node, int slot, int tag) {
    rig_term *term = (rig_term *)&node->terms[slot]; // in the graph's own arena
    term->a = tag >> 8;
    term->b = tag & 0xff;
}

void rig_tag_scalars(rig_graph *graph) {
    int count = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        count += __builtin_popcountll(slots_of(graph->nodes[i]));
    graph->scalars = RIG_NEW(&graph->arena, rig_scalar, count);
    for (int i = 0; graph->scalars && i < graph->n_nodes; i++) {
        rig_node *node = graph->nodes[i];
        node->params.words[TAG_WORD] = 0;
        for (uint64_t slots = slots_of(node); slots;) {
            int slot = take_slot(&slots), tag = ++graph->n_scalars;
            graph->scalars[tag - 1] =
                (rig_scalar){.node = i, .slot = slot, .bits = bits_at(place_of(node, slot))};
            if (slot < FIRST_PARAM)
                tag_term(node, slot, tag <= MOST_TAGS ? tag : 0);
            else if (node->params.words[TAG_WORD] == 0)
                node->params.words[TAG_WORD] = tag;
        }
    }
}

// A driver's own pass may leave anything in a tag.
static rig_scalar *scalar_at(const rig_graph *graph, const rig_node *node, int slot) {
    int tag = tag_of(node, slot);
    return tag > 0 && tag <= graph->n_scalars ? &graph->scalars[tag - 1] : NULL;
}

void rig_fix_scalars(rig_graph *graph, const rig_node *node) {
    for (uint64_t slots = slots_of(node); slots;) {
        rig_scalar *scalar = scalar_at(graph, node, take_slot(&slots));
        if (scalar)
            scalar->is_fixed = true;
    }
}

static void add_use(rig_graph *graph, rig_scalar_use use) {
    rig_scalar_use *uses =
        rig_arena_grow(&graph->arena, graph->scalar_uses, graph->n_scalar_uses, sizeof use);
    if (uses) {
        graph->scalar_uses = uses;
        uses[graph->n_scalar_uses++] = use;
    }
}

void rig_locate_scalars(rig_graph *graph) {
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_node *node = graph->nodes[i];
        for (uint64_t slots = slots_of(node); slots;) {
            int slot = take_slot(&slots);
            rig_scalar *scalar = scalar_at(graph, node, slot);
            if (scalar && !scalar->is_fixed && scalar->bits == bits_at(place_of(node, slot))) {
                add_use(graph, (rig_scalar_use){place_of(node, slot), tag_of(node, slot)});
                scalar->is_located = true;
            } else if (scalar) {
                scalar->is_fixed = true;
            }
            if (slot < FIRST_PARAM)
                tag_term(node, slot, 0);
        }
        node->params.words[TAG_WORD] = 0;
    }
}

bool rig_same_operation(const rig_node *a, const rig_node *b) {
    if (a->op != b->op || a->n_terms != b->n_terms ||
        memcmp(a->params.words, b->params.words, TAG_WORD * sizeof(int32_t)) != 0)
        return false;
    for (int i = 0; i < a->n_terms; i++) {
        rig_term x = a->terms[i], y = b->terms[i];
        if (x.kind != y.kind ||
            (x.kind == RIG_TERM_NUMBER ? rig_float_bits(x.number) != rig_float_bits(y.number)
                                       : x.fn != y.fn || x.a != y.a || x.b != y.b))
            return false;
    }
    return true;
}

void rig_tie_scalars(rig_graph *graph, const rig_node *kept, const rig_node *dropped) {
    for (uint64_t slots = slots_of(kept); slots;) {
        int slot = take_slot(&slots);
        rig_scalar *stays = scalar_at(graph, kept, slot), *goes = scalar_at(graph, dropped, slot);
        if (stays && goes)
            goes->tied_to = tag_of(kept, slot);
        else if (stays || goes)
            (stays ? stays : goes)->is_fixed = true;
    }
}

static uint32_t value_in(const rig_graph *source, const rig_graph *compiled, int tag) {
    const rig_scalar *scalar = &compiled->scalars[tag - 1];
    return bits_at(place_of(source->nodes[scalar->node], scalar->slot));
}

bool rig_scalars_suit(const rig_graph *compiled, const rig_graph *source) {
    for (int i = 0; i < compiled->n_scalars; i++) {
        const rig_scalar *scalar = &compiled->scalars[i];
        bool is_fixed = scalar->is_fixed || !(scalar->is_located || scalar->tied_to);
        if (is_fixed && value_in(source, compiled, i + 1) != scalar->bits)
            return false;
        if (scalar->tied_to &&
            value_in(source, compiled, i + 1) != value_in(source, compiled, scalar->tied_to))
            return false;
    }
    return true;
}

bool rig_bind_scalars(rig_graph *compiled, const rig_graph *source) {
    bool has_changed = false;
    for (int i = 0; i < compiled->n_scalar_uses; i++) {
        const rig_scalar_use *use = &compiled->scalar_uses[i];
        uint32_t bits = value_in(source, compiled, use->tag);
        has_changed |= bits != bits_at(use->place);
        memcpy(use->place, &bits, sizeof bits);
    }
    return has_changed;
}
