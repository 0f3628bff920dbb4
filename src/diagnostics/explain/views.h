// The forms that an explanation takes. Each adds to `text`, which fails if memory runs out.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_VIEWS_H
#define RIG_DIAGNOSTICS_EXPLAIN_VIEWS_H

#include "diagnostics/explain/observation.h"
#include "util/text.h"

// The observation has at least one graph.
typedef struct rig_question {
    const rig_observation *observation;
    const char *backend; // the one that the user cares about, or NULL for the first
    const char *changes; // for a what-if, or NULL
    const char *command, *model, *machine; // each may be NULL
} rig_question;

// RIG_NONE if this graph's scheduler has no such backend.
int rig_chosen_backend(const rig_question *question, const rig_graph_view *graph);

typedef void rig_view_fn(rig_text *text, const rig_question *question);
rig_view_fn rig_write_summary, rig_write_what_if, rig_write_json, rig_write_html, rig_write_trace;

// Fails if no node has that name.
rig_status rig_write_story(rig_text *text, const rig_question *question, const char *name,
                           rig_why *why);

// Adds `paragraph`, which it empties, in lines that fit a terminal. The first starts with `lead`,
// and the others are indented as far. Returns how many there are.
int rig_add_wrapped(rig_text *text, const char *lead, rig_text *paragraph);

// ---- For a backend that is Outrigger's --------------------------------------------------------

// What closing a gap saves, alone or after the gaps before it.
rig_estimate rig_saving_of(const rig_forecast *forecast, int gap, bool is_alone);
// Over all of the backend's splits. False if it is not Outrigger's, or a forecast is missing.
bool rig_sum_forecasts(const rig_graph_view *graph, int backend, rig_estimate *out_now,
                       rig_estimate *out_changed);

// Adds the table of gaps, if closing them would change anything, and returns how many lines that
// took.
int rig_add_ranking(rig_text *text, const rig_seen_plan *plan, int most_rows);
// Adds a sentence if a device's quotes are far from its times.
void rig_add_bad_quotes(rig_text *text, const rig_graph_view *graph);
// Adds nothing where rig_sum_forecasts() is false.
bool rig_add_device_what_if(rig_text *text, const rig_graph_view *graph, int backend,
                            const char *changes);

#endif
