#include "diagnostics/conformance/capture.h"

#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/error_bounds.h"
#include "diagnostics/conformance/samples.h"
#include "drivers/drivers.h"
#include "engine/program.h"
#include "ir/ops.h"
#include "os/reading.h"
#include "runtime/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char first_line[] = "# outrigger case, format 1\n";

// A saved case is one kernel. Judging it is quadratic in its tensors, so a file's are limited.
enum { MOST_TENSORS = 4096 };

// One code that rounds the other way moves an element by a sixteenth of its block's range.
#define FOR_QUANTISED_STORES 1e-2

void rig_capture_free(rig_capture *capture) {
    free(capture->text);
    free(capture->live);
    rig_graph_free(capture->graph);
    *capture = (rig_capture){0};
}

static rig_status no_memory(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory for a copy of a region");
}

// Everything but a constant becomes state, so that bytes which the region skips compare equal.
static rig_tensor *copy_tensor(rig_graph *graph, const rig_tensor **live,
                               const rig_tensor *tensor) {
    if (!tensor)
        return NULL;
    int id = 0;
    while (live[id] && live[id]->value != tensor->value)
        id++;
    const rig_tensor *whole = tensor->value->whole;
    bool is_plain = whole->type != RIG_TYPE_OPAQUE && rig_is_packed(whole);
    if (id == graph->n_values) {
        const rig_format *type = rig_formats[tensor->type];
        int64_t flat[RIG_RANK] = {
            (int64_t)tensor->value->size / type->block_size * type->block_length, 1, 1, 1};
        live[id] = tensor;
        if (!rig_add_value(graph, whole->name,
                           tensor->constant ? RIG_ROLE_CONSTANT : RIG_ROLE_STATE,
                           is_plain ? whole->type : tensor->type, is_plain ? whole->shape : flat))
            return NULL;
    }
    if (tensor == whole && is_plain)
        return graph->values[id]->whole;
    rig_tensor *view = rig_add_view(graph, tensor->name, tensor);
    if (view)
        view->value = graph->values[id];
    return view;
}

// Values are made in the order in which printing declares them, so parsing numbers them alike.
static char *print_region(const rig_region *region, const rig_tensor **live) {
    rig_graph graph = {0};
    for (int i = 0; i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        rig_node *copy = rig_add_node(&graph, node->name, node->op);
        if (!copy)
            break;
        *copy = *node;
        for (int s = 0; s < RIG_MAX_SOURCES; s++)
            copy->src[s] = copy_tensor(&graph, live, node->src[s]);
        for (int a = 0; a < node->n_args; a++)
            copy->arg[a] = copy_tensor(&graph, live, node->arg[a]);
        copy->rows = copy_tensor(&graph, live, node->rows);
        copy->dst = copy_tensor(&graph, live, node->dst);
        for (int e = 0; e < RIG_MAX_EXTRA_DSTS; e++)
            copy->extra_dst[e] = rig_updates_in_place(node, e + 1)
                                     ? copy->src[rig_ops[node->op]->state_of[e]]
                                     : copy_tensor(&graph, live, node->extra_dst[e]);
    }
    char *text = graph.arena.failed ? NULL : rig_graph_print(&graph);
    rig_arena_free(&graph.arena);
    return text;
}

static rig_status read_live(rig_device *device, const rig_tensor *tensor, void *out, size_t size,
                            rig_why *why) {
    if (size == 0)
        return RIG_OK;
    if (tensor->constant || !device->info.own_memory) {
        memcpy(out, tensor->host - tensor->offset, size);
        return RIG_OK;
    }
    rig_device_enter(device);
    rig_status status = device->driver->download(
        device->state, out,
        (rig_address){tensor->device.block, tensor->device.offset - tensor->offset}, size, why);
    rig_device_leave(device);
    return status;
}

static size_t size_of_values(const rig_graph *graph) {
    size_t size = 0;
    for (int i = 0; i < graph->n_values; i++)
        size += graph->values[i]->role == RIG_ROLE_PRIVATE ? 0 : graph->values[i]->size;
    return size;
}

// The graph may also have private values, which only give a result's shape and have no contents.
static const rig_value *next_stored(const rig_graph *graph, int *position) {
    while (*position < graph->n_values && graph->values[*position]->role == RIG_ROLE_PRIVATE)
        ++*position;
    return *position < graph->n_values ? graph->values[(*position)++] : NULL;
}

rig_status rig_capture_region(rig_capture *capture, rig_device *device, const rig_region *region,
                              rig_why *why) {
    capture->live =
        calloc((size_t)region->n_nodes * (RIG_MAX_SOURCES + RIG_MAX_ARGS + RIG_MAX_EXTRA_DSTS + 2),
               sizeof(rig_tensor *));
    char *text = capture->live ? print_region(region, capture->live) : NULL;
    rig_status status = text ? rig_graph_parse(text, &capture->graph, why) : no_memory(why);
    size_t at = text ? strlen(first_line) + strlen(text) + 1 : 0;
    if (text && status == RIG_OK) {
        capture->size = at + size_of_values(capture->graph);
        capture->text = malloc(capture->size);
    }
    if (capture->text)
        snprintf(capture->text, at, "%s%s", first_line, text);
    free(text);
    RIG_TRY(status);
    if (!capture->text)
        return no_memory(why);
    const rig_value *value;
    for (int position = 0, i = 0; (value = next_stored(capture->graph, &position)) != NULL;
         at += value->size)
        RIG_TRY(read_live(device, capture->live[i++], capture->text + at, value->size, why));
    return RIG_OK;
}

rig_status rig_capture_load(rig_capture *capture, const char *path, rig_why *why) {
    rig_status status = rig_read_file_starting(first_line, path, (size_t)16 << 30, &capture->text,
                                               &capture->size, why);
    if (status == RIG_UNSUPPORTED)
        return rig_fail(why, RIG_INVALID, "this is not a case that this version's --verify saved");
    RIG_TRY(status);
    RIG_TRY(rig_graph_parse(capture->text, &capture->graph, why));
    if (capture->graph->n_tensors > MOST_TENSORS)
        return rig_fail(why, RIG_INVALID, "it has %d tensors, and the limit is %d",
                        capture->graph->n_tensors, MOST_TENSORS);
    size_t expected = strlen(capture->text) + 1 + size_of_values(capture->graph);
    return capture->size == expected
               ? RIG_OK
               : rig_fail(why, RIG_INVALID, "it has %zu bytes, and its graph needs %zu",
                          capture->size, expected);
}

// Fills the inputs that the program has beyond its first `n_values` values.
static rig_status write_noise(rig_program *program, int n_values, rig_why *why) {
    for (int i = n_values; i < program->graph->n_values; i++) {
        const rig_value *value = program->graph->values[i];
        if (value->role != RIG_ROLE_INPUT)
            continue;
        RIG_TRY(rig_memory_before_write(value->memory, rig_value_range(value), why));
        rig_fill_sample(program->graph, value, 1, &(uint64_t){1}, value->memory->bytes);
    }
    return RIG_OK;
}

// `graph` is the capture's, or a copy that has been added to.
static rig_status run_on(const rig_capture *capture, const rig_graph *graph, rig_device *device,
                         int n_threads, rig_program **out_program, rig_why *why) {
    static const rig_options as_it_ran = {
        .place_all = true, .strict = true, .skipped = "prune,raise,fold,fuse"};
    RIG_TRY(rig_program_compile_with(device, graph, &as_it_ran, out_program, why));
    const rig_graph *compiled = (*out_program)->plan->graph;
    for (int i = 0; i < compiled->n_nodes; i++)
        if (compiled->nodes[i]->notes->place != RIG_ON_DEVICE)
            return rig_fail(why, RIG_UNSUPPORTED, "it declines %.60s: %.200s",
                            compiled->nodes[i]->name, compiled->nodes[i]->notes->why_placed);
    rig_program_set_threads(*out_program, n_threads);
    const char *bytes = capture->text + strlen(capture->text) + 1;
    const rig_value *value;
    for (int position = 0; (value = next_stored(capture->graph, &position)) != NULL;
         bytes += value->size)
        RIG_TRY(rig_program_write(*out_program, value->whole->name, bytes, value->size, why));
    RIG_TRY(write_noise(*out_program, capture->graph->n_values, why));
    return rig_program_run(*out_program, why);
}

static double tolerance_of(const rig_node *node, const rig_tensor *dst) {
    if (rig_is_quantised(dst->type))
        return FOR_QUANTISED_STORES;
    rig_sum sum = rig_sum_of(node);
    bool is_product = sum.kind == RIG_SUM_OF_PRODUCTS || sum.kind == RIG_SUM_OF_ATTENTION;
    return is_product || dst->type == RIG_TYPE_BF16 ? RIG_AS_INT8 : RIG_AS_F16;
}

enum { FOUND, EXPECTED, ROUNDED, LOWER, UPPER, N_RESULTS };

typedef struct judgement {
    const rig_capture *capture;
    rig_device *device, *reference;
    double stated; // the device's own squared error
    // FOUND is NULL if the results are in the live plan, and ROUNDED if no node may round.
    // LOWER and UPPER are slow to compute, and wait until a result seems wrong.
    rig_program *programs[N_RESULTS];
    char *bytes[N_RESULTS];
} judgement;

static bool may_round(const judgement *j, const rig_node *node) {
    if ((node->op != RIG_OP_MATMUL && node->op != RIG_OP_MATMUL_ID) || rig_is_precise(node))
        return false;
    return rig_is_quantised(node->src[0]->type) ||
           (j->stated > 0 &&
            node->src[1]->shape[0] % rig_formats[RIG_TYPE_Q8_0]->block_length == 0);
}

// The error of 8-bit activations varies a hundredfold with their outliers. So ROUNDED measures it,
// by multiplying rounded activations exactly, with no integer kernel involved.
static void multiply_exactly(const judgement *j, rig_graph *graph, bool rounds) {
    rig_region old = rig_take_nodes(graph);
    for (int i = 0; i < old.n_nodes; i++) {
        rig_node *node = old.nodes[i];
        if (may_round(j, node) && rounds)
            node->src[1] = rig_convert(graph, node->src[1], RIG_TYPE_Q8_0);
        if (may_round(j, node))
            node->params.matmul.precise = 1;
        rig_append_node(graph, node);
    }
}

static rig_status run_reference(judgement *j, int result, int n_threads, rig_why *why) {
    rig_graph *graph = rig_graph_clone(j->capture->graph);
    if (!graph)
        return no_memory(why);
    if (result == LOWER || result == UPPER)
        rig_store_error_bounds(graph, result == UPPER ? RIG_UPPER_BOUND : RIG_LOWER_BOUND,
                               j->stated);
    else
        multiply_exactly(j, graph, result == ROUNDED);
    rig_status status = graph->arena.failed ? no_memory(why)
                                            : run_on(j->capture, graph, j->reference, n_threads,
                                                     &j->programs[result], why);
    rig_graph_free(graph);
    return status;
}

static rig_status judge_result(judgement *j, const rig_node *node, const rig_tensor *dst,
                               rig_why *why) {
    const rig_graph *graph = j->capture->graph;
    const rig_value *value = dst->value;
    if (value->role == RIG_ROLE_PRIVATE)
        return RIG_OK;
    int stored = 0;
    for (int i = 0; i < value->id; i++)
        stored += graph->values[i]->role != RIG_ROLE_PRIVATE;
    for (int i = 0; i < N_RESULTS; i++) {
        free(j->bytes[i]);
        j->bytes[i] = i == FOUND || j->programs[i] ? malloc(value->size + 1) : NULL;
        if (j->bytes[i])
            RIG_TRY(j->programs[i] ? rig_program_read(j->programs[i], value->whole->name,
                                                      j->bytes[i], value->size, why)
                                   : read_live(j->device, j->capture->live[stored], j->bytes[i],
                                               value->size, why));
        else if (i == FOUND || j->programs[i])
            return no_memory(why);
    }
    rig_results results = {.found = j->bytes[FOUND],
                           .expected = j->bytes[EXPECTED],
                           .rounded = j->bytes[ROUNDED],
                           .coarser = sqrt(j->stated / RIG_AS_INT8),
                           .lower = j->bytes[LOWER],
                           .upper = j->bytes[UPPER]};
    double tolerance = fmax(tolerance_of(node, dst), rig_tolerance_for(j->stated, node->result));
    return rig_agree(graph, value, results, tolerance, why) ? RIG_OK : RIG_DEVICE_ERROR;
}

static rig_status judge_nodes(judgement *j, rig_why *why) {
    const rig_graph *graph = j->capture->graph;
    for (int i = 0; i < graph->n_nodes; i++)
        for (int n = 0; rig_nth_dst(graph->nodes[i], n); n++)
            RIG_TRY(judge_result(j, graph->nodes[i], rig_nth_dst(graph->nodes[i], n), why));
    return RIG_OK;
}

// The reference is cpu, or ref if cpu is the one being judged.
static rig_status judge(judgement *j, int n_threads, rig_why *why) {
    const rig_graph *graph = j->capture->graph;
    RIG_TRY(rig_device_open_driver(j->device->driver == &rig_cpu_driver ? &rig_ref_driver
                                                                        : &rig_cpu_driver,
                                   0, &j->reference, why));
    j->stated = rig_stated_error(j->device, graph, NULL);
    RIG_TRY(run_reference(j, EXPECTED, n_threads, why));
    for (int i = 0; i < graph->n_nodes && !j->programs[ROUNDED]; i++)
        if (may_round(j, graph->nodes[i]))
            RIG_TRY(run_reference(j, ROUNDED, n_threads, why));
    rig_status status = judge_nodes(j, why);
    // If there is no room for the bounds, the first verdict stands.
    if (status == RIG_DEVICE_ERROR && run_reference(j, LOWER, n_threads, NULL) == RIG_OK &&
        run_reference(j, UPPER, n_threads, NULL) == RIG_OK)
        return judge_nodes(j, why);
    return status;
}

static rig_status finish(judgement *j, rig_status status) {
    for (int i = 0; i < N_RESULTS; i++) {
        rig_program_free(j->programs[i]);
        free(j->bytes[i]);
    }
    rig_device_close(j->reference);
    return status;
}

rig_status rig_capture_verify(const rig_capture *capture, rig_device *device, int n_threads,
                              rig_why *why) {
    judgement j = {.capture = capture, .device = device};
    return finish(&j, judge(&j, n_threads, why));
}

rig_status rig_capture_replay(const rig_capture *capture, rig_device *device, rig_why *why) {
    judgement j = {.capture = capture, .device = device};
    rig_status status = run_on(capture, capture->graph, device, 0, &j.programs[FOUND], why);
    return finish(&j, status == RIG_OK ? judge(&j, 0, why) : status);
}
