// `outrigger bench`.
#include "cli/bench.h"
#include "cli/cli.h"
#include "engine/calibration.h"
#include "formats/formats.h"
#include "runtime/session.h"
#include "util/util.h"

enum { LENGTH = 2048 };

typedef struct product {
    rig_type type;
    int width, n_rows;
} product;

// One row meets more weights than a cache holds, as in a real model.
static const product products[] = {
    {RIG_TYPE_Q8_0, 32768, 1}, {RIG_TYPE_Q8_0, 2048, 32}, {RIG_TYPE_Q8_0, 2048, 512},
    {RIG_TYPE_Q4_0, 32768, 1}, {RIG_TYPE_Q4_0, 2048, 32}, {RIG_TYPE_Q4_0, 2048, 512},
    {RIG_TYPE_F16, 32768, 1},  {RIG_TYPE_F16, 2048, 32},  {RIG_TYPE_F16, 2048, 512}};

static double operations_in(const product *p) {
    return 2.0 * LENGTH * p->width * p->n_rows;
}

static double bytes_in(const product *p) {
    return (double)rig_row_size(p->type, LENGTH) * p->width;
}

// Beside a device, the CPU keeps to the cores that it would have there.
static rig_status time_product(rig_device *device, const rig_session *beside, const product *p,
                               rig_timing *out, rig_why *why) {
    char text[160];
    snprintf(text, sizeof text,
             "w = const %s [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n",
             rig_formats[p->type]->name, LENGTH, p->width, LENGTH, p->n_rows);
    return rig_time_graph(device, beside->context.n_threads, text, out, why);
}

static void print_times(const product *p, const rig_timing *ours, const rig_timing *cpu) {
    printf(" %9.3f %8.1f %7.1f %12.3f %9.3f %7.2fx\n", 1e3 * ours->measured,
           1e-9 * operations_in(p) / ours->measured, 1e-9 * bytes_in(p) / ours->measured,
           1e3 * ours->offered, 1e3 * cpu->measured, cpu->measured / ours->measured);
}

static rig_status bench_beside_cpu(rig_device *device, rig_session *session, bool saves,
                                   rig_why *why) {
    bool has_failed = false;
    printf("  Matmuls over %d elements with %d threads; the median of up to %d runs:\n"
           "  type  width x rows       ms    GOP/s    GB/s predicted ms    cpu ms speed-up\n",
           LENGTH, session->context.n_threads, RIG_MOST_RUNS);
    for (size_t i = 0; i < RIG_COUNT_OF(products); i++) {
        const product *p = &products[i];
        rig_timing ours, on_cpu;
        rig_why why_not;
        RIG_TRY(time_product(device->cpu, session, p, &on_cpu, why));
        rig_status status = time_product(device, session, p, &ours, &why_not);
        has_failed |= status != RIG_OK && status != RIG_UNSUPPORTED;
        printf("  %-5s %5d x %-3d", rig_formats[p->type]->name, p->width, p->n_rows);
        if (status == RIG_OK)
            print_times(p, &ours, &on_cpu);
        else
            printf("  not run: %s\n", why_not.text);
        fflush(stdout);
    }
    if (has_failed)
        return rig_fail(why, RIG_DEVICE_ERROR, "%s failed to run a matmul", device->name);
    return device->calibration.calibrate ? rig_calibrate(device, saves, stdout, why) : RIG_OK;
}

static bool bench_device(rig_device *device, bool saves) {
    rig_introduce(device);
    rig_session *session;
    rig_why why;
    rig_status status = rig_session_new(device, NULL, &(rig_options){0}, &session, &why);
    if (status == RIG_OK) {
        rig_session_enter(session);
        status = device == device->cpu ? rig_bench_cpu(device, &session->context, &why)
                                       : bench_beside_cpu(device, session, saves, &why);
        rig_session_leave(session);
    }
    rig_session_free(session);
    return rig_holds(status, &why);
}

int rig_command_bench(const rig_arguments *arguments) {
    rig_chosen chosen;
    rig_why why;
    if (!rig_holds(rig_open_chosen(&chosen, &why), &why))
        return RIG_EXIT_USAGE;
    int status = 0;
    for (int i = 0; i < chosen.count; i++) {
        rig_device *device = chosen.devices[i];
        if (arguments->save && !device->calibration.calibrate) {
            rig_log("%s has no constants to save", device->name);
            status = RIG_EXIT_USAGE;
        } else if (!bench_device(device, arguments->save != NULL)) {
            status = RIG_EXIT_FAILED;
        }
    }
    rig_close_chosen(&chosen);
    return status;
}
