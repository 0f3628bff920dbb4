// A thread for each element: any expression, cast, gather or scatter.
#include "formats/formats.h"
#include "gpu/schedules/blocks.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

enum { TABLE = RIG_SRC, IDS };

// Where an element comes from. `is_real` is no value if it always is.
typedef struct source {
    val row, is_real;
} source;

static source find_source(rig_kernel *k, rig_point point) {
    if (!has_operand(k, IDS))
        return (source){rig_row_at(k, TABLE, point), 0};
    val id = rig_read_index(k, IDS, (rig_point){{point.at[1], point.at[2], point.at[3]}});
    val is_real = rig_check_id(k, id, length_of(k, TABLE, 1));
    point.at[1] = or_zero(k, is_real, id);
    return (source){rig_row_at(k, TABLE, point), is_real};
}

static val if_real(rig_kernel *k, source from, val a) {
    return from.is_real ? or_zero(k, from.is_real, a) : a;
}

// A packed table is unpacked a run at a time, of which the thread wants one element.
static val gather_packed(rig_kernel *k, rig_point point) {
    val id = rig_read_index(k, IDS, (rig_point){{point.at[1], point.at[2], point.at[3]}});
    val is_real = rig_check_id(k, id, length_of(k, TABLE, 1)), column = point.at[0];
    point.at[1] = or_zero(k, is_real, id);
    rig_run run;
    val step[RIG_STEP];
    rig_read_run(k, point, divide_n(k, column, RIG_RUN), &run);
    rig_read_weights(k, &run, bit_and_n(k, column, RIG_RUN - RIG_STEP), step);
    for (uint32_t i = 1; i < RIG_STEP; i++)
        step[0] = choose(k, less_n(k, bit_and_n(k, column, RIG_STEP - 1), i), step[0], step[i]);
    return or_zero(k, is_real, step[0]);
}

static void write_elements(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val value = 0;
        if (has_operand(k, TABLE) && form_of(k, TABLE)->is_packed) {
            value = gather_packed(k, point);
        } else if (has_operand(k, TABLE)) {
            source from = find_source(k, point);
            value = if_real(k, from, rig_read(k, TABLE, from.row, point.at[0]));
        }
        rig_epilogue(k, point, value);
    }
}

static uint32_t pieces_in_block(rig_type type) {
    return rig_formats[type]->block_size / rig_piece_size(type);
}

// Bytes that keep their type are not decoded, and a thread moves one piece of them.
static void write_move(rig_kernel *k) {
    rig_type type = form_of(k, TABLE)->type;
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val block = divide_n(k, point.at[0], pieces_in_block(type));
        val piece = sub(k, point.at[0], mul_n(k, block, pieces_in_block(type)));
        val offset = mul_n(k, piece, rig_piece_size(type));
        point.at[0] = mul_n(k, block, rig_formats[type]->block_length);
        source from = find_source(k, point);
        val address = add(k, rig_column_at(k, TABLE, from.row, point.at[0]), offset);
        val bits = (rig_piece_size(type) == 4 ? load_word : rig_read_short)(k, TABLE, address);
        bits = if_real(k, from, bits);
        rig_store_pieces(k, point, offset, &bits, 1);
    }
}

static const rig_schedule elements_schedule = {"elementwise", write_elements};
const rig_schedule rig_move_schedule = {"move", write_move};

static void pack_table_if_need_be(rig_lowering *lowering, rig_draft *draft) {
    const rig_tensor *table = lowering->node->src[0];
    rig_packing packing = rig_packing_of(table, lowering->limits->binding_size);
    lowering->wants_packing = !rig_can_read_as_stored(table->type) && packing.n_parts == 1;
    if (lowering->wants_packing)
        rig_draft_packed_part(lowering, &packing, 0, draft);
}

static rig_status lower(rig_lowering *lowering, const rig_schedule *schedule, int64_t width) {
    const int64_t *shape = lowering->node->result->shape;
    rig_draft draft;
    rig_draft_node(lowering, &draft, schedule, rig_tuning_of(lowering->limits)->group_threads);
    if (lowering->node->op == RIG_OP_GATHER)
        rig_draft_status(lowering, &draft);
    if (lowering->node->op == RIG_OP_GATHER && schedule == &elements_schedule)
        pack_table_if_need_be(lowering, &draft);
    return rig_launch_threads(lowering, &draft, (int64_t[]){width, shape[1], shape[2], shape[3]});
}

rig_status rig_lower_elements(rig_lowering *lowering) {
    return lower(lowering, &elements_schedule, lowering->node->result->shape[0]);
}

rig_status rig_lower_move(rig_lowering *lowering) {
    const rig_tensor *x = lowering->node->src[0];
    return lower(lowering, &rig_move_schedule,
                 rig_blocks(x->type, x->shape[0]) * pieces_in_block(x->type));
}

rig_status rig_launch_widening(rig_lowering *lowering, const rig_tensor *tensor,
                               rig_operand *out_floats) {
    *out_floats = rig_temporary(lowering, tensor->shape);
    rig_draft draft;
    rig_begin_draft(lowering, &draft, &elements_schedule,
                    rig_tuning_of(lowering->limits)->group_threads);
    rig_draft_tensor(&draft, TABLE, tensor);
    rig_draft_operand(&draft, RIG_DST, out_floats);
    draft.operands[RIG_DST].is_written = true;
    draft.bytes = 2 * (double)out_floats->extent;
    return rig_launch_threads(lowering, &draft, tensor->shape);
}
