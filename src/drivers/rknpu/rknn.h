// The calls that we make into Rockchip's librknnrt, and the layouts of their arguments.
#ifndef RIG_DRIVERS_RKNPU_RKNN_H
#define RIG_DRIVERS_RKNPU_RKNN_H

#include "outrigger/driver.h"

enum { RKNN_A, RKNN_B, RKNN_C, RKNN_OPERANDS };
enum { RKNN_NATIVE_LAYOUT = 1 };
enum { RKNN_SYNC_TO_DEVICE = 1, RKNN_SYNC_FROM_DEVICE = 2 };

enum { RKNN_SIM_GIVE, RKNN_SIM_TAKE, RKNN_SIM_DONE, RKNN_SIM_AWAIT };
enum {
    RKNN_SIM_ELEMENTS,
    RKNN_SIM_ELEMENTS_ON_ONE_CORE,
    RKNN_SIM_FLOAT_OPERATIONS,
    RKNN_SIM_INTEGER_OPERATIONS
};

typedef uint64_t rknn_context;

typedef struct rknn_matmul_info {
    int32_t m, k, n, type;
    int16_t b_layout, b_quant_type, ac_layout, ac_quant_type;
    int32_t domain;
    int16_t group_size;
    int8_t reserved[34];
} rknn_matmul_info;

typedef struct rknn_tensor_attr {
    char name[256];
    uint32_t n_dims, dims[16], size;
    int32_t type;
} rknn_tensor_attr;

typedef struct rknn_tensor_mem {
    void *address;
    uint64_t physical_address;
    int32_t fd, offset;
    uint32_t size, flags;
    void *private_data;
} rknn_tensor_mem;

_Static_assert(sizeof(rknn_matmul_info) == 64 && offsetof(rknn_matmul_info, domain) == 24, "");
_Static_assert(sizeof(rknn_tensor_attr) == 332 && offsetof(rknn_tensor_attr, size) == 324, "");
_Static_assert(sizeof(rknn_tensor_mem) == 40 && offsetof(rknn_tensor_mem, fd) == 16, "");

// An int is 0 or an error code, and a pointer is NULL on failure.
typedef struct rknn_library {
    int (*matmul_create)(rknn_context *out, rknn_matmul_info *info, rknn_tensor_attr *operands);
    int (*matmul_set_core_mask)(rknn_context context, int mask);
    int (*matmul_set_io_mem)(rknn_context context, rknn_tensor_mem *mem, rknn_tensor_attr *attr);
    int (*matmul_run)(rknn_context context);
    int (*matmul_destroy)(rknn_context context);
    rknn_tensor_mem *(*create_mem)(rknn_context context, uint32_t size);
    rknn_tensor_mem *(*create_mem_from_fd)(rknn_context context, int32_t fd, void *base,
                                           uint32_t size, int32_t offset);
    int (*mem_sync)(rknn_context context, rknn_tensor_mem *mem, int mode);
    int (*destroy_mem)(rknn_context context, rknn_tensor_mem *mem);
    const char *path;

    // Only our model has these, for its clock; sim/rknn/abi.h explains them.
    void (*sim_mark)(int mark, int lane, uint64_t number);
    void (*sim_work)(int kind, double amount, double bytes);
    double (*sim_seconds)(void);
} rknn_library;

// The library stays loaded. Our model of it sends its counts to `services`.
rig_status rig_rknn_load(const char *name, const rig_services *services, rknn_library *out_library,
                         rig_why *why);

// RIG_OK for 0. Otherwise RIG_DEVICE_ERROR, with a sentence that names the call and the code.
rig_status rig_rknn_check(int code, const char *call, rig_why *why);

#endif
