#include "model.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_CONTEXTS = 4096, BYTES_PER_DESCRIPTOR = 128 << 10 };

// The vendor's numbers for each matmul and for its tensors' types, and those types' bits.
static const struct {
    int matmul, tensors[N_OPERANDS], bits[N_OPERANDS];
} types[N_PRODUCTS] = {{1, {1, 1, 0}, {16, 16, 32}},
                       {2, {2, 2, 6}, {8, 8, 32}},
                       {10, {10, 10, 4}, {4, 4, 16}},
                       {8, {1, 10, 1}, {16, 4, 16}}};

static context *contexts[MOST_CONTEXTS];

context *find_context(uint64_t handle, const char *caller) {
    context *self = contexts[handle % MOST_CONTEXTS];
    bool is_alive = self && self->handle == handle;
    if (is_alive && !self->is_running)
        return self;
    misuse("%s is given a context that %s", caller,
           is_alive ? "another thread is running" : "is not alive");
    return NULL;
}

static rknn_attribute attribute_of(char name, int type, int bits, const int dims[4]) {
    rknn_attribute attribute = {.name = {name}, .type = type};
    uint64_t n_bits = bits;
    for (; attribute.n_dims < 4 && dims[attribute.n_dims]; attribute.n_dims++) {
        attribute.dims[attribute.n_dims] = dims[attribute.n_dims];
        n_bits *= dims[attribute.n_dims];
    }
    attribute.size = (uint32_t)(n_bits / 8);
    return attribute;
}

static void describe(context *self) {
    int m = self->info.m, k = self->info.k, n = self->info.n;
    tiles t = self->tiles;
    const int a[][4] = {{m, k}, {k / t.a, m, t.a}};
    const int b[][4] = {{k, n}, {n / t.n, k / t.k, t.n, t.k}, {n, k}};
    const int c[][4] = {{m, n}, {n / t.c, m, t.c}};
    const int *dims[] = {a[self->info.ac_layout], b[self->info.b_layout], c[self->info.ac_layout]};
    for (int i = A; i < N_OPERANDS; i++)
        self->attributes[i] = attribute_of((char)('A' + i), types[self->product].tensors[i],
                                           types[self->product].bits[i], dims[i]);
}

static int check_info(const rknn_info *info, product *out_product) {
    const chip *model = the_scenario.chip;
    product e = F16;
    while (e < N_PRODUCTS && types[e].matmul != info->type)
        e++;
    if (info->type == 3 || info->type == 4 || info->type == 9)
        return misuse("matmul type %d narrows its result, which is not modelled", info->type);
    if (e == N_PRODUCTS || model->tiles[e].k == 0)
        return RKNN_BAD_PARAMETER;
    tiles t = model->tiles[e];
    if (info->m < 1 || info->k < 1 || info->n < 1 || info->k % t.k || info->n % t.n)
        return misuse("M %d, K %d and N %d must be positive, K a multiple of %d and N of %d",
                      info->m, info->k, info->n, t.k, t.n);
    if (info->k > model->longest_k)
        return misuse("K is %d, and above %d B has another layout", info->k, model->longest_k);
    if (e == F16 && info->m >= 2048 && info->n > 16384)
        return misuse("M %d with N %d makes the real library abort", info->m, info->n);
    if (info->domain < 0 || info->domain >= N_DOMAINS || info->ac_layout < RKNN_NORMAL ||
        info->ac_layout > RKNN_NATIVE || info->b_layout < 0 || info->b_layout > RKNN_TRANSPOSED)
        return misuse("there is no domain %d, or no layout %d for B or %d for A and C",
                      info->domain, info->b_layout, info->ac_layout);
    *out_product = e;
    return RKNN_OK;
}

static void free_context(context *self) {
    for (int i = 0; i < DESCRIPTORS_PER_CONTEXT; i++)
        if (self->fds[i] >= 0)
            return_to_domain(self->info.domain, BYTES_PER_DESCRIPTOR, self->fds[i]);
    free(self->converted_b);
    free(self->stale[A]);
    free(self->stale[B]);
    free(self);
}

static int create(uint64_t *out_handle, const rknn_info *info, rknn_attribute *attributes) {
    static uint64_t n_made;
    if (move_gauge(LIVE_CONTEXTS, 0) == 0 && !read_scenario())
        return RKNN_BAD_PARAMETER;
    product e = F16;
    int result = is_to_fail(CALL_CREATE) ? RKNN_FAILED : check_info(info, &e), slot = 0;
    if (result != RKNN_OK)
        return result;
    while (slot < MOST_CONTEXTS && contexts[slot])
        slot++;
    context *self = slot < MOST_CONTEXTS ? malloc(sizeof *self) : NULL;
    if (!self)
        return RKNN_NO_MEMORY;
    *self = (context){.handle = ++n_made * MOST_CONTEXTS + slot,
                      .info = *info,
                      .product = e,
                      .tiles = the_scenario.chip->tiles[e]};
    bool has_room = true;
    for (int i = 0; i < DESCRIPTORS_PER_CONTEXT; i++) {
        self->fds[i] = take_from_domain(info->domain, BYTES_PER_DESCRIPTOR);
        has_room &= self->fds[i] >= 0;
    }
    if (!has_room) {
        free_context(self);
        return RKNN_NO_MEMORY;
    }
    describe(self);
    memcpy(attributes, self->attributes, sizeof self->attributes);
    contexts[slot] = self;
    *out_handle = self->handle;
    move_gauge(LIVE_CONTEXTS, 1);
    count("sim_contexts", 1);
    spend(price_of_context(e));
    return RKNN_OK;
}

static int destroy(uint64_t handle) {
    context *self = find_context(handle, "rknn_matmul_destroy");
    if (!self)
        return RKNN_BAD_CONTEXT;
    if (self->n_regions > 0)
        return misuse("a context is destroyed before %d of its allocations", self->n_regions);
    contexts[handle % MOST_CONTEXTS] = NULL;
    free_context(self);
    move_gauge(LIVE_CONTEXTS, -1);
    return is_to_fail(CALL_DESTROY) ? RKNN_FAILED : RKNN_OK;
}

static int set_core(uint64_t handle, int mask) {
    context *self = find_context(handle, "rknn_matmul_set_core_mask");
    if (!self)
        return RKNN_BAD_CONTEXT;
    int n_cores = the_scenario.chip->n_cores;
    self->core = 0;
    if (is_to_fail(CALL_SET_CORE) || n_cores == 1 || mask < 0 || mask >= 1 << n_cores ||
        (mask & (mask - 1)))
        return RKNN_FAILED;
    self->core = mask / 2;
    return RKNN_OK;
}

static int bind(uint64_t handle, const rknn_memory *memory, const rknn_attribute *attribute) {
    context *self = find_context(handle, "rknn_matmul_set_io_mem");
    const region *found = find_region(memory);
    if (!self)
        return RKNN_BAD_CONTEXT;
    int operand = A;
    while (operand < N_OPERANDS &&
           memcmp(attribute, &self->attributes[operand], sizeof *attribute) != 0)
        operand++;
    if (operand == N_OPERANDS || !found)
        return misuse("what is bound is not alive, or its attribute is not this context's");
    if (memory->size < attribute->size || found->domain != self->info.domain)
        return misuse("%s needs %u bytes in domain %d, and is given %u in domain %d",
                      attribute->name, attribute->size, self->info.domain, memory->size,
                      found->domain);
    if (is_to_fail(CALL_BIND))
        return RKNN_NO_MEMORY;
    if (operand == B && self->info.b_layout != RKNN_NATIVE) {
        if (!self->converted_b && !(self->converted_b = malloc(attribute->size)))
            return RKNN_NO_MEMORY;
        memcpy(self->converted_b, found->for_cpu, attribute->size);
    }
    self->bound[operand].memory = memory;
    self->bound[operand].serial = found->serial;
    self->bound[operand].n_sent = found->n_sent;
    count("sim_binds", 1);
    count("sim_binds_of_b", operand == B);
    spend(price_of_bind(attribute->size));
    return RKNN_OK;
}

static int find_operands(const context *self, unsigned char *out_bytes[N_OPERANDS]) {
    for (int i = A; i < N_OPERANDS; i++) {
        const region *found = find_region(self->bound[i].memory);
        if (!found || found->serial != self->bound[i].serial) {
            misuse("a run's %s was never bound, or has been freed", self->attributes[i].name);
            return RKNN_BAD_PARAMETER;
        }
        if (i != C && found->n_sent != self->bound[i].n_sent)
            return misuse("a run's %s was filled after it was bound", self->attributes[i].name);
        out_bytes[i] = i == B && self->converted_b ? self->converted_b : found->for_npu;
    }
    return RKNN_OK;
}

// Called with the lock, which it gives up meanwhile.
static int compute(context *self, unsigned char *const bytes[N_OPERANDS]) {
    // Scales for each channel or group make the real chip succeed and write zeros.
    bool gives_zeros = is_to_fail(CALL_ZEROS) || self->info.b_quantisation > 1 ||
                       the_scenario.zero_products >> self->product & 1;
    bool wraps = the_scenario.wraps, is_slow = the_scenario.is_slow;
    self->is_running = true;
    spend(price_of_domain(self->info.domain));
    spend(price_of_run(self));
    unlock_machine();
    int64_t n_overflows = 0;
    if (gives_zeros)
        memset(bytes[C], 0, self->attributes[C].size);
    else
        n_overflows = multiply(self, bytes[A], bytes[B], bytes[C], wraps);
    if (is_slow)
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    lock_machine();
    miswrite(self, bytes[C]);
    self->is_running = false;
    end_run();
    if (n_overflows < 0)
        return RKNN_NO_MEMORY;

    static const char *const on_core[] = {"sim_runs_on_core_0", "sim_runs_on_core_1",
                                          "sim_runs_on_core_2"};
    count("sim_runs", 1);
    count(on_core[self->core], 1);
    count("sim_overflows", n_overflows);
    return RKNN_OK;
}

static int run(uint64_t handle) {
    context *self = find_context(handle, "rknn_matmul_run");
    unsigned char *bytes[N_OPERANDS] = {NULL};
    int result = self ? find_operands(self, bytes) : RKNN_BAD_CONTEXT;
    if (result != RKNN_OK)
        return result;
    if (!misread(self, bytes))
        return RKNN_NO_MEMORY;
    if (is_to_fail(CALL_HANG)) {
        the_scenario.has_hung = true;
        return RKNN_TIMED_OUT;
    }
    if (is_to_fail(CALL_RUN) || the_scenario.dead_cores >> self->core & 1 ||
        !begin_run(self->info.domain))
        return RKNN_FAILED;
    return compute(self, bytes);
}

int rknn_matmul_create(uint64_t *out_handle, rknn_info *info, rknn_attribute attributes[3]) {
    int result = begin_allocating() ? create(out_handle, info, attributes) : RKNN_FAILED;
    end_allocating();
    return result;
}

int rknn_matmul_create_dynamic_shape(uint64_t *out_handle, rknn_info *info, int n_shapes,
                                     void *shapes, rknn_attribute *attributes) {
    (void)out_handle, (void)info, (void)n_shapes, (void)shapes, (void)attributes;
    return misuse("dynamic shapes are not modelled");
}

int rknn_matmul_destroy(uint64_t handle) {
    int result = begin_allocating() ? destroy(handle) : RKNN_FAILED;
    end_allocating();
    return result;
}

int rknn_matmul_set_core_mask(uint64_t handle, int mask) {
    lock_machine();
    int result = set_core(handle, mask);
    unlock_machine();
    return result;
}

int rknn_matmul_set_io_mem(uint64_t handle, rknn_memory *memory, rknn_attribute *attribute) {
    static atomic_int n_binding;
    bool is_alone = n_binding++ == 0;
    if (the_scenario.is_slow)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    lock_machine();
    int result = is_alone ? bind(handle, memory, attribute)
                          : misuse("two threads bind at once, which has given wrong answers");
    n_binding--;
    unlock_machine();
    return result;
}

int rknn_matmul_run(uint64_t handle) {
    lock_machine();
    int result = run(handle);
    unlock_machine();
    return result;
}
