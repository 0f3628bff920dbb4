// Finds the chains that ggml writes for convolution and attention, and makes each one node, so
// that neither the unfolded image nor the scores are ever stored.
//
// Both chains end in a matmul. The new node stands where that stood and stores through a view of
// its result, so every reader finds what it expects; fuse then takes on the copy that follows.
#include "ir/verify.h"
#include "passes/hazards.h"
#include "passes/uses.h"

#include <string.h>

enum { LONGEST_CHAIN = 2 };

typedef struct raising {
    rig_compilation *unit;
    rig_graph *graph;
    const rig_uses *uses;
    int at; // the position of the matmul
    rig_node *matmul, raised;
    int chain[LONGEST_CHAIN], n_chain; // the positions of the nodes before it, latest first
} raising;

// Adds the writer of `operand` to the chain if it is an `op`.
static rig_node *follow(raising *r, const rig_tensor *operand, rig_op op) {
    const rig_uses *uses = &r->uses[operand->value->id];
    rig_node *writer =
        uses->n_writers > 0 && uses->writer < r->at ? r->graph->nodes[uses->writer] : NULL;
    if (!writer || writer->op != op)
        return NULL;
    r->chain[r->n_chain++] = uses->writer;
    return writer;
}

static bool is_only_a_step(const raising *r, const rig_node *node, rig_why *why) {
    const rig_uses *uses = &r->uses[node->dst->value->id];
    if (rig_is_external(node->dst))
        return rig_decline(why, "%s can be read from outside the graph", node->name);
    if (uses->n_reads != 1 || uses->n_writers != 1)
        return rig_decline(why, "%s is also used elsewhere", node->name);
    return (node->n_terms == 0 && !node->rows && rig_is_float(node->dst->type)) ||
           rig_decline(why, "%s is changed as it is stored", node->name);
}

static bool keeps_its_shape(raising *r, const rig_node *node, rig_why *why) {
    return rig_assume(r->graph, rig_has_same_shape, node->result, node->dst) ||
           rig_decline(why, "%s is reshaped as it is stored", node->name);
}

// ---- Attention --------------------------------------------------------------------------------

static void swap_axes(rig_tensor *out, const rig_tensor *x, int first) {
    rig_axis axes[RIG_RANK];
    for (int axis = 0; axis < RIG_RANK; axis++)
        axes[axis] = rig_axis_of(x, axis == first ? first + 1 : axis == first + 1 ? first : axis);
    rig_set_axes(out, x->offset, axes);
}

static void transposed(rig_tensor *out, const rig_tensor *x, const rig_tensor *unused) {
    (void)unused;
    swap_axes(out, x, 0);
}

static void heads_first(rig_tensor *out, const rig_tensor *x, const rig_tensor *unused) {
    (void)unused;
    swap_axes(out, x, 1);
}

static bool is_read_as_stored(raising *r, const rig_node *writer, const rig_tensor *operand,
                              rig_why *why) {
    return is_only_a_step(r, writer, why) && keeps_its_shape(r, writer, why) &&
           (rig_assume(r->graph, rig_is_same_view, operand, writer->dst) ||
            rig_decline(why, "%s is rearranged before it is read", writer->name));
}

static bool raise_attention(raising *r, const rig_node *softmax, rig_why *why) {
    const rig_node *scores = follow(r, softmax->src[0], RIG_OP_MATMUL);
    if (!scores)
        return rig_decline(why, "the scores that %s reads do not come straight from a matmul",
                           softmax->name);
    if (rig_is_precise(scores) || rig_is_precise(r->matmul))
        return rig_decline(why, "one of its matmuls declares a precision, which attention cannot");
    if (!is_read_as_stored(r, softmax, r->matmul->src[1], why) ||
        !is_read_as_stored(r, scores, softmax->src[0], why))
        return false;
    rig_node *node = &r->raised;
    node->op = RIG_OP_ATTENTION;
    node->params = softmax->params;
    rig_tensor *values = rig_derive_view(r->graph, transposed, r->matmul->src[0], NULL);
    memcpy(
        node->src,
        (rig_tensor *[]){scores->src[1], scores->src[0], values, softmax->src[1], softmax->src[2]},
        5 * sizeof(rig_tensor *));
    node->result = node->dst = rig_derive_view(r->graph, heads_first, r->matmul->dst, NULL);
    if (rig_is_quantised(r->matmul->src[0]->type))
        return rig_decline(why, "%s is quantised along the keys", r->matmul->src[0]->name);
    return values && node->dst;
}

// ---- Convolution ------------------------------------------------------------------------------
//
// `patches` is the unfolded image as the matmul reads it, [taps, pixels]. For a depthwise
// convolution each channel was unfolded as an image of its own: [taps, pixels, channels, batch].

static bool is_one_matrix(const rig_tensor *patches, const rig_tensor *unfolded) {
    return rig_is_same_stream(patches, unfolded) && patches->shape[0] == unfolded->shape[0] &&
           patches->shape[2] == 1 && patches->shape[3] == 1;
}

static bool is_one_matrix_per_image(const rig_tensor *patches, const rig_tensor *unfolded) {
    return rig_is_same_stream(patches, unfolded) && patches->shape[0] == unfolded->shape[0] &&
           patches->shape[1] == unfolded->shape[1] * unfolded->shape[2];
}

static bool has_one_channel(const rig_tensor *image, const rig_tensor *unused) {
    (void)unused;
    return image->shape[2] == 1;
}

static bool has_one_filter_per_channel(const rig_tensor *filters, const rig_tensor *patches) {
    return filters->shape[1] == 1 && filters->shape[2] == patches->shape[2] &&
           filters->shape[3] == 1;
}

static bool is_plain_matrix(const rig_tensor *filters, const rig_tensor *unused) {
    (void)unused;
    return filters->shape[2] == 1 && filters->shape[3] == 1;
}

// The window's size is in the node's parameters, so it is set once and never changes.
static void as_filters(rig_tensor *out, const rig_tensor *rows, const rig_tensor *image) {
    int64_t width = out->shape[0], height = out->shape[1], step = rows->stride[0];
    int along = rows->shape[1] > 1 ? 1 : 2;
    rig_set_axes(out, rows->offset,
                 (rig_axis[]){{width, step},
                              {height, width * step},
                              {image->shape[2], width * height * step},
                              rig_axis_of(rows, along)});
}

static void channels_split_off(rig_tensor *out, const rig_tensor *image,
                               const rig_tensor *patches) {
    int64_t step = image->stride[3];
    rig_set_axes(out, image->offset,
                 (rig_axis[]){rig_axis_of(image, 0),
                              rig_axis_of(image, 1),
                              {patches->shape[2], step},
                              {patches->shape[3], patches->shape[2] * step}});
}

// The pixels of `product` are along `axis`, and its filters along the other of its first two.
static void as_image(rig_tensor *out, const rig_tensor *product, const rig_tensor *unfolded,
                     int axis) {
    int64_t width = unfolded->shape[1], height = unfolded->shape[2], step = product->stride[axis];
    rig_axis filters = rig_axis_of(product, 1 - axis),
             batch = {unfolded->shape[3], width * height * step};
    if (product->shape[2] * product->shape[3] > 1) {
        filters = rig_axis_of(product, 2);
        batch = rig_axis_of(product, 3);
    }
    rig_set_axes(out, product->offset,
                 (rig_axis[]){{width, step}, {height, width * step}, filters, batch});
}

static void pixels_along_rows(rig_tensor *out, const rig_tensor *product,
                              const rig_tensor *unfolded) {
    as_image(out, product, unfolded, 0);
}

static void pixels_along_columns(rig_tensor *out, const rig_tensor *product,
                                 const rig_tensor *unfolded) {
    as_image(out, product, unfolded, 1);
}

static bool raise_convolution(raising *r, const rig_node *unfold, int side, rig_why *why) {
    rig_graph *graph = r->graph;
    const rig_tensor *patches = r->matmul->src[side], *rows = r->matmul->src[1 - side];
    rig_tensor *image = unfold->src[0];
    if (!is_only_a_step(r, unfold, why) || !keeps_its_shape(r, unfold, why))
        return false;
    if (rig_is_precise(r->matmul))
        return rig_decline(why, "it declares a precision, which a convolution cannot");
    if (!rig_is_float(rows->type))
        return rig_decline(why, "%s is %s, and filters need to be floats", rows->name,
                           rig_formats[rows->type]->name);
    bool is_depthwise = !is_one_matrix(patches, unfold->dst);
    if (is_depthwise ? !(rig_assume(graph, is_one_matrix_per_image, patches, unfold->dst) &&
                         rig_assume(graph, has_one_channel, image, NULL) &&
                         rig_assume(graph, has_one_filter_per_channel, rows, patches))
                     : !(rig_assume(graph, is_one_matrix, patches, unfold->dst) &&
                         rig_assume(graph, is_plain_matrix, rows, NULL)))
        return rig_decline(why, "%s does not meet the filters as in a convolution", unfold->name);

    rig_tensor sized = *rows;
    sized.shape[0] = unfold->params.window.size[0];
    sized.shape[1] = unfold->params.window.size[1];
    rig_node *node = &r->raised;
    node->op = RIG_OP_CONV;
    node->params = unfold->params;
    node->src[0] =
        rig_derive(graph, (rig_derivation){as_filters, rig_add_view(graph, rows->name, &sized),
                                           rows, image, false});
    node->src[1] =
        is_depthwise ? rig_derive_view(graph, channels_split_off, image, patches) : image;
    node->result = node->dst = rig_derive_view(
        graph, side ? pixels_along_columns : pixels_along_rows, r->matmul->dst, unfold->dst);
    return node->src[0] && node->src[1] && node->dst;
}

// ---- Either -----------------------------------------------------------------------------------

static bool suits_the_device(const raising *r, rig_why *why) {
    const rig_target *target = r->unit->target;
    rig_offer offer;
    return rig_target_accepts(target, RIG_ON_DEVICE, &r->raised, &offer, why) ||
           !rig_target_accepts(target, RIG_ON_DEVICE, r->matmul, &offer, NULL);
}

// Takes the chain out of the graph if all its reads can wait until the matmul's turn.
static bool take_chain(raising *r, rig_why *why) {
    rig_node *taken[LONGEST_CHAIN] = {NULL};
    bool is_safe = rig_leaves_reads_alone(r->graph, &r->raised, &r->raised, NULL, why);
    for (int i = 0; i < r->n_chain; i++) {
        taken[i] = r->graph->nodes[r->chain[i]];
        r->graph->nodes[r->chain[i]] = NULL;
        is_safe = is_safe && rig_can_pass(r->graph, taken[i], r->chain[i] + 1, r->at, why);
    }
    for (int i = 0; i < r->n_chain; i++) {
        if (is_safe)
            rig_move_origins(r->matmul, taken[i]);
        else
            r->graph->nodes[r->chain[i]] = taken[i];
    }
    return is_safe;
}

static void try_raising(raising *r) {
    rig_node *matmul = r->matmul;
    const rig_node *softmax = follow(r, matmul->src[1], RIG_OP_SOFTMAX), *unfold = NULL;
    int side = 0;
    while (!softmax && side < 2 && (unfold = follow(r, matmul->src[side], RIG_OP_UNFOLD)) == NULL)
        side++;
    if (!softmax && !unfold)
        return;

    rig_checkpoint before = rig_checkpoint_of(r->graph);
    rig_why why = {"its result is changed as it is stored"};
    r->raised = (rig_node){.name = matmul->name, .notes = matmul->notes};
    if (matmul->n_terms == 0 && !matmul->rows && rig_is_float(matmul->dst->type) &&
        keeps_its_shape(r, matmul, &why) &&
        (softmax ? raise_attention(r, softmax, &why) : raise_convolution(r, unfold, side, &why)) &&
        rig_verify_node(&r->raised, &why) && suits_the_device(r, &why) && take_chain(r, &why)) {
        *matmul = r->raised;
        return;
    }
    rig_roll_back(r->graph, before);
    rig_hold_back(r->unit, matmul, &why);
}

void rig_pass_raise(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    const rig_uses *uses = rig_find_uses(unit);
    for (int at = 0; uses && at < graph->n_nodes; at++)
        if (graph->nodes[at]->op == RIG_OP_MATMUL)
            try_raising(&(raising){
                .unit = unit, .graph = graph, .uses = uses, .at = at, .matmul = graph->nodes[at]});
    rig_drop_null_nodes(graph);
}
