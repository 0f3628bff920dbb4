// Which weights gain from repacking, and the making of those copies. The runtime decides whether
// there is room for them.
#include "cpu/repacked.h"
#include "drivers/cpu/matmul.h"
#include "ir/graph.h"
#include "os/pages.h"

#include <stdlib.h>
#include <string.h>

// A file's pages are released a slab at a time, so little of a weight is ever in memory twice.
enum { SLAB_SIZE = 8 << 20, TASK_SIZE = 256 << 10 };

typedef struct repacked {
    char *panels;
    size_t size;
} repacked;

static int64_t panels_in_matrix(const rig_tensor *w) {
    return rig_divide_up(w->shape[1], RIG_PANEL);
}

static int64_t panel_size(const rig_tensor *w) {
    return RIG_PANEL * rig_repacked_row_size(rig_formats[w->type], w->shape[0]);
}

rig_weight_layout rig_layout_for_weight(const rig_cpu_isa *isa, const rig_node *node,
                                        rig_why *why) {
    const rig_tensor *w = node->src[0];
    rig_weight_layout layout = rig_best_layout(isa, w->type);
    if (layout == RIG_AS_STORED)
        rig_say(why, "%s gains nothing from another layout here", rig_formats[w->type]->name);
    else if (rig_is_precise(node))
        rig_say(why, "the node asks for F32");
    else if (!w->constant || !w->value->memory)
        rig_say(why, "they may change from one run to the next");
    else if (strcmp(w->name, "token_embd.weight") == 0) // as llama.cpp names a tied output matrix
        rig_say(why, "the host looks tokens up in them, so a copy would double them");
    else if (!rig_is_packed(w) || rig_elements(w) == 0)
        rig_say(why, "they are a view with gaps");
    else
        return layout;
    return RIG_AS_STORED;
}

rig_weights rig_weights_of(const rig_node *node, rig_weight_layout layout, int64_t matrix,
                           int64_t first, int count) {
    const rig_tensor *w = node->src[0];
    if (layout == RIG_AS_STORED) {
        rig_row row = {first, matrix % w->shape[2], matrix / w->shape[2]};
        return (rig_weights){w->type, rig_row_start(w, row), w->stride[1], count};
    }
    const repacked *copy = node->packed;
    int64_t size = panel_size(w), panel = matrix * panels_in_matrix(w) + first / RIG_PANEL;
    return (rig_weights){w->type, copy->panels + panel * size, size / RIG_PANEL, count};
}

typedef struct slab {
    const rig_node *node;
    rig_weight_layout layout;
    char *panels;
    int64_t first, end, panels_per_task;
} slab;

static rig_weights rows_of_panel(const rig_node *node, int64_t panel) {
    const rig_tensor *w = node->src[0];
    int64_t first = panel % panels_in_matrix(w) * RIG_PANEL;
    return rig_weights_of(node, RIG_AS_STORED, panel / panels_in_matrix(w), first,
                          (int)rig_min(RIG_PANEL, w->shape[1] - first));
}

static void repack_panels(void *data, int64_t task, int thread) {
    (void)thread;
    const slab *s = data;
    const rig_tensor *w = s->node->src[0];
    int64_t first = s->first + task * s->panels_per_task;
    for (int64_t panel = first; panel < rig_min(first + s->panels_per_task, s->end); panel++)
        rig_repack(rows_of_panel(s->node, panel), w->shape[0], s->layout,
                   s->panels + panel * panel_size(w));
}

// The weights can always be read where they are, so a want of memory is no error.
rig_status rig_repack_weight(void *isa, rig_context *context, const rig_node *node, uint32_t layout,
                             void **out_packed, rig_why *why) {
    (void)isa, (void)why;
    const rig_tensor *w = node->src[0];
    int64_t n_panels = panels_in_matrix(w) * w->shape[2] * w->shape[3], size = panel_size(w);
    repacked *copy = *out_packed = malloc(sizeof *copy);
    if (copy)
        *copy = (repacked){rig_huge_pages_alloc(n_panels * size), n_panels * size};
    if (!copy || !copy->panels) {
        free(copy);
        *out_packed = NULL;
        return RIG_OK;
    }
    slab s = {node, layout, copy->panels, .panels_per_task = rig_divide_up(TASK_SIZE, size)};
    bool releases = n_panels * size > SLAB_SIZE && rig_is_mapped_file(w->host, rig_extent(w));
    for (; s.first < n_panels; s.first = s.end) {
        s.end = rig_min(n_panels, s.first + rig_divide_up(SLAB_SIZE, size));
        context->parallel(context, rig_divide_up(s.end - s.first, s.panels_per_task), repack_panels,
                          &s);
        const char *read = rows_of_panel(node, s.first).first;
        if (releases && s.end < n_panels)
            rig_drop_mapped_pages(read, rows_of_panel(node, s.end).first - read);
    }
    return RIG_OK;
}

void rig_free_repacked(void *packed) {
    repacked *copy = packed;
    rig_pages_free(copy->panels, copy->size);
    free(copy);
}
