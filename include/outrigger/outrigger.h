// Builds, compiles and runs graphs without ggml. Link with -loutrigger.
//
// An object is for one thread at a time, except a device, which any number may share.
#ifndef OUTRIGGER_OUTRIGGER_H
#define OUTRIGGER_OUTRIGGER_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct rig_device rig_device;
typedef struct rig_graph rig_graph;
typedef struct rig_program rig_program;

// ---- Devices ----------------------------------------------------------------------------------

// `name` is what --device takes, such as "auto", "cpu" or "ref:0". The device must outlive the
// programs compiled for it.
rig_status rig_device_open(const char *name, rig_device **out_device, rig_why *why);
void rig_device_close(rig_device *device);
const char *rig_device_name(const rig_device *device);

// ---- Graphs -----------------------------------------------------------------------------------

// NULL if memory ran out.
rig_graph *rig_graph_new(void);
void rig_graph_free(rig_graph *graph);

// Reads the text form (docs/architecture.md). An error names its line.
rig_status rig_graph_parse(const char *text, rig_graph **out_graph, rig_why *why);
// The text form, which the caller frees with free(). NULL if memory ran out.
char *rig_graph_print(const rig_graph *graph);

// The functions below add to a graph. One that fails returns NULL, as does any that is then given
// that NULL, and rig_program_compile() reports the first failure: checking each is optional.
// Names are copied. Operations run in the order in which they were added. node.h gives the
// shapes that each takes.

// Axes left out, or 0, have length 1: (rig_shape){{64, 3}} is three rows of 64.
typedef struct rig_shape {
    int64_t length[RIG_RANK];
} rig_shape;

// An input may change before every run. A constant may too, but is then packed or uploaded again.
// State keeps what the graph stores in it from one run to the next. All start as zero bytes.
rig_tensor *rig_input(rig_graph *graph, const char *name, rig_type type, rig_shape shape);
rig_tensor *rig_constant(rig_graph *graph, const char *name, rig_type type, rig_shape shape);
rig_tensor *rig_state(rig_graph *graph, const char *name, rig_type type, rig_shape shape);
// Makes the result of an operation readable under `name`.
rig_tensor *rig_output(rig_graph *graph, const char *name, rig_tensor *result);

// Views, which move no data. Axis i of a permuted view is axis axes[i] of x.
rig_tensor *rig_reshape(rig_graph *graph, rig_tensor *x, rig_shape shape);
rig_tensor *rig_permute(rig_graph *graph, rig_tensor *x, const int axes[RIG_RANK]);

// The shorter operand of a binary function repeats.
rig_tensor *rig_unary(rig_graph *graph, rig_fn fn, rig_tensor *a);
rig_tensor *rig_binary(rig_graph *graph, rig_fn fn, rig_tensor *a, rig_tensor *b);
rig_tensor *rig_scale(rig_graph *graph, rig_tensor *x, float factor);
// A packed copy of x in `type`.
rig_tensor *rig_convert(rig_graph *graph, rig_tensor *x, rig_type type);

rig_tensor *rig_matmul(rig_graph *graph, rig_tensor *w, rig_tensor *x);
rig_tensor *rig_matmul_id(rig_graph *graph, rig_tensor *w, rig_tensor *x, rig_tensor *ids);
// `mask` may be NULL in these two.
rig_tensor *rig_attention(rig_graph *graph, rig_tensor *q, rig_tensor *k, rig_tensor *v,
                          rig_tensor *mask, rig_score_params params);
rig_tensor *rig_softmax(rig_graph *graph, rig_tensor *x, rig_tensor *mask, rig_score_params params);
rig_tensor *rig_norm(rig_graph *graph, rig_tensor *x, rig_norm_kind kind, float eps);
rig_tensor *rig_reduce(rig_graph *graph, rig_tensor *x, rig_reduce_kind kind);
rig_tensor *rig_rope(rig_graph *graph, rig_tensor *x, rig_tensor *positions,
                     rig_rope_params params);
rig_tensor *rig_argsort(rig_graph *graph, rig_tensor *x, bool descending);
rig_tensor *rig_gather(rig_graph *graph, rig_tensor *table, rig_tensor *ids);
rig_tensor *rig_glu(rig_graph *graph, rig_tensor *gate, rig_tensor *up, rig_glu_params params);

// Images are [width, height, channels, batch]. A window's strides and dilations may be left 0 to
// mean 1, and a convolution takes its window's size from `w`.
rig_tensor *rig_conv(rig_graph *graph, rig_tensor *w, rig_tensor *x, rig_window window);
rig_tensor *rig_pool(rig_graph *graph, rig_tensor *x, rig_pool_kind kind, rig_window window);
rig_tensor *rig_resize(rig_graph *graph, rig_tensor *x, rig_shape shape, rig_resize_params params);
// For an image, the four statistics are [1, 1, channels].
rig_tensor *rig_batch_norm(rig_graph *graph, rig_tensor *x, rig_tensor *mean, rig_tensor *variance,
                           rig_tensor *gain, rig_tensor *bias, float eps);

// Stores row i of x as row rows[i] of `state`, and returns `state`.
rig_tensor *rig_scatter(rig_graph *graph, rig_tensor *state, rig_tensor *x, rig_tensor *rows);

// ---- Programs ---------------------------------------------------------------------------------

// Nodes that `device` declines, or would run more slowly, go to the CPU. The program keeps no
// pointer into `graph`. On failure *out_program is NULL.
rig_status rig_program_compile(rig_device *device, const rig_graph *graph,
                               rig_program **out_program, rig_why *why);
void rig_program_free(rig_program *program);

// The default is one thread for each processor that the process may use.
void rig_program_set_threads(rig_program *program, int n_threads);

// Copy all of a named input, constant, state or output; `size` must be its size in bytes.
rig_status rig_program_write(rig_program *program, const char *name, const void *data, size_t size,
                             rig_why *why);
rig_status rig_program_read(rig_program *program, const char *name, void *data, size_t size,
                            rig_why *why);

rig_status rig_program_run(rig_program *program, rig_why *why);

// The compiled graph in text form, each node with where it runs and why. Free it with free().
char *rig_program_print(const rig_program *program);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
