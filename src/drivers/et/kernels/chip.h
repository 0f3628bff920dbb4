// The chip's control registers: caches, synchronisation and the tensor unit.
#ifndef ET_KERNELS_CHIP_H
#define ET_KERNELS_CHIP_H

#include "drivers/et/command.h"
#include "drivers/et/kernels/vector.h"

enum {
    CSR_TENSOR_MULTIPLY = 0x801,
    CSR_TENSOR_ERROR = 0x808,
    CSR_PREFETCH = 0x81f,
    CSR_SHIRE_BARRIER = 0x820,
    CSR_TAKE_CREDIT = 0x821,
    CSR_WAIT = 0x830,
    CSR_TENSOR_LOAD = 0x83f,
    CSR_EVICT = 0x89f,
    CSR_CREDITS = 0xcc0,
    CSR_HART = 0xcd0,
};

INLINE uint64_t read_csr(int csr) {
    uint64_t value;
    __asm__ volatile("csrr %0, %1" : "=r"(value) : "i"(csr));
    return value;
}

INLINE void write_csr(int csr, uint64_t value) {
    __asm__ volatile("csrw %0, %z1" ::"i"(csr), "rJ"(value));
}

INLINE void write_csr_with_stride(int csr, uint64_t value, uint64_t stride) {
    register uint64_t x31 __asm__("x31") = stride;
    __asm__ volatile("csrw %0, %1" ::"i"(csr), "r"(value), "r"(x31));
}

typedef enum event { TENSOR_LOAD = 0, EVICTIONS = 6, TENSOR_MULTIPLY = 7 } event;

INLINE void wait_for(event finished) {
    write_csr(CSR_WAIT, finished);
}

INLINE void fence(void) {
    __asm__ volatile("fence" ::: "memory");
}

// A negative result fails the launch.
INLINE _Noreturn void leave_kernel(int64_t result) {
    register uint64_t call __asm__("a0") = 8;
    register int64_t value __asm__("a1") = result;
    register uint64_t kind __asm__("a2") = 0;
    __asm__ volatile("ecall" ::"r"(call), "r"(value), "r"(kind) : "memory");
    __builtin_unreachable();
}

// ---- Caches -----------------------------------------------------------------------------------

INLINE void for_lines(int csr, level cache, uint64_t start, uint64_t end) {
    enum { MOST = 16 };
    for (uint64_t at = start & -(uint64_t)ET_LINE; at < end; at += MOST * ET_LINE) {
        uint64_t others = (end - 1 - at) / ET_LINE;
        write_csr_with_stride(csr, (uint64_t)cache << 58 | at | (others < MOST ? others : MOST - 1),
                              ET_LINE);
    }
}

// Starts to write back and drop these bytes from this hart's L1 and its shire's L2.
INLINE void evict(uint64_t start, uint64_t size) {
    fence();
    for_lines(CSR_EVICT, VIA_L3, start, start + size);
}

INLINE void prefetch(uint64_t start, uint64_t size) {
    for_lines(CSR_PREFETCH, VIA_L2, start, start + size);
}

// ---- Synchronisation --------------------------------------------------------------------------

// True for the last of the shire's harts to call it.
INLINE bool arrive_in_shire(void) {
    uint64_t is_last;
    __asm__ volatile("csrrw %0, %1, %2"
                     : "=r"(is_last)
                     : "i"(CSR_SHIRE_BARRIER), "r"((ET_SHIRE_HARTS - 1) << 5));
    return is_last;
}

// One to each hart of a shire.
INLINE void give_credits(uint64_t shire) {
    volatile uint64_t *counters = (uint64_t *)(0x1003400c0 + (shire << 22));
    counters[0] = UINT32_MAX; // the first hart of every minion
    counters[2] = UINT32_MAX;
}

// Taking a credit that is not there blocks a hart beyond the reach of an abort, so this polls.
// False if none comes in a minute or so.
INLINE bool take_credit(void) {
    for (uint64_t patience = (uint64_t)1 << 32; read_csr(CSR_CREDITS) == 0;)
        if (--patience == 0)
            return false;
    write_csr(CSR_TAKE_CREDIT, 0);
    return true;
}

// These two act on a word in L3, and give its old value.
INLINE uint32_t add_globally(uint64_t address, uint32_t amount) {
    uint32_t old;
    __asm__ volatile(".insn r 0x3b, 2, 0x01, %0, %1, %2" : "=r"(old) : "r"(address), "r"(amount));
    return old;
}

INLINE uint32_t swap_globally(uint64_t address, uint32_t value) {
    uint32_t old;
    __asm__ volatile(".insn r 0x3b, 2, 0x05, %0, %1, %2" : "=r"(old) : "r"(address), "r"(value));
    return old;
}

// ---- The tensor unit, which only the first hart of a minion may use ---------------------------

// Silicon miscomputes a product with fewer rows than this.
enum { FEWEST_TENSOR_ROWS = 5 };

// Loads lines from L2 into the scratchpad, from its line `first` on.
INLINE void tensor_load(uint64_t first, uint64_t from, uint64_t count, uint64_t stride) {
    write_csr_with_stride(CSR_TENSOR_LOAD, first << 53 | from | (count - 1), stride);
}

// Feeds consecutive lines to the next tensor_multiply().
INLINE void tensor_stream(uint64_t from, uint64_t count) {
    write_csr_with_stride(CSR_TENSOR_LOAD, (uint64_t)1 << 52 | from | (count - 1), ET_LINE);
}

// Multiplies `n_rows` scratchpad lines of `depth` floats by the `depth` lines streamed. Row i of
// the product is added to registers 2i and 2i + 1, or replaces them.
INLINE void tensor_multiply(uint64_t first, uint64_t n_rows, uint64_t depth, bool replaces) {
    write_csr(CSR_TENSOR_MULTIPLY, (uint64_t)3 << 55 | (n_rows - 1) << 51 | (depth - 1) << 47 |
                                       1 << 20 | first << 4 | replaces);
}

// Silicon needs a scalar read of a register that the tensor unit wrote, before any vector read.
INLINE void settle(vreg a) {
    __asm__ volatile(".insn r 0x53, 0, 0x70, x0, x%0, x0" ::"i"(a));
}

#endif
