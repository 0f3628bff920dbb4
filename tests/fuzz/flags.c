// The command line, with a word on each line. The commands themselves are stand-ins.
#include "cli/cli.h"
#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int command_main(int argc, char **argv);

static int stand_in(const rig_arguments *arguments) {
    const char *const values[] = {arguments->json, arguments->html,    arguments->trace,
                                  arguments->node, arguments->what_if, arguments->backend};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        REQUIRE(!values[i] || (*values[i] && *values[i] != ' '), values[i]);
    return 0;
}

#define STAND_IN(name) __attribute__((alias("stand_in"))) rig_command_fn rig_command_##name

STAND_IN(run);
STAND_IN(explain);
STAND_IN(devices);
STAND_IN(check);
STAND_IN(bench);
STAND_IN(compare);
STAND_IN(compile);

static bool take(const char *input, size_t size) {
    enum { MOST_WORDS = 32 };
    char text[FUZZ_ROOM], *rest = memcpy(text, input, size + 1);
    char *words[MOST_WORDS + 1] = {"outrigger"}, **before = environ;
    int count = 1;
    while (rest && count < MOST_WORDS)
        words[count++] = strsep(&rest, "\n");
    // Flags set variables, which must not outlast the input.
    static char *no_variables[] = {NULL};
    environ = no_variables;
    int status = command_main(count, words);
    environ = before;
    REQUIRE(status == 0 || (status == RIG_EXIT_USAGE && *fuzz_heard()), fuzz_heard());
    return status == 0;
}

const fuzz_target fuzz_flags = {
    "flags", 3000, take,
    FUZZ_LIST("run\n--device\ncpu\n--place=all\n--strict\n--report\n~/r.json\n--\nls\n-l",
              "explain\n--node\nQcur-0\n--what-if\n-MUL\n--json=a\n--html\nb\n--trace\nc\ntrue",
              "devices\n--json", "check\n--device=ref\na.case", "bench\n--save=no", "compile\n-",
              "run\n--help"),
    .words = FUZZ_LIST("--", "-h", "--version", "--verify", "--backend", "~/", "help")};
