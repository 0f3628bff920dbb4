// A comparison as one screen, and as JSON. Neither has a path, or the name of a file or a person.
#include "cli/bench.h"
#include "cli/compare.h"
#include "cli/machine.h"
#include "os/cpu_features.h"
#include "os/system.h"
#include "util/util.h"

#include <math.h>
#include <string.h>

typedef struct spread {
    double median, least, most;
} spread;

static spread spread_of(const rig_side *side, int workload) {
    double speeds[RIG_MOST_ROUNDS];
    int n = side->n_rounds;
    memcpy(speeds, side->speeds[workload], sizeof speeds);
    qsort(speeds, n, sizeof *speeds, rig_by_size);
    return (spread){(speeds[n / 2] + speeds[(n - 1) / 2]) / 2, speeds[0], speeds[n - 1]};
}

static double gain_of(const rig_comparison *all, const rig_side *side, int workload) {
    return spread_of(side, workload).median / spread_of(&all->sides[0], workload).median;
}

// By the product of the two gains. A side on which we ran nothing is stock again.
static const rig_side *best_of(const rig_comparison *all) {
    const rig_side *best = &all->sides[0];
    double most = 1;
    for (const rig_side *side = all->sides + 1; side < all->sides + all->n_sides; side++) {
        if (side->has_failed || side->share == 0)
            continue;
        double both = gain_of(all, side, RIG_PROMPT) * gain_of(all, side, RIG_GENERATION);
        best = both > most ? side : best;
        most = fmax(most, both);
    }
    return best;
}

// The first of this CPU's vector instructions that stock was built without, or NULL.
static const char *lacked_by_stock(const rig_comparison *all) {
    static const char *const names[][2] = {
        {"avx2", "AVX2"}, {"avx512bw", "AVX512"}, {"asimddp", "DOTPROD"}, {"i8mm", "MATMUL_INT8"}};
    for (size_t i = 0; i < RIG_COUNT_OF(names) && *all->features.text; i++)
        if (rig_cpu_has(names[i][0]) && !strstr(all->features.text, names[i][1]))
            return names[i][1];
    return NULL;
}

// Text from elsewhere can neither steer a terminal nor end the block.
__attribute__((format(printf, 2, 3))) static void add_line(rig_text *text, const char *format,
                                                           ...) {
    char line[700];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    rig_make_printable(line);
    for (char *tick = line; (tick = strchr(tick, '`')) != NULL;)
        *tick = '\'';
    rig_text_add(text, "%s\n", line);
}

static int decimals_for(double speed) {
    return speed < 10 ? 2 : speed < 100;
}

static void add_row(rig_text *text, const rig_comparison *all, const rig_side *side) {
    if (side->has_failed) {
        add_line(text, "%-10s failed", side->name);
        return;
    }
    bool is_ours = side != all->sides;
    char cells[RIG_WORKLOADS][64], rest[48] = "", divergence[16] = "unknown";
    for (int w = 0; w < RIG_WORKLOADS; w++) {
        spread s = spread_of(side, w);
        int n = decimals_for(s.median);
        char speed[40], gain[16] = "";
        snprintf(speed, sizeof speed, "%.*f (%.*f-%.*f)", n, s.median, n, s.least, n, s.most);
        if (is_ours)
            snprintf(gain, sizeof gain, "%.2fx", gain_of(all, side, w));
        snprintf(cells[w], sizeof cells[w], "%-18s %6s", speed, gain);
    }
    if (!isnan(side->divergence))
        snprintf(divergence, sizeof divergence, "%.4f", fabs(side->divergence));
    if (is_ours)
        snprintf(rest, sizeof rest, " %8s %5.0f%%", divergence, floor(100 * side->share));
    add_line(text, "%-10s %s  %s %6.0f%s", side->name, cells[0], cells[1],
             side->peak_bytes / (1 << 20), rest);
}

static void add_notes(rig_text *text, const rig_comparison *all) {
    const rig_side *best = best_of(all);
    if (best == all->sides)
        add_line(text, "Stock is the fastest here.");
    else if (all->n_sides > 2)
        add_line(text, "The best is %s: outrigger run --device %s -- ...", best->name, best->name);
    if (lacked_by_stock(all))
        add_line(text, "Stock was built without this CPU's %s, so these ratios flatter Outrigger.",
                 lacked_by_stock(all));
    if (!*all->perplexity)
        add_line(text, "KL needs llama-perplexity beside llama-bench.");
    for (const rig_side *side = all->sides + 1; side < all->sides + all->n_sides; side++) {
        if (side->is_simulated)
            add_line(text, "%s is not real hardware, and its speed means nothing.", side->name);
        else if (side->has_own_memory)
            add_line(text, "%s's MiB leaves out the device's own memory.", side->name);
        if (*side->shortfall.text && !side->has_failed)
            add_line(text, "On %s: %s", side->name,
                     strchr(side->shortfall.text, '/') ? "`outrigger run` says why work was missed."
                                                       : side->shortfall.text);
    }
}

void rig_write_comparison(rig_text *text, const rig_comparison *all) {
    rig_machine m = rig_this_machine(all->processor);
    rig_text_add(text, "```\n");
    add_line(text, "Outrigger " RIG_VERSION " against llama.cpp build %s (%s; %s), with %d threads",
             all->build, all->commit, all->backends, all->n_threads);
    add_line(text, "Machine    %s", m.summary);
    add_line(text, "Model      %s, %.0f MiB", all->model_type, all->model_bytes / (1 << 20));
    for (const rig_side *side = all->sides + 1; side < all->sides + all->n_sides; side++)
        add_line(text, "%-10s %s%s%s", side->name, side->description, *side->details ? "; " : "",
                 side->details);
    add_line(text, "%s", "");
    add_line(text, "%-10s %-25s  %-25s %6s %8s %6s", "", "Prompt, tokens/s", "Generation, tokens/s",
             "MiB", "KL", "Share");
    for (int i = 0; i < all->n_sides; i++)
        add_row(text, all, &all->sides[i]);
    add_line(text, "%s", "");
    add_line(text,
             "Medians and ranges of %d rounds, of %d and %d tokens. MiB is peak memory, KL the "
             "divergence",
             all->sides[0].n_rounds, RIG_PROMPT_TOKENS, RIG_GENERATED_TOKENS);
    add_line(text,
             "from stock's predictions, and Share the part of the arithmetic that Outrigger ran.");
    add_notes(text, all);
    rig_text_add(text, "```\n");
}

static void add_string(rig_text *text, const char *before, const char *string) {
    rig_text_add(text, "%s", before);
    if (string)
        rig_text_add_json(text, string);
    else
        rig_text_add(text, "null");
}

static void add_side_as_json(rig_text *text, const rig_side *side, bool is_stock) {
    static const char *const names[RIG_WORKLOADS] = {"prompt", "generation"};
    add_string(text, is_stock ? "\n  {\"name\": " : ",\n  {\"name\": ", side->name);
    add_string(text, ", \"description\": ", side->description);
    add_string(text, ", \"driver\": ", side->details);
    rig_text_add(text, ", \"failed\": %s, \"peak_bytes\": %.0f",
                 side->has_failed ? "true" : "false", side->peak_bytes);
    for (int w = 0; w < RIG_WORKLOADS; w++) {
        rig_text_add(text, ", \"%s\": [", names[w]);
        for (int i = 0; i < side->n_rounds; i++)
            rig_text_add(text, "%s%.6g", i ? ", " : "", side->speeds[w][i]);
        rig_text_add(text, "]");
    }
    if (!is_stock)
        rig_text_add(text, ", \"share\": %.6g", side->share);
    if (isfinite(side->divergence))
        rig_text_add(text, ", \"kl_divergence\": %.6g", side->divergence);
    rig_text_add(text, "}");
}

void rig_write_comparison_as_json(rig_text *text, const rig_comparison *all) {
    rig_machine m = rig_this_machine(all->processor);
    add_string(text, "{\"version\": 1, \"outrigger\": ", RIG_VERSION);
    add_string(text, ",\n \"host\": {\"build\": ", all->build);
    add_string(text, ", \"commit\": ", all->commit);
    add_string(text, ", \"backends\": ", all->backends);
    add_string(text, ", \"lacks\": ", lacked_by_stock(all));
    rig_text_add(text, ", \"threads\": %d},", all->n_threads);
    add_string(text, "\n \"machine\": {\"board\": ", m.board);
    add_string(text, ", \"processor\": ", all->processor);
    add_string(text, ", \"architecture\": ", m.system.machine);
    add_string(text, ", \"kernel\": ", m.system.release);
    rig_text_add(text, ", \"cores\": %d, \"memory_bytes\": %zu},", rig_processor_count(), m.memory);
    add_string(text, "\n \"model\": {\"type\": ", all->model_type);
    rig_text_add(text, ", \"bytes\": %.0f},\n \"prompt_tokens\": %d, \"generated_tokens\": %d,",
                 all->model_bytes, RIG_PROMPT_TOKENS, RIG_GENERATED_TOKENS);
    add_string(text, " \"best\": ", best_of(all)->name);
    rig_text_add(text, ",\n \"sides\": [");
    for (int i = 0; i < all->n_sides; i++)
        add_side_as_json(text, &all->sides[i], i == 0);
    rig_text_add(text, "]}\n");
}
