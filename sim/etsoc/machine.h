// A strict model of ET-SoC1, as a kernel sees it. It runs only the instructions that it has been
// compared with the vendor's simulator on, and it has no notion of time.
//
// Memory itself is coherent here. Beside it, the model tracks which caches would hold each line,
// and stops at the first access that real caches could get wrong.
#ifndef ETSOC_MACHINE_H
#define ETSOC_MACHINE_H

#include "drivers/et/transport.h"
#include "instruction.h"

#include <setjmp.h>

enum {
    N_SHIRES = 32,
    SHIRE_HARTS = 64,
    N_HARTS = N_SHIRES * SHIRE_HARTS,
    LINE_SIZE = 64,
    LINE_FLOATS = 16,
    LANES = 8,
    ALL_LANES = 0xff,
    STACK_SIZE = 4160,
    SCRATCHPAD_LINES = 48,
    TENSOR_ROWS = 16,
};

#define DRAM_START UINT64_C(0x8000000000)
#define DRAM_SIZE (UINT64_C(16) << 30)
#define STACKS_END UINT64_C(0x8005800000)
#define ARGUMENTS_START STACKS_END
#define HEAP_START UINT64_C(0x8005810000)

// ---- Memory -----------------------------------------------------------------------------------

typedef enum line_use { UNMAPPED, READ_ONLY, WRITABLE, STACK } line_use;

// 0 if empty, up to N_HARTS for one hart's number plus one, and above that a bitmap in the pool.
typedef uint32_t hart_set;

typedef struct line {
    // The tag of a hart that can read, or write, through its L1 with nothing to check.
    uint32_t quick_reader, quick_writer;
    uint32_t launch; // the rest is left over from an earlier one unless this matches
    hart_set in_l1, stale_in_l1;
    uint32_t in_l2, stale_in_l2; // masks of shires
    uint16_t dirty_hart;         // its number plus one, or 0
    uint8_t dirty_shire;         // likewise
    uint8_t use;                 // a line_use, which lasts from launch to launch
} line;

typedef struct block {
    uint64_t address, size;
} block;

typedef struct memory {
    char *bytes;
    line *lines;
    block *blocks; // in order of address
    size_t n_blocks, capacity;
    _Atomic size_t taken;
} memory;

bool memory_open(memory *m);
void memory_close(memory *m);
// Fresh memory reads as NaN.
rig_status memory_alloc(memory *m, size_t size, uint64_t *out_address, rig_why *why);
void memory_free(memory *m, uint64_t address);
size_t memory_total(void);
void memory_set_use(memory *m, uint64_t address, uint64_t size, line_use use);
// NULL unless the bytes are within one block.
char *memory_of_block(const memory *m, uint64_t address, size_t size);

// ---- The chip ---------------------------------------------------------------------------------

// Copied as one, since a load that spans two smaller stores stalls the host.
typedef uint32_t whole_vector __attribute__((vector_size(4 * LANES)));

typedef union vector {
    whole_vector whole;
    float f[LANES];
    uint32_t u[LANES];
    int32_t i[LANES];
} vector;

typedef struct tensor_unit {
    float scratchpad[SCRATCHPAD_LINES][LINE_FLOATS];
    float streamed[TENSOR_ROWS][LINE_FLOATS];
    uint64_t loaded, loading, in_use; // masks of scratchpad lines
    int n_streamed;
} tensor_unit;

typedef enum hart_state { RUNNABLE, WAITING, FINISHED } hart_state;

typedef struct hart {
    _Alignas(LINE_SIZE) vector f[32];
    uint64_t x[N_REGISTERS];
    const instruction *next;
    struct rig_et_card *chip;
    uint32_t id, tag; // the tag is unique to this hart in this launch
    hart_state state;
    uint32_t mask, credits;
    bool is_multiplying, is_evicting, has_unfenced_stores;
    uint64_t clock; // the longest chain of instructions that leads here
    tensor_unit tensor;
} hart;

typedef struct shire {
    uint32_t n_arrived;
    bool is_evicting; // some hart that has arrived did not wait for its evictions
    uint64_t clock;
} shire;

typedef struct image {
    uint64_t address, size;
    size_t entry;      // an index into `code`
    instruction *code; // one for each word, and then one that is illegal
} image;

typedef struct hart_bitmap {
    uint64_t words[N_HARTS / 64];
} hart_bitmap;

typedef struct rig_et_card {
    memory memory;
    image image;
    hart *harts;
    uint32_t launch; // counts from 1

    // For the launch in progress.
    uint32_t shire_mask;
    shire shires[N_SHIRES];
    uint64_t atomic_clock;
    int64_t result;          // the first that is negative
    uint16_t queue[N_HARTS]; // a ring of runnable harts
    size_t queue_first, queue_end;
    hart_bitmap *bitmaps;
    size_t n_bitmaps, bitmap_capacity;
    rig_et_outcome *outcome;
    rig_why *why;
    jmp_buf stop;
} chip;

// ---- chip.c and image.c: the transport's entries that run nothing -----------------------------

rig_status open_chip(chip **out_chip, rig_why *why);
void close_chip(chip *c);
void report_memory(chip *c, size_t *out_free, size_t *out_total);
rig_status alloc_block(chip *c, size_t size, uint64_t *out_address, rig_why *why);
void free_block(chip *c, uint64_t address);
rig_status upload(chip *c, uint64_t to, const void *from, size_t size, rig_why *why);
rig_status download(chip *c, void *to, uint64_t from, size_t size, rig_why *why);
rig_status load_image(chip *c, const void *elf, size_t size, rig_why *why);

#define CHIP_ENTRIES                                                                               \
    .close = close_chip, .memory = report_memory, .alloc = alloc_block, .free = free_block,        \
    .upload = upload, .download = download, .load = load_image

// ---- launch.c ---------------------------------------------------------------------------------

rig_status launch_kernel(chip *c, uint32_t shire_mask, const void *arguments, size_t size,
                         rig_et_outcome *outcome, rig_why *why);
// Ends the launch. The message is what the hart did, such as "reads a stale line".
__attribute__((format(printf, 2, 3))) _Noreturn void fault(hart *h, const char *format, ...);
void make_runnable(hart *h);

// ---- execute.c --------------------------------------------------------------------------------

// Until it finishes, or has to wait for a credit.
void run_hart(hart *h);

// ---- control.c --------------------------------------------------------------------------------

// Gives the old value, and may leave the hart WAITING.
uint64_t access_csr(hart *h, uint32_t csr, bool writes, uint64_t value);
// A store to the registers that lie below DRAM.
void store_control(hart *h, uint64_t address, uint64_t value);
void call_firmware(hart *h);

// ---- tensor.c ---------------------------------------------------------------------------------

void tensor_load(hart *h, uint64_t control, uint64_t stride);
void tensor_multiply(hart *h, uint64_t control);

#endif
