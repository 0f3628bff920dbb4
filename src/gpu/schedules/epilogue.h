// The last two steps of a node, its expression and its store, which every schedule ends with.
#ifndef RIG_GPU_SCHEDULES_EPILOGUE_H
#define RIG_GPU_SCHEDULES_EPILOGUE_H

#include "gpu/schedules/operands.h"

// `value` is what the op computed at `point` of the result; a map has none.
void rig_epilogue(rig_kernel *k, rig_point point, val value);
// Its two halves. `arguments` may be NULL, or hold those that have been read already.
val rig_evaluate(rig_kernel *k, rig_point point, val result, const val *arguments);
void rig_store(rig_kernel *k, rig_point point, val value);

// The same for four neighbouring columns, from a multiple of four that is below `end`. They come
// and go as quads where rig_draft_wide_epilogue() has allowed it.
void rig_evaluate_four(rig_kernel *k, rig_point point, val end, val values[4]);
void rig_store_four(rig_kernel *k, rig_point point, val end, const val values[4]);

// Stores bytes as they are, from `offset` into the element or block at `point` of the result. Each
// piece is rig_piece_size() bytes.
void rig_store_pieces(rig_kernel *k, rig_point point, val offset, const val *pieces, int count);
uint32_t rig_piece_size(rig_type type);

void rig_store_word(rig_kernel *k, rig_operand_id id, val address, val bits);
void rig_store_quad(rig_kernel *k, rig_operand_id id, val address, const val parts[4]);

// Rounds to nearest, which a device's own conversion need not do. The rest of the word is zeros.
val rig_half_bits(rig_kernel *k, val a);

// Makes the run fail, naming this node.
void rig_report_bad_index(rig_kernel *k);
// Gives whether `id` is below `end`, and reports it if it is not and is not -1 either.
val rig_check_id(rig_kernel *k, val id, val end);

#endif
