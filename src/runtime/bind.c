#include "runtime/bind.h"

#include "ir/scalars.h"
#include "os/pages.h"
#include "runtime/cost_model.h"
#include "runtime/memory.h"
#include "util/util.h"

#include <string.h>

// The margin keeps sizes near the break-even point from needing two plans.
static bool has_changed_sides(double before, double now) {
    const double margin = 1.25;
    return before > 0 && (before > 1 ? now * margin < 1 : now > margin);
}

// A placement stands only while the device gives the answers that it gave to the compiler.
static bool has_same_verdicts(const rig_graph *graph, const rig_target *target) {
    const rig_device *device = target->devices[RIG_ON_DEVICE];
    for (int i = 0; i < graph->n_nodes && device != device->cpu; i++) {
        const rig_node *node = graph->nodes[i];
        const rig_node_notes *notes = node->notes;
        rig_offer offer;
        if (notes->place > RIG_ON_DEVICE)
            continue;
        if (rig_device_accepts(device, node, &offer, NULL) != notes->device_accepts ||
            (rig_elements(node->result) > 0 &&
             has_changed_sides(notes->speed_up, rig_speed_up(target, node, &offer))))
            return false;
    }
    return true;
}

static bool has_same_libraries(const rig_plan *plan, const rig_target *target) {
    rig_device *device = target->devices[RIG_ON_DEVICE];
    for (const rig_offered_chain *each = plan->offered; each; each = each->next) {
        rig_offer offer;
        bool is_wanted = rig_device_accepts(device, each->chain.nodes[0], &offer, NULL) &&
                         rig_device_wants(device, &each->chain, NULL);
        if (is_wanted != each->was_wanted)
            return false;
    }
    return true;
}

bool rig_plan_resize(rig_plan *plan, const rig_target *target, const rig_graph *graph) {
    rig_graph *own = plan->graph;
    if (!rig_scalars_suit(own, graph))
        return false;
    plan->uid = 0;
    plan->has_new_scalars |= rig_bind_scalars(own, graph);
    for (int i = 0; i < graph->n_values; i++) {
        own->values[i]->size = graph->values[i]->size;
        own->values[i]->memory = graph->values[i]->memory;
        own->values[i]->offset = graph->values[i]->offset;
    }
    for (int i = 0; i < graph->n_tensors; i++) {
        rig_tensor *tensor = own->tensors[i];
        memcpy(tensor->shape, graph->tensors[i]->shape, sizeof tensor->shape);
        memcpy(tensor->stride, graph->tensors[i]->stride, sizeof tensor->stride);
        tensor->offset = graph->tensors[i]->offset;
        // A driver may treat a weight by its layer, and one plan may serve several layers.
        if (graph->tensors[i]->constant && strcmp(tensor->name, graph->tensors[i]->name) != 0)
            snprintf((char *)tensor->name, RIG_NAME_ROOM, "%s", graph->tensors[i]->name);
    }
    rig_update_derived(own);
    for (int i = 0; i < own->n_assumptions; i++)
        if (!own->assumptions[i].holds(own->assumptions[i].a, own->assumptions[i].b))
            return false;
    return rig_textures_still_fit(plan, target) && has_same_verdicts(own, target) &&
           has_same_libraries(plan, target);
}

static size_t lay_out(rig_slots *slots, const rig_graph *graph) {
    size_t *sizes = slots->offsets + 1;
    memset(sizes, 0, slots->count * sizeof *sizes);
    for (int i = 0; i < graph->n_values && slots->count > 0; i++)
        if (slots->of_value[i] >= 0 && graph->values[i]->size > sizes[slots->of_value[i]])
            sizes[slots->of_value[i]] = graph->values[i]->size;
    for (int i = 0; i < slots->count; i++)
        slots->offsets[i + 1] = slots->offsets[i] + rig_align(sizes[i]);
    return slots->offsets[slots->count];
}

static rig_status reserve_arenas(rig_plan *plan, rig_session *session, rig_why *why) {
    size_t on_host = lay_out(&plan->slots[RIG_HOST_SPACE], plan->graph);
    size_t on_device = lay_out(&plan->slots[RIG_DEVICE_SPACE], plan->graph);
    if (rig_plan_needs_refused_arena(plan, session))
        return rig_fail(why, RIG_NO_MEMORY, "the device has no %.1f MiB for intermediate results",
                        rig_mebibytes(on_device));
    bool device_grows = plan->slots[RIG_DEVICE_SPACE].count > 0 &&
                        (!session->device_arena || on_device > session->device_arena_size);
    if (device_grows || on_host > session->host_arena.size)
        rig_session_unbind(session); // its plans point into the old arena

    if (!rig_scratch_reserve(&session->host_arena, on_host))
        return rig_fail(why, RIG_NO_MEMORY,
                        "cannot allocate %.1f MiB of host memory for intermediate results",
                        rig_mebibytes(on_host));
    if (!device_grows)
        return RIG_OK;
    rig_device *device = session->target.devices[RIG_ON_DEVICE];
    rig_device_free(device, session->device_arena);
    // Sizes creep up as a context fills, and a GPU must record its commands again for a new arena.
    session->device_arena_size = on_device + on_device / 8 + (256 << 10);
    session->device_arena = NULL;
    if (!session->is_short_of_memory && rig_device_alloc(device, session->device_arena_size,
                                                         &session->device_arena, NULL) == RIG_OK)
        return RIG_OK;
    session->device_arena_size = on_device;
    return rig_device_alloc(device, on_device, &session->device_arena, why);
}

static void locate_on_host(const rig_plan *plan, const rig_session *session) {
    for (int i = 0; i < plan->graph->n_tensors; i++) {
        rig_tensor *tensor = plan->graph->tensors[i];
        const rig_value *value = tensor->value;
        if (value->memory)
            tensor->host = value->memory->bytes + value->offset + tensor->offset;
        else if (plan->slots[RIG_HOST_SPACE].of_value[value->id] >= 0)
            tensor->host = session->host_arena.bytes +
                           rig_slot_offset(plan, RIG_HOST_SPACE, value) + tensor->offset;
        else
            tensor->host = NULL;
    }
}

static rig_status locate_on_device(const rig_plan *plan, const rig_session *session,
                                   rig_tensor *tensor, rig_why *why) {
    rig_memory *memory = tensor->value->memory;
    tensor->device = (rig_address){NULL, tensor->offset};
    if (tensor->scope) {
        tensor->device.block = rig_texture_of(plan, tensor->value);
        return RIG_OK;
    }
    if (!rig_is_external(tensor)) {
        tensor->device.block = session->device_arena;
        tensor->device.offset += rig_slot_offset(plan, RIG_DEVICE_SPACE, tensor->value);
        return RIG_OK;
    }
    if (!memory) // only an empty tensor has none
        return RIG_OK;
    if (!tensor->constant) {
        tensor->device.offset += tensor->value->offset;
        return rig_memory_mirror(memory, &tensor->device.block, why);
    }
    pthread_mutex_lock(&memory->lock);
    rig_status status =
        rig_copies_plain(&memory->copies, memory->device, tensor, &tensor->device.block, why);
    pthread_mutex_unlock(&memory->lock);
    return status;
}

// The memory that holds the node's weight, or NULL if the device does not want it packed.
static rig_memory *find_weight(const rig_device *device, const rig_node *node,
                               rig_offer *out_offer) {
    rig_memory *memory =
        node->src[0] && node->src[0]->constant ? node->src[0]->value->memory : NULL;
    return memory && rig_device_accepts(device, node, out_offer, NULL) && out_offer->layout != 0
               ? memory
               : NULL;
}

static size_t size_to_pack(rig_memory *memory, const rig_device *device, const rig_node *node,
                           const rig_offer *offer) {
    if (!memory || offer->packed_size == 0)
        return 0;
    pthread_mutex_lock(&memory->lock);
    bool is_packed = rig_copies_has_packed(&memory->copies, device, node->src[0], offer->layout);
    pthread_mutex_unlock(&memory->lock);
    return is_packed ? 0 : offer->packed_size;
}

static size_t total_to_pack(const rig_graph *graph, const rig_device *device, rig_place place) {
    size_t total = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        rig_offer offer;
        if (node->notes->place == place)
            total += size_to_pack(find_weight(device, node, &offer), device, node, &offer);
    }
    return total;
}

// Sets node->packed and its layout. Each binding zeroes size_to_pack, then calls this in order.
static rig_status pack_weight(const rig_plan *plan, rig_session *session, rig_device *device,
                              rig_node *node, rig_why *why) {
    node->packed = NULL;
    node->packed_layout = 0;
    rig_offer offer;
    rig_memory *memory = find_weight(device, node, &offer);
    if (!memory)
        return RIG_OK;
    size_t size = size_to_pack(memory, device, node, &offer);
    size_t *left = &session->shared_cpu.size_to_pack;
    if (*left < size)
        *left = total_to_pack(plan->graph, device, node->notes->place);

    pthread_mutex_lock(&memory->lock);
    rig_status status = rig_copies_packed(&memory->copies, device, &session->context, node,
                                          offer.layout, &node->packed, why);
    pthread_mutex_unlock(&memory->lock);
    node->packed_layout = node->packed ? offer.layout : 0;
    *left -= size < *left ? size : *left;
    return status;
}

static rig_status bind_node(const rig_plan *plan, rig_session *session, rig_device *device,
                            rig_node *node, rig_why *why) {
    if (device->driver->pack)
        RIG_TRY(pack_weight(plan, session, device, node, why));
    if (!device->info.own_memory)
        return RIG_OK;
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = node->packed ? 1 : 0; i < reads.count; i++)
        RIG_TRY(locate_on_device(plan, session, reads.tensors[i], why));
    for (int n = 0; rig_nth_dst(node, n); n++)
        RIG_TRY(locate_on_device(plan, session, rig_nth_dst(node, n), why));
    return RIG_OK;
}

static rig_status ready_driver(rig_device *device, rig_step *step, rig_why *why) {
    const rig_driver *driver = device->driver;
    if (!step->is_prepared && driver->prepare)
        RIG_TRY(driver->prepare(device->state, &step->region, &step->program, why));
    step->is_prepared = true;
    return driver->bind ? driver->bind(device->state, &step->region, step->program, why) : RIG_OK;
}

static void release_step(rig_device *device, rig_step *step) {
    if (step->is_prepared && device->driver->release && !rig_device_is_inherited(device)) {
        rig_device_enter(device);
        device->driver->release(device->state, step->program);
        rig_device_leave(device);
    }
    step->is_prepared = false;
    step->program = NULL;
}

void rig_plan_release(rig_plan *plan, const rig_target *target) {
    for (int i = 0; i < plan->n_steps; i++)
        release_step(target->devices[plan->steps[i].place], &plan->steps[i]);
}

static rig_status bind_step(const rig_plan *plan, rig_session *session, rig_step *step,
                            rig_why *why) {
    rig_device *device = session->target.devices[step->place];
    for (int i = 0; i < step->region.n_nodes; i++)
        RIG_TRY(bind_node(plan, session, device, step->region.nodes[i], why));
    step->work = rig_work_in(&step->region);
    if (!step->node_counter)
        step->node_counter = rig_counter_named(RIG_COUNT_NODES, device->name);
    rig_device_enter(device);
    rig_status status = ready_driver(device, step, why);
    rig_device_leave(device);
    return status;
}

static rig_status note_writes(const rig_step *step, rig_why *why) {
    for (int i = 0; i < step->n_accesses; i++) {
        const rig_value *value = step->accesses[i].tensor->value;
        if (step->accesses[i].writes && value->memory)
            RIG_TRY(rig_memory_note_graph_write(value->memory, rig_value_range(value), why));
    }
    return RIG_OK;
}

static rig_status bind_plan(rig_plan *plan, rig_session *session, uint64_t uid, rig_why *why) {
    RIG_TRY(rig_device_check_process(session->target.devices[RIG_ON_DEVICE], why));
    if (plan->has_new_scalars && !session->target.devices[RIG_ON_DEVICE]->info.binds_scalars)
        rig_plan_release(plan, &session->target);
    plan->has_new_scalars = false;
    plan->last_used = ++session->clock;
    session->shared_cpu.size_to_pack = 0;
    rig_plan_check_lent(plan);
    // Taken first: if the writes below end something's time as a constant, the graph that called
    // it one must be looked at again next time.
    plan->epoch = session->target.devices[RIG_ON_DEVICE]->epoch;
    for (int i = 0; i < plan->n_steps; i++)
        RIG_TRY(note_writes(&plan->steps[i], why));

    bool must_fold;
    RIG_TRY(reserve_arenas(plan, session, why));
    RIG_TRY(rig_reserve_textures(plan, &session->target, why));
    RIG_TRY(rig_plan_house_folded(plan, session, &must_fold, why));
    locate_on_host(plan, session);
    for (int i = 0; i < plan->n_steps; i++) {
        RIG_TRY(bind_step(plan, session, &plan->steps[i], why));
        // Before later steps are bound, since they may pack or upload its results.
        if (i == 0 && must_fold)
            RIG_TRY(rig_plan_fold(plan, session, why));
    }
    plan->uid = uid;
    return RIG_OK;
}

rig_status rig_plan_bind(rig_plan *plan, rig_session *session, uint64_t uid, rig_why *why) {
    rig_session_enter(session);
    rig_status status = bind_plan(plan, session, uid, why);
    rig_session_leave(session);
    return status;
}
