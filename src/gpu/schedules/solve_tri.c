// Forward substitution, with a thread for each column. A thread reads back only what it wrote.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

enum { A = RIG_SRC, B, SOLVED = RIG_EXTRA };

static rig_point in_row(rig_point point, val row) {
    point.at[1] = row;
    return point;
}

static val read_at(rig_kernel *k, rig_operand_id id, rig_point point) {
    return rig_read(k, id, rig_row_at(k, id, point), point.at[0]);
}

static void write_solve(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        EACH(k, i, length_of(k, B, 1)) {
            rig_point own = in_row(point, i);
            val coefficients = rig_row_at(k, A, own), sum = variable(k, real(k, 0));
            EACH(k, earlier, i) {
                val solved = read_at(k, SOLVED, in_row(point, earlier));
                set(k, sum, mad(k, rig_read(k, A, coefficients, earlier), solved, get(k, sum)));
            }
            val rest = sub(k, read_at(k, B, own), get(k, sum));
            val x = divide(k, rest, rig_read(k, A, coefficients, i));
            val address = rig_column_at(k, SOLVED, rig_row_at(k, SOLVED, own), own.at[0]);
            rig_store_word(k, SOLVED, address, as_word(k, x));
            rig_store(k, own, x);
        }
    }
}

static const rig_schedule schedule = {"triangular solve", write_solve};

rig_status rig_lower_solve_tri(rig_lowering *lowering) {
    const rig_tensor *b = lowering->node->src[1];
    rig_operand solved = rig_temporary(lowering, b->shape);
    solved.is_written = true;
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, 64);
    rig_draft_operand(&draft, SOLVED, &solved);
    double n = (double)b->shape[1];
    draft.loop_steps = n * (n + 3) / 2;
    draft.operations += 4 * n * (double)rig_elements(b);
    return rig_launch_threads(lowering, &draft,
                              (int64_t[]){b->shape[0], 1, b->shape[2], b->shape[3]});
}
