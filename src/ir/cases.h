// How an op states its conformance cases, each a graph in text form.
#ifndef RIG_IR_CASES_H
#define RIG_IR_CASES_H

// Tolerances: the most squared error allowed, as a share of the squared result.
#define RIG_EXACT 0.0
#define RIG_AS_F32 1e-7
#define RIG_AS_F16 1e-6  // a result, or a product's operands, may be rounded to F16
#define RIG_AS_INT8 2e-4 // a result, or a product's activations, may be rounded to 8 bits

// An op alone, from which the suite generates cases: declarations of packed operands, and then one
// node called y, with no epilogue. Lengths that need not be equal differ.
typedef struct rig_op_form {
    const char *name, *text;
} rig_op_form;

typedef struct rig_suite {
    void (*run)(struct rig_suite *suite, const char *text);

    // These apply to the cases that follow.
    const char *family;
    double tolerance;
    float magnitude; // of the constants
} rig_suite;

// Runs the graph that `format` gives. diagnostics/conformance/samples.h says what its tensors are
// filled with.
__attribute__((format(printf, 2, 3))) void rig_case(rig_suite *suite, const char *format, ...);

static inline void rig_begin_family(rig_suite *suite, const char *family, double tolerance) {
    *suite = (rig_suite){suite->run, family, tolerance, .magnitude = 1};
}

#endif
