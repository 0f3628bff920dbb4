#include "cli/cli.h"
#include "os/settings.h"
#include "os/variables.h"
#include "util/log.h"
#include "util/util.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct command {
    const char *name, *operands, *help;
    rig_command_fn *run;
} command;

typedef struct flag {
    unsigned commands;               // a bit for each that takes it
    const char *name, *value, *help; // `value` is empty for a switch
    const char *variable;
    size_t field; // in rig_arguments, if there is no variable
} flag;

#include "cli/commands.inc"

enum { N_FLAGS = RIG_COUNT_OF(flags), FIRST_FLAG = 256 };

static bool takes(const command *chosen, const flag *f) {
    return f->commands >> (chosen - commands) & 1;
}

static void print_synopsis(FILE *to, const command *each) {
    int indent = fprintf(to, "outrigger %s", each->name), column = indent;
    for (const flag *f = flags; f < flags + N_FLAGS; f++) {
        if (!takes(each, f))
            continue;
        if (column > 76)
            column = fprintf(to, "\n%*s", indent, "");
        column += fprintf(to, " [%s%s%s]", f->name, *f->value ? " " : "", f->value);
    }
    fprintf(to, "%s%s\n    %s\n", *each->operands ? " " : "", each->operands, each->help);
}

// Describes one command, or with NULL all of them.
static void print_help(FILE *to, const command *only) {
    for (const command *each = commands; each < commands + N_COMMANDS; each++)
        if (!only || each == only)
            print_synopsis(to, each);
    fprintf(to, "%s\n", only ? "" : "outrigger --help | --version\n");
    for (const flag *f = flags; f < flags + N_FLAGS; f++)
        if (!only || takes(only, f))
            fprintf(to, "  %-9s %s\n", f->name, f->help);
    if (!only || only->run == rig_command_run)
        fprintf(to, "\nFor example: outrigger run -- llama-cli -m model.gguf\n");
}

static bool refuse_flag(const command *chosen, char *word) {
    const char *names[N_FLAGS + 1] = {NULL};
    int count = 0, distance;
    for (const flag *f = flags; f < flags + N_FLAGS; f++)
        if (takes(chosen, f))
            names[count++] = f->name;
    word[strcspn(word, "=")] = '\0';
    const char *nearest = rig_nearest(word, names, &distance);
    if (distance <= RIG_SLIP)
        rig_log("%s has no option %s; the nearest is %s", chosen->name, word, nearest);
    else
        rig_log("%s has no option %s; see `outrigger %s --help`", chosen->name, word, chosen->name);
    return false;
}

static rig_status set_flag(const flag *f, const char *typed, rig_arguments *arguments,
                           rig_why *why) {
    static char values[N_FLAGS][PATH_MAX];
    char *value = values[f - flags];
    if (!rig_tidy(typed, value, PATH_MAX))
        return rig_fail(why, RIG_INVALID, "the value of %s is over %d bytes long", f->name,
                        PATH_MAX - 1);
    bool is_on = true;
    if (!*f->value)
        RIG_TRY(rig_choose_switch(f->name, value, &is_on, why));
    else if (!*value)
        return rig_fail(why, RIG_INVALID, "%s needs a value, as in %s %s", f->name, f->name,
                        f->value);
    else if (strcmp(f->value, "FILE") == 0 && strcmp(value, "-") == 0)
        return rig_fail(why, RIG_INVALID,
                        "%s needs a file's name, since standard output has other text", f->name);
    else if (strcmp(f->name, "--place") == 0)
        RIG_TRY(rig_choose(f->name, value, rig_placements, &(int){0}, why));
    if (!f->variable)
        *(const char **)((char *)arguments + f->field) = is_on ? value : NULL;
    else if (setenv(f->variable, is_on ? value : "", 1) != 0)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to set %s", f->variable);
    return RIG_OK;
}

// Letter case, and _ for -, do not matter in an option's name.
static void normalise(char *word) {
    for (char *c = word; *word == '-' && *c && *c != '='; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
}

// Takes the option at argv[1], and leaves optind past it and its value. Abbreviations are refused,
// since a script that used one would break when an option was added.
static bool take_flag(const command *chosen, char **argv, rig_arguments *arguments) {
    struct option known[N_FLAGS + 1] = {{0}}, *end = known;
    for (int i = 0; i < N_FLAGS; i++)
        if (takes(chosen, &flags[i]))
            *end++ = (struct option){flags[i].name + 2,
                                     *flags[i].value ? required_argument : optional_argument, NULL,
                                     FIRST_FLAG + i};
    char *word = argv[1];
    optind = 0;
    optarg = NULL;
    int found = getopt_long(argv[2] ? 3 : 2, argv, "+:", known, NULL);
    int index = (found == ':' ? optopt : found) - FIRST_FLAG;
    if (index < 0 || strcspn(word, "=") != strlen(flags[index].name))
        return refuse_flag(chosen, word);
    const char *typed = optarg ? optarg : "1";
    if (found == ':' || (!strchr(word, '=') && strncmp(typed, "--", 2) == 0))
        typed = "";
    rig_why why;
    return rig_holds(set_flag(&flags[index], typed, arguments, &why), &why);
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static void warn_of_misspellings(void) {
    rig_text warned = {0};
    rig_warn_of_misspellings(&warned);
    char *list = rig_text_finish(&warned);
    if (list && *list)
        setenv(RIG_WARNED_VARIABLE, list, 1);
    free(list);
}

static bool take_file(const command *chosen, const char *word, rig_arguments *arguments) {
    bool has_room = strstr(chosen->operands, "FILE") && !arguments->file;
    if (!has_room)
        rig_log("%s does not take '%s'; see `outrigger %s --help`", chosen->name, word,
                chosen->name);
    arguments->file = word;
    return has_room;
}

// Operands are not left to getopt_long(), because C libraries differ on a lone - among options.
static int run_command(const command *chosen, char **rest) {
    rig_arguments arguments = {0};
    for (bool options_ended = false; *rest; rest++) {
        if (options_ended || (*rest)[0] != '-' || !(*rest)[1]) {
            if (strstr(chosen->operands, "COMMAND"))
                break;
            if (!take_file(chosen, *rest, &arguments))
                return RIG_EXIT_USAGE;
            continue;
        }
        normalise(*rest);
        if (asks_for_help(*rest)) {
            print_help(stdout, chosen);
            return 0;
        }
        if (strcmp(*rest, "--") == 0)
            options_ended = true;
        else if (take_flag(chosen, rest - 1, &arguments))
            rest += optind - 2;
        else
            return RIG_EXIT_USAGE;
    }
    arguments.rest = rest;
    warn_of_misspellings();
    return chosen->run(&arguments);
}

static int obey(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr, NULL);
        return RIG_EXIT_USAGE;
    }
    normalise(argv[1]);
    if (asks_for_help(argv[1]) || strcasecmp(argv[1], "help") == 0) {
        print_help(stdout, NULL);
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("outrigger " RIG_VERSION);
        return 0;
    }
    const char *names[N_COMMANDS + 1] = {NULL};
    for (int i = 0; i < N_COMMANDS; i++) {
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
