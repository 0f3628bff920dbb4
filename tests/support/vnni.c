#include "support/vnni.h"

#include "os/cpu_features.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <ucontext.h>

static _Atomic uint64_t n_emulated;

uint64_t emulated_instructions(void) {
    return n_emulated;
}

#if defined(__x86_64__)
// Places in the XSAVE area. Registers that are all zero are marked absent rather than stored.
enum { LOW_HALVES = 160, PRESENT = 512, HIGH_HALVES = 576, HALF = 16 };
enum { VPDPBUSD = 0x50, VPDPWSSD = 0x52 };

typedef union ymm {
    uint8_t without_sign[32];
    int8_t with_sign[32];
    int16_t shorts[16];
    uint32_t sums[8];
} ymm;

static void fill_in_absent_halves(unsigned char *saved) {
    for (int half = 0; half < 2; half++)
        if (!(saved[PRESENT] & 2 << half))
            memset(saved + (half ? HIGH_HALVES : LOW_HALVES), 0, (size_t)16 * HALF);
    saved[PRESENT] |= 6;
}

static ymm read_register(const unsigned char *saved, size_t number) {
    ymm value;
    memcpy(value.without_sign, saved + LOW_HALVES + HALF * number, HALF);
    memcpy(value.without_sign + HALF, saved + HIGH_HALVES + HALF * number, HALF);
    return value;
}

// Takes only the 256-bit forms on the first sixteen registers, with no mask.
static bool is_vnni(const unsigned char *code) {
    bool is_vex = code[0] == 0xc4 && (code[1] & 0x5f) == 0x42 && (code[2] & 0x87) == 0x05;
    bool is_evex =
        code[0] == 0x62 && (code[1] & 0x5f) == 0x52 && (code[2] & 0x87) == 0x05 && code[3] == 0x28;
    const unsigned char *opcode = code + (is_evex ? 4 : 3);
    return (is_vex || is_evex) && (*opcode == VPDPBUSD || *opcode == VPDPWSSD) && opcode[1] >= 0xc0;
}

static void emulate(int number, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    const unsigned char *code = info->si_addr, *opcode = code + (code[0] == 0x62 ? 4 : 3);
    if (!is_vnni(code)) {
        signal(number, SIG_DFL);
        return;
    }
    unsigned char *saved = (unsigned char *)machine->fpregs;
    fill_in_absent_halves(saved);
    size_t target = (opcode[1] >> 3 & 7) | (code[1] & 0x80 ? 0 : 8);
    ymm sums = read_register(saved, target), a = read_register(saved, ~code[2] >> 3 & 15);
    ymm b = read_register(saved, (opcode[1] & 7) | (code[1] & 0x20 ? 0 : 8));
    for (int i = 0; i < 32 && *opcode == VPDPBUSD; i++)
        sums.sums[i / 4] += (uint32_t)(a.without_sign[i] * b.with_sign[i]);
    for (int i = 0; i < 16 && *opcode == VPDPWSSD; i++)
        sums.sums[i / 2] += (uint32_t)(a.shorts[i] * b.shorts[i]);
    memcpy(saved + LOW_HALVES + HALF * target, sums.without_sign, HALF);
    memcpy(saved + HIGH_HALVES + HALF * target, sums.without_sign + HALF, HALF);
    machine->gregs[REG_RIP] += opcode + 2 - code;
    n_emulated++;
}
#endif

bool can_run_or_emulate(const rig_cpu_isa *isa) {
#if defined(__x86_64__)
    if (strstr(isa->name, "-vnni") && rig_cpu_has("avx2 fma f16c")) {
        sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO},
                  NULL);
        return true;
    }
#endif
    return rig_cpu_has(isa->needs);
}
