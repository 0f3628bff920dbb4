// Compares two files that llama-perplexity has saved. After a header and the tokens, each has a row
// for every token in the second half of a chunk: a scale, a floor, and 16-bit log probabilities.
#include "cli/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct header {
    char magic[8];
    int32_t n_context, n_vocabulary, n_chunks;
} header;

typedef struct row {
    float scale, floor;
    uint16_t steps[];
} row;

// The floor lifts the least likely tokens, so the row is normalised afresh.
static double log_of_sum(const row *r, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += exp((double)r->scale * r->steps[i] + r->floor);
    return log(sum);
}

static double divergence(const row *base, const row *other, int count) {
    double base_shift = base->floor - log_of_sum(base, count);
    double other_shift = other->floor - log_of_sum(other, count), sum = 0;
    for (int i = 0; i < count; i++) {
        double log_p = (double)base->scale * base->steps[i] + base_shift;
        sum += exp(log_p) * (log_p - (double)other->scale * other->steps[i] - other_shift);
    }
    return sum;
}

double rig_mean_divergence(int base, int other) {
    header a, b;
    if (pread(base, &a, sizeof a, 0) != sizeof a || pread(other, &b, sizeof b, 0) != sizeof b ||
        memcmp(&a, &b, sizeof a) != 0 || memcmp(a.magic, "_logits_", sizeof a.magic) != 0 ||
        a.n_vocabulary < 1 || a.n_context < 4 || a.n_chunks != 1)
        return NAN;
    ssize_t size = (ssize_t)sizeof(row) + 4 * (((ssize_t)a.n_vocabulary + 1) / 2);
    off_t at = (off_t)sizeof a + 4 * (off_t)a.n_context;
    row *p = malloc(size), *q = malloc(size);
    int n_rows = a.n_context / 2 - 1;
    double sum = p && q ? 0 : NAN;
    for (int i = 0; p && q && i < n_rows; i++, at += size) {
        if (pread(base, p, size, at) != size || pread(other, q, size, at) != size) {
            sum = NAN;
            break;
        }
        double each = divergence(p, q, a.n_vocabulary);
        sum += isnan(each) ? INFINITY : each; // an answer that is not a number is as wrong as any
    }
    free(p);
    free(q);
    return sum / n_rows;
}
