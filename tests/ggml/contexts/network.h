// A small decoder, run through a real libggml as llama.cpp would run it: shared weights, a cache
// for each context, and batches of changing size. The plugin is linked into the program.
#ifndef RIG_TESTS_NETWORK_H
#define RIG_TESTS_NETWORK_H

#include "frontends/ggml/abi.h"

#include <stdio.h>
#include <unistd.h>

enum { WIDTH = 64, MOST_TOKENS = 40, N_STEPS = 4 };

typedef struct model {
    ggml_device *device;
    void *tensors;
    ggml_buffer *allocated, *mapped;
    ggml_tensor *gain, *keys, *values, *last;
} model;

typedef struct context {
    const model *model;
    ggml_backend *backend;
    void *tensors;
    ggml_buffer *buffer;
    ggml_tensor *cache;
} context;

typedef struct answer {
    float outputs[MOST_TOKENS * WIDTH];
} answer;

// Ends the program unless it holds.
static inline void require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "expected that %s\n", what);
    _exit(1);
}

// Gives the host's CPU.
ggml_device *open_libggml(const char *path);
// NULL if the plugin declines.
ggml_device *load_plugin(void);

// If one of these fails, it has kept nothing.
bool load_model(model *self, ggml_device *device);
bool open_context(context *self, const model *weights, int n_threads);
void free_model(model *self);
void close_context(context *self);

// Steps are taken in order, and may be repeated. The odd ones hand a node back. Gives ggml's
// status.
int take_step(context *self, int step, answer *out);

// What the host's CPU gives at each step.
void find_answers(ggml_device *cpu, answer out[N_STEPS]);
bool agrees(const answer *found, const answer *trusted);

// How many nodes the device, or "host", has run.
uint64_t nodes_run_on(const char *name);

#endif
