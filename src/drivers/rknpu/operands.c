#include "drivers/rknpu/operands.h"

#include "drivers/rknpu/layouts.h"

// A row, a spare one, and the codes of several, which take two bytes an element at most.
size_t rig_npu_writing_scratch(const rig_npu_split *split) {
    return rig_align(split->padded_length *
                     (2 * sizeof(float) + RIG_NPU_ROW_STEP * sizeof(uint16_t)));
}

static float round_row(const rig_npu_operand *operand, const rig_npu_rounding *how, int64_t row,
                       float *values, char *codes, int thread) {
    int64_t n_read = row < operand->n_rows ? operand->split->length : 0;
    if (n_read > 0)
        operand->read(operand->source, row, values, thread);
    rig_fill(values + n_read, 0, how->length - n_read);
    if (operand->channels && n_read > 0 && how->is_weight)
        rig_npu_even_out_weights(operand->channels, operand->split, row, values);
    else if (operand->channels && n_read > 0)
        rig_npu_even_out_activations(operand->channels, operand->split, values,
                                     &operand->outliers[row]);
    if (operand->rotation)
        values = rig_npu_rotate(operand->rotation, values, values + how->length);
    return rig_npu_round(how, values, codes);
}

void rig_npu_write_rows(const rig_npu *npu, const rig_job *job, const rig_npu_operand *operand,
                        int64_t first, int64_t end, int thread) {
    const rig_npu_split *split = operand->split;
    rig_npu_type type = split->pipeline->type;
    rig_npu_rounding how = {npu->isa, split->pipeline, operand->m == 0, split->padded_length,
                            split->segment_length};
    int parts = how.is_weight ? 1 : split->pipeline->parts;
    int64_t bits = rig_npu_bits_of(&how), pitch = how.length * bits / 8;
    float *values = rig_job_scratch(job, thread);
    char *codes = (char *)(values + 2 * (int64_t)how.length);

    for (int64_t row = first; row < end; row += RIG_NPU_ROW_STEP) {
        int count = (int)rig_min(RIG_NPU_ROW_STEP, end - row);
        for (int64_t i = 0; i < count; i++)
            operand->scales[row + i] =
                round_row(operand, &how, row + i, values, codes + i * parts * pitch, thread);
        for (int s = 0; s < split->n_segments; s++) {
            int length = rig_npu_segment_length(split, s);
            rig_npu_layout layout =
                how.is_weight ? rig_npu_layout_of_b(&npu->vendor, type, length)
                              : rig_npu_layout_of_a(&npu->vendor, type, operand->m, length);
            rig_npu_put_rows(&layout, operand->segments[s], row * parts, count * parts,
                             codes + s * bits * split->segment_length / 8, pitch);
        }
    }
}
