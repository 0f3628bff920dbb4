#include "diagnostics/conformance/agreement.h"

#include "ir/expr.h"
#include "ir/ops.h"
#include "util/util.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define AXES "[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]"

typedef struct errors {
    double squared_error, squared_result, worst;
    double squared_inexact; // the part of squared_result where the two differ
    int64_t n_nonzero, n_inexact;
    int64_t first_wrong; // -1 if none is
    float found, expected;
} errors;

// Reads `count` elements from number `first`. An absent copy reads as NaN.
static void read_elements(rig_type type, const void *copy, int64_t first, int64_t count,
                          float *out) {
    if (copy)
        rig_dequantize(type, (const char *)copy + rig_row_size(type, first), out, count);
    for (int64_t i = 0; i < count && !copy; i++)
        out[i] = NAN;
}

static bool is_between(float lower, float a, float upper) {
    return isfinite(lower) && isfinite(upper) && lower <= a && a <= upper;
}

// An element is wrong if its error is over `slack` plus `limit` times the larger of itself and
// `typical`.
static errors measure(const rig_tensor *tensor, const rig_results *results, double typical,
                      double limit, double slack) {
    errors e = {.first_wrong = -1};
    for (int64_t done = 0; done < rig_elements(tensor); done += RIG_MAX_BLOCK_LENGTH) {
        float a[RIG_MAX_BLOCK_LENGTH], b[RIG_MAX_BLOCK_LENGTH];
        float lower[RIG_MAX_BLOCK_LENGTH], upper[RIG_MAX_BLOCK_LENGTH];
        int64_t count = rig_min(RIG_MAX_BLOCK_LENGTH, rig_elements(tensor) - done);
        read_elements(tensor->type, results->found, done, count, a);
        read_elements(tensor->type, results->expected, done, count, b);
        read_elements(tensor->type, results->lower, done, count, lower);
        read_elements(tensor->type, results->upper, done, count, upper);
        for (int i = 0; i < count; i++) {
            e.squared_result += isfinite(b[i]) ? (double)b[i] * b[i] : 0;
            e.n_nonzero += b[i] != 0;
            if (a[i] == b[i] || (isnan(a[i]) && isnan(b[i])) ||
                is_between(lower[i], a[i], upper[i]))
                continue;
            double error = fabs((double)a[i] - b[i]);
            e.squared_error += error * error;
            e.worst = fmax(e.worst, error);
            e.squared_inexact += isfinite(b[i]) ? (double)b[i] * b[i] : 0;
            e.n_inexact++;
            if (e.first_wrong >= 0 ||
                (isfinite(error) && error <= slack + limit * fmax(typical, fabsf(b[i]))))
                continue;
            e.first_wrong = done + i;
            e.found = a[i];
            e.expected = b[i];
        }
    }
    return e;
}

// Such as "matmul, add, relu".
static void name_work(const rig_graph *graph, const rig_value *value, char *name, size_t size) {
    const rig_node *node = NULL;
    for (int i = 0; i < graph->n_nodes; i++)
        for (int n = 0; rig_nth_dst(graph->nodes[i], n); n++)
            if (rig_nth_dst(graph->nodes[i], n)->value->id == value->id)
                node = graph->nodes[i];
    snprintf(name, size, "%s",
             !node                                         ? "which nothing should write"
             : node->op == RIG_OP_MAP && node->n_terms > 1 ? ""
                                                           : rig_ops[node->op]->name);
    for (int i = 0; node && i < node->n_terms; i++)
        if (node->terms[i].kind == RIG_TERM_CALL)
            snprintf(name + strlen(name), size - strlen(name), "%s%s", *name ? ", " : "",
                     rig_fn_names[node->terms[i].fn]);
}

double rig_stated_error(const rig_device *device, const rig_graph *graph, double *largest) {
    double sum = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_offer offer;
        double error = rig_device_accepts(device, graph->nodes[i], &offer, NULL) ? offer.error : 0;
        sum += error * error;
        if (largest)
            *largest = fmax(*largest, error);
    }
    return sum;
}

// Over n elements the ratio of two sums of squares has a relative deviation of 2 / sqrt(n), with a
// long upper tail.
double rig_tolerance_for(double stated, const rig_tensor *result) {
    return stated * (1 + 12 / sqrt((double)rig_max(rig_elements(result), 1)));
}

bool rig_agree(const rig_graph *graph, const rig_value *value, rig_results results,
               double tolerance, rig_why *why) {
    const rig_tensor *tensor = value->whole;
    if (value->size == 0 || memcmp(results.found, results.expected, value->size) == 0)
        return true;
    rig_results rounded = {.found = results.rounded, .expected = results.expected};
    errors rounding = results.rounded ? measure(tensor, &rounded, 0, 0, 0) : (errors){0};
    errors e = measure(tensor, &results, 0, 0, 0);
    double limit = rig_is_integer(tensor->type) ? 0 : sqrt(tolerance);
    double times = 4 * fmax(results.coarser, 1);
    double allowed = limit * limit * e.squared_result + times * times * rounding.squared_error;
    bool is_close = e.squared_error <= allowed;
    // A cache is mostly zeros, which say nothing about the size of what is written to it.
    double typical = sqrt(e.squared_result / (double)rig_max(e.n_nonzero, 1));
    // A stated error is relative to what the device computed, so leave out a cache's old contents.
    if (results.coarser > 0)
        typical = fmax(typical, sqrt(e.squared_inexact / (double)rig_max(e.n_inexact, 1)));
    e = is_close ? measure(tensor, &results, typical, 8 * limit, times * rounding.worst)
                 : measure(tensor, &results, typical, limit / 2, 0);
    if (is_close && e.first_wrong < 0 && !rig_is_integer(tensor->type))
        return true;

    char work[64];
    name_work(graph, value, work, sizeof work);
    int64_t first = rig_max(e.first_wrong, 0);
    rig_row row = rig_row_numbered(tensor, first / tensor->shape[0]);
    return rig_decline(
        why,
        "%.60s (%s; %s " AXES "): the first wrong element, " AXES
        ", is %.8g, and should be %.8g; the squared error is %.2g, with %.2g allowed",
        tensor->name, work, rig_formats[tensor->type]->name, tensor->shape[0], tensor->shape[1],
        tensor->shape[2], tensor->shape[3], first % tensor->shape[0], row.i, row.j, row.k, e.found,
        e.expected, e.squared_error / e.squared_result, allowed / e.squared_result);
}
