#include "diagnostics/conformance/sketch.h"

#include "ir/names.h"
#include "ir/ops.h"
#include "util/text.h"
#include "util/util.h"

#include <inttypes.h>
#include <string.h>

#define LIST "[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]"
#define ITEMS(list) (list)[0], (list)[1], (list)[2], (list)[3]

const char *const rig_arrangement_names[RIG_ARRANGEMENT_COUNT] = {
    "packed",     "in padded rows", "in unaligned rows",  "in every other element",
    "transposed", "permuted",       "in padded matrices", "at an offset"};

rig_operand *rig_add_operand(rig_sketch *sketch, const char *name, rig_role role, rig_type type,
                             const int64_t shape[RIG_RANK]) {
    rig_operand *operand = &sketch->operands[sketch->n_operands++];
    *operand = (rig_operand){.role = role, .type = type, .shape = {ITEMS(shape)}};
    snprintf(operand->name, sizeof operand->name, "%s", name);
    return operand;
}

static bool is_bare(const rig_graph *graph, const char *line) {
    if (graph->n_nodes != 1 || strstr(line, " then ") || strstr(line, " as ") ||
        strstr(line, " into "))
        return false;
    const rig_node *node = graph->nodes[0];
    bool is_one_step = node->op != RIG_OP_MAP || strcspn(line, ",\n") == strcspn(line, "\n");
    return is_one_step && rig_elements(node->result) > 1 && graph->n_tensors == graph->n_values &&
           graph->n_values <= RIG_MAX_SOURCES + 1;
}

bool rig_sketch_parse(const char *text, rig_sketch *out_sketch) {
    const char *line = text;
    while (line && strncmp(line, "y =", 3) != 0 && strncmp(line, "y,", 2) != 0)
        line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL;
    rig_graph *graph = NULL;
    bool is_form = line && rig_graph_parse(text, &graph, NULL) == RIG_OK && is_bare(graph, line);
    if (is_form) {
        *out_sketch = (rig_sketch){.op = graph->nodes[0]->op};
        snprintf(out_sketch->node, sizeof out_sketch->node, "%.*s", (int)strcspn(line, "\n"), line);
    }
    for (int i = 0; is_form && i < graph->n_values; i++) {
        const rig_tensor *whole = graph->values[i]->whole;
        if (!rig_is_computed(whole->value))
            rig_add_operand(out_sketch, whole->name, whole->value->role, whole->type, whole->shape);
    }
    rig_graph_free(graph);
    return is_form;
}

bool rig_can_arrange(const rig_operand *operand, rig_arrangement arrangement) {
    const int64_t *shape = operand->shape;
    bool has_rows = shape[1] * shape[2] * shape[3] > 1;
    bool has_elements = shape[0] > 1 && !rig_is_quantised(operand->type);
    switch (arrangement) {
    case RIG_PADDED_ROWS:
        return has_rows;
    case RIG_SPACED_ELEMENTS:
        return has_elements;
    case RIG_TRANSPOSED:
        return has_elements && shape[1] > 1;
    case RIG_PERMUTED:
        return shape[1] > 1 && shape[2] > 1;
    case RIG_PADDED_MATRICES:
        return shape[2] * shape[3] > 1;
    default:
        return true;
    }
}

static void swap_with_next(int64_t *pair) {
    int64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

static void add_declaration(rig_text *text, const rig_operand *operand) {
    const rig_format *format = rig_formats[operand->type];
    const char *role = rig_role_keyword(operand->role);
    rig_arrangement how = operand->arrangement;
    if (how == RIG_PACKED && !operand->data) {
        rig_text_add(text, "%s = %s %s " LIST "\n", operand->name, role, format->name,
                     ITEMS(operand->shape));
        return;
    }
    int64_t all[RIG_RANK] = {ITEMS(operand->shape)}, stride[RIG_RANK] = {format->block_size};
    int swapped = how == RIG_TRANSPOSED ? 0 : how == RIG_PERMUTED ? 1 : -1;
    all[0] += how == RIG_PADDED_ROWS       ? rig_max(32, format->block_length)
              : how == RIG_UNALIGNED_ROWS  ? 3L * format->block_length
              : how == RIG_SPACED_ELEMENTS ? all[0]
                                           : 0;
    all[1] += how == RIG_PADDED_MATRICES;
    all[2] += how == RIG_PADDED_MATRICES;
    all[3] += how == RIG_AT_OFFSET;
    if (swapped >= 0)
        swap_with_next(all + swapped);
    stride[1] = rig_row_size(operand->type, all[0]);
    for (int axis = 2; axis < RIG_RANK; axis++)
        stride[axis] = stride[axis - 1] * all[axis - 1];
    if (swapped >= 0)
        swap_with_next(stride + swapped);
    stride[0] *= how == RIG_SPACED_ELEMENTS ? 2 : 1;
    int64_t offset = how == RIG_AT_OFFSET ? stride[3] : how == RIG_UNALIGNED_ROWS ? stride[0] : 0;

    // An operand's own name may say what it holds.
    char name[48];
    snprintf(name, sizeof name, "%s_%s", operand->data ? operand->data : operand->name,
             operand->data ? operand->name : "whole");
    rig_text_add(text, "%s = %s %s " LIST "\n", name, role, format->name, ITEMS(all));
    rig_text_add(text, "%s = view %s %s " LIST " strides=" LIST " offset=%" PRId64 "\n",
                 operand->name, name, format->name, ITEMS(operand->shape), ITEMS(stride), offset);
}

char *rig_sketch_text(const rig_sketch *sketch) {
    rig_text text = {0};
    for (int i = 0; i < sketch->n_operands; i++)
        add_declaration(&text, &sketch->operands[i]);
    bool is_map = sketch->op == RIG_OP_MAP;
    rig_text_add(&text, "%s%s", sketch->node, !*sketch->epilogue ? "" : is_map ? ", " : " then ");
    for (const char *c = sketch->epilogue; *c; c++) {
        if (*c == '@')
            rig_text_add(&text, is_map ? "%%0" : "_");
        else if (*c == '#')
            rig_text_add(&text, "%%%d", is_map);
        else
            rig_text_add(&text, "%c", *c);
    }
    rig_text_add(&text, "%s%s\n%s", *sketch->store ? " " : "", sketch->store,
                 strstr(sketch->store, "into") ? "" : "output y\n");
    return rig_text_finish(&text);
}
