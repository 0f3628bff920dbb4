// A clock for the modelled board. Each strand of the program, the caller or one of its lanes,
// leaves a list of priced steps, which are played against each other. So the time depends on
// neither this machine's speed nor how its threads were scheduled.
#include "model.h"

#include <math.h>
#include <stdlib.h>

enum { CALLER = 0, N_STRANDS = 1 + RKNN_SIM_LANES };

typedef struct entry {
    struct entry *next;
    step step;
    int mark, lane; // mark is -1 for a step
    uint64_t number;
} entry;

typedef struct strand {
    entry *first, *last;
    double left; // of the first step, in seconds at full speed; 0 until it has begun
    uint64_t n_given, n_taken, n_done;
} strand;

static strand strands[N_STRANDS];
static _Thread_local int this_strand;
static unsigned held; // a bit for each resource
static double now, cpu_seconds, core_seconds;

static void pop(strand *self) {
    entry *done = self->first;
    self->first = done->next;
    self->left = 0;
    free(done);
}

static bool may_pass(const entry *mark) {
    strand *lane = &strands[1 + mark->lane];
    if (mark->mark == RKNN_SIM_AWAIT)
        return lane->n_given - lane->n_done <= mark->number;
    if (mark->mark == RKNN_SIM_TAKE && lane->n_taken == lane->n_given)
        return false;
    lane->n_given += mark->mark == RKNN_SIM_GIVE;
    lane->n_taken += mark->mark == RKNN_SIM_TAKE;
    lane->n_done += mark->mark == RKNN_SIM_DONE;
    return true;
}

// Begins all that can begin. False if some strand has yet to say what it does next.
static bool begin_steps(void) {
    for (int i = 0; i < N_STRANDS; i++) {
        strand *self = &strands[i];
        if (!self->first && (i == CALLER || self->n_done < self->n_given))
            return false;
        if (!self->first || self->left > 0)
            continue;
        const step *next = &self->first->step;
        if (self->first->mark < 0 && !(held & next->needs)) {
            held |= next->needs;
            self->left = next->seconds;
        } else if (self->first->mark >= 0 && may_pass(self->first)) {
            pop(self);
            i = -1; // that may have freed any other
        }
    }
    return true;
}

// Moves on to the end of the step that ends first. When memory cannot keep up, all that use it slow
// down alike.
static bool end_a_step(void) {
    double demand = 0, speeds[N_STRANDS], interval = INFINITY;
    for (const strand *each = strands; each < strands + N_STRANDS; each++)
        demand += each->left > 0 ? each->first->step.bytes / each->first->step.seconds : 0;
    for (int i = 0; i < N_STRANDS; i++) {
        bool is_active = strands[i].left > 0;
        speeds[i] = is_active && strands[i].first->step.bytes > 0
                        ? fmin(1, memory_bytes_per_second / demand)
                        : is_active;
        interval = is_active ? fmin(interval, strands[i].left / speeds[i]) : interval;
    }
    if (isinf(interval))
        return false;
    now += interval;
    cpu_seconds += speeds[CALLER] > 0 ? interval : 0;
    core_seconds += interval * __builtin_popcount(held / FIRST_CORE);
    for (int i = 0; i < N_STRANDS; i++) {
        strand *self = &strands[i];
        if (speeds[i] > 0 && (self->left -= interval * speeds[i]) < 1e-12) {
            held &= ~self->first->step.needs;
            pop(self);
        }
    }
    return true;
}

static void count_since(const char *name, double before, double after) {
    count(name, (uint64_t)(1e9 * after) - (uint64_t)(1e9 * before));
}

static void append(entry fresh) {
    strand *self = &strands[this_strand];
    entry *kept = malloc(sizeof *kept);
    if (!kept)
        return;
    *kept = fresh;
    *(self->first ? &self->last->next : &self->first) = kept;
    self->last = kept;

    const double before[] = {now, cpu_seconds, core_seconds};
    while (begin_steps() && end_a_step())
        continue;
    count_since("sim_nanoseconds", before[0], now);
    count_since("sim_cpu_nanoseconds", before[1], cpu_seconds);
    count_since("sim_core_nanoseconds", before[2], core_seconds);
}

void spend(step cost) {
    if (cost.seconds > 0)
        append((entry){.step = cost, .mark = -1});
}

void rknn_sim_mark(int mark, int lane, uint64_t number) {
    if (lane < 0 || lane >= RKNN_SIM_LANES)
        return;
    lock_machine();
    this_strand = mark == RKNN_SIM_TAKE || mark == RKNN_SIM_DONE ? 1 + lane : CALLER;
    if (mark == RKNN_SIM_DONE)
        spend(price_of_waking());
    append((entry){.mark = mark, .lane = lane, .number = number});
    if (mark == RKNN_SIM_TAKE)
        spend(price_of_waking());
    else
        this_strand = CALLER;
    unlock_machine();
}

void rknn_sim_work(int kind, double amount, double bytes) {
    lock_machine();
    spend(price_of_work(kind, amount, bytes));
    unlock_machine();
}

double rknn_sim_seconds(void) {
    lock_machine();
    double seconds = now;
    unlock_machine();
    return seconds;
}
