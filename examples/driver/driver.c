// A whole driver, for an imaginary card that has its own memory and can only add, subtract,
// multiply and divide floats. Copy it to start your own; docs/drivers.md goes on from here.
//
//     cc -O2 -shared -fPIC driver.c -o libmy-driver.so
//     outrigger check --device ./libmy-driver.so
//     outrigger explain --device ./libmy-driver.so --place all -- llama-bench -m model.gguf
#include <outrigger/driver.h>

#include <stdlib.h>
#include <string.h>

// ---- Opening ----------------------------------------------------------------------------------

// Whatever goes in *out_device comes back as `device` in every other call. This card needs nothing.
static rig_status open_card(const rig_services *services, int index, void **out_device,
                            rig_device_info *info, rig_why *why) {
    (void)services;
    if (index > 0)
        return rig_fail(why, RIG_NOT_FOUND, "there is one example card, so no number %d", index);
    snprintf(info->description, sizeof info->description, "a card that only does arithmetic");
    info->own_memory = true;
    // With these, placement can tell when a node is not worth the journey.
    info->launch_seconds = 20e-6;
    info->seconds_per_byte = 1 / 8e9;
    *out_device = NULL;
    return RIG_OK;
}

static void close_card(void *device) {
    (void)device;
}

// ---- Memory -----------------------------------------------------------------------------------
//
// A block is any handle that you like; here it is a pointer. Outrigger decides what lives on the
// card, and makes every copy that is needed.

static rig_status alloc_block(void *device, size_t size, void **out_block, rig_why *why) {
    (void)device;
    *out_block = malloc(size);
    return *out_block ? RIG_OK
                      : rig_fail(why, RIG_NO_MEMORY, "the card has no room for %zu bytes", size);
}

static void free_block(void *device, void *block) {
    (void)device;
    free(block);
}

static char *on_card(rig_address address) {
    return (char *)address.block + address.offset;
}

static rig_status upload(void *device, rig_address to, const void *from, size_t size,
                         rig_why *why) {
    (void)device, (void)why;
    memcpy(on_card(to), from, size);
    return RIG_OK;
}

static rig_status download(void *device, void *to, rig_address from, size_t size, rig_why *why) {
    (void)device, (void)why;
    memcpy(to, on_card(from), size);
    return RIG_OK;
}

// ---- Accepting --------------------------------------------------------------------------------
//
// ggml's ADD, SUB, MUL and DIV all arrive as maps, and neighbouring ones as a single map if you
// accept that. Decline anything that you would not compute correctly, and say why: the node goes to
// the CPU, and the user sees your words.

static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device;
    if (node->op != RIG_OP_MAP)
        return rig_decline(why, "the card only adds, subtracts, multiplies and divides");
    for (int i = 0; i < node->n_terms; i++)
        if (node->terms[i].kind == RIG_TERM_CALL && node->terms[i].fn > RIG_FN_DIV)
            return rig_decline(why, "the card only adds, subtracts, multiplies and divides");
    bool is_f32 = node->dst->type == RIG_TYPE_F32;
    for (int i = 0; i < node->n_args; i++)
        is_f32 = is_f32 && node->arg[i]->type == RIG_TYPE_F32;
    if (!is_f32)
        return rig_decline(why, "the card only reads and writes f32");
    if (node->rows || memcmp(node->dst->shape, node->result->shape, sizeof node->dst->shape) != 0)
        return rig_decline(why, "the card cannot scatter or reshape as it stores");
    offer->seconds = (double)rig_elements(node->result) * node->n_terms / 1e10;
    return true;
}

// ---- Running ----------------------------------------------------------------------------------

// Strides are in bytes, and an argument that is shorter than the result repeats.
static float *element(const rig_tensor *tensor, const int64_t at[RIG_RANK]) {
    char *address = on_card(tensor->device);
    for (int axis = 0; axis < RIG_RANK; axis++)
        address += at[axis] % tensor->shape[axis] * tensor->stride[axis];
    return (float *)address;
}

static float calculate(rig_fn fn, float a, float b) {
    switch (fn) {
    case RIG_FN_ADD:
        return a + b;
    case RIG_FN_SUB:
        return a - b;
    case RIG_FN_MUL:
        return a * b;
    default:
        return a / b;
    }
}

// Each term refers only to earlier ones, and the last is the result.
static float evaluate(const rig_node *node, const int64_t at[RIG_RANK]) {
    float values[RIG_MAX_TERMS], latest = 0;
    for (int i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        if (term.kind == RIG_TERM_ARG)
            latest = *element(node->arg[term.a], at);
        else if (term.kind == RIG_TERM_NUMBER)
            latest = term.number;
        else
            latest = calculate(term.fn, values[term.a], values[term.b]);
        values[i] = latest;
    }
    return latest;
}

// A real card would be sent the whole region here, as one submission.
static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)device, (void)program;
    for (int i = 0; i < region->n_nodes; i++) {
        if (context->should_stop(context))
            return rig_fail(why, RIG_STOPPED, "the application asked to stop");
        const rig_node *node = region->nodes[i];
        const int64_t *shape = node->result->shape;
        int64_t at[RIG_RANK];
        for (at[3] = 0; at[3] < shape[3]; at[3]++)
            for (at[2] = 0; at[2] < shape[2]; at[2]++)
                for (at[1] = 0; at[1] < shape[1]; at[1]++)
                    for (at[0] = 0; at[0] < shape[0]; at[0]++)
                        *element(node->dst, at) = evaluate(node, at);
    }
    return RIG_OK;
}

// Optional: what `outrigger explain` says about a node.
static void describe(void *device, const rig_node *node, rig_choices *choices) {
    (void)device;
    rig_say(&choices->kernel, "the card's one kernel, over %d terms", node->n_terms);
    rig_say(&choices->precision, "F32, which is all that the card has");
}

const rig_driver *rig_driver_entry(void) {
    static const rig_driver driver = {
        .version = RIG_DRIVER_VERSION,
        .name = "example",
        .open = open_card,
        .close = close_card,
        .accept = accept,
        .alloc = alloc_block,
        .free = free_block,
        .upload = upload,
        .download = download,
        .run = run,
        .describe = describe,
    };
    return &driver;
}
