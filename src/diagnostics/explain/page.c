// page.html with the JSON inside it. The page makes its elements from that, setting only text.
#include "diagnostics/explain/views.h"

#include <string.h>
#include <strings.h>

static const unsigned char page[] = {
#include "page.html.inc"
    0};

static const char hosts_cpu[] = "ggml's CPU";

// To ggml a device is RIG0, and its own CPU backend is "host" to us and CPU to itself, beside our
// cpu. The page has one name for each, and calls the backend that holds our devices Outrigger.
static void rename_backend(rig_graph_view *g, int backend, rig_question *question,
                           bool has_several) {
    rig_seen_backend *seen = &g->scene.graph.backends[backend];
    const rig_seen_plan *plan = rig_main_plan(g, backend);
    char name[sizeof seen->name];
    if (plan)
        snprintf(name, sizeof name, has_several ? "Outrigger %.30s" : "Outrigger%.0s",
                 seen->name + strcspn(seen->name, "0123456789"));
    else
        snprintf(name, sizeof name, "%s", strcmp(seen->name, "CPU") == 0 ? hosts_cpu : seen->name);
    if (question->backend && strcasecmp(question->backend, seen->name) == 0)
        question->backend = seen->name;
    if (plan)
        memcpy(g->scene.graph.buffer_types[seen->buffer_type].name, "device", sizeof "device");
    memcpy(seen->name, name, sizeof name);
}

static rig_graph_view *renamed(rig_arena *arena, const rig_graph_view *real,
                               rig_question *question) {
    rig_graph_view *g = rig_arena_copy(arena, real, sizeof *g);
    if (!g || g->n_kernels == 0)
        return g;
    g->kernels = rig_arena_copy(arena, real->kernels, real->n_kernels * sizeof *real->kernels);
    for (int i = 0; g->kernels && i < g->n_kernels; i++)
        if (g->kernels[i].seen.is_handed_back)
            memcpy(g->kernels[i].seen.device, hosts_cpu, sizeof hosts_cpu);
    for (int i = 0; i < g->scene.graph.n_backends; i++)
        rename_backend(g, i, question, rig_count_our_backends(g) > 1);
    return g;
}

void rig_write_html(rig_text *text, const rig_question *question) {
    static const char marker[] = "EXPLANATION";
    rig_arena arena = {0};
    rig_observation shown = *question->observation;
    rig_question asked = *question;
    asked.observation = &shown;
    shown.graphs = RIG_NEW(&arena, rig_graph_view *, shown.n_graphs);
    for (int i = 0; shown.graphs && i < shown.n_graphs; i++)
        shown.graphs[i] = renamed(&arena, question->observation->graphs[i], &asked);
    const char *start = (const char *)page, *place = strstr(start, marker);
    rig_text_add(text, "%.*s", (int)(place - start), start);
    if (!arena.failed)
        rig_write_json(text, &asked);
    rig_text_add(text, "%s", place + strlen(marker));
    text->failed |= arena.failed;
    rig_arena_free(&arena);
}
