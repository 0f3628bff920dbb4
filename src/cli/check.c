// `outrigger check`.
#include "cli/check.h"

#include "cli/cli.h"
#include "cli/worker.h"
#include "diagnostics/conformance/catalogue.h"
#include "diagnostics/conformance/shrink.h"
#include "os/system.h"
#include "os/writing.h"

#include <string.h>
#include <unistd.h>

enum { USUAL_TIMEOUT = 120, LONGEST_TIMEOUT = 86400, FAILURES_SHOWN = 5, FAILURES_NAMED = 30 };

typedef struct checker {
    const rig_arguments *arguments;
    rig_arena arena;
    rig_worker worker;
    rig_check_run runs[RIG_MAX_DEVICES], *run;
    bool has_shrunk, cannot_ask; // for this device
} checker;

static const rig_result *note(checker *self, const char *name, const char *graph, rig_finding found,
                              double start) {
    rig_make_printable(found.why.text);
    rig_result result = {rig_arena_text(&self->arena, name), rig_arena_text(&self->arena, graph),
                         found, rig_seconds_now() - start};
    if (self->arena.failed ||
        !RIG_APPEND(&self->arena, self->run->results, self->run->count, result))
        return NULL;
    self->run->counts[found.verdict]++;
    return &self->run->results[self->run->count - 1];
}

// Once the driver has crashed or hung here it is asked no more, and the cases themselves name the
// place.
static bool accepts(void *data, const char *text) {
    checker *self = data;
    if (self->cannot_ask)
        return true;
    rig_finding found = rig_ask_worker(&self->worker, RIG_ASK, &(rig_test_case){"", .text = text});
    self->cannot_ask = self->worker.is_lost;
    if (self->cannot_ask)
        rig_log("while it was asked what it accepts, %s", found.why.text);
    return found.verdict != RIG_DECLINED;
}

// Gives a part of the filter that chooses nothing, if there is one.
static bool find_idle_part(const char *filter, const rig_catalogue *catalogue, char *part,
                           size_t size) {
    while (filter && rig_next_item(&filter, part, size)) {
        int at = 0;
        while (at < catalogue->count && !strcasestr(catalogue->cases[at].name, part))
            at++;
        if (at == catalogue->count)
            return true;
    }
    return false;
}

static bool is_chosen(const char *filter, const char *name) {
    bool is_found = !filter;
    for (char part[160]; !is_found && rig_next_item(&filter, part, sizeof part);)
        is_found = strcasestr(name, part) != NULL;
    return is_found;
}

typedef struct attempt {
    rig_worker *worker;
    rig_test_case given;
} attempt;

static bool still_fails(void *data, const char *text) {
    attempt *self = data;
    self->given.text = text;
    return rig_ask_worker(self->worker, RIG_JUDGE, &self->given).verdict == RIG_FAILED;
}

static void shrink_and_save(checker *self, const rig_test_case *failed) {
    self->has_shrunk = true;
    attempt small = {&self->worker, *failed};
    char path[64], *text = rig_shrink(failed->text, still_fails, &small);
    if (!text)
        return;
    printf("It shrinks to:\n%s", text);
    snprintf(path, sizeof path, self->worker.index ? "outrigger-%ld-%d.case" : "outrigger-%ld.case",
             (long)getpid(), self->worker.index);
    small.given.name = path;
    small.given.text = text;
    unlink(path);
    rig_ask_worker(&self->worker, RIG_SAVE, &small.given);
    if (access(path, F_OK) == 0)
        printf("The region that goes wrong is saved as %s, which `outrigger check` replays.\n",
               path);
    putchar('\n');
    free(text);
}

static void run_case(checker *self, const rig_test_case *given) {
    double start = rig_seconds_now();
    rig_finding found = rig_ask_worker(&self->worker, RIG_JUDGE, given);
    const rig_result *result =
        note(self, given->name, found.verdict == RIG_FAILED ? given->text : "", found, start);
    int n_failed = self->run->counts[RIG_FAILED];
    if (!result || found.verdict != RIG_FAILED)
        return;
    bool shrinks = given->is_shared && !self->has_shrunk && !self->worker.has_hung;
    rig_show_progress(0, NULL, NULL);
    if (n_failed <= FAILURES_NAMED || shrinks)
        printf("FAILED %s: %s\n", given->name, result->finding.why.text);
    if (shrinks)
        shrink_and_save(self, given);
    else if (n_failed <= FAILURES_SHOWN && given->earlier)
        printf("%s# and then, with the same plan:\n%s\n", given->earlier, given->text);
    else if (n_failed <= FAILURES_SHOWN)
        printf("%s\n", given->text);
    else if (n_failed == FAILURES_NAMED + 1)
        printf("Later failures are only counted; --json and --junit have them all.\n");
}

static bool close_device(checker *self) {
    rig_finding closing = {.verdict = RIG_FAILED};
    double start = rig_seconds_now();
    if (rig_stop_worker(&self->worker, &closing.why) == RIG_OK)
        return true;
    note(self, "close/", "", closing, start);
    printf("FAILED: %s\n", closing.why.text);
    return false;
}

static void run_cases(checker *self, const rig_catalogue *catalogue) {
    rig_ask_worker(&self->worker, RIG_INTRODUCE, NULL);
    for (int i = 0;
         i < catalogue->count && !(self->arguments->fail_fast && self->run->counts[RIG_FAILED]);
         i++) {
        rig_show_progress((double)i / catalogue->count, "checking", catalogue->cases[i].name);
        run_case(self, &catalogue->cases[i]);
    }
    rig_show_progress(0, NULL, NULL);
    close_device(self);
    rig_print_tallies(self->run);
}

static int check_suite(checker *self) {
    const char *filter = self->arguments->filter;
    rig_catalogue catalogue = {.accepts = accepts, .data = self};
    self->has_shrunk = self->cannot_ask = false;
    rig_fill_catalogue(&catalogue);
    self->arena.failed |= catalogue.arena.failed;
    char part[160];
    bool is_idle = find_idle_part(filter, &catalogue, part, sizeof part);
    int n_chosen = 0;
    for (int i = 0; i < catalogue.count && !catalogue.arena.failed && !is_idle; i++)
        if (is_chosen(filter, catalogue.cases[i].name))
            catalogue.cases[n_chosen++] = catalogue.cases[i];
    catalogue.count = n_chosen;
    if (self->arguments->list && self->worker.n_devices > 1)
        printf("%s:\n", self->run->device);
    for (int i = 0; i < n_chosen && self->arguments->list; i++)
        puts(catalogue.cases[i].name);
    if (n_chosen > 0 && !self->arguments->list)
        run_cases(self, &catalogue);
    rig_arena_free(&catalogue.arena);
    if (n_chosen == 0 && filter && !self->arena.failed) {
        rig_log("no case's name holds '%.100s'; --list gives the names", is_idle ? part : filter);
        return RIG_EXIT_USAGE;
    }
    const int *counts = self->run->counts;
    if (n_chosen > 0 && counts[RIG_DECLINED] == n_chosen)
        rig_log("%s declined every case, so nothing was checked", self->run->device);
    return self->arguments->list || (counts[RIG_FAILED] == 0 && counts[RIG_PASSED] > 0)
               ? 0
               : RIG_EXIT_FAILED;
}

static int check_saved_case(checker *self) {
    const char *path = self->arguments->file, *text = self->worker.capture->text;
    double start = rig_seconds_now();
    rig_finding found = rig_ask_worker(&self->worker, RIG_REPLAY, NULL);
    note(self, "saved case", text, found, start);
    if (found.verdict == RIG_PASSED)
        printf("%s passed %s\n", self->run->device, path);
    else
        printf("FAILED on %s: %s\n%s", self->run->device, found.why.text, text);
    return found.verdict == RIG_PASSED ? 0 : RIG_EXIT_FAILED;
}

static rig_status read_options(const rig_arguments *arguments, int *out_timeout, rig_why *why) {
    char *end = NULL;
    long timeout = arguments->timeout ? strtol(arguments->timeout, &end, 10) : USUAL_TIMEOUT;
    if (timeout < 1 || timeout > LONGEST_TIMEOUT ||
        (end && *end && strcasecmp(end + strspn(end, " "), "s") != 0))
        return rig_fail(why, RIG_INVALID,
                        "--timeout is '%.40s', but needs whole seconds from 1 to %d",
                        arguments->timeout, LONGEST_TIMEOUT);
    *out_timeout = (int)timeout;
    if (arguments->file && (arguments->filter || arguments->list))
        return rig_fail(why, RIG_INVALID,
                        "--filter and --list are for the suite, not for a saved case");
    if (arguments->list && (arguments->json || arguments->junit))
        return rig_fail(why, RIG_INVALID,
                        "--list runs nothing, so has nothing for --json or --junit");
    if (arguments->json && arguments->junit && rig_is_same_file(arguments->json, arguments->junit))
        return rig_fail(why, RIG_INVALID, "--json and --junit need a file each");
    if (arguments->json)
        RIG_TRY(rig_check_writable(arguments->json, why));
    return arguments->junit ? rig_check_writable(arguments->junit, why) : RIG_OK;
}

static bool write_report(const checker *self, const char *path,
                         void (*form)(rig_text *, const rig_check_run *, int)) {
    rig_text text = {0};
    rig_why why;
    if (!path || !self->run)
        return true;
    form(&text, self->runs, (int)(self->run - self->runs) + 1);
    return rig_holds(rig_write_text(path, rig_text_finish(&text), &why), &why);
}

static int check_devices(checker *self) {
    int worst = 0;
    rig_why why;
    do {
        rig_status status = rig_start_worker(&self->worker, &why);
        if (!rig_holds(status, &why))
            return status == RIG_INVALID ? RIG_EXIT_USAGE : RIG_EXIT_FAILED;
        self->run = &self->runs[self->worker.index];
        rig_make_printable(self->worker.name);
        self->run->device = rig_arena_text(&self->arena, self->worker.name);
        int result = !self->run->device      ? RIG_EXIT_FAILED
                     : self->arguments->file ? check_saved_case(self)
                                             : check_suite(self);
        if (self->run->device && !close_device(self) && result == 0)
            result = RIG_EXIT_FAILED;
        worst = result > worst ? result : worst;
    } while (++self->worker.index < self->worker.n_devices &&
             !(worst && self->arguments->fail_fast));
    return worst;
}

int rig_command_check(const rig_arguments *arguments) {
    rig_capture capture = {0};
    checker self = {arguments, .worker.capture = &capture};
    rig_why why;
    if (!rig_holds(read_options(arguments, &self.worker.timeout, &why), &why))
        return RIG_EXIT_USAGE;
    int status = RIG_EXIT_FAILED;
    if (!arguments->file || rig_capture_load(&capture, arguments->file, &why) == RIG_OK)
        status = check_devices(&self);
    else
        rig_log("%s: %s", rig_tail_of(arguments->file).text, why.text);
    if (self.arena.failed)
        rig_log("no memory to keep the cases");
    bool is_told =
        !self.arena.failed && write_report(&self, arguments->json, rig_write_checks_as_json);
    is_told &=
        !self.arena.failed && write_report(&self, arguments->junit, rig_write_checks_as_junit);
    rig_capture_free(&capture);
    rig_arena_free(&self.arena);
    return status || is_told ? status : RIG_EXIT_FAILED;
}
