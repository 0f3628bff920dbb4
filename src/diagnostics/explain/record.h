// What the observer writes while a host runs, for `outrigger explain` to read afterwards. Both ends
// come from one build and the file is temporary, so these are plain structs with no version.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_RECORD_H
#define RIG_DIAGNOSTICS_EXPLAIN_RECORD_H

#include "outrigger/driver.h"

#define RIG_RECORD_VARIABLE "OUTRIGGER_RECORD"
#define RIG_WHAT_IF_VARIABLE "OUTRIGGER_WHAT_IF"

enum { RIG_MAX_BACKENDS = 16, RIG_MAX_BUFFER_TYPES = 48, RIG_REASON_SIZE = 320, RIG_NONE = -1 };

typedef enum rig_chunk_kind {
    RIG_CHUNK_GRAPH,   // a rig_seen_graph, then its tensors
    RIG_CHUNK_KERNELS, // a rig_seen_plan, its kernels, then the nodes that they cover
    RIG_CHUNK_RUN,     // events, of which the first is the whole run
} rig_chunk_kind;

typedef struct rig_chunk {
    uint32_t kind, size; // of what follows
    uint64_t graph;      // shared by graphs that are placed alike and are of about one size
    int32_t process, thread;
} rig_chunk;

typedef struct rig_seen_backend {
    char name[48];
    int32_t buffer_type;
    bool is_gpu;
} rig_seen_backend;

// Sets of backends have a bit for each.
typedef struct rig_seen_buffer_type {
    char name[48];
    uint32_t readers;
    bool is_host;
} rig_seen_buffer_type;

typedef struct rig_seen_tensor {
    char name[64], op[32], op_family[32], type[16]; // SWIGLU is of the family GLU
    int64_t shape[RIG_RANK];
    uint64_t size;
    int32_t src[RIG_MAX_SOURCES], base; // tensors; `base` owns the bytes of a view
    int32_t buffer_type;                // if it has memory of its own already
    int32_t pinned, placed;             // backends: the program's choice, and the scheduler's
    uint32_t supporters, offloaders, copied_to;
    bool is_leaf, is_view, is_input, is_weight, is_skipped;
} rig_seen_tensor;

// Backends are in order of priority, and nodes come first among the tensors.
typedef struct rig_seen_graph {
    int32_t n_backends, n_buffer_types, n_nodes, n_tensors, n_splits;
    bool offloads;
    rig_seen_backend backends[RIG_MAX_BACKENDS];
    rig_seen_buffer_type buffer_types[RIG_MAX_BUFFER_TYPES];
} rig_seen_graph;

// One node of one of Outrigger's plans.
typedef struct rig_seen_kernel {
    char op[16], device[48], why_placed[RIG_REASON_SIZE], held_back[640];
    rig_choices choices;
    double operations; // roughly
    bool is_joined, is_on_chosen_device, is_folded, is_handed_back;
    bool is_launch, is_quoted; // it starts a region on the device; the device gave its time
    double modelled_seconds;   // with its launch
} rig_seen_kernel;

// One of ggml's nodes that a kernel covers.
typedef struct rig_seen_cover {
    int32_t node, kernel;
    char why_placed[RIG_REASON_SIZE];
    bool is_accepted;        // by the device, wherever it then ran
    bool would_be_on_device; // with the changes of --what-if
} rig_seen_cover;

// What one run of a plan takes by the cost model, once the device holds the weights and the state.
typedef struct rig_estimate {
    double n_copies, bytes_copied, n_launches, seconds;
} rig_estimate;

// An op, a type of one op, or a function that the device lacks.
typedef struct rig_gap {
    char name[48], why[RIG_REASON_SIZE]; // as --what-if takes it, and in the driver's words
    int32_t n_nodes;
    rig_estimate alone, in_order; // with it added; and with the gaps before it too
} rig_gap;

enum { RIG_MAX_GAPS = 20 };

typedef struct rig_forecast {
    rig_estimate now, changed; // the second with the changes of --what-if
    double speed_up;           // over the CPU, that the device is taken to have on what is added
    int32_t n_gaps;
    bool is_made;
    rig_gap gaps[RIG_MAX_GAPS]; // each saves most time, given those before it
} rig_forecast;

typedef struct rig_seen_device {
    char name[48];
    bool is_simulated;
    double seconds_per_byte;
} rig_seen_device;

typedef struct rig_seen_plan {
    int32_t node; // one in the split that it runs
    int32_t n_kernels, n_covers;
    rig_seen_device device;
    rig_forecast forecast;
} rig_seen_plan;

typedef enum rig_event_kind {
    RIG_EVENT_RUN,
    RIG_EVENT_SPLIT,
    RIG_EVENT_PREPARE, // importing, compiling, binding and uploading weights
    RIG_EVENT_COPY,    // before a kernel, to or from a device's own memory
    RIG_EVENT_KERNELS,
} rig_event_kind;

typedef struct rig_event {
    int32_t kind;
    int32_t node;                    // one in the split that it belongs to
    int32_t first_kernel, n_kernels; // in that split's plan
    double start, seconds;
    uint64_t bytes, n_copies;
    double own_seconds; // of a run: the part that went on describing it
} rig_event;

// True if the views can rely on every index, string and number in a whole chunk. `graph` is the one
// that it names, or NULL if that has not been seen.
bool rig_is_sound_chunk(const rig_chunk *chunk, const rig_seen_graph *graph);

// The plugin's account of a backend's latest graph.
typedef struct rig_profile {
    int n_kernels, n_events;
    rig_event *events;
    // Fills in the plan's device and forecast, the kernels, and a cover for each of the `computing`
    // nodes. A cover's `kernel` is RIG_NONE if there is none, and its `node` is left to the caller.
    void (*describe)(const struct rig_profile *profile, const rig_seen_tensor *const *computing,
                     int n_computing, rig_seen_plan *plan, rig_seen_kernel *kernels,
                     rig_seen_cover *covers);
} rig_profile;

// The plugin's extension that starts a backend's profile and returns it, or NULL.
#define RIG_PROFILE_EXTENSION "outrigger_backend_profile"

#endif
