// Control registers: barriers, credits, cache operations and waits.
//
// A hart that polls for a credit sleeps until it has one, so counts leave out time spent spinning.
#include "caches.h"

#include <inttypes.h>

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

#define ADDRESS_FIELD UINT64_C(0xffffffffffc0)

static uint64_t later(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static uint64_t arrive(hart *h, uint64_t value) {
    shire *own = &h->chip->shires[h->id / SHIRE_HARTS];
    if (value % 32 != 0)
        fault(h, "uses barrier %d, and only the first is modelled", (int)(value % 32));
    if (h->has_unfenced_stores)
        fault(h, "reaches a barrier with no fence after its stores");
    own->is_evicting = h->is_evicting || (own->n_arrived > 0 && own->is_evicting);
    own->clock = later(own->clock, h->clock);
    if (own->n_arrived++ < (value >> 5 & 0xff))
        return 0;
    own->n_arrived = 0;
    h->clock = own->clock;
    return 1;
}

static void operate_on_lines(hart *h, uint32_t csr, uint64_t value) {
    level target = csr == CSR_EVICT ? L3 : L2;
    if ((value & ~ADDRESS_FIELD & ~UINT64_C(15)) != (uint64_t)target << 58)
        fault(h, "asks for the cache operation 0x%" PRIx64 ", which is not modelled", value);
    for (uint64_t i = 0; i <= value % 16; i++) {
        uint64_t address = (value & ADDRESS_FIELD) + i * (h->x[31] & ADDRESS_FIELD);
        if (csr == CSR_EVICT)
            evict_line(h, address);
        else
            check_read(h, L2, address);
    }
    h->is_evicting |= csr == CSR_EVICT;
}

static void finish_waiting(hart *h, uint64_t event) {
    enum { TENSOR_LOAD = 0, CACHE_OPERATIONS = 6, TENSOR_MULTIPLY = 7 };
    if (event == TENSOR_LOAD) {
        h->tensor.loading = 0;
    } else if (event == CACHE_OPERATIONS) {
        h->is_evicting = false;
    } else if (event == TENSOR_MULTIPLY) {
        h->tensor.in_use = 0;
        h->is_multiplying = false;
    } else {
        fault(h, "waits for event %" PRIu64 ", which is not modelled", event);
    }
}

static uint64_t read_csr(hart *h, uint32_t csr) {
    if (csr == CSR_HART)
        return h->id;
    if (csr == CSR_TENSOR_ERROR) // anything that would set it has ended the launch
        return 0;
    if (csr != CSR_CREDITS)
        fault(h, "reads register 0x%x, which is not modelled", csr);
    if (h->credits == 0)
        h->state = WAITING;
    return h->credits ? h->credits : 1;
}

uint64_t access_csr(hart *h, uint32_t csr, bool writes, uint64_t value) {
    if (!writes)
        return read_csr(h, csr);
    switch (csr) {
    case CSR_TENSOR_LOAD:
        tensor_load(h, value, h->x[31]);
        break;
    case CSR_TENSOR_MULTIPLY:
        tensor_multiply(h, value);
        break;
    case CSR_WAIT:
        finish_waiting(h, value);
        break;
    case CSR_EVICT:
    case CSR_PREFETCH:
        operate_on_lines(h, csr, value);
        break;
    case CSR_SHIRE_BARRIER:
        return arrive(h, value);
    case CSR_TAKE_CREDIT:
        if (value != 0 || h->credits == 0)
            fault(h, "takes a credit that it has not polled for, so could not be aborted");
        h->credits--;
        break;
    default:
        fault(h, "writes register 0x%x, which is not modelled", csr);
    }
    return 0;
}

static void give_credit(const hart *giver, hart *taker) {
    taker->credits++;
    taker->clock = later(taker->clock, giver->clock);
    if (taker->state == WAITING)
        make_runnable(taker);
}

// Only the first credit counter of each hart is modelled. `value` is a mask of minions.
void store_control(hart *h, uint64_t address, uint64_t value) {
    uint64_t offset = address - UINT64_C(0x1003400c0);
    uint64_t target = offset >> 22, thread = offset % (1 << 22) / 16;
    if (target >= N_SHIRES || thread > 1 || offset % 16 != 0)
        fault(h, "writes 0x%" PRIx64 ", which is outside every buffer", address);
    if (!(h->chip->shire_mask >> target & 1))
        fault(h, "gives credits to shire %d, which is not in the launch", (int)target);
    hart *first = &h->chip->harts[target * SHIRE_HARTS];
    for (uint64_t minion = 0; minion < SHIRE_HARTS / 2; minion++)
        if (value >> minion & 1)
            give_credit(h, &first[2 * minion + thread]);
}

void call_firmware(hart *h) {
    enum { A0 = 10, A1, A2, RETURN_FROM_KERNEL = 8 };
    if (h->x[A0] != RETURN_FROM_KERNEL || h->x[A2] != 0)
        fault(h, "makes system call %" PRIu64 ", which is not modelled", h->x[A0]);
    rig_et_outcome *outcome = h->chip->outcome;
    if ((int64_t)h->x[A1] < 0 && h->chip->result == 0)
        h->chip->result = (int64_t)h->x[A1];
    outcome->longest_path = later(outcome->longest_path, h->clock);
    h->state = FINISHED;
}
