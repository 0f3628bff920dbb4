// Barriers. The last hart to arrive gives everyone a credit, so nobody polls memory.
#include "drivers/et/kernels/kernels.h"

INLINE void wait_for_release(hart *self) {
    if (take_credit())
        return;
    note_failure(self, ET_BARRIER_TIMEOUT);
    leave(self);
}

void shire_barrier(hart *self) {
    fence();
    if (arrive_in_shire())
        give_credits(self->shire);
    wait_for_release(self);
}

void chip_barrier(hart *self) {
    const et_arguments *launch = self->launch;
    uint64_t arrivals = launch->status + offsetof(et_status, arrivals);
    fence();
    wait_for(EVICTIONS);
    if (arrive_in_shire() && add_globally(arrivals, 1) == launch->n_shires - 1) {
        swap_globally(arrivals, 0);
        fence();
        for (uint64_t shire = 0, left = launch->shire_mask; left; shire++, left >>= 1)
            if (left & 1)
                give_credits(shire);
    }
    wait_for_release(self);
}
