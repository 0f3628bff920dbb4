// Copies and reads strided arrays.
#include "cpu/job.h"

// An item of `piece` to twice `piece` bytes is its first and its last piece, each a single move.
static inline __attribute__((always_inline)) void copy_each(char *to, int64_t to_stride,
                                                            const char *from, int64_t from_stride,
                                                            int64_t size, int piece,
                                                            int64_t count) {
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < count;
                                 i++, to += to_stride, from += from_stride) {
        typedef char sixteen __attribute__((vector_size(16)));
        sixteen first[2], last[2];
        memcpy(first, from, piece);
        memcpy(last, from + size - piece, piece);
        memcpy(to, first, piece);
        if (size != piece || !__builtin_constant_p(size))
            memcpy(to + size - piece, last, piece);
    }
}

void rig_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t size, int64_t count) {
    if (to_stride == size && from_stride == size) {
        size *= count;
        count = 1;
    }
    if (size == 4)
        copy_each(to, to_stride, from, from_stride, 4, 4, count);
    else if (size == 2)
        copy_each(to, to_stride, from, from_stride, 2, 2, count);
    else if (size > 4 && size <= 8)
        copy_each(to, to_stride, from, from_stride, size, 4, count);
    else if (size > 8 && size <= 16)
        copy_each(to, to_stride, from, from_stride, size, 8, count);
    else if (size > 16 && size <= 32)
        copy_each(to, to_stride, from, from_stride, size, 16, count);
    else if (size > 32 && size <= 64)
        copy_each(to, to_stride, from, from_stride, size, 32, count);
    else
        for (int64_t i = 0; i < count; i++)
            memmove(to + i * to_stride, from + i * from_stride, size);
}

void rig_copy_blocks(const rig_cpu_isa *isa, rig_strided to, rig_strided from, int size,
                     int64_t count, int64_t n_rows) {
    bool are_words = size == 4 && n_rows > 2 && count > 2 &&
                     (to.step | to.pitch | from.step | from.pitch) % 4 == 0;
    if (count == 1 || (to.step == size && from.step == size))
        rig_copy_strided(to.first, to.pitch, from.first, from.pitch, count * size, n_rows);
    else if (to.pitch == size && from.pitch == size)
        rig_copy_strided(to.first, to.step, from.first, from.step, n_rows * size, count);
    else if (are_words && to.step == 4 && from.pitch == 4)
        isa->transpose((const float *)from.first, from.step / 4, count, n_rows, (float *)to.first,
                       to.pitch / 4);
    else if (are_words && from.step == 4 && to.pitch == 4)
        isa->transpose((const float *)from.first, from.pitch / 4, n_rows, count, (float *)to.first,
                       to.step / 4);
    else if (count < 8 && n_rows > count)
        for (int64_t i = 0; i < count; i++)
            rig_copy_strided(to.first + i * to.step, to.pitch, from.first + i * from.step,
                             from.pitch, size, n_rows);
    else
        for (int64_t r = 0; r < n_rows; r++)
            rig_copy_strided(to.first + r * to.pitch, to.step, from.first + r * from.pitch,
                             from.step, size, count);
}

void rig_job_read(const rig_job *job, const rig_tensor *tensor, rig_row row, int64_t column,
                  int64_t count, float *out) {
    rig_type type = tensor->type;
    const char *first = rig_blocks_of(tensor, (rig_tile){.row = row, .column = column}).first;
    if (rig_has_packed_rows(tensor)) {
        job->isa->dequantize(type, first, out, count);
        return;
    }
    int64_t packed[RIG_MAX_BLOCK_LENGTH];
    int size = rig_formats[type]->block_size;
    for (int64_t done = 0; done < count; done += RIG_MAX_BLOCK_LENGTH) {
        int64_t length = rig_min(RIG_MAX_BLOCK_LENGTH, count - done);
        rig_copy_strided((char *)packed, size, first + rig_blocks(type, done) * tensor->stride[0],
                         tensor->stride[0], size, rig_blocks(type, length));
        job->isa->dequantize(type, packed, out + done, length);
    }
}

void rig_job_read_tile(const rig_job *job, const rig_tensor *tensor, rig_tile tile, float *out,
                       int64_t pitch) {
    rig_type type = tensor->type;
    rig_strided from = rig_blocks_of(tensor, tile);
    int64_t row_size = rig_row_size(type, tile.width);
    if (type == RIG_TYPE_F32) {
        rig_strided to = {(char *)out, sizeof(float), pitch * (int64_t)sizeof(float)};
        rig_copy_blocks(job->isa, to, from, sizeof(float), tile.width, tile.n_rows);
    } else if (pitch == tile.width && rig_has_packed_rows(tensor) && from.pitch == row_size) {
        job->isa->dequantize(type, from.first, out, tile.n_rows * tile.width);
    } else if (pitch == tile.width && tile.n_rows * tile.width <= RIG_REGISTER_LENGTH &&
               tile.width < RIG_CHUNK) {
        int64_t packed[RIG_REGISTER_LENGTH];
        int size = rig_formats[type]->block_size;
        rig_copy_blocks(job->isa, (rig_strided){(char *)packed, size, row_size}, from, size,
                        rig_blocks(type, tile.width), tile.n_rows);
        job->isa->dequantize(type, packed, out, tile.n_rows * tile.width);
    } else {
        for (int64_t r = 0; r < tile.n_rows; r++, tile.row.i++)
            rig_job_read(job, tensor, tile.row, tile.column, tile.width, out + r * pitch);
    }
}
