// Sinkhorn's iteration, with a thread for each matrix, which it keeps in registers.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

enum { STEP_COUNT = RIG_OWN_NUMBERS, EPSILON };

// `matrix` holds variables, of which a line's are `along` apart.
static void normalise(rig_kernel *k, const val *matrix, size_t along, size_t across) {
    size_t n = k->recipe->head_size;
    for (size_t line = 0; line < n; line++) {
        const val *first = matrix + line * across;
        val sum = float_number(k, EPSILON);
        for (size_t i = 0; i < n; i++)
            sum = add(k, sum, get(k, first[i * along]));
        val factor = reciprocal(k, sum);
        for (size_t i = 0; i < n; i++)
            set(k, first[i * along], mul(k, get(k, first[i * along]), factor));
    }
}

static void write_sinkhorn(rig_kernel *k) {
    uint32_t n = k->recipe->head_size;
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val matrix[RIG_MAX_SINKHORN_SIZE * RIG_MAX_SINKHORN_SIZE] = {0};
        for (uint32_t i = 0; i < n * n; i++) {
            point.at[1] = word(k, i / n);
            val row = rig_row_at(k, RIG_SRC, point);
            matrix[i] = variable(k, rig_read(k, RIG_SRC, row, word(k, i % n)));
        }
        FOR(k, step, word(k, 0), number(k, STEP_COUNT), word(k, 2)) {
            normalise(k, matrix, n, 1);
            IF(k, less(k, add_n(k, step, 1), number(k, STEP_COUNT))) {
                normalise(k, matrix, 1, n);
            }
        }
        for (uint32_t i = 0; i < n * n; i++) {
            point.at[0] = word(k, i % n);
            point.at[1] = word(k, i / n);
            rig_epilogue(k, point, get(k, matrix[i]));
        }
    }
}

static const rig_schedule schedule = {"sinkhorn", write_sinkhorn};

rig_status rig_lower_sinkhorn(rig_lowering *lowering) {
    const rig_tensor *x = lowering->node->src[0];
    const rig_sinkhorn_params *params = &lowering->node->params.sinkhorn;
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, 64);
    draft.recipe.head_size = (uint32_t)x->shape[0];
    draft.numbers[STEP_COUNT] = params->n_steps;
    draft.numbers[EPSILON] = rig_float_bits(params->eps);
    draft.loop_steps = params->n_steps;
    draft.operations += 3 * (double)params->n_steps * (double)rig_elements(x);
    return rig_launch_threads(lowering, &draft, (int64_t[]){1, 1, x->shape[2], x->shape[3]});
}
