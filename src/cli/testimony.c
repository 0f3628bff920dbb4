#include "cli/testimony.h"

#include "cli/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const double enough = 0.9;

int rig_start_witness(void) {
    int file = rig_share_file(RIG_WITNESS_VARIABLE);
    if (file < 0 || ftruncate(file, sizeof(rig_counter_table)) == 0)
        return file;
    unsetenv(RIG_WITNESS_VARIABLE);
    close(file);
    return -1;
}

bool rig_adopt_counters(void) {
    rig_counter_table *table = rig_map_witness();
    if (table)
        rig_use_counter_table(table);
    return table && rig_counter_at(0);
}

bool rig_find_mark(int witness, rig_mark mark, rig_why *out_text) {
    char line[513];
    ssize_t length;
    for (off_t at = sizeof(rig_counter_table);
         (length = pread(witness, line, sizeof line - 1, at)) > 0;) {
        line[length] = '\0';
        line[strcspn(line, "\n")] = '\0';
        at += (off_t)strlen(line) + 1;
        if (line[0] == (char)mark) {
            rig_say(out_text, "%.300s", line + 1);
            return true;
        }
    }
    return false;
}

static double counted(const char *name) {
    const rig_counter *each;
    for (int i = 0; (each = rig_counter_at(i)) != NULL; i++)
        if (strcmp(each->name, name) == 0)
            return (double)each->value;
    return 0;
}

double rig_our_share(void) {
    double theirs =
        counted("weight_operations_kept_by_host") + counted("weight_operations_handed_back");
    return theirs > 0 ? 1 - theirs / (theirs + counted("weight_operations")) : 1;
}

// Only ggml's own code has this message.
static bool has_ggml_inside(const char *program) {
    static const char message[] = "not enough space in the context's memory pool";
    char path[PATH_MAX], own[PATH_MAX];
    bool is_other = rig_find_program(program, path) && realpath("/proc/self/exe", own) &&
                    strcmp(path, own) != 0;
    int file = is_other ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    size_t size = lseek(file, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    bool is_found = memmem(bytes, size, message, strlen(message)) != NULL;
    munmap(bytes, size);
    return is_found;
}

static void say_why_no_graph(int witness, const char *program, rig_why *out) {
    const char *name = basename(program);
    if (rig_find_mark(witness, RIG_MARK_STARTED, NULL))
        rig_say(out, "%.60s loaded it, but gave no graph to it or to ggml's scheduler", name);
    else if (!has_ggml_inside(program))
        rig_say(out,
                "%.60s never asked a shared libggml for its devices; the README lists the programs "
                "that do",
                name);
    else if (strcmp(name, "ollama") == 0 && !rig_is_recent_ollama(program))
        rig_say(
            out,
            "this Ollama has ggml linked into it, where no plugin can reach; 0.30 and later work");
    else
        rig_say(out,
                "%.60s has ggml linked into it, where no plugin can reach; use a build with "
                "-DBUILD_SHARED_LIBS=ON",
                name);
}

bool rig_find_shortfall(int witness, const char *program, rig_why *out_line) {
    rig_why cause = {""};
    double share = rig_our_share();
    bool is_kept =
        counted("weight_operations_kept_by_host") >= counted("weight_operations_handed_back");
    // Such a program may still load the plugin, whose own reason then has no remedy.
    bool is_shut_out = program && counted("graphs") == 0 && has_ggml_inside(program);
    if (share < enough &&
        rig_find_mark(witness, is_kept ? RIG_MARK_KEPT : RIG_MARK_HANDED_BACK, &cause)) {
        rig_say(out_line, "ran %.0f%% of the arithmetic: %s%.240s%s", floor(100 * share),
                is_kept ? "" : "it handed matmuls back, since ", cause.text,
                is_kept ? "" : "; a later Outrigger may know it");
    } else if (!is_shut_out && rig_find_mark(witness, RIG_MARK_DECLINED, &cause)) {
        rig_say(out_line, "%s: %.280s",
                counted("graphs") > 0 ? "one host ran without Outrigger"
                                      : "no graph reached Outrigger",
                cause.text);
    } else if (program && counted("graphs") == 0) {
        say_why_no_graph(witness, program, &cause);
        rig_say(out_line, "no graph reached Outrigger: %.280s", cause.text);
    } else {
        return false;
    }
    return true;
}
