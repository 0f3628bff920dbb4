// What each call takes on an RK3588, as its owners measured; docs/rknpu-timeline.md has them.
#include "model.h"

#include <math.h>

const double memory_bytes_per_second = 28e9;
static const double core_bytes_per_second = 11e9, cpu_bytes_per_second = 24e9;
static const double flushed_bytes_per_second = 13e9, call_seconds = 5e-6;

// A core holds `held` elements of A at a time, and reads the whole of B again for each such part.
static const struct {
    double operations_per_second, held, context_seconds;
} kinds[N_PRODUCTS] = {[F16] = {0.95e12, 98304, 0.7e-3},
                       [INT8] = {1.9e12, 131072, 0.7e-3},
                       [INT4] = {3.8e12, 262144, 32e-3},
                       [F16_INT4] = {0.95e12, 98304, 0.7e-3}};

step price_of_run(const context *self) {
    double m = self->info.m, k = self->info.k, n = self->info.n;
    double n_passes = fmax(1, m * k / kinds[self->product].held);
    double read = self->attributes[A].size + n_passes * self->attributes[B].size;
    double arithmetic = 2 * m * k * n / kinds[self->product].operations_per_second;
    return (step){20e-6 + fmax(arithmetic, read / core_bytes_per_second),
                  read + self->attributes[C].size, FIRST_CORE << self->core};
}

step price_of_context(product kind) {
    return (step){.seconds = kinds[kind].context_seconds};
}

step price_of_bind(size_t size) {
    double flushing = the_scenario.binds_quickly ? 0 : (double)size / flushed_bytes_per_second;
    return (step){call_seconds + flushing, 0, BINDING};
}

step price_of_sync(size_t size) {
    return (step){.seconds = call_seconds + (double)size / flushed_bytes_per_second};
}

step price_of_domain(int domain) {
    static int last;
    step cost = {.seconds = domain == last ? 0 : 100e-6};
    last = domain;
    return cost;
}

step price_of_waking(void) {
    return (step){.seconds = 20e-6};
}

step price_of_work(int kind, double amount, double bytes) {
    static const double rates[RKNN_SIM_KINDS] = {[RKNN_SIM_ELEMENTS] = 1.4e9,
                                                 [RKNN_SIM_ELEMENTS_ON_ONE_CORE] = 0.35e9,
                                                 [RKNN_SIM_FLOAT_OPERATIONS] = 96e9,
                                                 [RKNN_SIM_INTEGER_OPERATIONS] = 155e9};
    if (kind < 0 || kind >= RKNN_SIM_KINDS)
        return (step){0};
    return (step){fmax(amount / rates[kind], bytes / cpu_bytes_per_second), bytes, 0};
}
