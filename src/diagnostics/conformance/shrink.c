// First cuts the graph off after the earliest node at which it fails. Then, until nothing more will
// go, deletes each line, or turns the node on it into an input.
#include "diagnostics/conformance/shrink.h"

#include "formats/formats.h"
#include "ir/graph.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct shrinker {
    char *text;
    rig_fails_fn *fails;
    void *data;
} shrinker;

// Keeps the text with bytes `from` to `to` replaced, if that still fails.
static bool try_edit(shrinker *self, size_t from, size_t to, const char *replacement) {
    rig_text edited = {0};
    rig_text_add(&edited, "%.*s%s%s", (int)from, self->text, replacement, self->text + to);
    char *text = rig_text_finish(&edited);
    rig_graph *graph = NULL;
    bool is_kept =
        text && rig_graph_parse(text, &graph, NULL) == RIG_OK && self->fails(self->data, text);
    rig_graph_free(graph);
    free(is_kept ? self->text : text);
    self->text = is_kept ? text : self->text;
    return is_kept;
}

static size_t next_line(const shrinker *self, size_t at) {
    return at + strcspn(self->text + at, "\n") + 1;
}

// Gives statements about the result of the node on a line, or false if the line has none.
static bool describe(const shrinker *self, size_t at, char as_input[256], char as_output[256]) {
    int line = 1;
    for (size_t start = 0; start < at; start = next_line(self, start))
        line++;
    rig_graph *graph = NULL;
    const rig_tensor *dst = NULL;
    if (rig_graph_parse(self->text, &graph, NULL) == RIG_OK)
        for (int i = 0; i < graph->n_nodes; i++)
            dst = graph->nodes[i]->notes->line == line ? graph->nodes[i]->dst : dst;
    int length = (int)strcspn(self->text + at, " ");
    if (dst) {
        snprintf(as_input, 256,
                 "%.*s = input %s [%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]\n", length,
                 self->text + at, rig_formats[dst->type]->name, dst->shape[0], dst->shape[1],
                 dst->shape[2], dst->shape[3]);
        *as_output = '\0'; // state is compared anyway
        if (rig_is_computed(dst->value))
            snprintf(as_output, 256, "output %.*s\n", length, self->text + at);
    }
    rig_graph_free(graph);
    return dst != NULL;
}

char *rig_shrink(const char *text, rig_fails_fn *fails, void *data) {
    shrinker self = {strdup(text), fails, data};
    char as_input[256], as_output[256];
    for (size_t at = 0; self.text && self.text[at]; at = next_line(&self, at))
        if (describe(&self, at, as_input, as_output) &&
            try_edit(&self, next_line(&self, at), strlen(self.text), as_output))
            break;
    for (bool has_shrunk = self.text != NULL; has_shrunk;) {
        has_shrunk = false;
        for (size_t at = 0; self.text[at];) {
            size_t end = next_line(&self, at);
            if (try_edit(&self, at, end, "") ||
                (describe(&self, at, as_input, as_output) && try_edit(&self, at, end, as_input)))
                has_shrunk = true;
            else
                at = end;
        }
    }
    return self.text;
}
