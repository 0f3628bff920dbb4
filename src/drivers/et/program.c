#include "drivers/et/program.h"

#include "util/util.h"

#include <stdlib.h>
#include <string.h>

static rig_status no_memory(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory for ET-SoC1's command list");
}

rig_status rig_et_program_bind(rig_et_device *device, rig_et_program *program,
                               const rig_region *region, int n_shires, rig_why *why) {
    rig_et_list_free(&program->list);
    program->list.n_shires = (int)rig_min(n_shires, __builtin_popcount(device->shire_mask));
    program->is_current = false;
    return rig_et_lower(&program->list, region) ? RIG_OK : no_memory(why);
}

void rig_et_program_clear(rig_et_program *program) {
    rig_et_list_free(&program->list);
    rig_et_release(&program->commands);
    free(program->uploaded);
    *program = (rig_et_program){0};
}

static rig_status reserve_shared(rig_et_device *device, const rig_et_list *list, rig_why *why) {
    size_t n_shires = list->n_shires;
    RIG_TRY(rig_et_reserve(device, &device->staging, list->staging_size, why));
    RIG_TRY(rig_et_reserve(device, &device->workspaces,
                           n_shires * ET_SHIRE_HARTS * sizeof(et_workspace), why));
    RIG_TRY(
        rig_et_reserve(device, &device->shire_memories, n_shires * list->shire_memory_size, why));
    if (device->status.address)
        return RIG_OK;
    RIG_TRY(rig_et_reserve(device, &device->status, sizeof(et_status), why));
    rig_status status = rig_et_write(&device->status, 0, &(et_status){0}, sizeof(et_status), why);
    if (status != RIG_OK)
        rig_et_release(&device->status);
    return status;
}

// *out_size is the number of bytes uploaded.
static rig_status upload_commands(rig_et_device *device, rig_et_program *program, size_t *out_size,
                                  rig_why *why) {
    size_t size = program->list.size;
    if (program->is_current && program->staging == device->staging.address)
        return RIG_OK;
    char *bytes = malloc(size);
    if (!bytes)
        return no_memory(why);
    rig_et_list_write(&program->list, device->staging.address, bytes);
    bool is_there = program->uploaded_size == size && memcmp(program->uploaded, bytes, size) == 0;
    free(program->uploaded);
    program->uploaded = bytes;
    program->uploaded_size = 0;
    if (!is_there) {
        RIG_TRY(rig_et_reserve(device, &program->commands, size, why));
        RIG_TRY(rig_et_write(&program->commands, 0, bytes, size, why));
        *out_size = size;
    }
    program->uploaded_size = size;
    program->staging = device->staging.address;
    program->is_current = true;
    return RIG_OK;
}

static et_arguments arguments_for(const rig_et_device *device, const rig_et_program *program) {
    et_arguments arguments = {.commands = program->commands.address,
                              .status = device->status.address,
                              .workspaces = device->workspaces.address,
                              .shire_memories = device->shire_memories.address,
                              .shire_memory_size = program->list.shire_memory_size,
                              .n_commands = program->list.count};
    for (int shire = 0; (int)arguments.n_shires < program->list.n_shires; shire++) {
        if (!(device->shire_mask >> shire & 1))
            continue;
        arguments.shire_mask |= 1U << shire;
        arguments.rank[shire] = (uint8_t)arguments.n_shires++;
    }
    return arguments;
}

// Replaces the transport's message if a kernel itself said what went wrong.
static rig_status explain_failure(rig_et_device *device, const rig_et_list *list, rig_status status,
                                  rig_why *why) {
    et_status left;
    rig_status has_read = rig_et_read(&device->status, 0, &left, sizeof left, NULL);
    rig_et_release(&device->status); // the next launch needs a clean one
    if (has_read != RIG_OK || left.failure[0] / ET_FAILURE_KINDS >= (uint32_t)list->count)
        return status;
    const char *name = list->entries[left.failure[0] / ET_FAILURE_KINDS].name;
    switch (left.failure[0] % ET_FAILURE_KINDS) {
    case ET_BAD_INDEX:
        return rig_fail(why, RIG_INVALID, "%s was given an index that is out of range", name);
    case ET_TENSOR_ERROR:
        return rig_fail(why, status, "the tensor unit reported an error in %s", name);
    case ET_BARRIER_TIMEOUT:
        return rig_fail(why, status, "some harts never reached the barrier at %s", name);
    default:
        return status;
    }
}

static void count_launch(const rig_et_device *device, const rig_et_list *list,
                         const rig_et_outcome *outcome, size_t command_bytes) {
    void (*count)(const char *, uint64_t) = device->services->count;
    uint64_t n_barriers = 0;
    for (int i = 0; i < list->count; i++)
        n_barriers += list->entries[i].command->waits;
    count("et_launches", 1);
    count("et_commands", list->count);
    count("et_barriers", n_barriers);
    count("et_command_bytes", command_bytes);
    if (outcome->instructions == 0)
        return;
    count("et_instructions", outcome->instructions);
    count("et_longest_path", outcome->longest_path);
    count("et_tensor_operations", outcome->tensor_operations);
    count("et_memory_bytes", outcome->memory_bytes);
    count("et_evictions", outcome->evictions);
}

rig_status rig_et_program_run(rig_et_device *device, rig_et_program *program, bool is_counted,
                              rig_why *why) {
    if (program->list.count == 0)
        return RIG_OK;
    size_t command_bytes = 0;
    RIG_TRY(reserve_shared(device, &program->list, why));
    RIG_TRY(upload_commands(device, program, &command_bytes, why));

    et_arguments arguments = arguments_for(device, program);
    rig_et_outcome outcome = {0};
    rig_status status = device->transport->launch(device->card, arguments.shire_mask, &arguments,
                                                  sizeof arguments, &outcome, why);
    if (status != RIG_OK) {
        program->is_current = false; // the fault may have been in the commands' own upload
        program->uploaded_size = 0;
        return explain_failure(device, &program->list, status, why);
    }
    if (is_counted)
        count_launch(device, &program->list, &outcome, command_bytes);
    return RIG_OK;
}
