// The elementwise functions and a node's expression, for the reference.
#include "ir/reference.h"
#include "util/util.h"

#include <math.h>

// Unlike fmin() and fmax(), these keep a NaN.
static double smaller(double a, double b) {
    return a < b || isnan(a) ? a : b;
}

static double larger(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

static double sigmoid(double a) {
    return 1 / (1 + exp(-a));
}

static double hard_sigmoid(double a) {
    return larger(0, smaller(1, (a + 3) / 6));
}

static double gated(double gate, double a) {
    return a == -INFINITY ? 0 : gate * a;
}

double rig_ref_call(rig_fn fn, double a, double b) {
    // clang-format off
    switch (fn) {
    case RIG_FN_ADD:         return a + b;
    case RIG_FN_SUB:         return a - b;
    case RIG_FN_MUL:         return a * b;
    case RIG_FN_DIV:         return a / b;
    case RIG_FN_MIN:         return smaller(a, b);
    case RIG_FN_MAX:         return larger(a, b);
    case RIG_FN_NEG:         return -a;
    case RIG_FN_ABS:         return fabs(a);
    case RIG_FN_SIGN:        return (a > 0) - (a < 0);
    case RIG_FN_STEP:        return a > 0;
    case RIG_FN_SQRT:        return sqrt(a);
    case RIG_FN_EXP:         return exp(a);
    case RIG_FN_EXPM1:       return expm1(a);
    case RIG_FN_LOG:         return log(a);
    case RIG_FN_SIN:         return sin(a);
    case RIG_FN_COS:         return cos(a);
    case RIG_FN_TANH:        return tanh(a);
    case RIG_FN_SIGMOID:     return sigmoid(a);
    case RIG_FN_RELU:        return a > 0 ? a : 0;
    case RIG_FN_ELU:         return a > 0 ? a : expm1(a);
    case RIG_FN_SILU:        return gated(sigmoid(a), a);
    case RIG_FN_GELU:        return gated(sigmoid(sqrt(8 / RIG_PI) * (a + 0.044715 * a * a * a)), a);
    case RIG_FN_GELU_ERF:    return gated(erfc(-a / sqrt(2)) / 2, a);
    case RIG_FN_GELU_QUICK:  return gated(sigmoid(1.702 * a), a);
    case RIG_FN_SOFTPLUS:    return fmax(a, 0) + log1p(exp(-fabs(a)));
    case RIG_FN_HARDSIGMOID: return hard_sigmoid(a);
    case RIG_FN_HARDSWISH:   return gated(hard_sigmoid(a), a);
    case RIG_FN_FLOOR:       return floor(a);
    case RIG_FN_CEIL:        return ceil(a);
    case RIG_FN_ROUND:       return round(a);
    case RIG_FN_TRUNC:       return trunc(a);
    case RIG_FN_WHERE:       return b > 0 ? a : 0;
    case RIG_FN_COUNT:       break;
    }
    // clang-format on
    return NAN;
}

// Each term is rounded to F32, so that fusing nodes changes no result.
void rig_ref_apply_expression(const rig_node *node, rig_row row, double *values) {
    for (int64_t column = 0; column < node->result->shape[0] && node->n_terms > 0; column++) {
        float terms[RIG_MAX_TERMS];
        for (int i = 0; i < node->n_terms; i++) {
            rig_term term = node->terms[i];
            if (term.kind == RIG_TERM_RESULT) {
                terms[i] = (float)values[column];
            } else if (term.kind == RIG_TERM_ARG) {
                const rig_tensor *arg = node->arg[term.a];
                terms[i] =
                    (float)rig_ref_element(arg, column % arg->shape[0], rig_ref_repeated(arg, row));
            } else if (term.kind == RIG_TERM_NUMBER) {
                terms[i] = term.number;
            } else {
                terms[i] = (float)rig_ref_call(term.fn, terms[term.a], terms[term.b]);
            }
        }
        values[column] = terms[node->n_terms - 1];
    }
}
