#include "base/log.h"
#include "base/settings.h"
#include "base/util.h"
#include "base/variables.h"
#include "cli/cli.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    DEVICE = 1,
    PLACE = 2,
    STRICT = 4,
    REPORT = 8,
    JSON = 16,
    VERIFY = 32,
    EXPLAIN = 64,
    SAVE = 128
};

typedef struct option {
    unsigned bit;
    const char *name, *value, *variable, *help; // `value` is NULL for a switch
    size_t field;                               // in rig_arguments, if there is no variable
} option;

#define VARIABLE(name, help) "OUTRIGGER_" name, help, 0
#define FIELD(name, help) NULL, help, offsetof(rig_arguments, name)

static const option options[] = {
    {DEVICE, "--device", "D",
     VARIABLE("DEVICE", "auto (the default), a name from `outrigger devices`, or a driver's path")},
    {PLACE, "--place", "cost|all",
     VARIABLE("PLACE", "all: give D every node it can run, even if slower")},
    {STRICT, "--strict", NULL, VARIABLE("STRICT", "for op tests: claim only what D itself runs")},
    {VERIFY, "--verify", NULL,
     VARIABLE("VERIFY", "recompute D's work on the CPU, and save the first that differs")},
    {REPORT, "--report", "FILE", VARIABLE("REPORT", "write who ran how many nodes, as JSON")},
    {JSON, "--json", NULL, FIELD(json, "devices: print JSON")},
    {SAVE, "--save", NULL, FIELD(save, "keep the measured constants for D's cost model")},
    {EXPLAIN, "--node", "NAME", FIELD(node, "tell one node's story")},
    {EXPLAIN, "--what-if", "+OP,-OP",
     FIELD(what_if, "predict the placement if a backend supported more or less")},
    {EXPLAIN, "--backend", "NAME",
     FIELD(backend, "the ggml backend to advise on; the first by default")},
    {EXPLAIN, "--json", "FILE", FIELD(json, "explain: write everything as JSON")},
    {EXPLAIN, "--html", "FILE", FIELD(html, "write a page that shows the graph")},
    {EXPLAIN, "--trace", "FILE", FIELD(trace, "write a timeline for Perfetto")},
};

typedef struct command {
    const char *name;
    rig_command_fn *run;
    unsigned options;
    enum { NOTHING, MAYBE_A_FILE, A_FILE, A_COMMAND } takes;
    const char *help;
} command;

static const command commands[] = {
    {"run", rig_command_run, DEVICE | PLACE | STRICT | VERIFY | REPORT, A_COMMAND,
     "Runs a llama.cpp or whisper.cpp program through Outrigger."},
    {"explain", rig_command_explain, DEVICE | PLACE | EXPLAIN, A_COMMAND,
     "Runs it, then says where each node ran and why. `--device none` leaves the plugin out."},
    {"devices", rig_command_devices, JSON, NOTHING,
     "Lists this machine's devices, and why any is absent."},
    {"check", rig_command_check, DEVICE, MAYBE_A_FILE,
     "Compares a device with the reference, on its suite or on a FILE from --verify; exits 1 if "
     "any differs."},
    {"bench", rig_command_bench, DEVICE | SAVE, NOTHING,
     "Times the CPU's kernels against its ceilings, or a device's matmuls against the CPU's."},
    {"compile", rig_command_compile, DEVICE | PLACE, A_FILE,
     "Compiles a graph in text form (- for standard input), and prints the result with reasons."},
};

static void print_synopsis(FILE *to, const command *each) {
    int indent = fprintf(to, "outrigger %s", each->name), column = indent;
    for (const option *o = options; o < options + RIG_COUNT_OF(options); o++) {
        if (each->options & o->bit && column > 76)
            column = fprintf(to, "\n%*s", indent, "");
        if (each->options & o->bit)
            column +=
                fprintf(to, " [%s%s%s]", o->name, o->value ? " " : "", o->value ? o->value : "");
    }
    static const char *const operands[] = {"", " [FILE]", " FILE", " -- COMMAND..."};
    fprintf(to, "%s\n    %s\n", operands[each->takes], each->help);
}

// Describes one command, or with NULL all of them.
static void print_help(FILE *to, const command *only) {
    for (const command *each = commands; each < commands + RIG_COUNT_OF(commands); each++)
        if (!only || each == only)
            print_synopsis(to, each);
    if (!only)
        fprintf(to, "outrigger --help | --version\n");
    fprintf(to, "\n");
    for (const option *o = options; o < options + RIG_COUNT_OF(options); o++)
        if (!only || only->options & o->bit)
            fprintf(to, "  %-9s %s\n", o->name, o->help);
    if (!only || only->run == rig_command_run)
        fprintf(to, "\nFor example: outrigger run -- llama-cli -m model.gguf\n");
}

static bool asks_for_help(const char *word) {
    return strcasecmp(word, "--help") == 0 || strcasecmp(word, "-h") == 0;
}

static const option *find_option(const command *chosen, const char *word) {
    const char *names[RIG_COUNT_OF(options) + 1] = {NULL};
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    int count = 0, distance;
    for (const option *o = options; o < options + RIG_COUNT_OF(options); o++)
        if (chosen->options & o->bit)
            names[count++] = o->name;
    const char *nearest = rig_nearest(name, names, &distance);
    for (const option *o = options; distance == 0 && o < options + RIG_COUNT_OF(options); o++)
        if (chosen->options & o->bit && o->name == nearest)
            return o;
    if (distance <= RIG_SLIP)
        rig_log("%s has no option %s; the nearest is %s", chosen->name, name, nearest);
    else
        rig_log("%s has no option %s; see `outrigger %s --help`", chosen->name, name, chosen->name);
    return NULL;
}

// Gives NULL for a switch that is turned off.
static rig_status read_value(const option *o, const char *typed, const char **out_value,
                             rig_why *why) {
    static char values[RIG_COUNT_OF(options)][PATH_MAX];
    char *value = values[o - options];
    if (!rig_tidy(typed, value, PATH_MAX))
        return rig_fail(why, RIG_INVALID, "the value of %s is over %d bytes long", o->name,
                        PATH_MAX - 1);
    bool is_on = true;
    if (!o->value)
        RIG_TRY(rig_choose_switch(o->name, value, &is_on, why));
    else if (!*value)
        return rig_fail(why, RIG_INVALID, "%s needs a value, as in %s %s", o->name, o->name,
                        o->value);
    else if (strcmp(o->value, "FILE") == 0 && strcmp(value, "-") == 0)
        return rig_fail(why, RIG_INVALID,
                        "%s needs a file's name, since standard output is the command's", o->name);
    else if (o->bit == PLACE)
        RIG_TRY(rig_choose(o->name, value, rig_placements, &(int){0}, why));
    *out_value = is_on ? value : NULL;
    return RIG_OK;
}

// Takes the option at **words and any value, leaving *words at the last word used.
static bool take_option(const command *chosen, char ***words, rig_arguments *arguments) {
    const option *o = find_option(chosen, **words);
    if (!o)
        return false;
    const char *equals = strchr(**words, '='), *next = (*words)[1], *value;
    const char *typed = equals ? equals + 1 : o->value ? "" : "1";
    if (!equals && o->value && next && strncmp(next, "--", 2) != 0)
        typed = *++*words;
    rig_why why;
    if (!rig_holds(read_value(o, typed, &value, &why), &why))
        return false;
    if (!o->variable)
        memcpy((char *)arguments + o->field, &value, sizeof value);
    return !o->variable || setenv(o->variable, value ? value : "", 1) == 0;
}

static void warn_of_misspellings(void) {
    rig_text warned = {0};
    rig_warn_of_misspellings(&warned);
    char *list = rig_text_finish(&warned);
    if (list && *list)
        setenv(RIG_WARNED_VARIABLE, list, 1);
    free(list);
}

static int run_command(const command *chosen, char **words) {
    rig_arguments arguments = {0};
    for (bool options_ended = false; *words; words++) {
        bool is_option = !options_ended && (*words)[0] == '-' && (*words)[1];
        if (is_option && strcmp(*words, "--") == 0) {
            options_ended = true;
        } else if (is_option && asks_for_help(*words)) {
            print_help(stdout, chosen);
            return 0;
        } else if (is_option) {
            if (!take_option(chosen, &words, &arguments))
                return RIG_EXIT_USAGE;
        } else if (chosen->takes == A_COMMAND) {
            break;
        } else if (chosen->takes != NOTHING && !arguments.file) {
            arguments.file = *words;
        } else {
            rig_log("%s does not take '%s'; see `outrigger %s --help`", chosen->name, *words,
                    chosen->name);
            return RIG_EXIT_USAGE;
        }
    }
    arguments.rest = words;
    warn_of_misspellings();
    return chosen->run(&arguments);
}

static int obey(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr, NULL);
        return RIG_EXIT_USAGE;
    }
    if (asks_for_help(argv[1]) || strcasecmp(argv[1], "help") == 0) {
        print_help(stdout, NULL);
        return 0;
    }
    if (strcasecmp(argv[1], "--version") == 0) {
        puts("outrigger " RIG_VERSION);
        return 0;
    }
    const char *names[RIG_COUNT_OF(commands) + 1] = {NULL};
    for (size_t i = 0; i < RIG_COUNT_OF(commands); i++) {
        if (strcasecmp(argv[1], commands[i].name) == 0)
            return run_command(&commands[i], argv + 2);
        names[i] = commands[i].name;
    }
    rig_why why = {"the command is missing; see `outrigger --help`"};
    rig_choose("the command", argv[1], names, &(int){0}, &why);
    rig_log("%s", why.text);
    return RIG_EXIT_USAGE;
}

int main(int argc, char **argv) {
    int status = obey(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    rig_log("cannot write to standard output: %s", strerror(errno));
    return status ? status : RIG_EXIT_FAILED;
}
