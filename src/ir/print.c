// Writes the text form, declaring each tensor just before its first use.
#include "ir/print.h"

#include "ir/expr.h"
#include "ir/layouts.h"
#include "ir/names.h"
#include "ir/ops.h"
#include "outrigger/ext/dispatch.h"
#include "util/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

typedef struct printer {
    rig_text text;
    rig_names taken;
    const char **names; // by tensor id; NULL until declared
} printer;

// Hosts' names repeat and may hold any byte, so they are made usable and unique.
static const char *choose_name(printer *p, const char *wanted, rig_tensor *tensor) {
    char base[64], name[96];
    snprintf(base, sizeof base, "%s", wanted);
    for (char *c = base; *c; c++)
        if (!rig_is_name_character(*c))
            *c = '_';
    snprintf(name, sizeof name, "%s%s", rig_is_usable_name(base) ? "" : "t_", base);
    size_t length = strlen(name);
    for (size_t suffix = p->taken.count; rig_names_find(&p->taken, name); suffix++)
        snprintf(name + length, sizeof name - length, "~%zu", suffix);
    const char *kept = rig_names_add(&p->taken, name, tensor);
    p->text.failed |= !kept;
    return kept ? kept : "";
}

static void print_list(printer *p, const char *label, const int64_t numbers[RIG_RANK], int count) {
    for (int i = 0; i < count; i++)
        rig_text_add(&p->text, "%s%s%" PRId64, i ? "," : label, i ? "" : "[", numbers[i]);
    rig_text_add(&p->text, "]");
}

static void print_shape(printer *p, const char *label, const rig_tensor *tensor) {
    int count = RIG_RANK;
    while (count > 1 && tensor->shape[count - 1] == 1)
        count--;
    print_list(p, label, tensor->shape, count);
}

static void print_type_and_shape(printer *p, const rig_tensor *tensor) {
    rig_text_add(&p->text, " %s", rig_formats[tensor->type]->name);
    print_shape(p, " ", tensor);
}

static void declare_value(printer *p, const rig_value *value) {
    rig_tensor *whole = value->whole;
    if (p->names[whole->id])
        return;
    p->names[whole->id] = choose_name(p, whole->name, whole);
    rig_text_add(&p->text, "%s = %s", p->names[whole->id], rig_role_keyword(value->role));
    print_type_and_shape(p, whole);
    rig_text_add(&p->text, "\n");
}

static void declare(printer *p, rig_tensor *tensor) {
    declare_value(p, tensor->value);
    if (p->names[tensor->id])
        return;
    p->names[tensor->id] = choose_name(p, tensor->name, tensor);
    rig_text_add(&p->text, "%s = view %s", p->names[tensor->id],
                 p->names[tensor->value->whole->id]);
    print_type_and_shape(p, tensor);
    if (!rig_is_packed(tensor))
        print_list(p, " strides=", tensor->stride, RIG_RANK);
    if (tensor->offset)
        rig_text_add(&p->text, " offset=%zu", tensor->offset);
    rig_text_add(&p->text, "\n");
}

// The fewest digits that read back as the same float.
static void print_number(printer *p, const char *prefix, float number) {
    char digits[32];
    for (int precision = 6; precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (strtof(digits, NULL) == number)
            break;
    }
    rig_text_add(&p->text, "%s%s", prefix, digits);
}

static void print_attribute(printer *p, const rig_attribute *attribute, const rig_params *params) {
    int32_t word;
    float number;
    memcpy(&word, (const char *)params + attribute->offset, sizeof word);
    memcpy(&number, &word, sizeof number);
    if (attribute->kind == RIG_ATTRIBUTE_CHOICE) {
        rig_text_add(&p->text, " %s=%s", attribute->name, attribute->choices[word]);
    } else if (attribute->kind == RIG_ATTRIBUTE_INT && word != (int32_t)attribute->preset) {
        rig_text_add(&p->text, " %s=%d", attribute->name, (int)word);
    } else if (attribute->kind == RIG_ATTRIBUTE_FLOAT && number != attribute->preset) {
        rig_text_add(&p->text, " %s", attribute->name);
        print_number(p, "=", number);
    }
}

static void print_operand(printer *p, const rig_node *node, int index, const int *step_numbers) {
    rig_term term = node->terms[index];
    if (term.kind == RIG_TERM_RESULT)
        rig_text_add(&p->text, " _");
    else if (term.kind == RIG_TERM_ARG)
        rig_text_add(&p->text, " %s", p->names[node->arg[term.a]->id]);
    else if (term.kind == RIG_TERM_NUMBER)
        print_number(p, " ", term.number);
    else
        rig_text_add(&p->text, " %%%d", step_numbers[index]);
}

static void print_steps(printer *p, const rig_node *node) {
    int step_numbers[RIG_MAX_TERMS] = {0}, n_steps = 0;
    for (int i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        if (term.kind != RIG_TERM_CALL)
            continue;
        rig_text_add(&p->text, "%s %s", n_steps ? "," : "", rig_fn_names[term.fn]);
        step_numbers[i] = n_steps++;
        print_operand(p, node, term.a, step_numbers);
        if (rig_fn_is_binary(term.fn))
            print_operand(p, node, term.b, step_numbers);
    }
    if (n_steps == 0)
        print_operand(p, node, node->n_terms - 1, step_numbers);
}

static bool needs_shape(const rig_node *node) {
    if (rig_ops[node->op]->takes_shape)
        return !node->src[0] || !rig_same_shape(node->result, node->src[0]);
    for (int i = 0; i < node->n_args; i++)
        if (rig_same_shape(node->result, node->arg[i]))
            return false;
    return node->op == RIG_OP_MAP;
}

static void print_computation(printer *p, const rig_node *node) {
    const rig_op_info *op = rig_ops[node->op];
    if (node->op == RIG_OP_MAP && !needs_shape(node) && node->n_terms > 1) {
        print_steps(p, node);
        return;
    }
    rig_text_add(&p->text, " %s", op->name);
    int n_sources = RIG_MAX_SOURCES;
    while (n_sources > 0 && !node->src[n_sources - 1])
        n_sources--;
    for (int i = 0; i < n_sources; i++)
        rig_text_add(&p->text, " %s", node->src[i] ? p->names[node->src[i]->id] : "-");
    for (const rig_attribute *each = op->attributes; each && each->name; each++)
        print_attribute(p, each, &node->params);
    if (needs_shape(node))
        print_shape(p, " shape=", node->result);
    if (node->n_terms > 0) {
        rig_text_add(&p->text, " then");
        print_steps(p, node);
    }
}

static void print_remark(printer *p, const char *label, const char *remark) {
    if (!remark)
        return;
    rig_why safe;
    rig_say(&safe, "%s", remark);
    rig_make_printable(safe.text);
    rig_text_add(&p->text, "%s%s", label, safe.text);
}

static void print_storage(printer *p, const rig_tensor *tensor) {
    if (tensor->layout)
        rig_text_add(&p->text, "; stored as %s in a %s", rig_layout_names[tensor->layout],
                     rig_scope_names[tensor->scope]);
}

static void print_node(printer *p, const rig_node *node, const char *const *place_names) {
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++)
        declare(p, reads.tensors[i]);

    rig_tensor *dst = node->dst;
    bool is_computed = rig_is_computed(dst->value);
    bool defines = is_computed && !p->names[dst->id] && dst == dst->value->whole && !node->rows;
    if (!defines)
        declare(p, dst);
    for (int n = 1; rig_nth_dst(node, n); n++)
        declare(p, rig_nth_dst(node, n));
    const char *name = choose_name(p, defines ? dst->name : node->name, dst);
    rig_text_add(&p->text, "%s", name);
    for (int n = 1; rig_nth_dst(node, n); n++)
        rig_text_add(&p->text, ", %s", p->names[rig_nth_dst(node, n)->id]);
    rig_text_add(&p->text, " =");
    print_computation(p, node);

    if (defines) {
        p->names[dst->id] = name;
        if (node->op == RIG_OP_OPAQUE || dst->type != rig_natural_type(node) ||
            !rig_same_shape(dst, node->result)) {
            rig_text_add(&p->text, " as");
            print_type_and_shape(p, dst);
        }
    } else {
        rig_text_add(&p->text, " into %s", p->names[dst->id]);
        if (node->rows)
            rig_text_add(&p->text, " rows %s", p->names[node->rows->id]);
    }
    if (place_names) {
        const char *place =
            node->notes->why_placed ? place_names[node->notes->place] : "not placed yet";
        print_remark(p, node->joined ? "  # joined, " : "  # ", place);
        print_remark(p, ": ", node->notes->why_placed);
        print_remark(p, "; dispatched to ", node->rule ? node->rule->provider : NULL);
        print_storage(p, dst);
        for (const rig_remark *each = node->notes->held_back; each; each = each->next) {
            rig_text_add(&p->text, "; %s held back", each->pass);
            print_remark(p, ": ", each->why);
        }
    }
    rig_text_add(&p->text, "\n");
}

static void print_graph(printer *p, const rig_graph *graph, const char *const *place_names) {
    for (int i = 0; i < graph->n_nodes; i++)
        print_node(p, graph->nodes[i], place_names);
    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        if (value->role != RIG_ROLE_PRIVATE && value->role != RIG_ROLE_FOLDED)
            declare_value(p, value);
        if (value->role == RIG_ROLE_OUTPUT)
            rig_text_add(&p->text, "output %s\n", p->names[value->whole->id]);
    }
}

char *rig_print_placed(const rig_graph *graph, const char *const *place_names) {
    printer p = {.names = calloc(graph->n_tensors + 1, sizeof(const char *))};
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); // the host's may use decimal commas
    p.text.failed = !p.names || !plain;
    if (p.names && plain) {
        locale_t before = uselocale(plain);
        print_graph(&p, graph, place_names);
        uselocale(before);
    }
    if (plain)
        freelocale(plain);
    free(p.names);
    rig_names_free(&p.taken);
    return rig_text_finish(&p.text);
}

char *rig_graph_print(const rig_graph *graph) {
    return rig_print_placed(graph, NULL);
}
