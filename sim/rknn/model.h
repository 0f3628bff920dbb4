// A strict model of Rockchip's NPU, as seen through librknnrt's matmul calls. What would corrupt a
// result or crash a board is reported as misuse, and fails.
#ifndef SIM_RKNN_MODEL_H
#define SIM_RKNN_MODEL_H

#include "abi.h"

#include <stdbool.h>
#include <stddef.h>

enum { N_DOMAINS = 16, DESCRIPTORS_PER_CONTEXT = 3 };

// ---- chips.c ----------------------------------------------------------------------------------

// The first three also name the type of an element.
typedef enum product { F16, INT8, INT4, F16_INT4, N_PRODUCTS } product;

// Native A is [K/a][M][a], B is [N/n][K/k][n][k] and C is [N/c][M][c].
typedef struct tiles {
    int a, n, k, c;
} tiles;

typedef struct chip {
    const char *name;
    int n_cores, longest_k;
    tiles tiles[N_PRODUCTS]; // zeros for a type that it lacks
} chip;

const chip *chip_named(const char *name);

// ---- scenario.c -------------------------------------------------------------------------------

typedef enum call {
    CALL_CREATE,
    CALL_SET_CORE,
    CALL_BIND,
    CALL_RUN,
    CALL_DESTROY,
    CALL_ALLOCATE,
    CALL_IMPORT,
    CALL_SYNC,
    CALL_FREE,
    CALL_ZEROS, // a run succeeds, and writes zeros
    CALL_HANG,  // a run times out, and so does every later call
    N_CALLS
} call;

// Ways for a run to succeed with wrong sums.
typedef enum flaw {
    STALE_A, // a context keeps the A that it first ran with
    STALE_B,
    REBIND, // a B bound after the first is read from the first's offset
    SHORT,  // with M below 4, the last row is wrong
    TALL,   // rows from 64 on are
    WIDE,   // columns from 2,048 on are
    N_FLAWS
} flaw;

typedef struct scenario {
    const chip *chip;
    struct {
        uint64_t first, last, n_made;
    } faults[N_CALLS];
    unsigned dead_cores, zero_products, flaws; // bit masks
    bool wraps, is_slow, binds_quickly, has_hung;
    uint64_t domain_size;
} scenario;

extern scenario the_scenario;

// From the environment. False, having said why, if that is wrong.
bool read_scenario(void);
// Counts a call, and says whether it is to fail.
bool is_to_fail(call which);

// ---- machine.c --------------------------------------------------------------------------------

// One lock covers everything but the arithmetic.
void lock_machine(void);
void unlock_machine(void);

void count(const char *name, uint64_t amount);
// Reports it, and returns RKNN_BAD_PARAMETER.
__attribute__((format(printf, 1, 2))) int misuse(const char *format, ...);

typedef enum gauge { LIVE_CONTEXTS, LIVE_DESCRIPTORS, LIVE_BYTES, LIVE_HANDLES, N_GAUGES } gauge;
// Returns the new level. Peaks are counted.
int64_t move_gauge(gauge which, int64_t change);

// A new descriptor for `size` bytes in a domain, or -1.
int take_from_domain(int domain, size_t size);
void return_to_domain(int domain, size_t size, int fd);

// Each reports misuse and returns false if other work is under way that forbids this.
bool begin_run(int domain);
void end_run(void);
bool may_touch_domain(int domain);
// Brackets a call that allocates or frees, and takes the lock.
bool begin_allocating(void);
void end_allocating(void);

// ---- memory.c ---------------------------------------------------------------------------------

typedef struct region {
    rknn_memory public; // first, so that a pointer to it is one to the whole
    uint64_t serial, owner;
    int domain;
    // The processor's caches are modelled as a second copy, which only a sync reconciles.
    unsigned char *for_cpu, *for_npu;
    struct region *whole; // NULL unless this is a view of another
    int n_views;
    uint64_t n_sent; // syncs to the NPU
} region;

// NULL unless it is alive.
region *find_region(const rknn_memory *memory);

// ---- contexts.c -------------------------------------------------------------------------------

enum { A, B, C, N_OPERANDS };

typedef struct context {
    uint64_t handle;
    rknn_info info;
    product product;
    tiles tiles;
    rknn_attribute attributes[N_OPERANDS];
    struct {
        const rknn_memory *memory;
        uint64_t serial, n_sent;
    } bound[N_OPERANDS];
    unsigned char *converted_b; // taken when a B that is not native is bound
    unsigned char *stale[2];    // A and B at the first run, if a flaw keeps them
    int32_t first_b_offset;     // plus 1
    int core, n_regions, fds[DESCRIPTORS_PER_CONTEXT];
    bool is_running;
} context;

// Reports misuse and gives NULL if the handle is stale, or another thread is running it.
context *find_context(uint64_t handle, const char *caller);

// ---- clock.c and prices.c ---------------------------------------------------------------------

enum { BINDING = 1, FIRST_CORE = 2 };

typedef struct step {
    double seconds, bytes; // with nothing else using memory
    unsigned needs;        // a bit for what only one step can have at a time
} step;

// Adds to the work of the calling thread, which has the lock.
void spend(step cost);

extern const double memory_bytes_per_second;
step price_of_run(const context *self);
step price_of_context(product kind);
step price_of_bind(size_t size);
step price_of_sync(size_t size);
// Of turning to it from the last that was asked about.
step price_of_domain(int domain);
step price_of_waking(void);
step price_of_work(int kind, double amount, double bytes);

// ---- flaws.c ----------------------------------------------------------------------------------

// Before and after the arithmetic. The first is false if memory ran out.
bool misread(context *self, unsigned char *bytes[N_OPERANDS]);
void miswrite(const context *self, unsigned char *c);

// ---- multiply.c -------------------------------------------------------------------------------

// Returns how many int16 sums overflowed, or -1 if memory ran out.
int64_t multiply(const context *self, const unsigned char *a, const unsigned char *b,
                 unsigned char *c, bool wraps);

#endif
