// Turns drafts into a program's launches and metadata, keeping what it can of the last bind's.
#include "gpu/runtime/program.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

typedef struct layout {
    rig_lowering lowering; // first, so that its callbacks can find the rest
    rig_gpu_program *program;
    int n_launches;
} layout;

static rig_status no_memory(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory to prepare a GPU's work");
}

static size_t round_down_to(size_t n, size_t step) {
    return n / step * step;
}

// ---- Windows ----------------------------------------------------------------------------------

// The least that covers the operands of one binding.
static rig_gpu_window needed_window(const rig_gpu_limits *limits, const rig_draft *draft,
                                    uint32_t binding) {
    rig_gpu_window window = {.offset = SIZE_MAX};
    size_t end = 0;
    for (rig_operand_id id = 0; id < RIG_RESULT; id++) {
        const rig_operand *operand = &draft->operands[id];
        if (!draft->recipe.operands[id].record || draft->recipe.operands[id].binding != binding)
            continue;
        window.home = operand->home;
        window.block = operand->address.block;
        window.is_written |= operand->is_written;
        if (operand->address.offset < window.offset)
            window.offset = operand->address.offset;
        if (operand->address.offset + operand->extent > end)
            end = operand->address.offset + operand->extent;
    }
    window.serial = window.block ? window.block->serial : 0;
    window.offset = round_down_to(window.offset, limits->binding_alignment);
    window.size = end > window.offset ? round_down_to(end - window.offset + 15, 16) : 16;
    return window;
}

static bool is_same_memory(const rig_gpu_window *a, const rig_gpu_window *b) {
    return a->home == b->home && a->serial == b->serial && a->size > 0 && b->size > 0;
}

static bool covers(const rig_gpu_window *outer, const rig_gpu_window *inner) {
    return is_same_memory(outer, inner) && outer->offset <= inner->offset &&
           outer->offset + outer->size >= inner->offset + inner->size;
}

// Narrow windows need fewer barriers. But an operand that has moved or grown once will do so again,
// as a KV cache's views do, so its window becomes as large as one binding allows.
static void widen(const rig_gpu_limits *limits, rig_gpu_window *window) {
    if (!window->block)
        return;
    size_t spare = (limits->binding_size - window->size) / 2;
    size_t before = window->offset < spare ? window->offset : spare;
    window->offset -= round_down_to(before, limits->binding_alignment);
    window->size = window->block->size - window->offset;
    if (window->size > limits->binding_size)
        window->size = limits->binding_size;
}

// Updates the launch's windows, and returns whether the recorded ones still cover its operands.
static bool keep_windows(const rig_gpu_limits *limits, const rig_draft *draft, rig_launch *launch) {
    bool are_kept = true;
    for (uint32_t i = 0; i < draft->recipe.n_bindings; i++) {
        rig_gpu_window needed = needed_window(limits, draft, i);
        if (covers(&launch->windows[i], &needed))
            continue;
        if (is_same_memory(&launch->windows[i], &needed))
            widen(limits, &needed);
        launch->windows[i] = needed;
        are_kept = false;
    }
    return are_kept;
}

// ---- Metadata ---------------------------------------------------------------------------------

// Granlund and Montgomery's division by a multiplication, exact for every n below 2^31.
static void set_reciprocal(rig_record *record, int axis) {
    uint64_t length = record->shape[axis];
    if (length <= 1)
        return;
    uint32_t shift = 64 - __builtin_clzll(length - 1);
    record->reciprocal[axis] = (uint32_t)((((1ULL << shift) - length) << 32) / length + 1);
    record->shifts |= shift << (8 * axis);
}

static void write_record(const rig_operand *operand, size_t window_offset, rig_record *record) {
    record->count = 1;
    for (int axis = 0; axis < RIG_RANK; axis++) {
        record->shape[axis] = (uint32_t)operand->shape[axis];
        bool repeats = operand->shape[axis] == 1 && !operand->is_written;
        record->stride[axis] = repeats ? 0 : (uint32_t)operand->stride[axis];
        record->count *= record->shape[axis];
        set_reciprocal(record, axis);
    }
    record->offset = (uint32_t)(operand->address.offset - window_offset);
    record->limit = (uint32_t)((record->offset + operand->extent - (operand->extent > 0)) / 4);
}

static void write_metadata(const rig_draft *draft, const rig_launch *launch, uint32_t *words) {
    memcpy(words, draft->numbers, sizeof draft->numbers);
    memcpy(words + rig_first_term_number(&draft->recipe), draft->term_numbers,
           draft->recipe.n_term_numbers * sizeof(float));
    rig_record *records = (rig_record *)(words + RIG_NUMBER_COUNT);
    for (rig_operand_id id = 0; id < RIG_OPERAND_COUNT; id++) {
        const rig_operand_form *form = &draft->recipe.operands[id];
        if (form->record)
            write_record(&draft->operands[id],
                         id < RIG_RESULT ? launch->windows[form->binding].offset : 0,
                         &records[form->record - 1]);
    }
}

// ---- Launches ---------------------------------------------------------------------------------

static rig_launch *next_launch(layout *l) {
    rig_gpu_program *program = l->program;
    if (l->n_launches == program->launch_capacity) {
        int capacity = program->launch_capacity + program->region->n_nodes + 4;
        rig_launch *larger = realloc(program->launches, capacity * sizeof *larger);
        if (!larger)
            return NULL;
        memset(larger + l->n_launches, 0, (capacity - l->n_launches) * sizeof *larger);
        program->launches = larger;
        program->launch_capacity = capacity;
    }
    return &program->launches[l->n_launches++];
}

// Updates the count of groups, and returns whether the recorded one is still good. Spare groups end
// at once, so a launch that has grown, as those that copy a mask do, gets plenty.
static bool keep_groups(const rig_draft *draft, rig_launch *launch) {
    launch->n_busy_groups = draft->numbers[RIG_GROUP_COUNT];
    uint32_t needed = (uint32_t)rig_max(launch->n_busy_groups, draft->most_groups);
    uint32_t plenty = needed + needed / 2 + 256;
    if (needed <= launch->n_groups && launch->n_groups <= plenty)
        return true;
    launch->n_groups = launch->n_groups > 0 && needed > launch->n_groups ? plenty : needed;
    return false;
}

// Updates the GEMM's sizes, and returns whether they are unchanged. A recording holds the library's
// sizes, so any change needs a new one.
static bool keep_gemm(const rig_draft *draft, rig_launch *launch) {
    static const rig_operand_id operands[] = {RIG_SRC, RIG_SRC + 1, RIG_DST};
    rig_gemm old = launch->gemm;
    launch->gemm = draft->gemm;
    for (int i = 0; i < 3; i++)
        launch->gemm.start[i] =
            (uint32_t)(draft->operands[operands[i]].address.offset - launch->windows[i].offset) / 4;
    launch->n_groups = launch->n_busy_groups;
    return memcmp(&old, &launch->gemm, sizeof old) == 0;
}

static rig_status take_draft(rig_lowering *lowering, const rig_draft *draft) {
    layout *l = (layout *)lowering;
    rig_gpu_program *program = l->program;
    const rig_gpu_limits *limits = &program->gpu->limits;
    rig_gpu_kernel *kernel = rig_kernel_for(program->gpu, &draft->recipe);
    rig_launch *launch = kernel ? next_launch(l) : NULL;
    size_t offset, size = sizeof(uint32_t) * rig_metadata_words(&draft->recipe);
    uint32_t *words =
        launch ? rig_append_bytes(&program->metadata, size, limits->metadata_alignment, &offset)
               : NULL;
    if (!words)
        return no_memory(lowering->why);

    int node = (int)lowering->node_number - 1;
    if (launch->kernel != kernel || launch->node != node || launch->metadata != offset)
        *launch = (rig_launch){.kernel = kernel, .node = node, .metadata = offset};
    program->is_recorded &= keep_groups(draft, launch);
    program->is_recorded &= keep_windows(limits, draft, launch);
    if (!draft->recipe.schedule->write)
        program->is_recorded &= keep_gemm(draft, launch);
    program->checks_indices |= draft->recipe.operands[RIG_STATUS].record != 0;
    launch->seconds = rig_planned_seconds_of(limits, draft);
    write_metadata(draft, launch, words);
    return RIG_OK;
}

static uint32_t *take_table(rig_lowering *lowering, size_t size, size_t *out_offset) {
    rig_gpu_program *program = ((layout *)lowering)->program;
    return rig_append_bytes(&program->metadata, size, program->gpu->limits.binding_alignment,
                            out_offset);
}

// A new scratch block has a new serial, which makes each program record again when it next runs.
static rig_status reserve_scratch(rig_gpu *gpu, size_t size, rig_why *why) {
    enum { LEAST = 1 << 20 };
    if (gpu->scratch && size <= gpu->scratch->size)
        return RIG_OK;
    rig_gpu_block *larger;
    size_t roomy = size + size / 2 + LEAST;
    if (roomy > gpu->limits.allocation_size)
        roomy = gpu->limits.allocation_size & ~(size_t)15;
    RIG_TRY(rig_gpu_new_block(gpu, roomy, RIG_FOR_DATA, &larger, why));
    rig_gpu_free(gpu, gpu->scratch);
    gpu->scratch = larger;
    return RIG_OK;
}

static rig_status lower_nodes(layout *l, const rig_recipe *tested, rig_why *why) {
    rig_gpu_program *program = l->program;
    for (int i = 0; i < program->region->n_nodes; i++) {
        const rig_node *node = program->region->nodes[i];
        const rig_lowering before = l->lowering;
        l->lowering = (rig_lowering){.limits = rig_limits_for(program->gpu, node),
                                     .node = node,
                                     .node_number = i + 1,
                                     .tested = tested,
                                     .tuned = tested ? NULL : rig_tuned_tile(program->gpu, node),
                                     .is_bound = true,
                                     .why = why,
                                     .take = take_draft,
                                     .table = take_table};
        if (node->joined && before.rounded.extent > 0 && before.node->src[1] == node->src[1]) {
            l->lowering.rounded = before.rounded;
            l->lowering.rounded_for = before.rounded_for;
            l->lowering.scratch_size = before.scratch_size;
        }
        RIG_TRY(rig_lower(&l->lowering));
        RIG_TRY(reserve_scratch(program->gpu, l->lowering.scratch_size, why));
    }
    return RIG_OK;
}

rig_status rig_lay_out(rig_gpu_program *program, const rig_recipe *tested, rig_why *why) {
    rig_bytes previous = program->metadata;
    program->metadata = program->previous;
    program->metadata.size = 0;
    program->previous = previous;

    layout l = {.program = program};
    rig_status status = lower_nodes(&l, tested, why);
    program->is_recorded &= status == RIG_OK && l.n_launches == program->n_launches;
    program->n_launches = l.n_launches;
    if (status != RIG_OK || previous.size != program->metadata.size ||
        (previous.size > 0 && memcmp(previous.bytes, program->metadata.bytes, previous.size) != 0))
        program->uploaded_to = 0;
    return status == RIG_OK ? rig_house_metadata(program, why) : status;
}
