// Runs a launch. Each hart goes as far as it can before the next has a turn, which is the order
// most likely to show up a missing barrier.
#include "machine.h"

#include <inttypes.h>
#include <string.h>

// What is left of a tag once the hart's number is in it.
enum { LAST_LAUNCH = UINT32_MAX / N_HARTS, MOST_ARGUMENTS = 128 };

_Noreturn void fault(hart *h, const char *format, ...) {
    char deed[240];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(deed, sizeof deed, format, arguments);
    va_end(arguments);
    rig_say(h->chip->why, "on et-sim, hart %u at offset 0x%tx of the image %s", h->id,
            4 * (h->next - h->chip->image.code), deed);
    longjmp(h->chip->stop, 1);
}

void make_runnable(hart *h) {
    h->state = RUNNABLE;
    h->chip->queue[h->chip->queue_end++ % N_HARTS] = (uint16_t)h->id;
}

// As the firmware leaves it. The registers that it says nothing about are NaN.
static void start_hart(chip *c, uint32_t id) {
    enum { RA = 1, SP, GP, A0 = 10 };
    hart *h = &c->harts[id];
    memset(h, 0, offsetof(hart, tensor));
    memset(h->f, 0xff, sizeof h->f);
    memset(&h->x[GP + 1], 0xff, (N_REGISTERS - GP - 1) * sizeof *h->x);
    h->x[SP] = STACKS_END - (uint64_t)STACK_SIZE * id - 32;
    h->x[A0] = ARGUMENTS_START;
    h->next = &c->image.code[c->image.entry];
    h->chip = c;
    h->id = id;
    h->tag = c->launch * N_HARTS + id;
    h->mask = ALL_LANES;
    h->tensor.loaded = h->tensor.loading = h->tensor.in_use = 0;
    h->tensor.n_streamed = 0;
    make_runnable(h);
}

static void mark_fixed_memory(chip *c) {
    uint64_t stacks = (uint64_t)STACK_SIZE * N_HARTS;
    memory_set_use(&c->memory, STACKS_END - stacks, stacks, STACK);
    memory_set_use(&c->memory, ARGUMENTS_START, MOST_ARGUMENTS, READ_ONLY);
}

// Lines remember the number of their last launch, so they are all wiped before it starts again.
static void number_launch(chip *c) {
    if (c->launch++ % LAST_LAUNCH != 0)
        return;
    c->launch = 1;
    mark_fixed_memory(c);
    for (size_t i = 0; i < c->memory.n_blocks; i++) {
        const block *b = &c->memory.blocks[i];
        memory_set_use(&c->memory, b->address, b->size,
                       b->address == c->image.address ? READ_ONLY : WRITABLE);
    }
}

// Makes the host's arithmetic flush subnormals, and gives the setting to go back to.
static uint64_t set_float_mode(const uint64_t *saved) {
    uint64_t old = 0;
#if defined(__x86_64__)
    old = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(saved ? (unsigned)*saved : 0x9fc0);
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(old));
    __asm__ volatile("msr fpcr, %0" ::"r"(saved ? *saved : UINT64_C(1) << 24));
#endif
    return old;
}

static bool run_harts(chip *c) {
    if (setjmp(c->stop))
        return false;
    while (c->queue_first != c->queue_end)
        run_hart(&c->harts[c->queue[c->queue_first++ % N_HARTS]]);
    for (int id = 0; id < N_HARTS; id++)
        if ((c->shire_mask >> id / SHIRE_HARTS & 1) && c->harts[id].state != FINISHED)
            fault(&c->harts[id], "waits for a credit that nobody is left to give");
    return true;
}

rig_status launch_kernel(chip *c, uint32_t shire_mask, const void *arguments, size_t size,
                         rig_et_outcome *outcome, rig_why *why) {
    if (!c->image.code || shire_mask == 0 || size > MOST_ARGUMENTS)
        return rig_fail(why, RIG_INVALID,
                        "a launch needs a loaded image, a shire, and at most %d bytes of arguments",
                        MOST_ARGUMENTS);
    number_launch(c);
    memcpy(c->memory.bytes + (ARGUMENTS_START - DRAM_START), arguments, size);
    memset(c->shires, 0, sizeof c->shires);
    c->shire_mask = shire_mask;
    c->atomic_clock = c->queue_first = c->queue_end = c->n_bitmaps = 0;
    c->result = 0;
    c->outcome = outcome;
    c->why = why;
    for (uint32_t id = 0; id < N_HARTS; id++)
        if (shire_mask >> id / SHIRE_HARTS & 1)
            start_hart(c, id);

    uint64_t mode = set_float_mode(NULL);
    bool has_finished = run_harts(c);
    set_float_mode(&mode);
    if (!has_finished)
        return RIG_DEVICE_ERROR;
    if (c->result < 0)
        return rig_fail(why, RIG_DEVICE_ERROR, "on et-sim, a kernel returned %" PRId64, c->result);
    return RIG_OK;
}
