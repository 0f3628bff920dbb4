// The parts of `outrigger compare`.
#ifndef RIG_CLI_COMPARE_H
#define RIG_CLI_COMPARE_H

#include "runtime/device.h"
#include "util/text.h"

#include <limits.h>

enum { RIG_PROMPT_TOKENS = 256, RIG_GENERATED_TOKENS = 32, RIG_MOST_ROUNDS = 7 };
enum { RIG_PROMPT, RIG_GENERATION, RIG_WORKLOADS };

// Stock, or one of our devices.
typedef struct rig_side {
    char setting[PATH_MAX]; // for OUTRIGGER_DEVICE; empty for stock
    char name[48], description[128], details[400];
    bool is_simulated, has_own_memory, has_failed;

    int n_rounds;
    double speeds[RIG_WORKLOADS][RIG_MOST_ROUNDS]; // tokens a second
    double peak_bytes, share, divergence;          // the last is NaN if it was not measured
    rig_why shortfall;
} rig_side;

typedef struct rig_comparison {
    const char *model;
    char bench[PATH_MAX], perplexity[PATH_MAX]; // the second may be empty
    char **stock_environment;

    // As the host gave them.
    char processor[96], model_type[96], build[16], commit[48], backends[64];
    double model_bytes;
    int n_threads;
    rig_why features;

    int n_sides;
    rig_side sides[1 + RIG_MAX_DEVICES]; // stock is the first
} rig_comparison;

// compare_trials.c. Each says why if it fails.
bool rig_time_side(rig_comparison *all, rig_side *side);
// Saves the side's predictions for a text, and returns the file's descriptor or -1.
int rig_predict_on_side(const rig_comparison *all, const rig_side *side);

// divergence.c. The mean KL divergence between two such files, or NaN.
double rig_mean_divergence(int base, int other);

// compare_page.c
void rig_write_comparison(rig_text *text, const rig_comparison *all);
void rig_write_comparison_as_json(rig_text *text, const rig_comparison *all);

#endif
