// A kernel that makes one chosen mistake. It runs on two shires.
#ifndef ET_TESTS_MISUSE_H
#define ET_TESTS_MISUSE_H

#include "drivers/et/command.h"

typedef enum mistake {
    // One shire reads a line, the other then writes it, and the first reads it again.
    NO_MISTAKE,
    WRITER_DOES_NOT_EVICT,
    READER_DOES_NOT_EVICT,

    SHARED_LINE, // two harts write a word each
    PAST_THE_BUFFER,
    PAST_THE_STACK,
    NO_TENSOR_WAIT,
    TOO_FEW_TENSOR_ROWS,
    MISSED_BARRIER,
    ILLEGAL_INSTRUCTION,
    NEGATIVE_RESULT,
} mistake;

enum { MISUSE_LINES = 8, HANDED_OVER = 42 };

typedef struct misuse {
    et_arguments launch; // for the barriers
    uint64_t lines;      // what is handed over ends up in the second
    uint64_t mistake;
} misuse;

#endif
