#include "cpu/bands.h"

#include <string.h>

static int64_t matrix_count(const rig_node *node) {
    return node->src[0]->shape[2] * node->src[0]->shape[3];
}

int64_t rig_rows_per_matrix(const rig_node *node) {
    return rig_divide_up(rig_row_count(node->result), rig_max(matrix_count(node), 1));
}

void rig_bands_carve(rig_bands *bands, rig_carver *shared) {
    int64_t n_rows = rig_row_count(bands->node->result), n_matrices = matrix_count(bands->node);
    bands->items = rig_carve(shared, (n_rows / bands->height + n_matrices + 1) * sizeof(rig_band));
    if (bands->node->op == RIG_OP_MATMUL_ID) {
        bands->by_expert = rig_carve(shared, n_rows * sizeof(int64_t));
        bands->expert_ends = rig_carve(shared, (n_matrices + 2) * sizeof(int64_t));
    }
}

static void add_bands(rig_bands *bands, int64_t matrix, int64_t first, int64_t count) {
    for (int64_t done = 0; done < count; done += bands->height) {
        rig_band *band = &bands->items[bands->count++];
        int64_t place = band > bands->items ? band[-1].place + band[-1].n_rows : 0;
        *band = (rig_band){matrix, count, first + done, (int)rig_min(bands->height, count - done),
                           place};
    }
}

// Bucket 0 is for the rows that have no expert.
static int64_t bucket_of(const rig_node *node, int64_t slot, int64_t token, rig_job *job) {
    int64_t expert = rig_index_in(node->src[2], slot, (rig_row){token, 0, 0});
    if (expert >= -1 && expert < matrix_count(node))
        return expert + 1;
    job->has_bad_index = true;
    return 0;
}

static void sort_by_expert(rig_bands *bands, rig_job *job) {
    const rig_node *node = bands->node;
    int64_t n_buckets = matrix_count(node) + 1, *ends = bands->expert_ends;
    int64_t n_slots = node->result->shape[1], n_tokens = node->result->shape[2];
    memset(ends, 0, (n_buckets + 1) * sizeof *ends);
    for (int64_t token = 0; token < n_tokens; token++)
        for (int64_t slot = 0; slot < n_slots; slot++)
            ends[bucket_of(node, slot, token, job) + 1]++;
    for (int64_t bucket = 0; bucket < n_buckets; bucket++) {
        add_bands(bands, bucket - 1, ends[bucket], ends[bucket + 1]);
        ends[bucket + 1] += ends[bucket];
    }
    for (int64_t token = 0; token < n_tokens; token++)
        for (int64_t slot = 0; slot < n_slots; slot++)
            bands->by_expert[ends[bucket_of(node, slot, token, job)]++] = token * n_slots + slot;
}

void rig_bands_find(rig_bands *bands, rig_job *job) {
    if (bands->node->op == RIG_OP_MATMUL_ID) {
        sort_by_expert(bands, job);
        return;
    }
    for (int64_t matrix = 0; matrix < matrix_count(bands->node); matrix++)
        add_bands(bands, matrix, 0, rig_rows_per_matrix(bands->node));
}

void rig_band_rows(const rig_bands *bands, const rig_band *band, rig_row *out_rows) {
    const rig_tensor *w = bands->node->src[0], *result = bands->node->result;
    if (bands->by_expert) {
        for (int r = 0; r < band->n_rows; r++)
            out_rows[r] = rig_row_numbered(result, bands->by_expert[band->first + r]);
        return;
    }
    // The matrices of x that share one of w, such as a group of query heads, count as more rows.
    int64_t along_j = result->shape[2] / w->shape[2], along_k = result->shape[3] / w->shape[3];
    for (int r = 0; r < band->n_rows; r++) {
        if (r > 0 && out_rows[r - 1].i + 1 < result->shape[1]) {
            out_rows[r] = out_rows[r - 1];
            out_rows[r].i++;
            continue;
        }
        int64_t number = band->first + r, sharer = number / result->shape[1];
        out_rows[r] = (rig_row){number % result->shape[1],
                                band->matrix % w->shape[2] * along_j + sharer % along_j,
                                band->matrix / w->shape[2] * along_k + sharer / along_j};
    }
}
