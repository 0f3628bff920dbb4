#include "gpu/draft.h"

#include "gpu/schedules/blocks.h"
#include "gpu/schedules/schedules.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <math.h>
#include <string.h>

void rig_begin_draft(const rig_lowering *lowering, rig_draft *draft, const rig_schedule *schedule,
                     uint32_t n_threads) {
    memset(draft, 0, offsetof(rig_draft, operands));
    draft->recipe.schedule = schedule;
    const rig_recipe *tested = lowering->tested;
    draft->recipe.features = tested ? tested->features : lowering->limits->features;
    draft->recipe.is_compact =
        tested ? tested->is_compact : rig_tuning_of(lowering->limits)->is_compact;
    draft->recipe.is_frugal =
        tested ? tested->is_frugal : lowering->limits->class == RIG_GPU_SMALLEST;
    draft->recipe.n_threads = rig_power_below(rig_min(n_threads, lowering->limits->group_threads));
    draft->numbers[RIG_NODE_NUMBER] = lowering->node_number;
}

void rig_draft_operand(rig_draft *draft, rig_operand_id id, const rig_operand *operand) {
    rig_operand_form *form = &draft->recipe.operands[id];
    if (!form->record)
        form->record = ++draft->recipe.n_records;
    form->type = operand->type;
    draft->operands[id] = *operand;
}

rig_operand rig_operand_of(const rig_tensor *tensor) {
    rig_operand operand = {
        .type = tensor->type, .address = tensor->device, .extent = rig_extent(tensor)};
    memcpy(operand.shape, tensor->shape, sizeof operand.shape);
    memcpy(operand.stride, tensor->stride, sizeof operand.stride);
    if (operand.extent == 0) // it may have no block, but needs a binding
        operand.home = RIG_IN_SCRATCH, operand.address = (rig_address){NULL, 0};
    if (tensor->scope) // which is bound whole, whatever its size
        operand.extent = 16;
    return operand;
}

void rig_draft_tensor(rig_draft *draft, rig_operand_id id, const rig_tensor *tensor) {
    if (!tensor)
        return;
    rig_operand operand = rig_operand_of(tensor);
    rig_draft_operand(draft, id, &operand);
    draft->recipe.operands[id].layout = tensor->layout;
    draft->recipe.operands[id].scope = tensor->scope;
}

static void draft_shape(rig_draft *draft, rig_operand_id id, const int64_t shape[RIG_RANK]) {
    rig_operand operand = {0};
    memcpy(operand.shape, shape, sizeof operand.shape);
    rig_draft_operand(draft, id, &operand);
}

void rig_draft_packed_part(const rig_lowering *lowering, const rig_packing *packing, int part,
                           rig_draft *draft) {
    const rig_packed_weight *packed = lowering->is_bound ? lowering->node->packed : NULL;
    rig_tensor rows = rig_packed_part(lowering->node->src[0], packing, part);
    rows.device = (rig_address){packed ? packed->parts[part] : NULL, 0};
    rig_draft_tensor(draft, RIG_SRC, &rows);
    draft->operands[RIG_SRC].extent = rig_packed_size(&rows);
    draft->recipe.operands[RIG_SRC].is_packed = true;
    size_t codebook_size = rig_codebook_size(rows.type);
    if (codebook_size > 0)
        rig_draft_operand(
            draft, RIG_CODEBOOK,
            &(rig_operand){.type = RIG_TYPE_I32,
                           .shape = {1, 1, 1, 1},
                           .address.block = packed ? packed->gpu->codebooks[rows.type] : NULL,
                           .extent = codebook_size});
}

static void draft_sources(const rig_lowering *lowering, rig_draft *draft) {
    for (int i = 0; i < RIG_ARG - RIG_SRC; i++)
        rig_draft_tensor(draft, RIG_SRC + i, lowering->node->src[i]);
}

static void draft_store(const rig_lowering *lowering, rig_draft *draft) {
    const rig_node *node = lowering->node;
    rig_tensor stored = *node->dst;
    if (node->rows) {
        stored.shape[1] = node->rows->shape[0];
        draft->numbers[RIG_DST_ROW_COUNT] = (uint32_t)node->dst->shape[1];
        rig_draft_tensor(draft, RIG_ROWS, node->rows);
        rig_draft_status(lowering, draft);
    } else if (rig_is_packed(&stored)) {
        memcpy(stored.shape, node->result->shape, sizeof stored.shape);
        rig_pack_strides(&stored);
    }
    draft->recipe.reshapes = !rig_same_shape(&stored, node->result);
    rig_draft_tensor(draft, RIG_DST, &stored);
    if (node->rows)
        draft->operands[RIG_DST].extent = rig_extent(node->dst);
    draft->operands[RIG_DST].is_written = true;
}

static void draft_terms(const rig_node *node, rig_draft *draft) {
    rig_recipe *recipe = &draft->recipe;
    recipe->n_terms = node->n_terms;
    for (int i = 0; i < node->n_terms; i++) {
        recipe->terms[i] = node->terms[i];
        if (node->terms[i].kind != RIG_TERM_NUMBER)
            continue;
        recipe->terms[i] = (rig_term){.kind = RIG_TERM_NUMBER, .a = recipe->n_term_numbers};
        draft->term_numbers[recipe->n_term_numbers++] = node->terms[i].number;
    }
}

void rig_draft_epilogue(const rig_lowering *lowering, rig_draft *draft) {
    const rig_node *node = lowering->node;
    draft_terms(node, draft);
    for (int i = 0; i < node->n_args; i++) {
        const int64_t *shape = node->arg[i]->shape;
        rig_draft_tensor(draft, RIG_ARG + i, node->arg[i]);
        for (int axis = 0; axis < RIG_RANK; axis++)
            if (shape[axis] != 1 && shape[axis] != node->result->shape[axis])
                draft->recipe.operands[RIG_ARG + i].wraps = true;
    }
    draft_shape(draft, RIG_RESULT, node->result->shape);
    draft_store(lowering, draft);
    double count = (double)rig_elements(node->result);
    draft->operations += count * (16 + 4 * node->n_terms);
    draft->bytes += count * 4 * (2 + node->n_args);
}

void rig_draft_status(const rig_lowering *lowering, rig_draft *draft) {
    size_t slot = lowering->node_number % RIG_STATUS_SLOTS;
    rig_draft_operand(draft, RIG_STATUS,
                      &(rig_operand){.type = RIG_TYPE_I32,
                                     .shape = {1, 1, 1, 1},
                                     .home = RIG_IN_STATUS,
                                     .address.offset = slot * RIG_STATUS_SPACING,
                                     .extent = 4,
                                     .is_written = true});
}

bool rig_has_whole_quads(const rig_operand *operand) {
    int size = rig_formats[operand->type]->block_size;
    int64_t bits = (int64_t)operand->address.offset | operand->shape[0] * size;
    for (int axis = 1; axis < RIG_RANK; axis++)
        bits |= operand->shape[axis] > 1 ? operand->stride[axis] : 0;
    return rig_is_any_float(operand->type) && operand->stride[0] == size && bits % 16 == 0;
}

void rig_draft_wide_loads(rig_draft *draft, rig_operand_id id) {
    draft->recipe.operands[id].is_aligned = rig_has_whole_quads(&draft->operands[id]);
}

void rig_draft_wide_epilogue(rig_draft *draft) {
    const rig_operand_form *forms = draft->recipe.operands;
    for (rig_operand_id id = RIG_ARG; id < RIG_DST; id++)
        if (forms[id].record)
            rig_draft_wide_loads(draft, id);
    if (forms[RIG_DST].type == RIG_TYPE_F32 && !draft->recipe.reshapes && !forms[RIG_ROWS].record)
        rig_draft_wide_loads(draft, RIG_DST);
}

void rig_take_matrices(const rig_gpu_limits *limits, rig_recipe *recipe) {
    recipe->matrix_side = (uint8_t)limits->matrix_side;
    recipe->matrix_threads = (uint8_t)limits->matrix_threads;
}

void rig_draft_node(const rig_lowering *lowering, rig_draft *draft, const rig_schedule *schedule,
                    uint32_t n_threads) {
    rig_begin_draft(lowering, draft, schedule, n_threads);
    draft_sources(lowering, draft);
    rig_draft_epilogue(lowering, draft);
}

static rig_operand packed_words(const int64_t shape[RIG_RANK], rig_home home) {
    rig_operand words = {.type = RIG_TYPE_F32, .home = home, .extent = 4};
    for (int axis = 0; axis < RIG_RANK; axis++) {
        words.shape[axis] = shape[axis];
        words.stride[axis] = (int64_t)words.extent;
        words.extent *= shape[axis];
    }
    return words;
}

// Bindings of scratch that do not overlap need no barrier between their launches.
static size_t take_scratch(rig_lowering *lowering, size_t size) {
    size_t offset = lowering->scratch_size, alignment = lowering->limits->binding_alignment;
    lowering->scratch_size += (size + alignment - 1) / alignment * alignment;
    return offset;
}

rig_operand rig_temporary(rig_lowering *lowering, const int64_t shape[RIG_RANK]) {
    rig_operand words = packed_words(shape, RIG_IN_SCRATCH);
    words.address.offset = take_scratch(lowering, words.extent);
    return words;
}

rig_status rig_draft_table(rig_lowering *lowering, rig_draft *draft, int64_t n_words,
                           uint32_t **out_words) {
    rig_operand table = packed_words((int64_t[]){n_words, 1, 1, 1}, RIG_IN_TABLES);
    *out_words =
        lowering->table ? lowering->table(lowering, table.extent, &table.address.offset) : NULL;
    if (lowering->table && !*out_words)
        return rig_fail(lowering->why, RIG_NO_MEMORY, "no memory for a kernel's table");
    rig_draft_operand(draft, RIG_EXTRA, &table);
    return RIG_OK;
}

// ---- Launching --------------------------------------------------------------------------------

static bool needs_binding(const rig_draft *draft, rig_operand_id id) {
    return id < RIG_RESULT && draft->recipe.operands[id].record;
}

// Textures do not count against the limit on bindings.
static bool is_buffer(const rig_draft *draft, rig_operand_id id) {
    return needs_binding(draft, id) && !draft->recipe.operands[id].scope;
}

static double count_of(const int64_t shape[RIG_RANK]) {
    return (double)shape[0] * (double)shape[1] * (double)shape[2] * (double)shape[3];
}

// A binding starts at a multiple of the alignment, which may be some way before its operand.
static rig_status check_span(const rig_lowering *lowering, const char *what, size_t size) {
    const rig_gpu_limits *limits = lowering->limits;
    if (size + limits->binding_alignment <= limits->binding_size)
        return RIG_OK;
    return rig_fail(lowering->why, RIG_UNSUPPORTED,
                    "%s spans %.1f MiB, and one binding holds under %.1f MiB", what,
                    rig_mebibytes(size), rig_mebibytes(limits->binding_size));
}

double rig_most_loop_steps(const rig_gpu_limits *limits) {
    enum { FOR_SHORT_LOOPS = 4096 };
    return limits->loop_steps ? (double)limits->loop_steps - FOR_SHORT_LOOPS : INFINITY;
}

static rig_status check_sizes(const rig_lowering *lowering, const rig_draft *draft) {
    if (draft->loop_steps > rig_most_loop_steps(lowering->limits))
        return rig_fail(lowering->why, RIG_UNSUPPORTED,
                        "a thread would loop up to %.0f times, and this device allows %.0f",
                        draft->loop_steps, rig_most_loop_steps(lowering->limits));
    for (rig_operand_id id = 0; id < RIG_OPERAND_COUNT; id++) {
        const rig_operand_form *form = &draft->recipe.operands[id];
        if (!form->is_packed && !rig_can_read_as_stored(form->type) &&
            draft->recipe.schedule != &rig_move_schedule)
            return rig_fail(lowering->why, RIG_UNSUPPORTED,
                            "an operand is %s, which the GPU reads only as constant weights",
                            rig_formats[form->type]->name);
        if (needs_binding(draft, id) && !form->is_packed)
            RIG_TRY(check_span(lowering, id == RIG_DST ? "the result" : "an operand",
                               draft->operands[id].extent));
        else if (id >= RIG_RESULT && form->record &&
                 count_of(draft->operands[id].shape) > INT32_MAX)
            return rig_fail(lowering->why, RIG_UNSUPPORTED,
                            "it has %.3g elements, and a kernel counts to 2^31",
                            count_of(draft->operands[id].shape));
    }
    return RIG_OK;
}

static void set_grid(rig_draft *draft, const int64_t grid[RIG_RANK], uint32_t points_per_group) {
    draft_shape(draft, RIG_GRID, grid);
    double count = count_of(grid);
    if (count <= INT32_MAX)
        draft->numbers[RIG_GROUP_COUNT] = (uint32_t)rig_divide_up((int64_t)count, points_per_group);
}

// Those in `spilled` share the last binding.
static rig_status hand_over(rig_lowering *lowering, rig_draft *draft, uint32_t spilled) {
    rig_recipe *recipe = &draft->recipe;
    for (rig_operand_id id = 0; id < RIG_OPERAND_COUNT; id++)
        if (needs_binding(draft, id) && !(spilled >> id & 1))
            recipe->operands[id].binding = recipe->n_bindings++;
    for (rig_operand_id id = 0; id < RIG_OPERAND_COUNT; id++)
        if (spilled >> id & 1)
            recipe->operands[id].binding = recipe->n_bindings;
    recipe->n_bindings += spilled != 0;
    return lowering->take ? lowering->take(lowering, draft) : RIG_OK;
}

// Copies an operand to scratch, where it keeps its place within a quad.
static rig_status spill(rig_lowering *lowering, rig_operand *operand) {
    size_t lead = operand->address.offset % 16;
    int64_t shape[RIG_RANK] = {rig_divide_up((int64_t)(lead + operand->extent), 4), 1, 1, 1};
    rig_operand from = packed_words(shape, operand->home), to = rig_temporary(lowering, shape);
    from.address = (rig_address){operand->address.block, operand->address.offset - lead};
    to.is_written = true;
    operand->home = RIG_IN_SCRATCH;
    operand->address = (rig_address){NULL, to.address.offset + lead};

    rig_draft copy;
    rig_begin_draft(lowering, &copy, &rig_move_schedule, 64);
    rig_draft_operand(&copy, RIG_SRC, &from);
    rig_draft_operand(&copy, RIG_DST, &to);
    copy.bytes = 2 * (double)to.extent;
    set_grid(&copy, shape, copy.recipe.n_threads);
    return hand_over(lowering, &copy, 0);
}

// A device may have as few as four bindings. Returns a bit for each operand that has to share one.
static uint32_t choose_spills(const rig_draft *draft, uint32_t n_bindings) {
    uint32_t spilled = 0, count = 0;
    for (rig_operand_id id = 0; id < RIG_OPERAND_COUNT; id++)
        count += is_buffer(draft, id);
    for (count += count > n_bindings; count > n_bindings; count--) {
        int smallest = -1;
        for (int id = 0; id < RIG_OPERAND_COUNT; id++)
            if (is_buffer(draft, id) && !draft->operands[id].is_written && !(spilled >> id & 1) &&
                (smallest < 0 || draft->operands[id].extent < draft->operands[smallest].extent))
                smallest = id;
        spilled |= smallest < 0 ? 0 : 1U << smallest;
    }
    return spilled;
}

static rig_status launch(rig_lowering *lowering, rig_draft *draft) {
    RIG_TRY(check_sizes(lowering, draft));
    uint32_t spilled = choose_spills(draft, lowering->limits->n_bindings);
    for (rig_operand_id id = 0; spilled >> id; id++)
        if (spilled >> id & 1) {
            RIG_TRY(spill(lowering, &draft->operands[id]));
            draft->recipe.operands[id].is_fetched = false;
        }
    RIG_TRY(check_span(lowering, "the memory that it works in", lowering->scratch_size));
    return hand_over(lowering, draft, spilled);
}

rig_status rig_launch_groups(rig_lowering *lowering, rig_draft *draft,
                             const int64_t grid[RIG_RANK]) {
    set_grid(draft, grid, 1);
    return launch(lowering, draft);
}

rig_status rig_launch_threads(rig_lowering *lowering, rig_draft *draft,
                              const int64_t grid[RIG_RANK]) {
    set_grid(draft, grid, draft->recipe.n_threads);
    return launch(lowering, draft);
}
