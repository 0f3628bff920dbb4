#ifndef RIG_TESTS_FUZZ_TEXT_H
#define RIG_TESTS_FUZZ_TEXT_H

#include <stddef.h>
#include <stdint.h>

// Takes any bytes as a graph's text, and aborts unless they get an error with a line or a graph
// that prints, parses again and compiles. Returns 0. The name is what libFuzzer looks for.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

extern int n_fuzzed_graphs; // inputs that were valid

#endif
