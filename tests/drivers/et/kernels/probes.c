#include "probes.h"

#include "drivers/et/kernels/chip.h"

enum { A, B, C, D, STEPS };

static uint32_t *probe_vectors(probe_memory *m, uint32_t *out) {
    uint32_t *near = m->spare[0];
    uint64_t middle = (uint64_t)m->spare[1], far = (uint64_t)m->spare[2];
    v_lane_numbers(STEPS);
    v_set_bits(A, 7);
    v_xor(STEPS, STEPS, A);
    v_shift_left(STEPS, STEPS, 2);
#define RUN(name, ...)                                                                             \
    for (int i = 0; i < PROBE_WORDS; i += LANES, out += LANES) {                                   \
        __attribute__((unused)) uint64_t source = (uint64_t)&m->a[i];                              \
        v_load(A, &m->a[i]);                                                                       \
        v_load(B, &m->b[i]);                                                                       \
        v_load(C, &m->c[i]);                                                                       \
        v_move(D, C);                                                                              \
        __VA_ARGS__;                                                                               \
        everywhere();                                                                              \
        v_store(D, out);                                                                           \
    }
    VECTOR_PROBES(RUN)
#undef RUN
    return out;
}

static uint32_t *probe_integers(const probe_memory *m, uint64_t *out) {
    const uint64_t *a = (const uint64_t *)m->c, *b = (const uint64_t *)m->a;
#define RUN(name, operand)                                                                         \
    for (int i = 0; i < PROBE_WORDS / 2; i++)                                                      \
        __asm__ volatile(name " %0, %1, " operand : "=r"(*out++) : "r"(a[i]), "r"(b[i]));
    INTEGER_PROBES(RUN)
#undef RUN
    return (uint32_t *)out;
}

static void probe_tensor_unit(const probe_memory *m, uint32_t *out) {
    enum { ROWS = 6, DEPTH = 13, FIRST_LINE = 17 };
    for (int pass = 0; pass < 2; pass++) {
        tensor_load(FIRST_LINE, (uint64_t)m->tame[pass], ROWS, 2 * ET_LINE);
        tensor_stream((uint64_t)m->tame[16 + pass], DEPTH);
        wait_for(TENSOR_LOAD);
        tensor_multiply(FIRST_LINE, ROWS, DEPTH, pass == 0);
        wait_for(TENSOR_MULTIPLY);
        UNROLLED for (int v = 0; v < 2 * ROWS; v++, out += LANES) {
            settle(v);
            v_store(v, out);
        }
    }
}

_Noreturn void start(probe_memory *const *memory) {
    probe_memory *m = *memory;
    if (read_csr(CSR_HART) == 0)
        probe_tensor_unit(m, probe_integers(m, (uint64_t *)probe_vectors(m, m->results[0])));
    leave_kernel(0);
}
