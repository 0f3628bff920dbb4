#include "misuse.h"

#include "drivers/et/kernels/kernels.h"

static void hand_over(hart *self, const misuse *plan, bool is_reader, bool is_writer) {
    volatile uint32_t *words = (uint32_t *)plan->lines;
    if (is_reader) {
        (void)words[0];
        if (plan->mistake != READER_DOES_NOT_EVICT)
            evict(plan->lines, ET_LINE);
    }
    chip_barrier(self);
    if (is_writer) {
        words[0] = HANDED_OVER;
        if (plan->mistake != WRITER_DOES_NOT_EVICT)
            evict(plan->lines, ET_LINE);
    }
    chip_barrier(self);
    if (is_reader)
        words[ET_LINE_FLOATS] = words[0];
}

static void multiply(const misuse *plan) {
    int n_rows = FEWEST_TENSOR_ROWS - (plan->mistake == TOO_FEW_TENSOR_ROWS);
    tensor_load(0, plan->lines, n_rows, ET_LINE);
    tensor_stream(plan->lines, 1);
    if (plan->mistake != NO_TENSOR_WAIT)
        wait_for(TENSOR_LOAD);
    tensor_multiply(0, n_rows, 1, true);
    wait_for(TENSOR_MULTIPLY);
}

static void slip_alone(hart *self, const misuse *plan) {
    volatile char *frame = __builtin_frame_address(0);
    if (plan->mistake == PAST_THE_BUFFER)
        ((volatile char *)plan->lines)[MISUSE_LINES * ET_LINE] = 0;
    else if (plan->mistake == PAST_THE_STACK)
        frame[-4160] = 0;
    else if (plan->mistake == NO_TENSOR_WAIT || plan->mistake == TOO_FEW_TENSOR_ROWS)
        multiply(plan);
    else if (plan->mistake == MISSED_BARRIER)
        shire_barrier(self);
    else if (plan->mistake == ILLEGAL_INSTRUCTION)
        __asm__ volatile(".insn r 0x2b, 0, 0, x0, x0, x0");
    else if (plan->mistake == NEGATIVE_RESULT)
        leave_kernel(-7);
}

_Noreturn void start(const misuse *plan) {
    uint32_t id = read_csr(CSR_HART);
    hart self = {.launch = &plan->launch, .shire = id / ET_SHIRE_HARTS};
    if (plan->mistake <= READER_DOES_NOT_EVICT)
        hand_over(&self, plan, id == 0, self.shire > 0 && id % ET_SHIRE_HARTS == 0);
    else if (plan->mistake == SHARED_LINE && (id == 0 || id == 2))
        ((volatile uint32_t *)plan->lines)[id] = id;
    else if (id == 0)
        slip_alone(&self, plan);
    leave(&self);
}
