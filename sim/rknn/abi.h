// The part of librknnrt's binary interface that the model has. It is declared here afresh, so that
// a slip in the driver's own declarations shows.
#ifndef SIM_RKNN_ABI_H
#define SIM_RKNN_ABI_H

#include <stdint.h>

enum {
    RKNN_OK = 0,
    RKNN_FAILED = -1,
    RKNN_TIMED_OUT = -2,
    RKNN_NO_MEMORY = -4,
    RKNN_BAD_PARAMETER = -5,
    RKNN_BAD_CONTEXT = -7,
};

enum { RKNN_NORMAL, RKNN_NATIVE, RKNN_TRANSPOSED };
enum { RKNN_TO_DEVICE = 1, RKNN_FROM_DEVICE = 2 };

typedef struct rknn_info {
    int32_t m, k, n, type;
    int16_t b_layout, b_quantisation, ac_layout, ac_quantisation;
    int32_t domain;
    int16_t group_size;
    int8_t reserved[34];
} rknn_info;

typedef struct rknn_attribute {
    char name[256];
    uint32_t n_dims, dims[16], size;
    int32_t type;
} rknn_attribute;

typedef struct rknn_memory {
    void *address;
    uint64_t physical_address;
    int32_t fd, offset;
    uint32_t size, flags;
    void *private_data;
} rknn_memory;

_Static_assert(sizeof(rknn_info) == 64 && sizeof(rknn_attribute) == 332, "the vendor's layout");
_Static_assert(sizeof(rknn_memory) == 40, "the vendor's layout");

// For the model's clock.
enum { RKNN_SIM_LANES = 8 };
enum { RKNN_SIM_GIVE, RKNN_SIM_TAKE, RKNN_SIM_DONE, RKNN_SIM_AWAIT };
enum {
    RKNN_SIM_ELEMENTS,
    RKNN_SIM_ELEMENTS_ON_ONE_CORE,
    RKNN_SIM_FLOAT_OPERATIONS,
    RKNN_SIM_INTEGER_OPERATIONS,
    RKNN_SIM_KINDS
};

#pragma GCC visibility push(default)

// `attributes` are those of A, B and C.
int rknn_matmul_create(uint64_t *out_handle, rknn_info *info, rknn_attribute attributes[3]);
// Present because it marks a recent library, but not modelled.
int rknn_matmul_create_dynamic_shape(uint64_t *out_handle, rknn_info *info, int n_shapes,
                                     void *shapes, rknn_attribute *attributes);
int rknn_matmul_set_core_mask(uint64_t handle, int mask);
int rknn_matmul_set_io_mem(uint64_t handle, rknn_memory *memory, rknn_attribute *attribute);
int rknn_matmul_run(uint64_t handle);
int rknn_matmul_destroy(uint64_t handle);

rknn_memory *rknn_create_mem(uint64_t handle, uint32_t size);
rknn_memory *rknn_create_mem_from_fd(uint64_t handle, int32_t fd, void *base, uint32_t size,
                                     int32_t offset);
int rknn_mem_sync(uint64_t handle, rknn_memory *memory, int mode);
int rknn_destroy_mem(uint64_t handle, rknn_memory *memory);

// The rest are the model's own. Counts are sent to `add`, from any thread.
void rknn_sim_count_with(void (*add)(const char *name, uint64_t amount));
// A lane is a thread that does tasks in order. The caller GIVEs it one, and AWAITs all but the last
// `number`. What a thread does from TAKE to DONE is that task.
void rknn_sim_mark(int mark, int lane, uint64_t number);
// The processor has done `amount` of a kind of work, and moved `bytes`.
void rknn_sim_work(int kind, double amount, double bytes);
// By the board's clock. It is up to date whenever every task has been awaited.
double rknn_sim_seconds(void);

#pragma GCC visibility pop

#endif
