// A qemu-user plugin that counts the instructions between a program's calls of getppid().
//
// Every second call ends a stretch, and adds a line to the file that the plugin's one argument
// names: the count, and then a sample of the stretch's instructions in hexadecimal, taken in evenly
// spaced windows. The program must have one thread.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Debian has no header for these.
typedef struct qemu_block qemu_block;
typedef void call_fn(uint64_t id, unsigned cpu, int64_t number);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, call_fn *call);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, qemu_block *));
void qemu_plugin_register_vcpu_tb_exec_cb(qemu_block *block, void (*call)(unsigned, void *),
                                          int flags, void *data);
size_t qemu_plugin_tb_n_insns(const qemu_block *block);
const void *qemu_plugin_tb_get_insn(const qemu_block *block, size_t number);
const void *qemu_plugin_insn_haddr(const void *instruction);

const int qemu_plugin_version = 1;

enum { GETPPID = 173, MOST_WINDOWS = 96, WINDOW = 397 };

typedef struct block {
    size_t length;
    const uint32_t *code;
} block;

static FILE *out;
static uint64_t count, period = WINDOW, next_window;
static uint32_t sample[MOST_WINDOWS * WINDOW];
static size_t n_sampled;

// Makes room, when the stretch turns out to be longer than the windows covered.
static void drop_every_other_window(void) {
    for (size_t i = 1; i < MOST_WINDOWS / 2; i++)
        memcpy(&sample[i * WINDOW], &sample[2 * i * WINDOW], WINDOW * sizeof *sample);
    n_sampled /= 2;
    period *= 2;
}

static void on_run(unsigned cpu, void *data) {
    (void)cpu;
    const block *b = data;
    for (size_t i = 0; i < b->length && count + b->length > next_window; i++) {
        if (count + i < next_window)
            continue;
        sample[n_sampled++] = b->code[i];
        if (n_sampled % WINDOW == 0)
            next_window += period;
        if (n_sampled == sizeof sample / sizeof *sample)
            drop_every_other_window();
    }
    count += b->length;
}

static void on_translation(uint64_t id, qemu_block *translated) {
    (void)id;
    block *b = malloc(sizeof *b); // needed until qemu exits
    if (!b)
        abort();
    *b = (block){qemu_plugin_tb_n_insns(translated),
                 qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translated, 0))};
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_run, 0, b);
}

static void on_call(uint64_t id, unsigned cpu, int64_t number) {
    (void)id, (void)cpu;
    static int n_calls;
    if (number != GETPPID)
        return;
    if (n_calls++ % 2) {
        fprintf(out, "%" PRIu64, count);
        for (size_t i = 0; i < n_sampled; i++)
            fprintf(out, " %08" PRIx32, sample[i]);
        fputc('\n', out);
        fflush(out);
    }
    count = n_sampled = next_window = 0;
    period = WINDOW;
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    (void)info;
    if (argc != 1 || strncmp(argv[0], "out=", 4) != 0 || !(out = fopen(argv[0] + 4, "w")))
        return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_call);
    return 0;
}
