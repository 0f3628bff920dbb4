// Also the schedule with a thread for each texel: layout transforms, and maps over packed images.
#include "gpu/schedules/texels.h"

#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "util/util.h"

static int axis_for(rig_tensor_layout layout_of_dst) {
    return rig_blocked_axis(layout_of_dst ? layout_of_dst : RIG_LAYOUT_NCHW4C);
}

// Column, row and layer, as rig_scope has them.
static rig_point place_in_texture(rig_kernel *k, rig_operand_id id, rig_point point) {
    val x = point.at[0], y = point.at[1], block = point.at[2], batch = point.at[3];
    if (form_of(k, id)->scope == RIG_SCOPE_TEXTURE)
        return (rig_point){{x, y, mad(k, batch, blocks_in(k, length_of(k, id, 2)), block)}};
    if (form_of(k, id)->scope == RIG_SCOPE_TEXTURE_NHWC)
        return (rig_point){{mad(k, y, length_of(k, id, 0), x), block, batch}};
    val row = mad(k, block, length_of(k, id, 1), y);
    return (rig_point){{mad(k, row, length_of(k, id, 0), x), batch, word(k, 0)}};
}

static val place_in_buffer(rig_kernel *k, rig_operand_id id, rig_point point) {
    return shr_n(k, rig_column_at(k, id, rig_row_at(k, id, point), point.at[0]), 4);
}

val rig_read_texel(rig_kernel *k, rig_operand_id id, rig_point point, val is_inside) {
    if (form_of(k, id)->scope) {
        rig_point place = place_in_texture(k, id, point);
        val column = is_inside ? choose(k, is_inside, place.at[0], word(k, ~0U)) : place.at[0];
        return rig_kernel_add(k, (rig_instruction){RIG_K_READ_TEXEL,
                                                   RIG_K_FLOATS,
                                                   {column, place.at[1], place.at[2]},
                                                   form_of(k, id)->binding});
    }
    if (!is_inside)
        return as_floats(k, load(k, id, RIG_K_QUAD, place_in_buffer(k, id, point)));
    val texel = variable(k, four_of(k, real(k, 0)));
    IF(k, is_inside) {
        set(k, texel, as_floats(k, load(k, id, RIG_K_QUAD, place_in_buffer(k, id, point))));
    }
    return get(k, texel);
}

static void write_texel(rig_kernel *k, rig_point point, const val floats[4]) {
    const rig_operand_form *form = form_of(k, RIG_DST);
    if (!form->scope) {
        val place = place_in_buffer(k, RIG_DST, point);
        instruction(k, RIG_K_STORE, RIG_K_NOTHING, place, make_quad(k, floats), form->binding);
        return;
    }
    rig_point place = place_in_texture(k, RIG_DST, point);
    place.at[3] = make_floats(k, floats);
    rig_instruction write = {RIG_K_WRITE_TEXEL, RIG_K_NOTHING, {0}, form->binding};
    memcpy(write.in, place.at, sizeof write.in);
    rig_kernel_add(k, write);
}

// One of a texel's four elements. Those beyond the end of the axis repeat its last.
typedef struct lane {
    rig_point point;
    val is_real;
} lane;

static lane lane_of(rig_kernel *k, rig_point point, uint32_t n) {
    int axis = axis_for(form_of(k, RIG_DST)->layout);
    val index = mad_n(k, point.at[axis], 4, word(k, n)), end = length_of(k, RIG_RESULT, axis);
    point.at[axis] = within(k, index, end);
    return (lane){point, less(k, index, end)};
}

// Every lane is evaluated before any is stored, since a map may work in place.
void rig_epilogue_texel(rig_kernel *k, rig_point point, val floats) {
    val quad = floats ? as_quad(k, floats) : 0, packed[RIG_MAX_ARGS] = {0}, values[4];
    for (int i = 0; i < RIG_MAX_ARGS; i++)
        if (form_of(k, RIG_ARG + i)->layout)
            packed[i] = as_quad(k, rig_read_texel(k, RIG_ARG + i, point, 0));
    lane lanes[4];
    for (uint32_t n = 0; n < 4; n++) {
        val arguments[RIG_MAX_ARGS];
        for (int i = 0; i < RIG_MAX_ARGS; i++)
            arguments[i] = packed[i] ? float_part(k, packed[i], n) : 0;
        lanes[n] = lane_of(k, point, n);
        val value = rig_evaluate(k, lanes[n].point, quad ? float_part(k, quad, n) : 0, arguments);
        values[n] = or_zero(k, lanes[n].is_real, value);
    }
    if (form_of(k, RIG_DST)->layout) {
        write_texel(k, point, values);
        return;
    }
    for (uint32_t n = 0; n < 4; n++) {
        IF(k, lanes[n].is_real) {
            rig_store(k, lanes[n].point, values[n]);
        }
    }
}

static val read_source(rig_kernel *k, rig_point point) {
    if (form_of(k, RIG_SRC)->layout)
        return rig_read_texel(k, RIG_SRC, point, 0);
    val floats[4];
    for (uint32_t n = 0; n < 4; n++) {
        rig_point own = lane_of(k, point, n).point;
        floats[n] = rig_read(k, RIG_SRC, rig_row_at(k, RIG_SRC, own), own.at[0]);
    }
    return make_floats(k, floats);
}

static void write_texels(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        rig_epilogue_texel(k, point, has_operand(k, RIG_SRC) ? read_source(k, point) : 0);
    }
}

static const rig_schedule transform_schedule = {"layout transform", write_texels};
static const rig_schedule map_schedule = {"packed elementwise", write_texels};

rig_status rig_launch_texels(rig_lowering *lowering, rig_draft *draft) {
    int64_t grid[RIG_RANK];
    int axis = axis_for(lowering->node->dst->layout);
    memcpy(grid, lowering->node->result->shape, sizeof grid);
    grid[axis] = rig_divide_up(grid[axis], 4);
    return rig_launch_threads(lowering, draft, grid);
}

rig_status rig_lower_texels(rig_lowering *lowering) {
    rig_draft draft;
    rig_draft_node(lowering, &draft,
                   lowering->node->op == RIG_OP_COPY ? &transform_schedule : &map_schedule,
                   rig_tuning_of(lowering->limits)->group_threads);
    return rig_launch_texels(lowering, &draft);
}
