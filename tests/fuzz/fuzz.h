// A harness for each parser. test_fuzz.c gives them seeded mutations, and `run` gives them to
// libFuzzer.
#ifndef RIG_TESTS_FUZZ_H
#define RIG_TESTS_FUZZ_H

#include "outrigger/driver.h"

enum { FUZZ_ROOM = 1 << 15 }; // more than any input

typedef struct fuzz_target {
    const char *name;
    int n_rounds; // in the test
    // True if the parser accepts the input, after which there is a zero byte.
    bool (*take)(const char *input, size_t size);
    // Inputs that it accepts: either a list that ends with NULL, or a function that writes one and
    // returns its size.
    const char *const *samples;
    size_t (*make_sample)(uint64_t number, char *out);
    const char *const *words; // worth putting into a text; NULL if the input is binary
} fuzz_target;

#define FUZZ_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

extern const fuzz_target *const fuzz_targets[]; // ends with NULL

size_t fuzz_sample(const fuzz_target *target, uint64_t number, char out[FUZZ_ROOM]);
bool fuzz_take(const fuzz_target *target, const void *input, size_t size);

// The rest is for harnesses.

// Aborts, showing `detail` and the input, unless a promise holds.
#define REQUIRE(promise, detail) ((promise) ? (void)0 : fuzz_fail(#promise, detail))
_Noreturn void fuzz_fail(const char *promise, const char *detail);

// What has gone to stdout and stderr for this input.
const char *fuzz_heard(void);
// The path of a file that holds these bytes until the next call.
const char *fuzz_file(const void *bytes, size_t size);
// Sets a variable, or with NULL none, having unset that of the last call. setenv() would keep a
// copy of every value.
void fuzz_set(const char *name, const char *value);

#endif
