// `outrigger explain`.
#include "cli/cli.h"
#include "cli/command_line.h"
#include "cli/launch.h"
#include "cli/machine.h"
#include "diagnostics/explain/reasons.h"
#include "diagnostics/explain/views.h"
#include "diagnostics/explain/what_if.h"
#include "os/reading.h"
#include "os/settings.h"
#include "os/variables.h"
#include "os/writing.h"
#include "util/log.h"
#include "util/util.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool wants_plugin(void) {
    const char *devices = rig_variable("OUTRIGGER_DEVICE");
    char first[8];
    return !devices || !rig_next_item(&devices, first, sizeof first) ||
           strcasecmp(first, "none") != 0;
}

static rig_status prepare(const rig_arguments *arguments, rig_why *why) {
    const char *const files[] = {arguments->json, arguments->html, arguments->trace};
    if (!arguments->rest[0])
        return rig_fail(
            why, RIG_INVALID,
            "explain needs a command, as in: outrigger explain -- llama-bench -m model.gguf");
    if (arguments->what_if)
        RIG_TRY(rig_check_changes(arguments->what_if, why));
    for (size_t i = 0; i < RIG_COUNT_OF(files); i++) {
        const char *next = files[(i + 1) % RIG_COUNT_OF(files)];
        if (files[i] && next && rig_is_same_file(files[i], next))
            return rig_fail(why, RIG_INVALID, "--json, --html and --trace need a file each");
        if (files[i])
            RIG_TRY(rig_check_writable(files[i], why));
    }
    if (wants_plugin())
        RIG_TRY(rig_arrange_plugin(arguments->rest[0], why));
    else
        unsetenv("OUTRIGGER_DEVICE");
    RIG_TRY(rig_preload("liboutrigger-observer.so", why));
    if (setenv(RIG_WHAT_IF_VARIABLE, arguments->what_if ? arguments->what_if : "", 1) != 0 ||
        rig_share_file(RIG_RECORD_VARIABLE) < 0)
        return rig_fail(why, RIG_NO_MEMORY, "cannot make a file for the record: %s",
                        strerror(errno));
    return RIG_OK;
}

static rig_status settle_backend(rig_question *question, rig_why *why) {
    const rig_observation *o = question->observation;
    for (int i = 0; i < o->n_graphs; i++)
        if (rig_chosen_backend(question, o->graphs[i]) != RIG_NONE)
            return RIG_OK;
    const char *names[RIG_MAX_BACKENDS + 1] = {NULL};
    for (int i = 0; i < o->graphs[0]->scene.graph.n_backends; i++)
        names[i] = rig_backend_name(o->graphs[0], i);
    int choice;
    RIG_TRY(rig_choose("--backend", question->backend, names, &choice, why));
    question->backend = names[choice];
    return RIG_OK;
}

static bool write_view(const char *path, rig_view_fn *view, const rig_question *question) {
    rig_text text = {0};
    rig_why why;
    if (!path)
        return true;
    view(&text, question);
    return rig_holds(rig_write_text(path, rig_text_finish(&text), &why), &why);
}

// The run may have been long, so a mistake in one question loses none of the other answers.
static bool answer(const rig_arguments *arguments, const rig_observation *observation) {
    rig_machine machine = rig_this_machine(NULL);
    char *command = rig_describe_command(arguments->rest), *model = rig_find_model(arguments->rest);
    rig_question question = {observation, arguments->backend, arguments->what_if, command,
                             model,       machine.summary};
    rig_why why;
    bool is_well = rig_holds(settle_backend(&question, &why), &why);
    if (!is_well)
        question.backend = question.changes = NULL;
    if (question.changes &&
        !rig_holds(rig_check_changed_ops(question.changes, observation, &why), &why)) {
        question.changes = NULL;
        is_well = false;
    }
    is_well &= write_view(arguments->json, rig_write_json, &question);
    is_well &= write_view(arguments->html, rig_write_html, &question);
    is_well &= write_view(arguments->trace, rig_write_trace, &question);

    rig_text text = {0};
    if (arguments->node)
        is_well &= rig_holds(rig_write_story(&text, &question, arguments->node, &why), &why);
    if (question.changes)
        rig_write_what_if(&text, &question);
    if (text.length == 0)
        rig_write_summary(&text, &question);
    putchar('\n');
    is_well &= rig_print(rig_text_finish(&text));
    fflush(stdout); // since we may end by the command's signal
    free(command);
    free(model);
    return is_well;
}

static bool explain_record(const rig_arguments *arguments) {
    rig_observation observation = {0};
    rig_why why = {"no memory to read what was recorded"};
    char *record;
    size_t size;
    const char *path = getenv(RIG_RECORD_VARIABLE);
    bool is_well =
        rig_holds(rig_read_file(path ? path : "", SIZE_MAX, &record, &size, &why), &why) &&
        rig_holds(rig_observation_read(&observation, record, size) ? RIG_OK : RIG_NO_MEMORY, &why);
    if (observation.is_damaged)
        rig_log("the record of the run is damaged, so only its start is explained");
    if (is_well && observation.n_graphs == 0)
        rig_log("no graph was seen: either %s gave none to ggml's scheduler, or it links ggml "
                "statically, which hides its placements, splits and times (build it with "
                "-DBUILD_SHARED_LIBS=ON)",
                arguments->rest[0]);
    is_well = is_well && observation.n_graphs > 0 && answer(arguments, &observation);
    rig_arena_free(&observation.arena);
    free(record);
    return is_well;
}

int rig_command_explain(const rig_arguments *arguments) {
    rig_why why;
    if (!rig_holds(prepare(arguments, &why), &why))
        return RIG_EXIT_USAGE;
    int status, failure = rig_launch(arguments->rest, &status);
    if (failure)
        return failure;
    return !explain_record(arguments) && status == 0 ? RIG_EXIT_FAILED : rig_exit_like(status);
}
