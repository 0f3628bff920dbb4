// Reads the text form, one statement a line. docs/architecture.md gives the grammar.
#include "ir/build.h"
#include "ir/names.h"
#include "ir/ops.h"
#include "ir/verify.h"
#include "os/reading.h"
#include "os/settings.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_SIZE = 128, MOST_STATEMENTS = 100000 };

static const char spaces[] = " \t";
static const char punctuation[] = "[],=";

typedef struct parser {
    rig_graph *graph;
    rig_names names;
    const char *next;     // the text after `word`
    char word[WORD_SIZE]; // a word, one punctuation mark, or empty at the end of a line
    bool failed;
    rig_why why;
} parser;

// Keeps the first error of a line, so callers may carry on and check once.
#define COMPLAIN(p, ...)                                                                           \
    ((p)->failed ? false : ((p)->failed = true, rig_decline(&(p)->why, __VA_ARGS__)))

static void advance(parser *p) {
    p->next += strspn(p->next, spaces);
    size_t length =
        *p->next && strchr(punctuation, *p->next) ? 1 : strcspn(p->next, " \t\r\n#[],=");
    if (length >= WORD_SIZE)
        COMPLAIN(p, "a word is %zu characters long; the limit is %d", length, WORD_SIZE - 1);
    snprintf(p->word, sizeof p->word, "%.*s", p->failed ? 0 : (int)length, p->next);
    p->next += length;
    // A no-break space, pasted from a page, would be invisible in any other message.
    for (const char *c = p->word; *c; c++)
        if (*c & 0x80)
            COMPLAIN(p, "'%s' holds a character that is not ASCII, as only a comment may", p->word);
}

static bool at(const parser *p, const char *word) {
    return strcmp(p->word, word) == 0;
}

static bool at_attribute(const parser *p) {
    return p->word[0] && p->next[strspn(p->next, spaces)] == '=';
}

static bool accept(parser *p, const char *word) {
    bool found = at(p, word);
    if (found)
        advance(p);
    return found;
}

static bool expected(parser *p, const char *what) {
    return p->word[0] ? COMPLAIN(p, "expected %s, found '%s'", what, p->word)
                      : COMPLAIN(p, "expected %s, found the end of the line", what);
}

static bool expect(parser *p, const char *word) {
    char quoted[16];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    return accept(p, word) || expected(p, quoted);
}

static int64_t parse_integer(parser *p, int64_t least, int64_t most) {
    char *end;
    errno = 0;
    long long number = strtoll(p->word, &end, 10);
    if (end == p->word || *end)
        return expected(p, "a whole number");
    if (errno || number < least || number > most)
        return COMPLAIN(p, "%s is out of range", p->word);
    advance(p);
    return number;
}

static float parse_float(parser *p) {
    char *end;
    float number = strtof(p->word, &end);
    if (end == p->word || *end)
        return expected(p, "a number");
    advance(p);
    return number;
}

// Entries that the text leaves out keep the values that they had.
static void parse_list(parser *p, int64_t numbers[RIG_RANK]) {
    int count = 0;
    expect(p, "[");
    do
        numbers[count++] = parse_integer(p, 0, RIG_MAX_BYTES);
    while (count < RIG_RANK && accept(p, ","));
    expect(p, "]");
}

static void parse_shape(parser *p, int64_t shape[RIG_RANK]) {
    for (int axis = 0; axis < RIG_RANK; axis++)
        shape[axis] = 1;
    parse_list(p, shape);
}

static rig_type parse_type(parser *p) {
    rig_type type = rig_type_named(p->word);
    if (type == RIG_TYPE_OPAQUE && !at(p, "opaque"))
        expected(p, "a type such as f32 or q4_0");
    advance(p);
    return type;
}

static rig_tensor *parse_tensor(parser *p) {
    rig_tensor *tensor = rig_names_find(&p->names, p->word);
    if (!tensor && rig_is_usable_name(p->word))
        COMPLAIN(p, "%s is not defined", p->word);
    else if (!tensor)
        expected(p, "the name of a tensor");
    advance(p);
    return tensor;
}

static bool at_end(parser *p) {
    return (!p->word[0] || expected(p, "the end of the line")) && !p->failed;
}

static rig_tensor *parse_declaration(parser *p, const char *name, rig_role role) {
    int64_t shape[RIG_RANK];
    rig_type type = parse_type(p);
    parse_shape(p, shape);
    return at_end(p) ? rig_build_value(p->graph, name, role, type, shape) : NULL;
}

static rig_tensor *parse_view(parser *p, const char *name) {
    rig_tensor *base = parse_tensor(p);
    rig_tensor geometry = {.type = parse_type(p)};
    parse_shape(p, geometry.shape);
    if (p->failed || !rig_verify_shape(geometry.type, geometry.shape, &p->why)) {
        p->failed = true;
        return NULL;
    }
    rig_pack_strides(&geometry);
    if (accept(p, "strides") && expect(p, "="))
        parse_list(p, geometry.stride);
    if (accept(p, "offset") && expect(p, "="))
        geometry.offset = parse_integer(p, 0, RIG_MAX_BYTES);
    return at_end(p) ? rig_build_view(p->graph, name, base, &geometry) : NULL;
}

static rig_tensor *parse_rearrangement(parser *p, const char *name, bool is_reshape) {
    rig_tensor *base = parse_tensor(p);
    int64_t numbers[RIG_RANK] = {0, 1, 2, 3};
    (is_reshape ? parse_shape : parse_list)(p, numbers);
    if (!at_end(p))
        return NULL;
    return (is_reshape ? rig_build_reshape : rig_build_permute)(p->graph, name, base, numbers);
}

static int parse_operand(parser *p, rig_expr *expr, const int *steps, int n_steps) {
    if (accept(p, "_"))
        return rig_expr_result(expr);
    if (p->word[0] == '%') {
        memmove(p->word, p->word + 1, strlen(p->word));
        int64_t step = parse_integer(p, 0, n_steps - 1);
        return p->failed ? 0 : steps[step];
    }
    if (rig_is_usable_name(p->word))
        return rig_expr_arg(expr, parse_tensor(p));
    return rig_expr_number(expr, parse_float(p));
}

static void parse_steps(parser *p, rig_node_spec *draft) {
    int steps[RIG_MAX_TERMS] = {0}, n_steps = 0;
    do {
        rig_fn fn = rig_fn_named(p->word);
        if (fn != RIG_FN_COUNT)
            advance(p);
        int term = parse_operand(p, &draft->expr, steps, n_steps);
        if (fn != RIG_FN_COUNT) {
            int b = rig_fn_is_binary(fn) ? parse_operand(p, &draft->expr, steps, n_steps) : term;
            term = rig_expr_call(&draft->expr, fn, term, b);
        }
        draft->last_term = steps[n_steps++] = term;
    } while (n_steps < RIG_MAX_TERMS && accept(p, ","));
    if (at(p, ","))
        COMPLAIN(p, "an expression has over %d steps", RIG_MAX_TERMS);
}

static void set_attribute(rig_params *params, const rig_attribute *attribute, int32_t word,
                          float number) {
    bool is_float = attribute->kind == RIG_ATTRIBUTE_FLOAT;
    memcpy((char *)params + attribute->offset, is_float ? (void *)&number : &word, sizeof word);
}

static void parse_attribute(parser *p, const rig_op_info *op, rig_params *params) {
    const rig_attribute *attribute = op->attributes;
    while (attribute && attribute->name && !at(p, attribute->name))
        attribute++;
    if (!attribute || !attribute->name) {
        COMPLAIN(p, "%s has no attribute '%s'", op->name, p->word);
        return;
    }
    advance(p);
    expect(p, "=");
    int word = 0;
    float number = 0;
    if (attribute->kind == RIG_ATTRIBUTE_FLOAT) {
        number = parse_float(p);
    } else if (attribute->kind == RIG_ATTRIBUTE_INT) {
        word = (int)parse_integer(p, INT32_MIN, INT32_MAX);
    } else if (p->word[0] || expected(p, "a value")) {
        p->failed = rig_choose(attribute->name, p->word, attribute->choices, &word, &p->why);
        advance(p);
    }
    set_attribute(params, attribute, word, number);
}

static void parse_op(parser *p, rig_node_spec *draft, int64_t result_shape[RIG_RANK]) {
    const rig_op_info *op = rig_ops[draft->op];
    for (const rig_attribute *each = op->attributes; each && each->name; each++)
        set_attribute(&draft->params, each, (int32_t)each->preset, each->preset);

    for (int i = 0; i < RIG_MAX_SOURCES && !at_attribute(p); i++)
        if (!accept(p, "-") && rig_is_usable_name(p->word))
            draft->src[i] = parse_tensor(p);
    while (!p->failed && at_attribute(p)) {
        if (accept(p, "shape") && expect(p, "=")) {
            parse_shape(p, result_shape);
            draft->result_shape = result_shape;
        } else {
            parse_attribute(p, op, &draft->params);
        }
    }
    if (accept(p, "then"))
        parse_steps(p, draft);
}

static rig_tensor *parse_node(parser *p, const char *name, rig_node_spec draft) {
    int64_t result_shape[RIG_RANK], stored_shape[RIG_RANK];
    draft.op = rig_op_named(p->word);
    if (draft.op != RIG_OP_COUNT) {
        advance(p);
        parse_op(p, &draft, result_shape);
    } else if (rig_fn_named(p->word) != RIG_FN_COUNT) {
        draft.op = RIG_OP_MAP;
        parse_steps(p, &draft);
    } else {
        expected(p, "an op, a function or a declaration");
    }

    if (accept(p, "as")) {
        draft.stored_type = parse_type(p);
        if (at(p, "[")) {
            parse_shape(p, stored_shape);
            draft.stored_shape = stored_shape;
        }
    } else if (accept(p, "into")) {
        draft.into = parse_tensor(p);
        draft.rows = accept(p, "rows") ? parse_tensor(p) : NULL;
    }
    rig_tensor *stored = at_end(p) ? rig_build_node(p->graph, name, &draft) : NULL;
    if (stored && !rig_verify_overwrites(p->graph->nodes[p->graph->n_nodes - 1], &p->why))
        p->failed = true;
    return stored;
}

// From just after the name. Further results follow it, as in "y, state = ...".
static rig_tensor *parse_definition(parser *p, const char *name) {
    rig_node_spec draft = {0};
    for (int i = 0; i < RIG_MAX_EXTRA_DSTS && accept(p, ","); i++)
        draft.extra_dst[i] = parse_tensor(p);
    if (!expect(p, "="))
        return NULL;
    if (draft.extra_dst[0])
        return parse_node(p, name, draft);
    for (rig_role role = RIG_ROLE_PRIVATE; role <= RIG_ROLE_STATE; role++)
        if (accept(p, rig_role_keyword(role)))
            return parse_declaration(p, name, role);
    if (accept(p, "view"))
        return parse_view(p, name);
    bool is_reshape = accept(p, "reshape");
    if (is_reshape || accept(p, "permute"))
        return parse_rearrangement(p, name, is_reshape);
    return parse_node(p, name, draft);
}

static void parse_statement(parser *p) {
    char name[WORD_SIZE];
    bool is_output = accept(p, "output");
    memcpy(name, p->word, sizeof name);
    if (is_output) {
        rig_tensor *result = parse_tensor(p);
        if (at_end(p))
            rig_build_output(p->graph, name, result);
        return;
    }
    if (!rig_is_usable_name(name))
        expected(p, "a name that starts with a letter and is not a function or keyword");
    if (rig_names_find(&p->names, name))
        COMPLAIN(p, "%s is already defined", name);
    advance(p);
    rig_tensor *tensor = parse_definition(p, name);
    if (tensor && !rig_names_add(&p->names, name, tensor))
        rig_build_fail(p->graph, RIG_NO_MEMORY, name, "out of memory");
}

static rig_status parse_lines(parser *p, rig_why *why) {
    p->next = rig_after_byte_order_mark(p->next);
    for (int line = 1, n_statements = 0; *p->next; line++) {
        int n_nodes = p->graph->n_nodes;
        advance(p);
        if (p->word[0] && ++n_statements > MOST_STATEMENTS)
            COMPLAIN(p, "the graph is over the limit of %d statements", MOST_STATEMENTS);
        else if (p->word[0])
            parse_statement(p);
        if (p->graph->n_nodes > n_nodes)
            p->graph->nodes[n_nodes]->notes->line = line;
        if (p->failed)
            return rig_fail(why, RIG_INVALID, "line %d: %.300s", line, p->why.text);
        if (p->graph->status != RIG_OK)
            return rig_fail(why, p->graph->status, "line %d: %.300s", line, p->graph->why.text);
        p->next = rig_next_line(p->next);
    }
    return rig_verify_graph(p->graph, why);
}

rig_status rig_graph_parse(const char *text, rig_graph **out_graph, rig_why *why) {
    parser p = {.graph = rig_graph_new(), .next = text};
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); // the host's may use decimal commas
    rig_status status;
    if (p.graph && plain) {
        locale_t before = uselocale(plain);
        status = parse_lines(&p, why);
        uselocale(before);
    } else {
        status = rig_fail(why, RIG_NO_MEMORY, "no memory to read a graph");
    }
    if (plain)
        freelocale(plain);
    rig_names_free(&p.names);
    if (status != RIG_OK)
        rig_graph_free(p.graph);
    *out_graph = status == RIG_OK ? p.graph : NULL;
    return status;
}
