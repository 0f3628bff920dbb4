// `outrigger compare`.
#include "cli/compare.h"

#include "cli/cli.h"
#include "cli/launch.h"
#include "drivers/drivers.h"
#include "os/system.h"
#include "os/variables.h"
#include "os/writing.h"
#include "util/util.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { FEWEST_ROUNDS = 2 };
static const double seconds_for_rounds = 100;

static rig_status find_host(rig_comparison *all, const char *folder, rig_why *why) {
    char name[2 * PATH_MAX];
    snprintf(name, sizeof name, "%s%sllama-bench", folder ? folder : "", folder ? "/" : "");
    if (!rig_find_program(name, all->bench))
        return folder ? rig_fail(why, RIG_NOT_FOUND, "there is no llama-bench in %s",
                                 rig_tail_of(folder).text)
                      : rig_fail(why, RIG_NOT_FOUND,
                                 "there is no llama-bench on PATH. " RIG_HOW_TO_GET_LLAMA
                                 ", or name it with --host");
    snprintf(name, sizeof name, "%.*sllama-perplexity", (int)(basename(all->bench) - all->bench),
             all->bench);
    if (!rig_find_program(name, all->perplexity))
        *all->perplexity = '\0';
    return RIG_OK;
}

static rig_status check_model(const char *path, rig_why *why) {
    if (!path)
        return rig_fail(why, RIG_INVALID,
                        "compare needs a model, as in: outrigger compare model.gguf");
    if (access(path, R_OK) != 0)
        return rig_fail(why, RIG_INVALID, "cannot read %s: %s", rig_tail_of(path).text,
                        strerror(errno));
    return rig_is_model_file(path)
               ? RIG_OK
               : rig_fail(why, RIG_INVALID, "%s is not a GGUF file", rig_tail_of(path).text);
}

// The lines of the driver's introduction that give versions and hold no path.
static void note_versions(const rig_device *device, rig_side *side) {
    char page[4096] = "", *rest = page;
    FILE *stream = device->driver->introduce ? fmemopen(page, sizeof page - 1, "w") : NULL;
    if (!stream)
        return;
    device->driver->introduce(device->state, stream);
    fclose(stream);
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        size_t used = strlen(side->details);
        if (strstr(line, "driver") && !strchr(line, '/'))
            snprintf(side->details + used, sizeof side->details - used, "%s%s", used ? "; " : "",
                     line + strspn(line, " "));
    }
}

static void add_side(rig_comparison *all, const rig_device *device, const char *setting) {
    if (all->n_sides == (int)RIG_COUNT_OF(all->sides))
        return;
    rig_side *side = &all->sides[all->n_sides++];
    snprintf(side->setting, sizeof side->setting, "%s", setting);
    snprintf(side->name, sizeof side->name, "%s", device->name);
    snprintf(side->description, sizeof side->description, "%s", device->info.description);
    side->is_simulated = device->info.simulated;
    side->has_own_memory = device->info.own_memory || device->shared_cpu.packed_capacity > 0;
    note_versions(device, side);
}

static rig_status find_sides(rig_comparison *all, rig_why *why) {
    const char *list = rig_variable("OUTRIGGER_DEVICE");
    rig_device *device;
    all->n_sides = 1;
    strcpy(all->sides[0].name, "stock");
    for (char name[PATH_MAX]; list && rig_next_item(&list, name, sizeof name);) {
        RIG_TRY(rig_device_open(name, &device, why));
        add_side(all, device, name);
        rig_device_close(device);
    }
    bool is_named = all->n_sides > 1;
    for (const rig_driver *const *driver = rig_drivers; !is_named && *driver; driver++) {
        for (int i = 0; rig_device_open_driver(*driver, i, &device, why) == RIG_OK; i++) {
            if (!device->info.simulated)
                add_side(all, device, device->name);
            rig_device_close(device);
        }
    }
    return all->n_sides > 1 ? RIG_OK : RIG_INVALID;
}

// For free(). It shares the strings, which setenv() never frees.
static char **environment_without_us(void) {
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof(char *));
    for (size_t i = 0; copy && i < count; i++)
        if (!strstr(environ[i], "libggml-outrigger.so") &&
            !strstr(environ[i], "liboutrigger-preload.so"))
            copy[kept++] = environ[i];
    return copy;
}

static rig_status prepare(rig_comparison *all, const rig_arguments *arguments, rig_why *why) {
    RIG_TRY(check_model(all->model = arguments->file, why));
    RIG_TRY(find_host(all, arguments->host, why));
    if (arguments->json)
        RIG_TRY(rig_check_writable(arguments->json, why));
    RIG_TRY(find_sides(all, why));
    if (!(all->stock_environment = environment_without_us()))
        return rig_fail(why, RIG_NO_MEMORY, "no memory to copy the environment");
    unsetenv("OUTRIGGER_DEVICE");
    return rig_arrange_plugin(all->bench, why);
}

// With NULL for `doing`, clears the line.
// The sides take turns, so that a change in the machine's speed falls on them all.
static void time_sides(rig_comparison *all) {
    double start = rig_seconds_now();
    for (int round = 0, n_rounds = RIG_MOST_ROUNDS; round < n_rounds; round++) {
        for (int i = 0; i < all->n_sides && !all->sides[0].has_failed; i++) {
            rig_side *side = &all->sides[i];
            rig_show_progress((round + (double)i / all->n_sides) / (n_rounds + 1), "timing",
                              side->name);
            side->has_failed = side->has_failed || !rig_time_side(all, side);
        }
        if (round == 0)
            n_rounds =
                (int)fmin(RIG_MOST_ROUNDS,
                          fmax(FEWEST_ROUNDS, seconds_for_rounds / (rig_seconds_now() - start)));
    }
}

static void measure_divergences(rig_comparison *all) {
    int base = -1, n_rounds = all->sides[0].n_rounds;
    for (int i = 0; i < all->n_sides; i++) {
        rig_side *side = &all->sides[i];
        rig_show_progress((n_rounds + (double)i / all->n_sides) / (n_rounds + 1),
                          "checking the answers of", side->name);
        bool is_wanted = *all->perplexity && !side->has_failed && (i == 0 || base >= 0);
        int file = is_wanted ? rig_predict_on_side(all, side) : -1;
        side->divergence = i > 0 && file >= 0 ? rig_mean_divergence(base, file) : NAN;
        if (i == 0)
            base = file;
        else if (file >= 0)
            close(file);
    }
    if (base >= 0)
        close(base);
}

static bool compare(rig_comparison *all, const char *json) {
    time_sides(all);
    if (all->sides[0].has_failed)
        return false;
    measure_divergences(all);
    rig_show_progress(1, NULL, NULL);
    rig_text text = {0};
    rig_why why;
    rig_write_comparison(&text, all);
    bool is_well = rig_print(rig_text_finish(&text));
    if (json) {
        rig_text data = {0};
        rig_write_comparison_as_json(&data, all);
        is_well &= rig_holds(rig_write_text(json, rig_text_finish(&data), &why), &why);
    }
    for (int i = 1; i < all->n_sides; i++)
        is_well &= !all->sides[i].has_failed;
    return is_well;
}

int rig_command_compare(const rig_arguments *arguments) {
    static rig_comparison all;
    rig_why why;
    int status = !rig_holds(prepare(&all, arguments, &why), &why) ? RIG_EXIT_USAGE
                 : compare(&all, arguments->json)                 ? 0
                                                                  : RIG_EXIT_FAILED;
    free(all.stock_environment);
    return status;
}
