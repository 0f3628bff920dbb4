// `outrigger bench`.
#include "api/program.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/chosen.h"
#include "cli/cli.h"
#include "conformance/samples.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH = 2048, MOST_RUNS = 9 };
static const double seconds_for_each = 0.5;

typedef struct product {
    rig_type type;
    int width, n_rows;
} product;

// One row meets more weights than a cache holds, as in a real model.
static const product products[] = {
    {RIG_TYPE_Q8_0, 32768, 1}, {RIG_TYPE_Q8_0, 2048, 32}, {RIG_TYPE_Q8_0, 2048, 512},
    {RIG_TYPE_Q4_0, 32768, 1}, {RIG_TYPE_Q4_0, 2048, 32}, {RIG_TYPE_Q4_0, 2048, 512},
    {RIG_TYPE_F16, 32768, 1},  {RIG_TYPE_F16, 2048, 32},  {RIG_TYPE_F16, 2048, 512}};
enum { STREAMING = 0, ARITHMETIC = 2, N_PRODUCTS = RIG_COUNT_OF(products) };

typedef struct timing {
    double measured, offered; // seconds; both 0 if the device did not run it
    rig_why why_not;
} timing;

static double operations_in(const product *p) {
    return 2.0 * LENGTH * p->width * p->n_rows;
}

static double bytes_in(const product *p) {
    return (double)rig_row_size(p->type, LENGTH) * p->width;
}

// Random numbers are slow to make, and a few rows of them time the same as many.
static void fill_repeating(const rig_graph *graph, rig_value value, uint64_t *seed, char *bytes) {
    rig_tensor first_rows = *value.whole;
    first_rows.shape[1] = rig_min(first_rows.shape[1], 32);
    value.whole = &first_rows;
    rig_fill_sample(graph, &value, 1, seed, bytes);
    for (size_t size = rig_extent(&first_rows), done = size; done < value.size; done += size)
        memcpy(bytes + done, bytes, size);
}

static rig_status fill(rig_program *program, rig_why *why) {
    uint64_t seed = 0;
    for (int i = 0; i < program->graph->n_values; i++) {
        const rig_value *value = program->graph->values[i];
        if (value->role == RIG_ROLE_OUTPUT)
            continue;
        void *bytes = malloc(value->size);
        if (!bytes)
            return rig_fail(why, RIG_NO_MEMORY, "no memory for samples");
        fill_repeating(program->graph, *value, &seed, bytes);
        rig_status status = rig_program_write(program, value->whole->name, bytes, value->size, why);
        free(bytes);
        RIG_TRY(status);
    }
    return RIG_OK;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static rig_status time_program(rig_program *program, rig_device *device, timing *out,
                               rig_why *why) {
    const rig_node *node = program->plan->graph->nodes[0];
    rig_offer offer;
    if (node->notes->place != RIG_ON_DEVICE || !rig_device_accepts(device, node, &offer, NULL))
        return rig_fail(why, RIG_UNSUPPORTED, "%s", node->notes->why_placed);
    RIG_TRY(fill(program, why));
    RIG_TRY(rig_program_run(program, why)); // packs, uploads and warms up

    double times[MOST_RUNS], total = 0;
    int count = 0;
    for (; count < MOST_RUNS && total < seconds_for_each; total += times[count++]) {
        double start = rig_seconds_now();
        RIG_TRY(rig_program_run(program, why));
        times[count] = rig_seconds_now() - start;
    }
    if (program->session->has_given_back)
        return rig_fail(why, RIG_DEVICE_ERROR, "the device gave the work back to the CPU");
    qsort(times, count, sizeof *times, by_size);
    out->measured = times[count / 2];
    out->offered = offer.seconds;
    return RIG_OK;
}

// Beside a device, the CPU keeps to the cores that it would have there.
static rig_status time_product(rig_device *device, const rig_session *beside, const product *p,
                               timing *out) {
    char text[160];
    snprintf(text, sizeof text,
             "w = const %s [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n",
             rig_types[p->type].name, LENGTH, p->width, LENGTH, p->n_rows);
    rig_graph *graph;
    rig_program *program = NULL;
    rig_status status = rig_graph_parse(text, &graph, &out->why_not);
    if (status == RIG_OK)
        status = rig_program_compile_with(device, graph, &(rig_options){.place_all = true},
                                          &program, &out->why_not);
    if (status == RIG_OK) {
        rig_program_set_threads(program, beside->context.n_threads);
        status = time_program(program, device, out, &out->why_not);
    }
    rig_program_free(program);
    rig_graph_free(graph);
    return status;
}

static void print_row(const product *p, const timing *ours, const timing *cpu) {
    printf("  %-5s %5d x %-3d", rig_types[p->type].name, p->width, p->n_rows);
    if (ours->measured == 0) {
        printf("  not run: %s\n", ours->why_not.text);
        return;
    }
    printf(" %9.3f %8.1f %7.1f", 1e3 * ours->measured, 1e-9 * operations_in(p) / ours->measured,
           1e-9 * bytes_in(p) / ours->measured);
    if (cpu != ours)
        printf(" %12.3f %9.3f %7.2fx", 1e3 * ours->offered, 1e3 * cpu->measured,
               cpu->measured / ours->measured);
    printf("\n");
}

static rig_status bench(rig_device *device, rig_session *session, bool saves, rig_why *why) {
    timing on_cpu[N_PRODUCTS] = {0};
    bool is_cpu = device == device->cpu, has_failed = false;
    printf("  Matmuls over %d elements with %d threads; the median of up to %d runs:\n"
           "  type  width x rows       ms    GOP/s    GB/s%s\n",
           LENGTH, session->context.n_threads, MOST_RUNS,
           is_cpu ? "" : " predicted ms    cpu ms speed-up");
    for (int i = 0; i < N_PRODUCTS; i++) {
        timing ours = {0};
        if (time_product(device->cpu, session, &products[i], &on_cpu[i]) != RIG_OK)
            return rig_fail(why, RIG_DEVICE_ERROR, "%s", on_cpu[i].why_not.text);
        rig_status status = is_cpu ? RIG_OK : time_product(device, session, &products[i], &ours);
        has_failed |= status != RIG_OK && status != RIG_UNSUPPORTED;
        print_row(&products[i], is_cpu ? &on_cpu[i] : &ours, &on_cpu[i]);
        fflush(stdout);
    }
    if (has_failed)
        return rig_fail(why, RIG_DEVICE_ERROR, "%s failed to run a matmul", device->name);
    rig_calibration request = {operations_in(&products[ARITHMETIC]) / on_cpu[ARITHMETIC].measured,
                               bytes_in(&products[STREAMING]) / on_cpu[STREAMING].measured, saves};
    return device->driver->calibrate
               ? device->driver->calibrate(device->state, &session->context, &request, stdout, why)
               : RIG_OK;
}

static bool bench_device(rig_device *device, bool saves) {
    rig_introduce(device);
    rig_session *session;
    rig_why why;
    rig_status status = rig_session_new(device, NULL, &(rig_options){0}, &session, &why);
    if (status == RIG_OK) {
        rig_session_enter(session);
        status = bench(device, session, saves, &why);
        rig_session_leave(session);
    }
    rig_session_free(session);
    if (status != RIG_OK)
        rig_log("%s", why.text);
    return status == RIG_OK;
}

int rig_command_bench(const rig_arguments *arguments) {
    rig_device *devices[RIG_MAX_DEVICES];
    int count, status = 0;
    if (!rig_open_chosen(devices, &count))
        return RIG_EXIT_USAGE;
    for (int i = 0; i < count; i++) {
        if (arguments->save && !devices[i]->driver->calibrate) {
            rig_log("%s has no constants to save", devices[i]->name);
            status = RIG_EXIT_USAGE;
        } else if (!bench_device(devices[i], arguments->save != NULL)) {
            status = RIG_EXIT_FAILED;
        }
        rig_device_close(devices[i]);
    }
    return status;
}
