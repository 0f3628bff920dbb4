// Runs llama.cpp's own programs for one side of a comparison.
#include "cli/compare.h"
#include "cli/testimony.h"
#include "util/log.h"
#include "util/util.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const char prose[] =
    "The harbour was quiet when the first boat came in. Its crew had been at sea for three days, "
    "and "
    "they were glad to see the lights of the town. A woman on the quay caught the rope and tied it "
    "to "
    "an iron ring. She asked whether the weather had held, and the captain said that it had, "
    "except "
    "for one night when the wind turned north and they had to wait behind the island.\n"
    "A canoe is narrow, so it moves easily through the water, but for the same reason it tips over "
    "easily. People in the Pacific solved this problem thousands of years ago by fixing a float to "
    "one side of the hull with two long poles. When the canoe leans towards the float, the water "
    "pushes it back up. When it leans the other way, the weight of the float pulls it down again. "
    "With such boats they crossed the largest ocean in the world, steering by the stars.\n"
    "To find the speed of a boat, divide the distance that it travels by the time that it takes. "
    "If "
    "it covers 12 miles in 3 hours, its speed is 4 miles an hour. A current changes the answer, "
    "because the water itself is moving. Going with a current of 1 mile an hour, the same boat "
    "would "
    "cover 15 miles in those 3 hours, and going against it, only 9.\n"
    "By noon the catch had been sold, the nets were drying on the wall, and the crew had gone home "
    "to sleep. The tide went out and left the boat standing on the sand.\n";

typedef struct outcome {
    char output[8192];
    double peak_bytes;
} outcome;

static void read_end(int file, char *out, size_t size) {
    off_t start = rig_max(0, lseek(file, 0, SEEK_END) - (off_t)size + 1);
    out[rig_max(0, pread(file, out, size - 1, start))] = '\0';
}

static void say_why_it_failed(const char *program, const rig_side *side, int status, int errors) {
    char log[600], *rest = log;
    read_end(errors, log, sizeof log);
    if (isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
    rig_log("%s failed on %s, with %s %d. It last said:", basename(program), side->name,
            WIFSIGNALED(status) ? "signal" : "status",
            WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (*line && (line > log || strlen(log) < sizeof log - 1))
            rig_log("  %s", line);
}

static bool run(const rig_comparison *all, const rig_side *side, const char *const *command,
                outcome *out) {
    int output = memfd_create("output", MFD_CLOEXEC), errors = memfd_create("errors", MFD_CLOEXEC);
    int status = 127 << 8;
    struct rusage usage = {0};
    setenv("OUTRIGGER_DEVICE", side->setting, 1);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (dup2(output, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0)
            execve(command[0], (char **)command, *side->setting ? environ : all->stock_environment);
        _exit(127);
    }
    if (child > 0)
        wait4(child, &status, 0, &usage);
    read_end(output, out->output, sizeof out->output);
    out->peak_bytes = 1024.0 * (double)usage.ru_maxrss;
    if (status != 0)
        say_why_it_failed(command[0], side, status, errors);
    close(output);
    close(errors);
    return status == 0;
}

// llama-bench writes one flat object to a line. Gives "" if the first has no such key.
static const char *value_of(const char *line, const char *key) {
    char quoted[48];
    snprintf(quoted, sizeof quoted, "\"%s\":", key);
    const char *found = strstr(line, quoted);
    return found ? found + strlen(quoted) + strspn(found + strlen(quoted), " \"") : "";
}

static void copy_value(const char *line, const char *key, char *out, size_t size) {
    const char *value = value_of(line, key);
    bool is_string = *value && value[-1] == '"';
    snprintf(out, size, "%.*s", (int)strcspn(value, is_string ? "\"\\" : ",}"), value);
}

static void note_host(rig_comparison *all, const char *line) {
    copy_value(line, "cpu_info", all->processor, sizeof all->processor);
    copy_value(line, "model_type", all->model_type, sizeof all->model_type);
    copy_value(line, "build_number", all->build, sizeof all->build);
    copy_value(line, "build_commit", all->commit, sizeof all->commit);
    copy_value(line, "backends", all->backends, sizeof all->backends);
    all->model_bytes = strtod(value_of(line, "model_size"), NULL);
    all->n_threads = (int)strtol(value_of(line, "n_threads"), NULL, 10);
}

static bool take_speeds(rig_side *side, const char *output) {
    for (int workload = 0; workload < RIG_WORKLOADS; workload++) {
        output = value_of(output, "avg_ts");
        double speed = side->speeds[workload][side->n_rounds] = strtod(output, NULL);
        if (!(speed > 0) || !isfinite(speed)) {
            rig_log("llama-bench gave no speed on %s", side->name);
            return false;
        }
    }
    side->n_rounds++;
    return true;
}

bool rig_time_side(rig_comparison *all, rig_side *side) {
    char n_prompt[16], n_generated[16];
    snprintf(n_prompt, sizeof n_prompt, "%d", RIG_PROMPT_TOKENS);
    snprintf(n_generated, sizeof n_generated, "%d", RIG_GENERATED_TOKENS);
    const char *command[] = {all->bench,  "-m", all->model, "-p", n_prompt, "-n",
                             n_generated, "-r", "1",        "-o", "jsonl",  NULL};
    outcome result;
    int witness = *side->setting ? rig_start_witness() : -1;
    bool is_well = run(all, side, command, &result) && take_speeds(side, result.output);
    side->peak_bytes = fmax(side->peak_bytes, result.peak_bytes);
    if (!*side->setting)
        note_host(all, result.output);
    if (witness < 0)
        return is_well;
    rig_adopt_counters();
    side->share = rig_counter_named(RIG_COUNT_TOTALS, "graphs")->value > 0 ? rig_our_share() : 0;
    rig_find_shortfall(witness, all->bench, &side->shortfall);
    rig_find_mark(witness, RIG_MARK_STARTED, &all->features);
    unsetenv(RIG_WITNESS_VARIABLE);
    close(witness);
    return is_well;
}

int rig_predict_on_side(const rig_comparison *all, const rig_side *side) {
    // It wants text for two chunks, although it is asked for one.
    char text[3 * sizeof prose], path[64];
    snprintf(text, sizeof text, "%s%s%s", prose, prose, prose);
    int file = memfd_create("predictions", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", (long)getpid(), file);
    const char *command[] = {all->perplexity,
                             "-m",
                             all->model,
                             "-p",
                             text,
                             "-c",
                             "256",
                             "-b",
                             "256",
                             "--chunks",
                             "1",
                             "--kl-divergence-base",
                             path,
                             "--no-warmup",
                             NULL};
    outcome result;
    if (file < 0 || run(all, side, command, &result))
        return file;
    close(file);
    return -1;
}
